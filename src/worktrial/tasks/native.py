"""worktrial's own task format: a folder with a task.yaml."""

import asyncio
import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from worktrial.apps.driver import ConversationDriver
from worktrial.core.app import SimulatedUser
from worktrial.core.check import Offered
from worktrial.core.driver import Driver
from worktrial.core.environment import Image
from worktrial.core.errors import InputError, Problems, SettingError
from worktrial.core.sandbox import Ability
from worktrial.core.task import Check, Draw, Environment, Hidden, Solution, Task, TaskContents
from worktrial.core.text import shown
from worktrial.core.tree import Entry, Tree, digest_of, loose_files
from worktrial.core.units import MB
from worktrial.core.workspace import Workspace
from worktrial.files.text import read_text
from worktrial.files.yamlfile import Document, read_yaml
from worktrial.tasks.app_files import app_files, identity_of, read_app, read_user, tool_names
from worktrial.tasks.data import Absent, as_tree, fetch, is_url, located
from worktrial.tasks.declared import DeclaredCheck, declare_checks, declare_workspace
from worktrial.tasks.derived_solution import MEND, derived_solution
from worktrial.tasks.driver import InputDriver
from worktrial.tasks.extending import read_task_file
from worktrial.tasks.format import LoadOptions
from worktrial.tasks.generator import Generator
from worktrial.tasks.locked import LOCK_FILE, Lock, LockedCheck
from worktrial.tasks.setup import Setup
from worktrial.tasks.task_file import FORMAT_VERSION, LABELS, TaskFile, draws_of

MAX_INSTRUCTION = 1 * MB
_HIDDEN = ("reference", "grader", "solution", "generator")
OWN_FOLDERS = ("input", "variants", "setup", *_HIDDEN)


class NativeFormat:
    task_file = "task.yaml"

    def recognises(self, folder: Path) -> bool:
        # An instruction beside an input is a task that lacks its task.yaml, and is told so.
        begun = (folder / "instruction.md").is_file() and (folder / "input").is_dir()
        return begun or any((folder / name).is_file() for name in ("task.yaml", "task.yml"))

    def task_id(self, folder: Path) -> str:
        given = _peek(folder).get("id")
        return str(given) if isinstance(given, str | int | float) else folder.name

    def hidden_places(self, folder: Path) -> Iterator[Path]:
        keys = _peek(folder)
        app, user = keys.get("app"), keys.get("user")
        app = app.get("folder", "app") if isinstance(app, dict) else app
        user = user.get("goal") if isinstance(user, dict) else user
        for file in (user, keys.get("extends")):
            if isinstance(file, str) and "\0" not in file:
                yield Path(os.path.realpath(folder / file))
        named = [name for name in (keys.get("shared"), app) if isinstance(name, str)]
        for name in (*_HIDDEN, "variants", *named):
            with contextlib.suppress(InputError, ValueError):
                yield from Tree.scan(folder / name).places()
        with contextlib.suppress(InputError):
            if workspace := declare_workspace(Document(keys), folder, lambda _: None):
                yield from workspace.private
        data = keys.get("data")
        for given in data.values() if isinstance(data, dict) else ():
            place = given.get("from") if isinstance(given, dict) else given
            if isinstance(place, str) and not is_url(place) and "\0" not in place:
                yield Path(os.path.realpath(folder / place))

    async def load(self, folder: Path, options: LoadOptions) -> Sequence[Task]:
        source = await asyncio.to_thread(_Source.read, folder, options)
        draws = draws_of(source.id, source.settings, options)
        return [await source.make(draw, options) for draw in draws]


def _peek(folder: Path) -> dict[str, object]:
    data = None
    with contextlib.suppress(InputError):
        data = read_yaml(folder / "task.yaml").data  # Which stands if the shared file is broken.
        if isinstance(data, dict) and "extends" in data:
            data = read_task_file(folder).data
    return data if isinstance(data, dict) else {}


