"""What the checks of a task.yaml have in common."""

from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol, runtime_checkable

from pydantic import AfterValidator, BeforeValidator, Field

from worktrial.core.agent import ShellText
from worktrial.core.errors import SettingError, suggest
from worktrial.core.settings import PathText, Settings, as_list
from worktrial.core.task import Check, Hidden
from worktrial.core.text import shown
from worktrial.core.tree import Tree
from worktrial.core.workspace import Workspace


def _inside(path: str) -> str:
    parts = PurePosixPath(path.replace("\\", "/"))
    if parts.is_absolute() or ".." in parts.parts or not parts.parts:
        raise ValueError(f"'{path}' should be a path inside its folder, such as result.csv.")
    return str(parts)


InsidePath = Annotated[PathText, AfterValidator(_inside)]
Words = Annotated[list[Annotated[ShellText, Field(min_length=1)]], BeforeValidator(as_list)]
Margin = Annotated[float, Field(ge=0)]
NEVER_RAN = "never ran"  # How the reason starts, for a test that is neither right nor wrong.


class Offered(NamedTuple):
    """What a task has for its checks to grade, besides files."""

    has_app: bool = False
    converses: bool = False
    tools: Collection[str] | None = None  # The app's, if they are known without starting it.
    input: Tree | None = None  # If it is at hand.
    workspace: Workspace | None = None

    def require_tools(self, key: str, names: Iterable[str]) -> None:
        for name in names:
            if self.tools is not None and name not in self.tools:
                raise SettingError(
                    key, f"the app has no tool '{name}'. {suggest(name, self.tools)}"
                )


class ListedCall(Settings):
    tool: str = Field(min_length=1)
    arguments: dict[str, Any] = Field(default_factory=dict, alias="with")


@runtime_checkable
class ListsCalls(Protocol):
    def listed_calls(self, reference: Tree) -> list[ListedCall] | None:
        """Those that do the task, if the settings give them."""


class CheckSettings(Settings):
    asks_judge: ClassVar[bool] = False
    runs_code: ClassVar[bool] = False  # The submission's, which may read any of its other files.

    type: str
    name: str | None = None
    weight: float = Field(1.0, ge=0)
    gate: bool = False
    severity: Literal["normal", "serious"] = "normal"
    floor: float = Field(0.0, ge=0, lt=1)  # The share that takes no work, and earns nothing.

    def default_name(self) -> str:
        return " ".join((self.type, *self.outputs()))

    def outputs(self) -> tuple[str, ...]:
        """The files of the submission that the check reads. None, if that is not known."""
        return ()

    def check_fit(self, offered: Offered) -> None:
        """Raises `SettingError` if the check cannot work in such a task."""


class FileCheckSettings(CheckSettings):
    output: InsidePath
    reference: InsidePath | None = None  # By default, the same name as the output.

    def outputs(self) -> tuple[str, ...]:
        return (self.output,)

    @property
    def reference_name(self) -> str:
        return self.reference or self.output

    def reference_in(self, hidden: Hidden) -> Path:
        if self.output.startswith("output/") and not hidden.reference.find("output"):
            raise SettingError("output", "is already relative to output/. Delete that part.")
        return file_in(hidden.reference, self.reference_name, "reference")


def file_in(tree: Tree, name: str, key: str) -> Path:
    """`key` is the setting that gave the name."""
    entry = tree.find(name)
    if entry is None or entry.is_folder:
        there = [entry.path for entry in tree.files()]
        mend = suggest(name, there) if there else "Put the right answer there."
        raise SettingError(key, f"there is no file {shown(tree.root / name)}. {mend}")
    return entry.source


class CheckClass(Check, Protocol):
    """What a `worktrial.checks` entry point names."""

    settings_model: type[CheckSettings]

    def __init__(self, settings: CheckSettings, hidden: Hidden) -> None:
        """Reads the reference, so that a bad one is found before any money is spent."""


class Convention(Settings):
    """Something that a check demands and that no agent could guess."""

    what: str  # For a message, as in "the column 'total'".
    stated_by: str  # A pattern that an instruction which states it would match.


@runtime_checkable
class HasConventions(Protocol):
    def conventions(self) -> list[Convention]: ...


class Shortcut(NamedTuple):
    """An answer that has the right form and takes no work. It should not pass."""

    what: str  # For a message, as in "A blank picture".
    mend: str
    file: tuple[str, bytes] | None  # Its path and content. None if it is known to pass.


@runtime_checkable
class HasShortcuts(Protocol):
    def shortcuts(self, right: Tree | None) -> Iterable[Shortcut]:
        """For `task check` to try. `right` is a passing submission, if one is known."""
