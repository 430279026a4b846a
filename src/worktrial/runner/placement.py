"""The sandboxes that an experiment names, and which of them each task goes to."""

import sys
from collections.abc import AsyncIterator, Iterator, Sequence, Set
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, create_model

from worktrial.core import registry
from worktrial.core.environment import Image, ImageSetting, Network, NetworkSetting
from worktrial.core.errors import InputError, Problems, SettingError, suggest
from worktrial.core.leases import run_label
from worktrial.core.plan import PlanRecord
from worktrial.core.sandbox import Ability, Executor, MachineSpec, Provider, RunContext, Sandbox
from worktrial.core.settings import Limits, Settings, as_list
from worktrial.core.task import Task
from worktrial.core.text import shown
from worktrial.core.tree import Tree, digest_of
from worktrial.files.yamlfile import Document, Place
from worktrial.sandbox.client import open_sandbox

# bubblewrap needs Linux.
DEFAULT_SANDBOX = "local" if sys.platform == "linux" else "docker"


class MachineSettings(Settings):
    """The keys of an experiment that say where its trials run."""

    sandbox: Any = DEFAULT_SANDBOX  # Each provider checks its own keys.
    image: ImageSetting | None = None
    network: NetworkSetting | None = None
    executor: str = "local"


Model = TypeVar("Model", bound=MachineSettings)


@cache
def with_executor_keys(model: type[Model]) -> type[Model]:
    """The executor NAME has the key NAME_address."""
    keys: dict[str, Any] = dict.fromkeys(_address_keys(), (str | None, None))
    return create_model(model.__name__, __base__=model, **keys)


def _address_keys() -> dict[str, str]:
    return {f"{name}_address": name for name in registry.installed("executor")}


def machine_keys() -> list[str]:
    return [*MachineSettings.model_fields, *_address_keys()]


class _Entry(Settings):
    provider: str
    name: str | None = Field(None, pattern=r"^\w[\w.-]{0,39}$")
    tasks: Annotated[list[str], BeforeValidator(as_list)] = Field(default_factory=lambda: ["*"])


@dataclass(frozen=True, eq=False)
class Backend:
    name: str
    kind: str  # The provider's own name.
    provider: Provider
    tasks: Sequence[str] = ("*",)  # Patterns of the ids that it takes.

    @property
    def isolated(self) -> bool:
        return "isolation" in self.provider.abilities

    def takes(self, task_id: str) -> bool:
        return any(fnmatchcase(task_id, pattern) for pattern in self.tasks)


@dataclass(frozen=True)
class Placement:
    """Where one task's agents work, and where what they leave is graded."""

    task: Task
    backend: Backend
    image: Image | None
    network: Network
    grader: Backend

    def spec(self, limits: Limits) -> MachineSpec:
        task = self.task
        return MachineSpec(
            limits,
            task.driver.size + task.room_beyond(limits, "disk"),
            image=self.image,
            side_services=True,
            hardware=task.environment.hardware,
            network=self.network,
        )

    @asynccontextmanager
    async def open(self, spec: MachineSpec, on: Backend | None = None) -> AsyncIterator[Sandbox]:
        """With what the task's workspace needs. By default it is where the agents work."""
        backend, image = on or self.backend, spec.image

        def alike(own: MachineSpec) -> AbstractAsyncContextManager[Sandbox]:
            return open_sandbox(backend.provider, replace(own, image=image))

        if workspace := self.task.workspace:
            mounts = await workspace.mounts(alike, [backend.kind, image and image.digest])
            spec = replace(spec, mounts={**spec.mounts, **mounts})
        async with open_sandbox(backend.provider, spec) as sandbox:
            yield sandbox

    def open_for_grading(self, spec: MachineSpec) -> AbstractAsyncContextManager[Sandbox]:
        """A grader has the task's programs. Only in formats that demand it has it the network."""
        if self.task.environment.is_live:  # It says itself what its graders need.
            return open_sandbox(self.backend.provider, spec)
        if self.task.environment.graded_on == "alike":
            like_agents = replace(self.spec(spec.limits), side_services=False)
            return open_sandbox(
                self.backend.provider, replace(like_agents, staged_bytes=spec.staged_bytes)
            )
        if self.grader is self.backend:
            spec = replace(spec, image=self.image, hardware=self.task.environment.hardware)
        return self.open(spec, self.grader)

    @property
    def lacks(self) -> list[Ability]:
        implied: dict[Ability, object] = {
            "image": self.image,
            "compose": self.image and self.image.compose,
            "gpu": self.task.environment.hardware.gpus,
            # Who asks for no isolation at all has been told that the network is open too.
            "closed_network": not self.network.public and (self.backend.isolated or self.network),
        }
        needs = self.task.environment.needs | {
            ability for ability, asked in implied.items() if asked
        }
        return sorted(needs - self.backend.provider.abilities)

    @property
    def digest(self) -> str | None:
        """Of what the agent finds there, besides what the task stages."""
        found = {
            "image": self.image and self.image.digest,
            "network": self.network and str(self.network),
            "hardware": self.task.environment.hardware.model_dump(exclude_defaults=True),
            "provider": self.backend.kind != self.backend.name and self.backend.kind,
        }
        stated = {name: value for name, value in found.items() if value}
        return digest_of(stated) if stated else None