@dataclass(frozen=True)
class _Source:
    """A task's folder, from which each of its draws is made."""

    folder: Path
    document: Document
    settings: TaskFile
    checks: Sequence[DeclaredCheck]
    instruction: str
    trees: dict[str, Tree]
    shared: Tree | None
    lock: Lock | None  # None too where the task is only listed.
    solution: Solution | None
    image: Image | None
    app: Tree
    workspace: Workspace | None

    @property
    def id(self) -> str:
        return self.settings.id or self.folder.name

    @classmethod
    def read(cls, folder: Path, options: LoadOptions) -> "_Source":
        if not (folder / "task.yaml").exists() and (folder / "task.yml").exists():
            raise InputError(f"{shown(folder / 'task.yml')}: rename it to task.yaml.")
        document = read_task_file(folder)
        document.refuse_newer_than(FORMAT_VERSION)
        problems = Problems()
        with problems.gathering():
            settings = document.validate(TaskFile, document.data)
            with document.blaming(()):
                settings.check_against(folder)
                image = settings.image.resolve(folder) if settings.image else None
                app = app_files(settings.app, folder)
        with problems.gathering():
            checks = declare_checks(document)
        with problems.gathering():
            workspace = declare_workspace(document, folder, options.notify)
        with problems.gathering():
            named = document.data.get("instruction") if isinstance(document.data, dict) else None
            with document.blaming(()):
                instruction = _instruction(_instruction_file(folder, named))
        with problems.gathering():
            trees = {name: Tree.scan(folder / name) for name in OWN_FOLDERS}
            _refuse_leaks(trees, trees["setup"])
            _refuse_misspelt_folders(folder)
        problems.raise_if_any()
        if options.provider:
            trees = _with_data(trees, settings, document, options)
        _refuse_leaks(trees, *([image.context] if image and image.context else []))
        _refuse_showing(settings, folder, app, trees)
        shared = Tree.scan(folder / settings.shared) if settings.shared else None
        lock = Lock.read(folder) if options.provider and (folder / LOCK_FILE).exists() else None
        solution = None
        if (solve := folder / "solution/solve.sh").exists():
            solution = Solution(trees["solution"], read_text(solve, 16 * MB), shared)
        if workspace:
            with document.blaming(()):
                solution = workspace.solution(trees["solution"], solution)
        return cls(
            folder,
            document,
            settings,
            checks,
            instruction,
            trees,
            shared,
            lock,
            solution,
            image,
            app,
            workspace,
        )

    async def make(self, draw: Draw, options: LoadOptions) -> Task:
        own = self.trees["variants"].under(draw.variant) if draw.variant else Tree(self.folder)
        given = self.trees["input"].overlaid(own.under("input"))
        reference = self.trees["reference"].overlaid(own.under("reference"))
        at_hand = not (self.settings.generator or (self.folder / LOCK_FILE).exists())
        at_hand &= not self.settings.data or options.provider is not None
        if self.settings.generator and options.provider:
            generator = Generator(self.settings.generator, self.trees["generator"], self.shared)
            with self.document.blaming(()):
                given, reference = await generator.make(given, reference, draw, options)
            at_hand = True
        elif self.lock and options.workbench:
            reference, at_hand = self.lock.open_into(options.workbench, draw.variant), True
        reworded = own.find("instruction.md")
        instruction = _instruction(reworded.source) if reworded else self.instruction
        settings = self.settings
        waived, variants = frozenset(settings.waive), [*settings.variants]
        contents = TaskContents(
            given, reference, waived, variants, noop_passes=settings.noop_passes
        )
        return await asyncio.to_thread(self._task, draw, instruction, contents, at_hand, own)

    def _task(
        self, draw: Draw, instruction: str, contents: TaskContents, at_hand: bool, own: Tree
    ) -> Task:
        """`own` is the folder of the draw's variant."""
        settings, trees = self.settings, self.trees
        with self.document.blaming(()):
            app = read_app(settings.app, self.app.overlaid(own.under("app")))
            user = read_user(settings.user, self.folder, own)
        if isinstance(user, SimulatedUser):
            user = replace(user, goal=_without_canary(user.goal, settings.canary))
        hidden = Hidden(contents.reference, trees["grader"], self.shared)
        given = contents.input if at_hand or not (settings.generator or settings.data) else None
        offered = Offered(
            app is not None, bool(app or user), tool_names(app), given, self.workspace
        )
        problems = Problems()
        checks = []
        for declared in self.checks:
            with problems.gathering(), self.document.blaming(declared.place):
                declared.settings.check_fit(offered)
                checks.append(declared.weighted(self._check(declared, hidden, draw, at_hand)))
        if problems.found and draw.variant:
            seed = "" if draw.seed is None else f", seed {draw.seed}"
            raise InputError(*(f"{p} (variant {draw.variant}{seed})" for p in problems.found))
        problems.raise_if_any()
        solution = self.solution
        if app and not solution and (solution := self._derived(hidden.reference, draw, at_hand)):
            contents = replace(contents, solution_mend=MEND)
        needs: set[Ability] = {settings.os, "desktop"} if settings.desktop else {settings.os}
        seen: list[object] = [*sorted(needs - {"linux"})]
        setup = None
        if settings.setup or settings.services:
            setup = Setup(settings.setup, settings.services, trees["setup"])
            seen.append(setup.identity)
        method = Task.grading_method
        if self.workspace:
            seen.append(self.workspace.identity)
            needs.add("own_root")  # What is installed once must lie at the same path each time.
            method = "the sealed changes, on a fresh copy, away from the agent's sandbox"
        driver: Driver = InputDriver(contents.input, setup, self.workspace)
        if app or user:
            driver = ConversationDriver(driver)
            seen.append(identity_of(app, user))
        instruction = _without_canary(instruction, settings.canary)
        graded_by = [
            [check.identity for check in self.checks],
            self.lock.digest_of(draw.variant) if self.lock else hidden.reference.digest,
            hidden.grader.digest,
            *([self.shared.digest] if self.shared and hidden.grader.entries else []),
        ]
        secret = [trees[name] for name in (*_HIDDEN, "variants")] + [self.shared, hidden.reference]
        secret += [app.files] if app else []
        private = (place for tree in secret if tree for place in tree.places())
        return Task(
            id=self.id,
            format="native",
            path=self.folder,
            instruction=instruction,
            driver=driver,
            checks=tuple(checks),
            seen_digest=digest_of([instruction, contents.input.digest, *seen]),
            grading_digest=digest_of(graded_by),
            grading_method=method,
            private=(*private, *(self.workspace.private if self.workspace else ())),
            limits=settings.limits_with_needs(),
            environment=Environment(frozenset(needs), self.image, settings.network, settings.needs),
            labels=settings.labels | settings.model_dump(include=LABELS, exclude_none=True),
            solution=solution,
            draw=draw,
            canary=settings.canary,
            contents=contents,
            files=self._files,
            app=app,
            user=user,
            workspace=self.workspace,
        )

    def _derived(self, reference: Tree, draw: Draw, at_hand: bool) -> Solution | None:
        with contextlib.ExitStack() as stack:
            if not at_hand and any(getattr(c.settings, "calls_file", None) for c in self.checks):
                if self.lock is None:  # It is only listed.
                    return None
                reference = stack.enter_context(Lock.opened(self.folder, draw.variant))
            return derived_solution(self.checks, reference, self.trees["solution"])

    @cached_property
    def _files(self) -> dict[str, Entry]:
        goal = [user.goal] if (user := self.settings.user) and user.goal else []
        files = loose_files(self.folder, "task.yaml", self.settings.instruction, LOCK_FILE, *goal)
        files |= loose_files(self.folder, *filter(None, [self.settings.extends]))
        for entry in self.app.files():
            files[os.path.relpath(entry.source, self.folder.resolve())] = entry
        for name, tree in self.trees.items():
            files |= tree.by_path(f"{name}/")
        files |= self.shared.by_path(f"{self.settings.shared}/") if self.shared else {}
        if self.image and (context := self.image.context):
            files |= context.by_path(f"{os.path.relpath(context.root, self.folder)}/")
        return files

    def _check(self, declared: DeclaredCheck, hidden: Hidden, draw: Draw, at_hand: bool) -> Check:
        if at_hand:
            return declared.build(hidden)
        opened = partial(Lock.opened, self.folder, draw.variant)
        return LockedCheck(declared, hidden, opened)


