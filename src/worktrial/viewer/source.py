"""What is being viewed, kept up to date while a run is written."""

import threading
import time
from collections.abc import Sequence
from pathlib import Path

from worktrial.core.errors import InputError
from worktrial.core.places import is_run_folder
from worktrial.results.index import RunIndex, index_of
from worktrial.results.reading import Reading
from worktrial.results.sources import Loaded, load_sources
from worktrial.store.labels import labels_path
from worktrial.store.run import RunFolder, early_stops
from worktrial.store.stamps import stamp_of
from worktrial.store.writer import LOCK, Writer, is_being_written, writer_of
from worktrial.viewer.analyses import installed
from worktrial.viewer.catalog import Catalog, StepsSoFar

_PAUSE = 0.5  # Seconds between looks, at the least.
# It rests this many times as long as it worked, to leave the runner the machine.
_REST, _MAX_REST = 5, 30
_IDLE = 20  # And this many times longer with no sign of a writer, when only hands change a run.


class Source:
    """`catalog` is replaced whole, so a page that holds one sees a single moment."""

    def __init__(
        self,
        paths: Sequence[Path],
        reading: Reading | None = None,
        steps_so_far: StepsSoFar | None = None,
    ) -> None:
        self._paths, self._reading, self._steps_so_far = list(paths), reading, steps_so_far
        self._runs = [RunFolder(path) for path in paths if is_run_folder(path)]
        self._indexes: dict[Path, RunIndex] = {}
        self.problem: str | None = None  # Why what is shown may be out of date.
        self._version = time.time_ns() // 10**6  # So that a page notices a new viewer too.
        self._signs, writers = self._signs_now(), self._writers()
        self._besides = self._besides_trials()
        self._publish(self._load(self._indexes), writers)

    def refresh(self) -> None:
        """Looks at every trial, and reads those that have changed."""
        try:
            # Writers first, so that a trial which is no longer in hand has its records.
            self._signs, writers = self._signs_now(), self._writers()
            besides = self._besides_trials()
            indexes = {path: index_of(path, was) for path, was in self._indexes.items()}
            changed = any(indexes[path].differs_from(was) for path, was in self._indexes.items())
            if changed or besides != self._besides:
                self._publish(self._load(indexes), writers)
            elif writers != self.catalog.running:
                self._publish(self.catalog.loaded, writers)
            self._indexes, self._besides, self.problem = indexes, besides, None
        except (InputError, OSError) as error:
            self.problem = str(error)

    def follow(self, stopped: threading.Event) -> None:
        worked, ended = 0.05, time.monotonic()
        while not stopped.wait(_PAUSE):
            is_stirring = self.catalog.running or self.problem or self._signs != self._signs_now()
            rest = min(_REST * worked, _MAX_REST) * (1 if is_stirring else _IDLE)
            if (began := time.monotonic()) >= ended + rest:
                self.refresh()
                worked = (ended := time.monotonic()) - began

    def _signs_now(self) -> object:
        """They cost next to nothing, and change with whatever worktrial itself writes."""
        files = [file for run in self._runs for file in (run.path / LOCK, labels_path(run))]
        held = [is_being_written(run.path) for run in self._runs]
        return held, [stamp_of(path) for path in (*self._paths, *files)]

    def _besides_trials(self) -> object:
        """What else the pages and the notices are made from."""
        files = [*filter(Path.is_file, self._paths), *map(labels_path, self._runs)]
        return [stamp_of(file) for file in files], [early_stops(run) for run in self._runs]

    def _writers(self) -> dict[Path, Writer]:
        return {run.path: writer for run in self._runs if (writer := writer_of(run.path))}

    def _load(self, indexes: dict[Path, RunIndex]) -> Loaded:
        """It adds the runs that `indexes` lacks."""

        def read_run(path: Path) -> RunIndex:
            return indexes.get(path) or indexes.setdefault(path, index_of(path))

        numbers = {column for analysis in installed().values() for column in analysis.numbers}
        return load_sources(self._paths, self._reading, sorted(numbers), read_run)

    def _publish(self, loaded: Loaded, writers: dict[Path, Writer]) -> None:
        self._version += 1
        catalog = Catalog(
            loaded, self._paths, writers, self._version, steps_so_far=self._steps_so_far
        )
        catalog.prepare()
        self.catalog = catalog