class Backends:
    def __init__(self, document: Document, settings: MachineSettings, context: RunContext) -> None:
        """`document` is the experiment, for messages."""
        self._document, self._settings, self._context = document, settings, context
        problems = Problems()
        self._executor: Executor | None = None
        with problems.gathering(), document.blaming(("executor",)):
            if settings.executor != "local":
                self._executor = registry.load("executor", settings.executor)
        self._defaults: dict[str, Backend] = {}
        self.all: list[Backend] = []
        for place, given in _entries(settings.sandbox):
            with problems.gathering(), document.blaming(place):
                self.all.append(self._open(given, place))
        if not self.all and not problems.found:
            problems.add(document.problem(("sandbox",), "should name at least one, such as local."))
        for key, name in _address_keys().items():
            if getattr(settings, key, None) and settings.executor != name:
                problems.add(document.problem((key,), f"needs `executor: {name}` too."))
        with problems.gathering(), document.blaming(()):
            self._image = settings.image.resolve(context.base) if settings.image else None
            if self._image and self._image.context:
                _refuse_private(self._image.context, set(context.private))
        problems.raise_if_any()

    @classmethod
    def named(
        cls, given: dict[str, Any], context: RunContext, flag: str = "--sandbox"
    ) -> "Backends":
        """`flag` says in messages where the settings came from."""
        document = Document(given, flags=dict.fromkeys(given, flag))
        return cls(document, document.validate(with_executor_keys(MachineSettings), given), context)

    @classmethod
    def of_run(cls, run: Path, plan: PlanRecord, context: RunContext) -> "Backends":
        context = replace(context, run=run_label(run), base=Path(plan.base))
        machines = {"sandbox": plan.sandbox} if plan.machines is None else plan.machines
        return cls.named(machines, context, shown(run))

    def _open(self, given: object, place: Place) -> Backend:
        if not isinstance(given, dict):
            raise SettingError("", "should be a provider's name, or keys with values, or a list.")
        common = {key: value for key, value in given.items() if key in _Entry.model_fields}
        entry = self._document.validate(_Entry, common, place)
        kind = registry.load("sandbox", entry.provider, "provider" if len(given) > 1 else "")
        own = {key: value for key, value in given.items() if key not in common}
        name = entry.name or entry.provider
        if any(backend.name == name for backend in self.all):
            raise SettingError("name", f"two sandboxes are called '{name}'. Give each a name.")
        known = [field.alias or key for key, field in kind.settings_model.model_fields.items()]
        for key in own.keys() - known:
            raise SettingError(key, f"unknown key. {suggest(key, [*known, *_Entry.model_fields])}")
        settings = self._document.validate(kind.settings_model, own, place)
        provider = kind(settings, self._context)
        if self._executor:
            address = getattr(self._settings, f"{self._settings.executor}_address", None)
            provider = self._executor(provider, entry.provider, own, self._context, address)
        return Backend(name, entry.provider, provider, entry.tasks)

    @cached_property
    def workbench(self) -> Backend:
        """For generators, and for the graders of tasks whose own machines are no place for one."""
        # Graders run agents' code, so they are isolated if any agent is.
        usable = [backend for backend in self.all if backend.isolated] or self.all
        able = (backend for backend in usable if "graders" in backend.provider.abilities)
        fallback = registry.load("sandbox", DEFAULT_SANDBOX)
        return next(able, None) or Backend(
            DEFAULT_SANDBOX, DEFAULT_SANDBOX, fallback(None, self._context)
        )

    def _default(self, provider: str) -> Backend:
        """For a task that can run nowhere else, where the user has named no sandbox."""
        if provider not in self._defaults:
            named = next((backend for backend in self.all if backend.kind == provider), None)
            with self._document.blaming(("sandbox",)):
                self._defaults[provider] = named or self._open({"provider": provider}, ("sandbox",))
        return self._defaults[provider]

    def place(self, task: Task) -> Placement:
        """In the first that has all that the task needs, or failing that, the first that would."""
        backends, default = self.all, task.environment.default_sandbox
        if default and "sandbox" not in self._settings.model_fields_set:
            backends = [self._default(default)]
        options = [self._place_in(backend, task) for backend in backends if backend.takes(task.id)]
        if not options:
            message = f"none takes the task '{task.id}'. Add one with no `tasks`, to take the rest."
            raise InputError(self._document.problem(("sandbox",), message))
        return min(options, key=lambda placement: len(placement.lacks))

    def _place_in(self, backend: Backend, task: Task) -> Placement:
        image = (
            task.environment.image.on(self._image)
            if task.environment.image and self._image
            else None
        )
        image = image or task.environment.image or self._image
        try:
            if image is None or not image.has_base:
                base = backend.provider.default_image
                image = image.on(base or Image.default()) if image else base
        except SettingError as error:
            raise InputError(str(error)) from None
        network = (
            task.environment.network if self._settings.network is None else self._settings.network
        )
        grader = backend if "graders" in backend.provider.abilities else self.workbench
        return Placement(task, backend, image, network, grader)


def _refuse_private(context: Tree, private: Set[Path]) -> None:
    for entry in context.entries:
        if not private.isdisjoint((entry.source, *entry.source.parents)):
            raise SettingError(
                "image",
                f"{shown(context.root / entry.path)} is part of a task or a run, and could be "
                "copied into the image. Give the image a folder of its own.",
            )


def _entries(sandbox: object) -> Iterator[tuple[Place, object]]:
    for index, given in enumerate(sandbox if isinstance(sandbox, list) else [sandbox]):
        place: Place = ("sandbox", index) if isinstance(sandbox, list) else ("sandbox",)
        yield place, {"provider": given} if isinstance(given, str) else given


def chosen_by_flag(sandbox: object, name: str) -> tuple[object, bool]:
    """`--sandbox NAME` picks the file's own entry if it has one, for every task. Says if it did."""
    for _, given in _entries(sandbox):
        if isinstance(given, dict) and name == given.get("name", given.get("provider")):
            return {key: value for key, value in given.items() if key != "tasks"}, True
    return name, False
