"""What code and its tests would share in one process, besides objects.

Files go both ways. Variables, the working folder, levels of logging, seeds and patches go to the
submitted code. What it prints, logs or warns of comes back.
"""

from __future__ import annotations

import contextlib
import decimal
import io
import logging
import os
import random
import sys
import warnings
from typing import Any

from .folders import LentFiles, SharedFolder, WorkingFolder
from .patches import Patches

SUBMISSION = "<submission>"  # The file that its warnings are said to come from.
MAX_PRINTED = 16_000_000  # Bytes in all. The rest is dropped.
_MAX_NOTICES = 1000  # Warnings, or records of a log, in one call.
_IN_EVERY_RECORD = {*vars(logging.makeLogRecord({})), *dir(logging.LogRecord), "message"}


class TestsSide:
    def __init__(self, shared: str) -> None:
        self._folders, self._lent = (SharedFolder(shared), WorkingFolder()), LentFiles()
        self._variables = dict(os.environ)
        self._told: tuple[Any, ...] = ()
        self._is_seeded, self._seed = False, random.seed
        vars(random)["seed"] = self._note_seed
        self.patches = Patches()
        self.errors: list[Warning] = []  # Warnings that a filter has made errors of.

    def _note_seed(self, *args: Any, **kwargs: Any) -> None:
        self._is_seeded = True
        self._seed(*args, **kwargs)

    def updates(self, patches: Any, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        known, now = self._variables, dict(os.environ)
        now.pop("PYTEST_CURRENT_TEST", None)
        self._variables = now
        changed = tuple((name, now.get(name)) for name in dict(known.items() ^ now.items()))
        cwd = None
        with contextlib.suppress(OSError):
            cwd = os.getcwd() if os.getcwd().startswith(self._folders[0].root) else None
        loggers = (logging.root, *logging.root.manager.loggerDict.values())
        levels = tuple((g.name, g.level) for g in loggers if isinstance(g, logging.Logger))
        stdin = sys.stdin if isinstance(sys.stdin, io.StringIO) else None
        chance, self._is_seeded = random.getstate() if self._is_seeded else None, False
        arithmetic = decimal.getcontext().prec, decimal.getcontext().rounding
        files = (*(folder.changes() for folder in self._folders), self._lent.named_in(arguments))
        told, self._told = self._told, (cwd, id(stdin), levels, arithmetic, bool(patches))
        if told == self._told and not (any(files) or changed or chance or patches):
            return ()
        return files, (changed, cwd, stdin), levels, (chance, arithmetic), patches

    def take(self, files: Any, printed: Any, warned: Any, logged: Any) -> None:
        for folder, changes in zip(self._folders, files):
            folder.apply(changes)
        for stream, text in zip((sys.stdout, sys.stderr), printed):
            if text:
                stream.write(text)
        for message, category in warned:
            try:
                warnings.warn_explicit(message, category, SUBMISSION, 0)
            except Warning as error:
                self.errors.append(error)
        for name, level, message, cause, trace, extra in logged:
            info = (type(cause), cause, None) if isinstance(cause, BaseException) else None
            record = logging.LogRecord(name, level, SUBMISSION, 0, message, (), info)
            record.exc_text = trace
            vars(record).update(pair for pair in extra if pair[0] not in _IN_EVERY_RECORD)
            logging.getLogger(name).handle(record)

    def settle(self) -> None:
        """Nothing of the submitted code's is patched in here."""


class SubmissionSide:
    def __init__(self, shared: str) -> None:
        self._folders = SharedFolder(shared), WorkingFolder()
        self.patches = Patches()
        self.errors: list[Warning] = []
        self._patched = self._to_patch = ()
        self._arithmetic = decimal.getcontext().prec, decimal.getcontext().rounding
        self._home, self._cwd = os.getcwd(), None
        self._room = MAX_PRINTED
        self._warned: list[tuple[str, type]] = []
        self._streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", newline="") for _ in range(2)]
        sys.stdout, sys.stderr = self._streams
        warnings.simplefilter("always")
        warnings.showwarning = self._warn
        self._logged: list[tuple[logging.LogRecord, str]] = []
        self._levels = {"root": logging.WARNING}  # As the tests last had them.
        logging.setLogRecordFactory(self._log)  # A handler would stop `basicConfig` from working.

    def _log(self, *args: Any, **kwargs: Any) -> logging.LogRecord:
        record = logging.LogRecord(*args, **kwargs)
        if len(self._logged) < _MAX_NOTICES and record.name:
            with contextlib.suppress(Exception):  # Logging survives a message that is malformed.
                self._logged.append((record, record.getMessage()))
        return record

    def _warn(self, message: object, category: type, *_: Any, **__: Any) -> None:
        if len(self._warned) < _MAX_NOTICES:
            self._warned.append((str(message), category))

    def updates(self, *_: object) -> tuple[Any, ...]:
        warned, self._warned = tuple(self._warned), []
        logged, self._logged = tuple(_told(*one) for one in self._logged), []
        files = tuple(folder.changes() for folder in self._folders)
        printed = tuple(map(self._printed, self._streams))
        return (files, printed, warned, logged) if any((*files, *printed, warned, logged)) else ()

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

    def take(self, files: Any, process: Any, levels: Any, numbers: Any, patches: Any) -> None:
        (variables, cwd, stdin), (chance, arithmetic) = process, numbers
        for folder, changes in zip(self._folders, files):
            folder.apply(changes)
        LentFiles.apply(files[-1])
        self._to_patch = patches
        if chance:
            random.setstate(chance)
        if arithmetic != self._arithmetic:
            self._arithmetic = arithmetic
            decimal.getcontext().prec, decimal.getcontext().rounding = arithmetic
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

    def settle(self) -> None:
        """Makes the tests' patches, once the relay has done its own work."""
        before, self._patched = self._patched, self._to_patch
        self.patches.apply(before, self._patched)


def _told(record: logging.LogRecord, message: str) -> tuple[Any, ...]:
    error = record.exc_info[1] if isinstance(record.exc_info, tuple) else None
    trace = logging.Formatter().formatException(record.exc_info) if error else None  # type: ignore[arg-type]
    extra = tuple(pair for pair in vars(record).items() if pair[0] not in _IN_EVERY_RECORD)
    return record.name, record.levelno, message, error, trace, extra
