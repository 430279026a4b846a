"""Turns an ALE task folder into a `Task`."""

import ast
import asyncio
from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from worktrial.core.errors import Fault, InputError
from worktrial.core.sandbox import Command, MachineSpec, Sandbox
from worktrial.core.task import (
    Grading,
    LoadOptions,
    Task,
    Verdict,
    WeightedCheck,
    Workings,
    Workplace,
)
from worktrial.core.text import shown
from worktrial.core.tree import Entry, Tree, digest_of, is_litter
from worktrial.tasks.ale.card import Card, read_card
from worktrial.tasks.ale.hooks import HookFailed, Hooks
from worktrial.tasks.data import Absent, fetch, is_url


class _Loaded(BaseModel):
    """What `load()` says of the task's first variant."""

    description: str
    system: str
    hooks: list[str]
    modules: list[Path]
    task_dir: str = ""
    domain_name: str = ""
    task_name: str = ""
    variant_name: str = "base"
    requires_task_data: bool = True


@dataclass(frozen=True)
class _Trial:
    """Stages the task, and is also its one check."""

    hooks: Hooks
    has_start: bool
    base: str  # The task's folder in the sandbox.
    data: dict[str, Tree]  # input, software and reference.
    place: Path  # Where its data belongs, in the folder of task data.
    absent: frozenset[str]  # The data that the task declares, and that is not there.
    listed: frozenset[str]  # The data of which its card names files.

    @property
    def size(self) -> int:
        return self.data["input"].size + self.data["software"].size

    async def stage(self, sandbox: Sandbox, log: Path) -> Workplace:
        self._require(self.listed)
        await sandbox.files.make_folder(f"{self.base}/output")
        for name in ("input", "software"):
            await self._upload(sandbox, name)
        if self.data["software"].entries:
            await sandbox.run(Command(["chmod", "-R", "+x", f"{self.base}/software"]))
        if self.has_start:
            try:
                await self.hooks.call("start", sandbox, log)
            except HookFailed as failure:
                raise Fault("task", str(failure), lasting=failure.timed_out) from None
        # A reference/ that the agent made itself is never sealed.
        return Workplace(
            cwd=self.base, submission=self.base, exclude=("reference",), holds_input=True
        )

    async def judge(self, grading: Grading) -> Verdict:
        self._require(self.listed)
        try:
            try:
                return await self._evaluate(grading, grading.submission.files)
            except HookFailed as failure:
                if not (failure.about_the_data and await self._is_sound_on_no_work(grading)):
                    raise
                # Otherwise an agent could leave its failures missing by handing in junk.
                return Verdict(0.0, str(failure), broke_grader=True)
        except HookFailed as failure:
            raise Fault("grader", str(failure), lasting=failure.timed_out) from None

    async def _is_sound_on_no_work(self, grading: Grading) -> bool:
        try:
            return (await self._evaluate(grading, None)).score == 0
        except HookFailed:
            return False

    async def _evaluate(self, grading: Grading, sealed: Tree | None) -> Verdict:
        staged = (sealed.size if sealed else self.size) + self.data["reference"].size
        async with grading.open_sandbox(
            MachineSpec(grading.limits.for_grading(), staged)
        ) as sandbox:
            if sealed is None:
                await self.stage(sandbox, grading.log)
            else:
                await sandbox.files.upload(sealed, self.base)
            await self._upload(sandbox, "reference")
            result = await self.hooks.call("evaluate", sandbox, grading.log)
        if any(f"{self.base}/reference" in subject for subject in result["asked_about"]):
            self._require({"reference"})
        return Verdict(result["score"], result["logged"] or f"evaluate() gave {result['score']}")

    def _require(self, names: Set[str]) -> None:
        """Without its data, an ALE grader returns a plain 0, which would pass for the agent's."""
        if name := min(self.absent & names, default=None):
            raise Fault(
                "task",
                f"the task's {name} data is missing. ALE keeps it apart from its tasks: get it, "
                f"and give --task-data a folder that holds {self.place / name}/.",
                lasting=True,
            )

    async def _upload(self, sandbox: Sandbox, name: str) -> None:
        if self.data[name].entries:
            await sandbox.files.upload(self.data[name], f"{self.base}/{name}")


