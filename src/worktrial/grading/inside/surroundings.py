"""What code and its tests would share in one process, besides objects.

Temporary files go both ways. Variables and the working folder go to the submitted code, and what
it prints or warns of comes back.
"""

from __future__ import annotations

import base64
import contextlib
import io
import os
import shutil
import sys
import warnings
from pathlib import Path
from typing import Any

SUBMISSION = "<submission>"  # The file that its warnings are said to come from.
MAX_PRINTED = 16_000_000  # Bytes in all. The rest is dropped.
_SMALL = 64_000  # Up to this size a file is read, since two writes may have one time.


class SharedFolder:
    """A folder that has the same path, and is kept the same, in both sandboxes."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._known: dict[str, object] = {}
        os.makedirs(root, exist_ok=True)

    def changes(self) -> tuple[tuple[str, Any], ...]:
        """Each path with its content, or True for a folder, or None if it is gone."""
        known, self._known = self._known, self._scan()
        changes: list[tuple[str, Any]] = [(name, None) for name in known.keys() - self._known]
        for name, mark in self._known.items():
            if known.get(name) != mark:
                content = (
                    mark is True or base64.b64encode(Path(self.root, name).read_bytes()).decode()
                )
                changes.append((name, content))
        return tuple(changes)

    def apply(self, changes: tuple[tuple[str, Any], ...]) -> None:
        for name, content in changes:
            path = Path(os.path.realpath(os.path.join(self.root, name)))
            if Path(os.path.realpath(self.root)) not in path.parents:
                raise ValueError("that is outside the shared folder")
            with contextlib.suppress(OSError):
                _put(path, content)
        if changes:
            self._known = self._scan()

    def _scan(self) -> dict[str, object]:
        found: dict[str, object] = {}
        for folder, folders, files in os.walk(self.root):
            for path in (Path(folder, name) for name in (*folders, *files)):
                name = str(path.relative_to(self.root))
                with contextlib.suppress(OSError):
                    if path.is_dir() and not path.is_symlink():
                        found[name] = True
                    elif path.is_file() and not path.is_symlink():
                        status = path.stat()
                        mark = status.st_size, status.st_mtime_ns
                        found[name] = path.read_bytes() if status.st_size <= _SMALL else mark
        return found


def _put(path: Path, content: Any) -> None:
    if content is True:
        path.mkdir(parents=True, exist_ok=True)
    elif content is not None:
        data = base64.b64decode(content)
        if not path.exists() or path.read_bytes() != data:  # Both may be on one machine.
            path.write_bytes(data)
    elif path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


class TestsSide:
    def __init__(self, shared: str) -> None:
        self._folder = SharedFolder(shared)
        self._variables = dict(os.environ)

    def news(self) -> tuple[Any, ...]:
        known, now = self._variables, dict(os.environ)
        now.pop("PYTEST_CURRENT_TEST", None)
        self._variables = now
        changed = tuple((name, now.get(name)) for name in dict(known.items() ^ now.items()))
        cwd = None
        with contextlib.suppress(OSError):
            cwd = os.getcwd() if os.getcwd().startswith(self._folder.root) else None
        return self._folder.changes(), changed, cwd

    def take(self, files: Any, printed: Any, warned: Any) -> None:
        self._folder.apply(files)
        for stream, text in zip((sys.stdout, sys.stderr), printed):
            if text:
                stream.write(text)
        for message, category in warned:
            with contextlib.suppress(Warning):  # A filter may make it an error.
                warnings.warn_explicit(message, category, SUBMISSION, 0)


class SubmissionSide:
    def __init__(self, shared: str) -> None:
        self._folder = SharedFolder(shared)
        self._home, self._cwd = os.getcwd(), None
        self._room = MAX_PRINTED
        self._warned: list[tuple[str, type]] = []
        self._streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", newline="") for _ in range(2)]
        sys.stdout, sys.stderr = self._streams
        warnings.simplefilter("always")
        warnings.showwarning = self._warn

    def _warn(self, message: object, category: type, *_: Any, **__: Any) -> None:
        if len(self._warned) < 100:
            self._warned.append((str(message), category))

    def news(self) -> tuple[Any, ...]:
        warned, self._warned = tuple(self._warned), []
        return self._folder.changes(), tuple(map(self._printed, self._streams)), warned

    def _printed(self, stream: Any) -> str:
        try:
            stream.seek(0)
            data: bytes = stream.buffer.read(self._room)
            stream.seek(0)
            stream.truncate()
        except ValueError:  # It was closed.
            return ""
        self._room -= len(data)
        return data.decode(errors="replace")

    def take(self, files: Any, variables: Any, cwd: Any) -> None:
        self._folder.apply(files)
        for name, value in variables:
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        if cwd != self._cwd:
            self._cwd = cwd
            os.chdir(cwd or self._home)
