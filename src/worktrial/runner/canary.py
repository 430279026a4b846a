"""An agent is never shown a task's canary. One that writes it has seen the task's own files."""

from collections.abc import Iterable
from pathlib import Path

from worktrial.core.units import MB

_MAX_SEARCHED = 64 * MB  # Of each file.


def holds_canary(paths: Iterable[Path], canary: str) -> bool:
    wanted = canary.encode()
    for path in filter(Path.is_file, paths):
        with path.open("rb") as file:
            if wanted in file.read(min(path.stat().st_size, _MAX_SEARCHED)):
                return True
    return False