def _with_data(
    trees: dict[str, Tree], settings: TaskFile, document: Document, options: LoadOptions
) -> dict[str, Tree]:
    trees = dict(trees)
    root = options.task_data or str(trees["input"].root.parent)
    places = {path: located(data.source, root) for path, data in settings.data.items()}
    given = tuple(f"{place}/" for path, place in places.items() if path.startswith("input"))
    for path, data in settings.data.items():
        top, _, name = path.partition("/")
        place = places[path]
        if top == "reference" and f"{place}/".startswith(given):
            message = "lies within the input, where the agent would find it. Move it out."
            raise InputError(document.problem(("data", path), message))
        place += "/" if data.source.endswith("/") else ""
        try:
            found = as_tree(fetch(place, data.sha256, options.notify), name, trees[top].root)
        except InputError as error:
            elsewhere = isinstance(error, Absent) and not (is_url(place) or options.task_data)
            mend = " Say where the data is, with --task-data." if elsewhere else ""
            raise InputError(document.problem(("data", path), f"{error}{mend}")) from None
        trees[top] = trees[top].overlaid(found)
    return trees


def _instruction_file(folder: Path, named: object) -> Path:
    if not isinstance(named, str):
        return folder / "instruction.md"
    if not os.path.isfile(folder / named):
        mend = "It names a file, in place of instruction.md. The text itself goes in that file."
        raise SettingError("instruction", f"there is no such file. {mend}")
    return folder / named


