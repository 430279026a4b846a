"""The sources at one moment, indexed so that a page costs what it shows, and not what they hold."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from worktrial.core.errors import suggest
from worktrial.core.plan import SystemRecord
from worktrial.core.records import PASS_MARK, SHORT_ID
from worktrial.core.trajectory import Trajectory
from worktrial.reports.document import Text
from worktrial.reports.leaderboard import Leaderboard, report_from
from worktrial.reports.tally import Tally
from worktrial.reports.votes import RunVotes
from worktrial.results.columns import AWAITS_PEOPLE, TRIALS
from worktrial.results.sources import Loaded
from worktrial.stats.arrays import Ints
from worktrial.store.results import StoredTrial
from worktrial.store.trial import TryFolder
from worktrial.store.writer import Writer
from worktrial.viewer.links import NotFound, Query, link

T = TypeVar("T")
# From a try that has not ended, its system, and whether it is running. Only the runner's side can
# read a model's traffic, and the viewer does not import that.
StepsSoFar = Callable[[TryFolder, SystemRecord, bool], Trajectory]

# In the order in which they want a person's attention.
OUTCOMES = ("partial", "failed", "missing", "pending", "running", "passed", "waiting", "skipped")
_SHOWN = ("system", "benchmark", "task", "variant", "repeat", "score", "stop", "fault")
_SPENT = ("tokens", "cost_usd", "seconds", "scripted")
MAX_FACET_VALUES = 60
NO_VALUE = "(none)"
USUAL_FACETS = ("tier", "industry", "variant", "protocol")
_IF_THEY_DIFFER = ("benchmark", "group", "occupation", "harness", "model")
# A run's own columns, which are no labels.
_NO_FACETS = {"title", "checks", "fault_message", "system_digest", "image_digest", *TRIALS}


class Memo:
    """Keeps the last few results of slow work."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._kept: OrderedDict[Hashable, Any] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, work: Callable[[], T]) -> T:
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key]  # type: ignore[no-any-return]
        found = work()
        with self._lock:
            self._kept[key] = found
            if len(self._kept) > self._size:
                self._kept.popitem(last=False)
        return found


@dataclass(frozen=True)
class TrialRow:
    row: int
    key: str
    outcome: str
    system: str
    benchmark: str | None
    task: str | None
    variant: str | None
    repeat: int | None
    score: float | None
    stop: str | None
    fault: str | None
    tokens: int | None
    cost_usd: float | None
    seconds: float | None
    scripted: bool | None

    @property
    def url(self) -> str:
        return f"/trial/{self.key}"

    @property
    def task_name(self) -> str:
        return self.task or self.benchmark or f"row {self.row + 1:,}"

    @property
    def task_url(self) -> str:
        named = self.task or self.benchmark
        return link("/trials", task=self.task, benchmark=self.benchmark) if named else self.url


