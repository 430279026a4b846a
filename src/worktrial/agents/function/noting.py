"""What the runner does with each thing that a worker says its function has used."""

import asyncio
import contextlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import Distribution, distributions
from pathlib import Path

from worktrial.agents.function.source import Source
from worktrial.agents.function.watching import Use
from worktrial.core.errors import Fault
from worktrial.core.responder import ResponderContext
from worktrial.core.text import shown
from worktrial.store.uses import PACKAGE, VARIABLE, Uses

_IN_DOTENV = re.compile(r"""(?m)^\s*(?:export )?(\w+)\s*=\s*["']?([^\s"']+)""")


@dataclass
class Noting:
    source: Source
    base: Path
    context: ResponderContext
    _changed: set[str] = field(default_factory=set)

    def guard(self, use: Use, for_gateway: Mapping[str, str]) -> None:
        """What cannot wait for the run to have its folder."""
        kind, name, value = use
        if kind == "set":
            self.context.hide({name: value or ""})
            if name.endswith(("_URL", "_BASE", "_KEY")) and for_gateway.get(name, value) != value:
                raise Fault(
                    "harness",
                    f"{self.source.name} replaces ${name}, so its calls would miss the gateway. "
                    "Use load_dotenv() without override, or take `model` out of the experiment.",
                    lasting=True,
                )
        elif kind == "read" and os.path.basename(name).startswith(".env"):
            with contextlib.suppress(OSError):
                self.context.hide(dict(_IN_DOTENV.findall(Path(name).read_text(errors="replace"))))

    def note(self, use: Use) -> None:
        kind, name, digest = use
        if kind == "package":
            for package in self._packages.get(name, ()):
                self._uses.add(PACKAGE + package.name, self.base)
        elif kind == "variable":
            self._uses.add(VARIABLE + name, self.base)
        elif kind == "written":
            self._uses.add_written(os.path.relpath(name, self.base))
        elif kind != "set" and not self._is_unchanged(name, digest):
            self._changed.add(name)

    async def refuse_changes(self) -> None:
        """Trials of the new file must not be pooled with those of the old."""
        if self._changed:
            await asyncio.sleep(0.05)  # Another worker may be about to say that it wrote the file.
        for name in sorted(self._changed):
            if name in self._planned or not self._uses.is_written(os.path.relpath(name, self.base)):
                message = f"{shown(Path(name))} changed during the run. Run again."
                raise Fault("harness", message, lasting=True)
        self._changed.clear()

    def _is_unchanged(self, path: str, digest: str | None) -> bool:
        if path in self._planned:
            return digest in (None, self._planned[path])
        # A folder's list may well change, as by the files of a program that the function ran.
        return self._uses.add(os.path.relpath(path, self.base), self.base) or os.path.isdir(path)

    @cached_property
    def _planned(self) -> dict[str, str]:
        return {str(path): digest for path, digest in self.source.modules.values()}

    @cached_property
    def _uses(self) -> Uses:
        return Uses(self.context.notes)

    @cached_property
    def _packages(self) -> dict[str, list[Distribution]]:
        """By the name that is imported. Python's own function for this takes seconds."""
        found: dict[str, list[Distribution]] = {}
        for package in distributions():
            for name in set(re.findall(r"(?m)^\w+", package.read_text("RECORD") or "")):
                found.setdefault(name, []).append(package)
        return found