def _instruction(path: Path) -> str:
    if not (text := read_text(path, MAX_INSTRUCTION).strip()):
        raise InputError(f"{shown(path)}: the file is empty. Say what the agent must do.")
    return text


def _without_canary(instruction: str, canary: str | None) -> str:
    """An agent that was shown it could write it innocently."""
    lines = (line for line in instruction.split("\n") if not canary or canary not in line)
    return "\n".join(lines).strip()


def _refuse_misspelt_folders(folder: Path) -> None:
    """Otherwise agents would be paid to start without their input."""
    right = {name.removesuffix("s"): name for name in OWN_FOLDERS}
    for path in filter(Path.is_dir, sorted(folder.iterdir())):
        name = right.get(path.name.lower().removesuffix("s"))
        if name and not (folder / name).exists():
            raise InputError(f"{shown(path)}: rename this folder to {name}.")


def _refuse_showing(settings: TaskFile, folder: Path, app: Tree, trees: dict[str, Tree]) -> None:
    """An agent reaches an app only by its tools, and learns a user's goal only by asking."""
    secrets = {entry.source for entry in app.files()}
    secrets |= {(folder / user.goal).resolve()} if (user := settings.user) and user.goal else set()
    for tree in (trees["input"], trees["setup"]) if secrets else ():
        if leak := next((entry for entry in tree.files() if entry.source in secrets), None):
            raise InputError(
                f"{shown(tree.root / leak.path)}: is also the app's file or the user's goal, which "
                "the agent must not see. Move it out, or copy the file if it is no secret."
            )


def _refuse_leaks(trees: dict[str, Tree], *also_shown: Tree) -> None:
    """Links are followed when input is copied, so one could carry an answer in."""
    variants = [entry.path for entry in trees["variants"].entries if "/" not in entry.path]
    inputs = [trees["input"], *(trees["variants"].under(f"{name}/input") for name in variants)]
    inputs += also_shown
    secrets = [trees[name].root for name in _HIDDEN]
    secrets += [trees["variants"].root / name / "reference" for name in variants]
    for secret, hidden in zip(secrets, map(Path.resolve, secrets), strict=True):
        for given in inputs:
            if leak := next((e for e in given.entries if e.source.is_relative_to(hidden)), None):
                raise InputError(
                    f"{shown(given.root / leak.path)}: a link into {secret.name}/, which the "
                    "agent must not see. Delete the link, or copy the file if it is no secret."
                )