class Catalog:
    def __init__(
        self,
        loaded: Loaded,
        paths: Sequence[Path],
        running: Mapping[Path, Writer] | None = None,
        version: int = 0,
        board: Leaderboard | None = None,
        steps_so_far: StepsSoFar | None = None,
    ) -> None:
        self._board, self.steps_so_far = board, steps_so_far
        self.loaded, self.paths, self.version = loaded, paths, version
        self.running = running or {}  # The runs that are being written.
        self.memo = Memo(64)
        self.details = Memo(4)  # Apart, as one can be very large.

    @cached_property
    def name(self) -> str:
        outlines = self.loaded.outlines
        first = outlines[0].name if outlines else self.paths[0].resolve().name
        return first if len(self.paths) == 1 else f"{first} and {len(self.paths) - 1:,} more"

    @property
    def has_trials(self) -> bool:
        return self.loaded.has_trials

    @property
    def frame(self) -> pl.DataFrame:
        return self.loaded.some_trials()

    @cached_property
    def tally(self) -> Tally:
        return Tally(self.frame)

    @cached_property
    def board(self) -> Leaderboard:
        return self._board or report_from(self.loaded)

    @cached_property
    def systems(self) -> list[str]:
        """Best first."""
        return [standing.system for standing in self.board.systems]

    @cached_property
    def scripted(self) -> set[str]:
        return {standing.system for standing in self.board.systems if standing.scripted}

    @cached_property
    def system_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.tally.systems)}

    def system_number(self, name: str) -> int:
        if name not in self.system_numbers:
            raise NotFound(f"No system is named '{name}'. {suggest(name, self.systems)}")
        return self.system_numbers[name]

    @cached_property
    def _by_task(self) -> tuple[Ints, Ints]:
        tasks = self.tally.task_of_row
        repeats = self.frame["repeat"].fill_null(0).to_numpy()
        return np.lexsort((repeats, tasks)), np.concatenate([[0], np.bincount(tasks).cumsum()])

    def rows_of_task(self, task: int) -> Ints:
        order, starts = self._by_task
        return order[starts[task] : starts[task + 1]]

    @cached_property
    def outcomes(self) -> pl.Series:
        score, status = pl.col("score"), pl.col("status")
        is_running, is_waiting = self._in_hand()
        outcome = (
            pl.when(score > PASS_MARK)
            .then(pl.lit("passed"))
            .when(score > 0)
            .then(pl.lit("partial"))
            .when(score.is_not_null())
            .then(pl.lit("failed"))
            .when(AWAITS_PEOPLE)
            .then(pl.lit("pending"))
            .when(status == "skipped")
            .then(pl.lit("skipped"))
            .when(is_running)
            .then(pl.lit("running"))
            .when(is_waiting)
            .then(pl.lit("waiting"))
            .otherwise(pl.lit("missing"))
        )
        return self.frame.select(outcome.cast(pl.Enum(OUTCOMES)).alias("outcome")).to_series()

    def _in_hand(self) -> tuple[pl.Series, pl.Series]:
        """Which rows their run's present writer is at work on, and which it has yet to come to."""
        trials = self.loaded.from_runs
        running = waiting = pl.repeat(False, len(trials), eager=True)
        for number, run in enumerate(trials.runs):
            if writer := self.running.get(run.path):
                own, ids = trials.run_numbers == number, trials.rows["trial"]
                running = running | (own & ids.is_in(list(writer.running)))
                if writer.waiting is None:
                    waiting = waiting | (own & (trials.rows["status"] == "pending"))
                else:
                    waiting = waiting | (own & ids.is_in(list(writer.waiting)))
        others = self.frame.height - len(trials)
        return running.extend_constant(False, others), waiting.extend_constant(False, others)

    @cached_property
    def counts(self) -> dict[str, int]:
        return dict.fromkeys(OUTCOMES, 0) | dict(self.outcomes.value_counts().rows())

    @cached_property
    def _listed(self) -> pl.DataFrame:
        """A trial goes by its id, unless it has none, shares it, or it would not do in a URL."""
        trial = pl.col("trial")
        usable = trial.is_unique() & trial.str.contains(r"^[A-Za-z0-9][\w-]{0,80}$")
        usable &= ~trial.str.starts_with("row-")
        key = pl.when(usable).then(trial).otherwise(pl.format("row-{}", pl.col("index") + 1))
        frame = self.frame.select("trial", *_SHOWN, *_SPENT).with_row_index()
        listed = frame.select("index", key.alias("key"), self.outcomes, *_SHOWN, *_SPENT)
        return listed.rechunk()

    @cached_property
    def _rows_by_key(self) -> dict[str, int]:
        return dict(self._listed.select("key", "index").iter_rows())

    def trials(self, rows: Sequence[int] | Ints) -> list[TrialRow]:
        return [TrialRow(*row) for row in self._listed[np.asarray(rows, np.int64)].iter_rows()]

    def address_of(self, cell: Text) -> str | None:
        """Of the trial that a document's cell names. The sources may have shrunk since."""
        if cell.row is None or cell.row >= self.frame.height:
            return None
        return link(self.trials([cell.row])[0].url, cited=cell.step)

    def trial(self, key: str) -> TrialRow:
        keys = [key] if key in self._rows_by_key else self._keys_starting(key)
        if len(keys) != 1:
            raise NotFound(f"These sources have no trial '{key}'. The page Trials lists them all.")
        return self.trials([self._rows_by_key[keys[0]]])[0]

    def _keys_starting(self, start: str) -> list[str]:
        """The terminal shows only the start of an id."""
        return (
            [k for k in self._rows_by_key if k.startswith(start)] if start[SHORT_ID - 1 :] else []
        )

    def stored(self, row: int) -> StoredTrial | None:
        """None unless the row comes from a run."""
        trials = self.loaded.from_runs
        return trials[row].stored if row < len(trials) else None

    @cached_property
    def can_be_labelled(self) -> bool:
        rows = self.loaded.from_runs.rows
        return rows["by_people"].any() or rows["label_order"].count() > 0

    @cached_property
    def votes(self) -> RunVotes:
        return RunVotes(self.loaded)

    @cached_property
    def facets(self) -> dict[str, pl.Series]:
        """Each trial's value of each label by which trials can be grouped, such as a tier."""
        return _facets(self.frame) if self.has_trials else {}

    def facet(self, name: str) -> pl.Series:
        if name not in self.facets:
            mend = "Give tasks labels, such as a tier."
            mend = suggest(name, self.facets) if self.facets else mend
            raise NotFound(f"These trials cannot be grouped by '{name}'. {mend}")
        return self.facets[name]

    def chosen_trials(self, query: Query) -> pl.Series | None:
        """Which trials have the `value` of the label `by`. None if the query names none."""
        if not (query.get("by") and query.get("value")):
            return None
        values = self.facet(query["by"])
        chosen = values == query["value"]
        if not chosen.any():
            mend = suggest(query["value"], values.unique())
            raise NotFound(f"No trial has the {query['by']} '{query['value']}'. {mend}")
        return chosen

    def label(self, row: int, column: str) -> Any:
        return self.frame[column][row] if column in self.frame.schema else None

    def prepare(self) -> None:
        """Does now what the first visitor would wait for."""
        if self.has_trials:
            _ = self.systems, self._by_task, self._rows_by_key, self.counts


def _facets(frame: pl.DataFrame) -> dict[str, pl.Series]:
    feedback = pl.format("feedback={}", "feedback")
    parts = [pl.col("protocol").cast(pl.String)] if "protocol" in frame.schema else []
    protocol = pl.concat_str(*parts, feedback, "limits", separator=", ", ignore_nulls=True)
    frame = frame.with_columns(protocol=protocol.replace("", None))
    own = [
        name for name, kind in frame.schema.items() if kind == pl.String and name not in _NO_FACETS
    ]
    facets = {}
    for name in dict.fromkeys((*USUAL_FACETS, *_IF_THEY_DIFFER, *own)):
        if name in frame.schema and frame[name].count() and not frame[name].dtype.is_nested():
            values = frame[name].cast(pl.String).fill_null(NO_VALUE)
            if (1 if name in USUAL_FACETS else 2) <= values.n_unique() <= MAX_FACET_VALUES:
                facets[name] = values
    return facets
