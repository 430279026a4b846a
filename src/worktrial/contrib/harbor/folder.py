"""The files of a task's folder, as Harbor picks them."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from worktrial.contrib.harbor.environment import containers_of
from worktrial.plugins import Command, Fault, InputError, Sandbox, Solution, Tree
from worktrial.plugins.files import read_text
from worktrial.plugins.host import Entry, is_litter, loose_files
from worktrial.plugins.text import MB, shown

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_IGNORE = ".harborignore"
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
    used: dict[str, Entry] = field(default_factory=dict)  # The files that were asked for so far.

    def instruction(self, place: str) -> str:
        self.used.update(loose_files(self.root, f"{place}instruction.md"))
        lines = read_text(path := self.inside(f"{place}instruction.md"), 4 * MB).split("\n")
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
        top, rules_of = self.inside(place).resolve(), cache(self._rules_of)

        def is_left_out(path: Path) -> bool:
            # As in git, the nearest file that has a rule for it decides.
            for folder in takewhile(lambda parent: parent.is_relative_to(top), path.parents):
                name = path.relative_to(folder).as_posix() + "/" * path.is_dir()
                if (rules := rules_of(folder)) and (
                    said := rules.check_file(name).include
                ) is not None:
                    return said
            return is_litter(path) or path.name == _IGNORE

        files = self._scan(place, is_left_out)
        if entry := files.find(script):
            _refuse_windows_text(entry.source)
            files = files.overlaid(Tree(files.root, (replace(entry, executable=True),)))
        return files

    def inside(self, place: str | Path) -> Path:
        """A task is other people's, and a link in it could name any file of this host."""
        path = self.root / place
        if not Path(os.path.realpath(path)).is_relative_to(self.root.resolve()):
            raise InputError(f"{shown(path)}: a link that leaves the task. Put a copy there.")
        return path

    def _scan(self, place: str, skip: Callable[[Path], bool]) -> Tree:
        def is_skipped(path: Path) -> bool:
            if not (skipped := skip(path)) and path.is_symlink():
                self.inside(path)
            return skipped

        files = Tree.scan(self.inside(place), is_skipped)
        self.used.update(files.by_path(f"{place.rstrip('/')}/"))
        return files

    def _rules_of(self, folder: Path) -> "GitIgnoreSpec | None":
        if not (path := self.inside(folder / _IGNORE)).exists():
            return None
        from pathspec import GitIgnoreSpec

        try:
            return GitIgnoreSpec.from_lines(read_text(path, MB).split("\n"))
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
