"""Finds the logs in a file or a tree of folders, and has each read by the reader that knows it."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from worktrial.core import registry
from worktrial.core.errors import InputError, Problems, first_few
from worktrial.core.places import is_run_folder
from worktrial.core.text import shown
from worktrial.results.logs.jsonfile import understood
from worktrial.results.logs.log import Log, Reader, ReadsTogether
from worktrial.results.logs.rows import completed
from worktrial.results.logs.scores import fitting_metrics
from worktrial.results.reading import Reading

_MAX_DEPTH = 12
_MAX_ENTRIES = 1_000_000
_MAX_PROBLEMS = 10
_TABLES = (".csv", ".tsv", ".parquet", ".xlsx")  # For these, no reader need be loaded.
_LOG_SUFFIXES = (".json", ".jsonl", ".eval")


class LogFinder:
    def __init__(self, reading: Reading) -> None:
        self.notices: list[str] = []
        self._reading = reading
        self._found: dict[str, tuple[Reader, Path]] = {}

    @cached_property
    def _readers(self) -> list[Reader]:
        return [kind(self._reading) for kind in registry.load_all("reader").values()]

    def takes(self, source: Path) -> bool:
        """Whether some reader knows it, or something in it."""
        passed_over: list[Path] = []
        found = list(self._recognised(source, passed_over))
        for reader, path in found:
            self._found.setdefault(os.path.realpath(path), (reader, path))
        if found and passed_over:
            names = first_few([str(path.relative_to(source)) for path in passed_over])
            self.notices.append(
                f"{shown(source)}: left out {names}, as no log of a kind that is known. "
                "A run folder or a table is read only if it is named."
            )
        return bool(found)

    def logs(self) -> list[Log]:
        """Those in all the sources that it took."""
        batches: dict[object, tuple[Reader, list[Path]]] = {}
        for reader, path in self._found.values():
            batch = id(reader) if isinstance(reader, ReadsTogether) else path
            batches.setdefault(batch, (reader, []))[1].append(path)
        read: list[tuple[Reader, Log]] = []
        problems = Problems()
        for reader, paths in batches.values():
            with problems.gathering():
                read += [(reader, log) for log in _read(reader, paths)]
            if len(problems.found) >= _MAX_PROBLEMS:
                break
        problems.raise_if_any()
        return self._on_shared_metrics(read)

    def _on_shared_metrics(self, read: list[tuple[Reader, Log]]) -> list[Log]:
        """A log that took another metric than the rest of its benchmark is read again."""
        shared: dict[int, str] = {}
        for own, metric in shared_metrics([log for _, log in read], self._reading):
            shared |= {id(log): metric for log in own if log.origin.conditions.metric != metric}
            self.notices.append(
                f"Took the metric '{metric}' for '{own[0].origin.benchmark}', as all its logs "
                "have that one. Choose with --metric."
            )
        logs = []
        for reader, log in read:
            if id(log) not in shared:
                logs.append(log)
                continue
            benchmark = log.origin.benchmark
            reading = replace(self._reading, metric=shared[id(log)], benchmark=benchmark)
            again = _read(cast(Any, type(reader))(reading), [log.origin.path])
            logs += [each for each in again if each.origin.benchmark == benchmark]
        return logs

    def _recognised(self, source: Path, passed_over: list[Path]) -> Iterator[tuple[Reader, Path]]:
        waiting, seen = [(source, 0)], set()
        while waiting:
            path, depth = waiting.pop()
            if not (path.is_file() or path.is_dir()) or (real := os.path.realpath(path)) in seen:
                continue
            seen.add(real)  # Links can lead in a circle.
            if len(seen) > _MAX_ENTRIES:
                raise InputError(
                    f"{shown(source)}: holds more than {_MAX_ENTRIES:,} files. "
                    "Give the folders in it that hold the logs."
                )
            if is_run_folder(path) or (path.suffix in _TABLES and path.is_file()):
                passed_over.append(path)
            elif reader := next((each for each in self._readers if each.recognises(path)), None):
                yield reader, path
            elif path.is_dir() and depth < _MAX_DEPTH:
                waiting += [(child, depth + 1) for child in reversed(_children(path))]
            elif path.suffix in _LOG_SUFFIXES:
                passed_over.append(path)


def _read(reader: Reader, paths: list[Path]) -> list[Log]:
    with understood(paths[0], ""):
        together = isinstance(reader, ReadsTogether) and reader.read_together
        return list(map(completed, together(paths) if together else reader.read(paths[0])))


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"{shown(folder)}: cannot be read: {error.strerror}.") from None


def shared_metrics(logs: Sequence[Log], reading: Reading) -> Iterator[tuple[list[Log], str]]:
    """The logs of each benchmark that took different metrics, and one that they all have.

    Systems are ranked against each other, so they must be scored alike.
    """
    alike: dict[tuple[str, str | None], list[Log]] = defaultdict(list)
    for log in logs:
        if log.metrics:
            alike[log.origin.tool, log.origin.benchmark].append(log)
    for (_, benchmark), own in alike.items():
        taken = {log.origin.conditions.metric: shown(log.origin.path) for log in own}
        if len(taken) == 1:
            continue
        offers = [fitting_metrics(log.metrics, reading) for log in own]
        if shared := set(offers[0]).intersection(*offers):
            # Not by the order of the files, which is chance.
            yield own, min(shared, key=lambda name: (max(o.index(name) for o in offers), name))
        elif "," not in (reading.metric or ""):  # Whoever lists several has said that they compare.
            told = first_few([f"'{metric}' in {path}" for metric, path in taken.items()])
            raise InputError(
                f"the logs of '{benchmark}' have no metric in common: {told}. Give only those that "
                f"share one. If they mean the same, give --metric {','.join(map(str, taken))}."
            )
