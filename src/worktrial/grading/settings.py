"""What the checks of a task.yaml have in common."""

from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, Protocol

from pydantic import AfterValidator, Field

from worktrial.core.errors import SettingError, suggest
from worktrial.core.settings import PathText, Settings
from worktrial.core.task import Check, Hidden
from worktrial.core.text import shown


def _inside(path: str) -> str:
    parts = PurePosixPath(path.replace("\\", "/"))
    if parts.is_absolute() or ".." in parts.parts or not parts.parts:
        raise ValueError(f"'{path}' should be a path inside its folder, such as result.csv.")
    return str(parts)


InsidePath = Annotated[PathText, AfterValidator(_inside)]


class CheckSettings(Settings):
    type: str
    name: str | None = None
    weight: float = Field(1.0, ge=0)
    gate: bool = False
    severity: Literal["normal", "serious"] = "normal"

    def outputs(self) -> tuple[str, ...]:
        """The files of the submission that the check reads, as far as they are known."""
        return ()


class FileCheckSettings(CheckSettings):
    output: InsidePath
    reference: InsidePath | None = None  # By default, the same name as the output.

    strict: bool = False  # The file must be saved as the reference is.

    def outputs(self) -> tuple[str, ...]:
        return (self.output,)

    def reference_in(self, hidden: Hidden) -> Path:
        folder, name = hidden.reference, self.reference or self.output
        if self.output.startswith("output/") and not (folder / "output").is_dir():
            raise SettingError("output", "is already relative to output/. Delete that part.")
        if not (folder / name).is_file():
            there = [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]
            mend = suggest(name, there) if there else "Put the right answer there."
            raise SettingError("reference", f"there is no file {shown(folder / name)}. {mend}")
        return folder / name


class DeclaredCheck(Check, Protocol):
    """What a `worktrial.checks` entry point names."""

    settings_model: type[CheckSettings]
    name: str

    def __init__(self, settings: CheckSettings, hidden: Hidden) -> None:
        """Reads the reference, so that a bad one is found before any money is spent."""
