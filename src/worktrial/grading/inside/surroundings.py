"""What code and its tests would share in one process, besides objects.

Temporary files go both ways. Variables, the working folder, levels of logging and patched input
go to the submitted code. What it prints, logs or warns of comes back.
"""

from __future__ import annotations

import base64
import builtins
import contextlib
import io
import logging
import os
import shutil
import sys
import warnings
from pathlib import Path
from typing import Any

SUBMISSION = "<submission>"  # The file that its warnings are said to come from.
MAX_PRINTED = 16_000_000  # Bytes in all. The rest is dropped.
_MAX_NOTICES = 1000  # Warnings, or records of a log, in one call.
_PATCHABLE = {name: vars(builtins)[name] for name in ("input", "open", "print")}
_SMALL = 64_000  # Up to this size a file is read, since two writes may have one time.


class SharedFolder:
    """A folder that has the same path, and is kept the same, in both sandboxes."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._known: dict[str, object] = {}
        with contextlib.suppress(OSError):  # On another machine, it may have no place.
            os.mkdir(root)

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
        path.mkdir(exist_ok=True)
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
        loggers = (logging.root, *logging.root.manager.loggerDict.values())
        levels = tuple((g.name, g.level) for g in loggers if isinstance(g, logging.Logger))
        patches = ((name, vars(builtins)[name]) for name in _PATCHABLE)
        patched = tuple(pair for pair in patches if pair[1] is not _PATCHABLE[pair[0]])
        stdin = sys.stdin if isinstance(sys.stdin, io.StringIO) else None
        return self._folder.changes(), changed, cwd, levels, patched, stdin

    def take(self, files: Any, printed: Any, warned: Any, logged: Any) -> None:
        self._folder.apply(files)
        for stream, text in zip((sys.stdout, sys.stderr), printed):
            if text:
                stream.write(text)
        for message, category in warned:
            with contextlib.suppress(Warning):  # A filter may make it an error.
                warnings.warn_explicit(message, category, SUBMISSION, 0)
        for name, level, message in logged:
            record = logging.LogRecord(name, level, SUBMISSION, 0, message, (), None)
            logging.getLogger(name).handle(record)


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
        self._logged: list[tuple[str, int, str]] = []
        self._levels = {"root": logging.WARNING}  # As the tests last had them.
        logging.setLogRecordFactory(self._log)  # A handler would stop `basicConfig` from working.

    def _log(self, *args: Any, **kwargs: Any) -> logging.LogRecord:
        record = logging.LogRecord(*args, **kwargs)
        if len(self._logged) < _MAX_NOTICES and record.name:
            with contextlib.suppress(Exception):  # Logging survives a message that is malformed.
                self._logged.append((record.name, record.levelno, record.getMessage()))
        return record

    def _warn(self, message: object, category: type, *_: Any, **__: Any) -> None:
        if len(self._warned) < _MAX_NOTICES:
            self._warned.append((str(message), category))

    def news(self) -> tuple[Any, ...]:
        warned, self._warned = tuple(self._warned), []
        logged, self._logged = tuple(self._logged), []
        return self._folder.changes(), tuple(map(self._printed, self._streams)), warned, logged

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

    def take(
        self, files: Any, variables: Any, cwd: Any, levels: Any, patched: Any, stdin: Any
    ) -> None:
        self._folder.apply(files)
        vars(builtins).update(_PATCHABLE, **dict(patched))
        sys.stdin = sys.__stdin__ if stdin is None else stdin
        for name, level in levels:
            if self._levels.get(name, logging.NOTSET) != level:  # Otherwise its own choice stands.
                self._levels[name] = level
                (logging.root if name == "root" else logging.getLogger(name)).setLevel(level)
        for name, value in variables:
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        if cwd != self._cwd:
            self._cwd = cwd
            with contextlib.suppress(OSError):
                os.chdir(cwd or self._home)
