"""Turns an ALE task folder into a `Task` for each of its variants."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from pydantic import ValidationError

from worktrial.contrib.ale import source
from worktrial.contrib.ale.card import Card, read_card
from worktrial.contrib.ale.confinement import host_for
from worktrial.contrib.ale.data import Data, stored_reference
from worktrial.contrib.ale.experiments.experiment import translate
from worktrial.contrib.ale.hooks import Conversation, HookFailed, Hooks
from worktrial.contrib.ale.lists import is_task_list, labels_from_lists, read_task_list
from worktrial.contrib.ale.needs import asked_of_a_running_program, why_refused
from worktrial.contrib.ale.trial import Trial
from worktrial.contrib.ale.variant import Loaded, Variant
from worktrial.plugins import (
    Environment,
    Fault,
    FormatSettings,
    InputError,
    LoadOptions,
    Task,
    Tree,
    WeightedCheck,
    digest_of,
)
from worktrial.plugins.files import Document
from worktrial.plugins.host import Entry, is_litter
from worktrial.plugins.records import Expected, PlanRecord, TaskRecord
from worktrial.plugins.sandboxes import Ability, Hardware
from worktrial.plugins.tasks import (
    Draw,
    FoundTask,
    Overrides,
    Search,
    Source,
    TaskContents,
    Translation,
)
from worktrial.plugins.text import first_few, plural, shown


class AleSettings(FormatSettings):
    """An experiment's `ale` key: how ALE's tasks are run."""

    key: ClassVar[str] = "ale"

    prompt_suffix: str = ""
    true_exit_codes: bool = False
    desktop: bool = False
    own_judge_models: bool = False


class AleFormat:
    settings_model = AleSettings
    task_file = "task_card.json"
    source_in_words = "one of ALE's task lists"

    def __init__(self, settings: AleSettings) -> None:
        self._settings = settings

    def recognises(self, folder: Path) -> bool:
        return (folder / "main.py").is_file() and (folder / "task_card.json").is_file()

    def task_id(self, folder: Path) -> str:
        return "/".join(folder.resolve().parts[-2:])

    def tasks_in(self, source: Source, search: Search) -> list[FoundTask] | None:
        if not (isinstance(source, Path) and is_task_list(source)):
            return None
        return [
            FoundTask(self.task_id(folder), folder, "ale", self, positions)
            for folder, positions in read_task_list(source).items()
        ]

    def finish(self) -> None:
        pass

    def translate(
        self, file: Document, our_keys: Collection[str], flags: Overrides
    ) -> Translation | None:
        return translate(file, our_keys, flags) if "environment" in file.data else None

    def reference_of(self, run: Path, plan: PlanRecord, record: TaskRecord) -> dict[str, Expected]:
        return stored_reference(plan, record)

    async def load(self, folder: Path, options: LoadOptions) -> list[Task]:
        folder = folder.resolve()
        card, root = read_card(folder), folder.parent.parent.parent
        if card.needs_credentials:
            raise InputError(
                f"{shown(folder / 'task_card.json')}: `requiredCredentials` is not supported, "
                "since no key may reach a sandbox. Choose other tasks."
            )
        host = await host_for(root / "tasks" if folder.is_relative_to(root / "tasks") else folder)
        hooks = Hooks(folder, root, host, self._settings.true_exit_codes)
        builder = _TaskBuilder(
            self.task_id(folder), hooks, card, await _load(hooks), options, self._settings
        )
        if asked := await asyncio.to_thread(builder.asks_a_running_program):
            raise InputError(f"{builder.id}: {why_refused(asked)}")
        return [await asyncio.to_thread(builder.make, position) for position in builder.positions()]


async def _load(hooks: Hooks) -> Loaded:
    where = shown(hooks.folder / "main.py")
    try:
        loaded = Loaded.model_validate(await hooks.call("load", Conversation()))
    except (HookFailed, Fault) as failure:
        raise InputError(str(failure)) from None
    except ValidationError as error:
        key, message = error.errors()[0]["loc"][-1], error.errors()[0]["msg"]
        raise InputError(f"{where}: load() gave a bad {key}: {message}.") from None
    if "evaluate" not in loaded.hooks:
        raise InputError(f"{where}: has no evaluate(), so nothing could be graded.")
    # Grading empties that folder, so it must be the task's own.
    if not all(_is_deep(variant) for variant in loaded.variants):
        raise InputError(
            f"{where}: load() should give a task_dir in its metadata: an absolute path, "
            "two or more folders deep."
        )
    return loaded


def _is_deep(variant: Variant) -> bool:
    path = variant.pure(variant.task_dir)
    return path.is_absolute() and len(path.parts) > 2 and ".." not in path.parts


@dataclass(frozen=True)
class _TaskBuilder:
    id: str
    hooks: Hooks
    card: Card
    loaded: Loaded
    options: LoadOptions
    settings: AleSettings

    def positions(self) -> list[int]:
        """A task with one variant is taken as one that does not vary."""
        options, names = self.options, self.loaded.names
        if wrong := [n for n in options.positions if not 0 <= n < len(names)]:
            raise InputError(
                f"{self.id}: has {plural(len(names), 'variant')}, numbered from 0, and so no "
                f"variant {wrong[0]}. Mend the task list."
            )
        drawn = [draw.variant for draw in options.draws.get(self.id, ())]
        if len(names) > 1 and (wanted := drawn or options.variants):
            return [position for position, name in enumerate(names) if name in wanted]
        return list(options.positions or range(len(names)))

    def asks_a_running_program(self) -> str | None:
        code = dict.fromkeys([self.hooks.folder / "main.py", *self._modules])
        return asked_of_a_running_program(source.grader_text(code))

    def make(self, position: int) -> Task:
        variant, name = self.loaded.variants[position], self.loaded.names[position]
        hooks, ale = replace(self.hooks, position=position), self.settings
        data = Data.find(variant.place(self.id), self.options)
        trial = Trial(hooks, variant, self.card, data, "start" in self.loaded.hooks, self._models)
        instruction = variant.description
        if suffix := ale.prompt_suffix.strip():
            instruction = f"{instruction.rstrip()}\n\n{suffix}"
        seen = [instruction, self._setup, [data.input.digest, data.software.digest]]
        seen += list(ale.model_dump(include={"true_exit_codes", "desktop"}, exclude_defaults=True))
        hidden = [
            *self._code_digests,
            data.hidden_digest,
            *([self._models] if self._models else []),
        ]
        needs: set[Ability] = {"own_root", variant.system}
        needs |= {"desktop"} if ale.desktop else set()
        labels = {"variant": name, "os": variant.system}
        labels |= {"exit_codes": "true"} if ale.true_exit_codes else {}
        return Task(
            id=self.id,
            format="ale",
            path=hooks.folder,
            instruction=instruction,
            driver=trial,
            checks=(WeightedCheck("evaluate()", trial, asks_judge=self._models is not None),),
            seen_digest=digest_of(seen),
            grading_digest=digest_of(hidden),
            grading_method=self._method(),
            private=(hooks.root / "tasks", *data.private),
            limits=self.card.limits,
            environment=Environment(
                frozenset(needs),
                hardware=Hardware(gpus=int(self.card.needs_gpu)),
                graded_on="alike",
            ),
            labels={**self.card.labels, **labels, **self._list_labels},
            draw=Draw(name) if len(self.loaded.variants) > 1 else Draw(),
            contents=TaskContents(data.input, data.reference),
            files=self._own.by_path()
            | data.input.by_path(f"{name}/input/")
            | data.software.by_path(f"{name}/software/")
            | data.reference.by_path(f"{name}/reference/"),
            cautions=self._cautions(variant),
        )

    def _method(self) -> str:
        parts = ["the sealed task folder, restored in a fresh sandbox"]
        parts += ["evaluate() not isolated from the host"] if self.hooks.host.exposure else []
        return "; ".join(parts + (["true exit codes"] if self.hooks.true_exit_codes else []))

    def _cautions(self, variant: Variant) -> tuple[str, ...]:
        cautions = []
        if why := self.hooks.host.exposure:
            cautions.append(f"The code of ALE tasks runs on this host as you, not isolated: {why}")
        if outside := variant.places_outside:
            cautions.append(
                f"{self.id}: its work lies partly in {first_few(outside)}, but only its task "
                "folder is sealed. If evaluate() looks for it there, the trial is missing."
            )
        return tuple(cautions)

    @cached_property
    def _own(self) -> Tree:
        return Tree.scan(self.hooks.folder, lambda path: is_litter(path) or path.name == "runs")

    @cached_property
    def _code_digests(self) -> list[object]:
        shared = [Entry(path.name, path, False).sha256 for path in self._modules]
        return [self._own.digest, shared]

    @cached_property
    def _modules(self) -> list[Path]:
        """The hook says which they are, so it must not be able to name other files."""
        tasks = self.hooks.root / "tasks"
        inside = (path for path in self.loaded.modules if ".." not in path.parts)
        return [path for path in inside if path.is_relative_to(tasks) and path.is_file()]

    @cached_property
    def _setup(self) -> list[str]:
        return source.setup_source(self.hooks.folder / "main.py")

    @cached_property
    def _list_labels(self) -> dict[str, str | float]:
        return labels_from_lists(self.hooks.root, self.id)

    @cached_property
    def _models(self) -> list[str] | None:
        """What its judges may call besides the experiment's. None if it has no judge."""
        code = [e.source for e in self._own.files() if e.path.endswith(".py")] + self._modules
        if not (self.card.has_judge or source.imports_a_judge(code)):
            return None
        return source.models_named(code) if self.settings.own_judge_models else []
