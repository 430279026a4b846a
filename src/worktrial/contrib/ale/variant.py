"""What `load()` says of a task."""

from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Literal

from pydantic import BaseModel, Field

_DATA_ROOT = "/media/user/data/agenthle"
_PROGRAM_FOLDERS = ("/bin", "/etc", "/lib", "/opt", "/snap", "/usr")


class Variant(BaseModel):
    description: str
    system: Literal["linux", "windows"]
    requires_task_data: bool
    paths: list[str]  # All the absolute ones in its metadata.
    task_dir: str = ""
    reference_dir: str = ""
    domain_name: str = ""
    task_name: str = ""
    variant_name: str = Field("base", coerce_numbers_to_str=True)

    def pure(self, path: str) -> PurePath:
        return PurePosixPath(path) if self.system == "linux" else PureWindowsPath(path)

    def inside(self, name: str) -> str:
        return str(self.pure(self.task_dir) / name)

    def place(self, task_id: str) -> PurePosixPath:
        """Where its data belongs, in any source of data."""
        named = self.domain_name and self.task_name
        task = f"{self.domain_name}/{self.task_name}" if named else task_id
        return PurePosixPath(task, self.variant_name or "base")

    @property
    def reference(self) -> str:
        return self.reference_dir or self.inside("reference")

    @property
    def aliases(self) -> list[str]:
        """A few tasks show the agent one folder, and count on ALE's usual one being the same."""
        usual = f"{_DATA_ROOT}/{self.domain_name}/{self.task_name}/{self.variant_name}"
        is_used = any(path.startswith(usual) for path in self.paths)
        return [usual] if is_used and usual != self.task_dir else []

    @property
    def places_outside(self) -> list[str]:
        """Paths that both the prompt and the grader know of, and that sealing does not reach."""
        within = (self.task_dir, *self.aliases, *_PROGRAM_FOLDERS)
        shared = sorted(
            {p for p in self.paths if self.pure(p).is_absolute() and p in self.description}
        )
        outside = [p for p in shared if not any(map(self.pure(p).is_relative_to, within))]
        return [p for p in outside if not self.pure(self.task_dir).is_relative_to(p)]


class Loaded(BaseModel):
    variants: list[Variant] = Field(min_length=1)
    hooks: list[str]
    modules: list[Path]

    @property
    def names(self) -> list[str]:
        """Told apart by position, where two variants have one name."""
        given = [variant.variant_name or "base" for variant in self.variants]
        return [name if given.count(name) == 1 else f"{name}-{i}" for i, name in enumerate(given)]
