"""What a task format supplies. Only `TaskFormat` is needed, and each other part is optional."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

from worktrial.core.errors import InputError
from worktrial.core.flag import Flags
from worktrial.core.plan import PlanRecord, TaskRecord
from worktrial.core.reference import Expected
from worktrial.core.sandbox import Provider
from worktrial.core.settings import Settings
from worktrial.core.task import Draw, Task
from worktrial.core.text import shown
from worktrial.files.yamlfile import Document

Source = Path | str  # Of tasks. A URL is text.
REMOTE_REFERENCE = "The task's data lies at a URL, and the viewer fetches nothing."


@dataclass(frozen=True)
class LoadOptions:
    task_data: str | None = None  # A folder or a URL, for data that is kept apart from its tasks.
    # For generators. With none, tasks are only to be listed: nothing is generated or unlocked.
    provider: Provider | None = None
    variants: Sequence[str] = ()  # By default, all.
    seed: int = 0
    drawn_seed: int | None = None  # Takes the place of `seed` for fresh variants.
    repeats: int = 1
    draws: Mapping[str, Sequence[Draw]] = field(default_factory=dict)  # By id: exactly these.
    workbench: Path | None = None  # To generate and unlock into, in place of the cache.
    notify: Callable[[str], None] = lambda _: None  # Of slow work, such as a download.
    positions: Sequence[int] = ()  # Of the variants that a list of tasks asks for.


class Loader(Protocol):
    async def load(self, folder: Path, options: LoadOptions) -> Sequence[Task]:
        """One for each draw. Raises an `InputError` with every problem that it can find."""


@runtime_checkable
class TaskFormat(Loader, Protocol):
    """What a `worktrial.task_formats` entry point names, for tasks that are folders.

    If it has a `settings_model`, which is a `FormatSettings`, it is called with its settings.
    If more than "instruction or input" makes its `seen_digest`, `seen_in_words` says what.
    """

    task_file: str  # The name of the file that makes a folder a task, for messages.

    def recognises(self, folder: Path) -> bool: ...

    def task_id(self, folder: Path) -> str:
        """Never raises: a task that does not load still needs a name."""


class FormatSettings(Settings):
    """A key of the experiment that belongs to one format."""

    key: ClassVar[str]

    def completed(self, base: Path, flags: Flags) -> Self:
        """With its paths, which start at `base`, made absolute, and with its flags laid over it."""
        return self

    def risks(self) -> Iterable[str]:
        """How it reaches beyond a closed sandbox, for whoever reproduces a stranger's card."""
        return ()

    @classmethod
    def portable(cls, stored: dict[str, Any], relative: Callable[[str], str]) -> dict[str, Any]:
        """For a lock, which holds no path of this machine."""
        return stored


@dataclass(frozen=True)
class FoundTask:
    """A task that has a name and a place, and has not been loaded."""

    id: str
    folder: Path  # For a question, the file or the folder that was named.
    format_name: str
    format: Loader
    positions: tuple[int, ...] = ()  # Of its variants, if a list chose it.
    url: str | None = None  # Where `folder` was fetched from.
    problems: Sequence[str] = ()  # Of a file that cannot be read, for which it stands.

    @property
    def place(self) -> str:
        return self.url or shown(self.folder)


class Search(NamedTuple):
    notify: Callable[[str], None]
    # Only for a stored run's tasks: what it called each source, where that is known.
    stored_names: Mapping[Source, str] | None


class NoTasks(InputError):
    """A folder holds nothing of one format. The problems say why."""


@runtime_checkable
class FindsTasks(Protocol):
    """A format with other sources than task folders. One instance serves one search.

    One that says `takes_any_folder = True` is asked after the others.
    """

    source_in_words: str  # Such as "a list of tasks (.yaml)".

    def tasks_in(self, source: Source, search: Search) -> Sequence[FoundTask] | None:
        """Asked of a file, a URL, or a folder with no task folders. None if it is not its own."""

    def finish(self) -> None:
        """Called once every source has been found."""


@runtime_checkable
class HasHiddenPlaces(Protocol):
    def hidden_places(self, folder: Path) -> Iterable[Path]:
        """Where else than in its folder its answers lie. Never raises, and runs nothing."""


@dataclass(frozen=True)
class Overrides:
    """What the command line says, so that what it replaces is neither read nor refused."""

    keys: Collection[str]  # Of our experiment, and `task_data`.
    sandbox: str | None
    only_agents: Sequence[str]


@dataclass
class Translation:
    """Another tool's experiment file, as one of ours."""

    keys: dict[str, Any] = field(default_factory=dict)
    out: Path = Path()
    task_data: str | None = None
    only_agents: list[str] = field(default_factory=list)
    positions: dict[Path, tuple[int, ...]] = field(default_factory=dict)  # Of variants, by task.
    warnings: list[str] = field(default_factory=list)  # Of what is not honoured.


@runtime_checkable
class TranslatesExperiments(Protocol):
    def translate(
        self, file: Document, our_keys: Collection[str], flags: Overrides
    ) -> Translation | None:
        """None if the file is not of its tool."""


class NoReference(Exception):
    """Its message tells a person why there is none to show."""


@runtime_checkable
class ShowsReferences(Protocol):
    def reference_of(self, run: Path, plan: PlanRecord, record: TaskRecord) -> dict[str, Expected]:
        """What a stored task was graded against, by deliverable. It runs and fetches nothing."""