class AleFormat:
    def recognises(self, folder: Path) -> bool:
        return (folder / "main.py").is_file() and (folder / "task_card.json").is_file()

    def task_id(self, folder: Path) -> str:
        return "/".join(folder.resolve().parts[-2:])

    def hidden_places(self, folder: Path) -> list[Path]:
        return []

    async def load(self, folder: Path, options: LoadOptions) -> list[Task]:
        folder = folder.resolve()
        card = read_card(folder / "task_card.json")
        hooks = Hooks(folder, root=folder.parent.parent.parent)
        where = shown(folder / "main.py")
        try:
            loaded = _Loaded.model_validate(await hooks.call("load"))
        except (HookFailed, Fault) as failure:
            raise InputError(str(failure)) from None
        except ValidationError as error:
            key, message = error.errors()[0]["loc"][0], error.errors()[0]["msg"]
            raise InputError(f"{where}: load() gave a bad {key}: {message}.") from None
        if "evaluate" not in loaded.hooks:
            raise InputError(f"{where}: has no evaluate(), so nothing could be graded.")
        if loaded.system == "linux" and not loaded.task_dir.startswith("/"):
            raise InputError(f"{where}: load() should give an absolute task_dir in its metadata.")
        return [await asyncio.to_thread(self._build, hooks, card, loaded, options)]

    def _build(self, hooks: Hooks, card: Card, loaded: _Loaded, options: LoadOptions) -> Task:
        folder, task_id = hooks.folder, self.task_id(hooks.folder)
        named = loaded.domain_name and loaded.task_name
        place = Path(f"{loaded.domain_name}/{loaded.task_name}" if named else task_id)
        place /= loaded.variant_name
        data = {name: _data(place / name, options) for name in ("input", "software", "reference")}
        # Every task declares data unless it says otherwise, the demos too, which use none.
        absent = frozenset(n for n in data if loaded.requires_task_data and not data[n].entries)
        has_start = "start" in loaded.hooks
        trial = _Trial(hooks, has_start, loaded.task_dir, data, place, absent, card.listed_data)
        own = Tree.scan(folder, skip=lambda path: is_litter(path) or path.name == "runs")
        given = [data["input"].digest, data["software"].digest]
        shared = [Entry(path.name, path, False).sha256() for path in loaded.modules]
        return Task(
            id=task_id,
            format="ale",
            path=folder,
            instruction=loaded.description,
            stager=trial,
            checks=(WeightedCheck("evaluate()", trial),),
            seen_digest=digest_of([loaded.description, _setup_source(folder / "main.py"), given]),
            grading_digest=digest_of([own.digest, shared, data["reference"].digest]),
            grading_method="the sealed task folder, restored in a fresh sandbox",
            private=(folder, hooks.root / "tasks", *data["reference"].places()),
            limits=card.limits,
            needs=frozenset({"own_root", "linux"} if loaded.system == "linux" else {"windows"}),
            labels=card.labels | {"variant": loaded.variant_name},
            workings=Workings(data["input"], data["reference"]),
        )


def _data(place: Path, options: LoadOptions) -> Tree:
    """Only the tasks that were chosen are fetched, and none just to be listed."""
    root = options.task_data
    if root is None or (is_url(root) and options.provider is None):
        return Tree(place)
    try:
        return Tree.scan(fetch(f"{root}/{place.as_posix()}/", notify=options.notify))
    except Absent:
        return Tree(place)


def _setup_source(main: Path) -> list[str]:
    """The statements that `load` and `start` rest on, so that mending `evaluate` reruns nobody."""
    statements = ast.parse(main.read_bytes()).body
    names, used = {"load", "start"}, set[int]()
    while fresh := {i for i, s in enumerate(statements) if _binds(s) & names} - used:
        used |= fresh
        nodes = (node for index in fresh for node in ast.walk(statements[index]))
        names |= {node.id for node in nodes if isinstance(node, ast.Name)}
    lines = main.read_bytes().decode(errors="replace").replace("\r\n", "\n").split("\n")
    return [
        "\n".join(lines[statements[i].lineno - 1 : statements[i].end_lineno]) for i in sorted(used)
    ]


def _binds(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    nodes = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {node.id for node in nodes if isinstance(node.ctx, ast.Store)}
