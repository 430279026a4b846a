"""The files of a task's folder, as Harbor picks them."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from worktrial.core.errors import Fault, InputError
from worktrial.core.sandbox import Command, Sandbox
from worktrial.core.task import Solution
from worktrial.core.text import read_text, shown
from worktrial.core.tree import Tree, is_litter
from worktrial.core.units import MB
from worktrial.tasks.harbor.environment import containers_of

_CANARY = re.compile(r"\s*(<!--.*canary.*-->|#.*canary.*)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class HarborSolution(Solution):
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    unmet: tuple[str, ...] = ()
    whole: str = ""  # The digest of every step's.

    @property
    def digest(self) -> str:
        return self.whole

    async def stage(self, sandbox: Sandbox, cwd: str) -> Command:
        if self.unmet:
            raise Fault("task", f"its solution {self.unmet[0]}", lasting=True)
        await containers_of(sandbox).copy_in(self.files, "/solution")
        env = {"DEBIAN_FRONTEND": "noninteractive", **self.env}
        return Command(["bash", "-c", "/solution/solve.sh"], env, cwd=cwd)


@dataclass(frozen=True)
class TaskFolder:
    root: Path

    def instruction(self, place: str) -> str:
        lines = read_text(path := self.root / place / "instruction.md", 4 * MB).split("\n")
        while lines and _CANARY.fullmatch(lines[0]):
            del lines[0]
        if not (text := "\n".join(lines).strip("\n")).strip():
            raise InputError(f"{shown(path)}: is empty. Say there what the agent must do.")
        return text

    def whole(self, place: str) -> Tree:
        """With litter too, as Docker would see it: a task may be about such files."""
        return self._scan(place, lambda path: path.name == ".DS_Store")

    def filtered(self, place: str, script: str) -> Tree:
        """Without what .harborignore names. `script` is made ready to be run, if it is there."""
        root = self.root.resolve()

        def is_left_out(path: Path) -> bool:
            name = os.path.relpath(path, root) + "/" * path.is_dir()
            return is_litter(path) or self._ignored(name)

        files = self._scan(place, is_left_out)
        if entry := files.find(script):
            _refuse_windows_text(entry.source)
            files = files.overlaid(Tree(files.root, (replace(entry, executable=True),)))
        return files

    def _scan(self, place: str, skip: Callable[[Path], bool]) -> Tree:
        root = self.root.resolve()

        def checked(path: Path) -> bool:
            if skip(path):
                return True
            # A task is other people's, and a link in it could name any file of this host.
            if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(root):
                raise InputError(f"{shown(path)}: a link that leaves the task. Put a copy there.")
            return False

        for folder in (Path(place), *Path(place).parents[:-1]):
            checked(root / folder)
        return Tree.scan(self.root / place, checked)

    @cached_property
    def _ignored(self) -> Callable[[str], bool]:
        if not (path := self.root / ".harborignore").exists():
            return lambda _: False
        import pathspec

        try:
            return pathspec.GitIgnoreSpec.from_lines(read_text(path, MB).split("\n")).match_file
        except ValueError as error:
            raise InputError(f"{shown(path)}: {error}. Write it as a .gitignore.") from None


def _refuse_windows_text(script: Path) -> None:
    """It would not start, and every agent would seem to fail."""
    with script.open("rb") as file:
        first = file.readline(1000)
    if first.endswith(b"\r\n") or first.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
        raise InputError(
            f"{shown(script)}: has Windows line ends or a byte order mark, so cannot run. "
            "Save it as UTF-8 with LF. In git, set core.autocrlf to false, and clone again."
        )
