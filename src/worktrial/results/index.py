"""A run's rows, each with all that it was made from, so that only what changed is read again.

A row is made from its part of the plan, from what labels and early stops say of its trial, from
where its folder lies, and from the files that were read for it. It stands while all four do.
"""

import json
import os
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from worktrial.core.places import is_run_folder
from worktrial.core.plan import TrialRecord
from worktrial.core.records import Record
from worktrial.core.revisions import revisions_in
from worktrial.results import index_cache
from worktrial.results.run_trials import RunTrials
from worktrial.results.runs import PACKED, packed, rows_of
from worktrial.store.labels import answers_in
from worktrial.store.results import trial_reader
from worktrial.store.run import Outline, PlannedRun, RunFolder, early_stops, skipped_by
from worktrial.store.stamps import Reads, noting_reads, stamps_in

MIN_TRIALS = 2000  # Fewer are read in under a second, and nothing is kept of them.

_MORE = pl.Schema(
    {
        "revisions": pl.String,  # Of its grade's checks, as JSON, for resuming.
        "basis": pl.Binary,  # A digest of its part of the plan.
        "remarks": pl.String,  # What labels and early stops say of it.
        "place": pl.Binary,  # Null if it has no folder.
        # Columns of lists would be several times slower to make.
        "paths": pl.Binary,  # Within the run, with a null byte between each two.
        "stamps": pl.Binary,  # Theirs, as 64-bit integers.
        "settled": pl.Boolean,
    }
)
_ROWS = pl.Schema([*PACKED.items(), *_MORE.items()])


class _Header(Record):
    run_id: str
    plan_digest: str
    outline: Outline
    # The stamps of the folders that were listed to find the trials. None if they had not settled.
    listed: dict[str, int] | None


@dataclass(frozen=True)
class RunIndex:
    """A run at one moment, with a row for each trial of its plan."""

    planned: PlannedRun
    header: _Header
    rows: pl.DataFrame

    @cached_property
    def trials(self) -> RunTrials:
        return RunTrials.under(self.planned, self.rows)

    def differs_from(self, other: "RunIndex") -> bool:
        """A new grade is a difference, even if it gives the same score."""
        made_from = ["basis", "remarks", "place", "stamps"]
        if self.header.plan_digest != other.header.plan_digest:
            return True
        return self.rows is not other.rows and not all(
            self.rows[name].equals(other.rows[name]) for name in (*made_from, *PACKED)
        )


def index_of(path: Path, earlier: RunIndex | None = None) -> RunIndex:
    """Under its current plan. Whoever follows a run gives what it had as `earlier`."""
    planned = PlannedRun.current(RunFolder.open(path))
    if earlier and earlier.header.plan_digest == planned.digest:
        planned = earlier.planned  # It may be parsed already.
    return index_under(planned, earlier)


def index_under(planned: PlannedRun, earlier: RunIndex | None = None) -> RunIndex:
    known = (earlier.header, earlier.rows) if earlier else _saved(planned.run)
    survey = _Survey(planned, known)
    rows, count = survey.with_the_rest_read()
    header = _Header(
        run_id=survey.run_id,
        plan_digest=planned.digest,
        outline=planned.outline,
        listed=survey.listed,
    )
    # A follower comes often, and saving takes longer than reading a few trials.
    is_news = count >= MIN_TRIALS if earlier else count or not known or known[0] != header
    if is_news and rows.height >= MIN_TRIALS:
        index_cache.save(planned.run.path, header.model_dump(), rows)
    return RunIndex(planned, header, rows)


def standing_rows(planned: PlannedRun) -> pl.DataFrame:
    """Those rows of the saved index that are right under this plan, which need not be stored.

    It reads no trial, and saves nothing.
    """
    known = _saved(planned.run) if is_run_folder(planned.run.path) else None
    return _Survey(planned, known).standing if known else pl.DataFrame(schema=_ROWS)


def _saved(run: RunFolder) -> tuple[_Header, pl.DataFrame] | None:
    found = index_cache.load(run.path)
    return found and (_Header.model_validate(found[0]), found[1])


class _Survey:
    """Finds which of the rows that are `known` still stand."""

    def __init__(self, planned: PlannedRun, known: tuple[_Header, pl.DataFrame] | None) -> None:
        self._planned, self._run, self.run_id = planned, planned.run, planned.run.id
        header, rows = known or (None, pl.DataFrame(schema=_ROWS))
        if header and (header.run_id, header.plan_digest) == (self.run_id, planned.digest):
            planned.outline = header.outline
            self._bases, numbers = rows["basis"], pl.int_range(rows.height, eager=True)
        else:
            self._bases = _bases_of(planned, self.run_id)
            wanted = self._bases.to_frame().with_row_index()
            rows = wanted.join(rows.unique("basis"), "basis", maintain_order="left")
            numbers, rows = rows["index"].cast(pl.Int64), rows.select(*_ROWS)
        self._remarks = _remarks_in(self._run)
        stands = rows["settled"] & (rows["remarks"] == _looked_up(rows["trial"], self._remarks))
        self.listed = header.listed if header else None
        now = stamps_in(self._run.path, self.listed or ())
        self._has_listed = self.listed is None or [*self.listed.values()] != now
        if self._has_listed:
            self._list_trials()
            places = [self._place_of(trial) for trial in rows["trial"].to_list()]
            stands &= rows["place"].eq_missing(pl.Series(places, dtype=pl.Binary))
        stands &= _has_same_files(self._run.path, rows)
        self.standing = rows if stands.all() else rows.filter(stands)
        self._numbers = numbers.filter(stands)  # Their places in the plan.

    def _list_trials(self) -> None:
        self._run.forget_places()
        with noting_reads() as reads:
            _ = self._run.places
        stamps = dict(zip(self._within_run(reads), reads.stamps.values(), strict=True))
        self.listed = stamps if reads.settled else None

    def _within_run(self, reads: Reads) -> list[str]:
        root = f"{self._run.path}/"
        return [path.removeprefix(root) for path in reads.stamps]

    def _place_of(self, trial: str) -> bytes | None:
        place = self._run.places.get(trial)
        return None if place is None else os.fsencode(place)

    def with_the_rest_read(self) -> tuple[pl.DataFrame, int]:
        """A row for each trial, and how many had to be read."""
        rest = pl.Series(np.setdiff1d(np.arange(len(self._bases)), self._numbers.to_numpy(), True))
        if rest.is_empty():
            return self.standing, 0
        if not self._has_listed:
            self._run.forget_places()  # They may be from before the folders got these stamps.
        trials = self._planned.plan.trials
        read = self._read([trials[n] for n in rest], self._bases.gather(rest).to_list())
        fresh = rows_of(read, _ROWS)
        # A label that came meanwhile may be in a row, and be taken back later.
        is_same = fresh["remarks"] == _looked_up(fresh["trial"], _remarks_in(self._run))
        fresh = fresh.with_columns(pl.col("settled") & is_same)
        order = pl.concat([self._numbers, rest]).arg_sort()
        return pl.concat([self.standing, fresh])[order] if len(self._numbers) else fresh, len(rest)

    def _read(self, trials: Sequence[TrialRecord], bases: list[bytes]) -> Iterator[dict[str, Any]]:
        read = trial_reader(self._run, self._planned.plan)
        for trial, basis in zip(trials, bases, strict=True):
            place = self._place_of(trial.id)
            with noting_reads() as reads:
                result, state = read(trial)
            yield packed(result) | {
                "revisions": json.dumps(revisions_in(state.grade) if state.grade else []),
                "basis": basis,
                "remarks": self._remarks.get(trial.id, ""),
                "place": place,
                "paths": os.fsencode("\0".join(self._within_run(reads))),
                "stamps": array("q", reads.stamps.values()).tobytes(),
                "settled": reads.settled,
            }


def _bases_of(planned: PlannedRun, run_id: str) -> pl.Series:
    """So that a new plan, such as one with more repeats, keeps the rows that it leaves alone."""
    plan, run = planned.plan, planned.run
    common = (run_id, plan.judge, plan.user)
    tasks = {task.key: _digest(task) for task in plan.tasks}
    systems = {s.name: _digest((s, run.prices_of(s.name), common)) for s in plan.systems}
    bases = [
        _digest((t.id, t.repeat, tasks[t.task_key], systems[t.system], run.may_bypass_gateway(t)))
        for t in plan.trials
    ]
    return pl.Series("basis", bases, pl.Binary)


def _digest(value: object) -> bytes:
    return blake2b(ascii(value).encode(), digest_size=12).digest()


def _remarks_in(run: RunFolder) -> dict[str, str]:
    said: dict[str, list[object]] = {trial: ["skipped"] for trial in skipped_by(early_stops(run))}
    for (trial, submission), answers in answers_in(run).items():
        said.setdefault(trial, []).append((submission, answers))
    return {trial: _digest(own).hex() for trial, own in said.items()}


def _looked_up(trials: pl.Series, remarks: dict[str, str]) -> pl.Series | str:
    return trials.replace_strict(remarks, default="", return_dtype=pl.String) if remarks else ""


def _has_same_files(run: Path, rows: pl.DataFrame) -> pl.Series:
    """Every row has at least one path, its trial's folder."""
    if rows.is_empty():
        return pl.Series(dtype=pl.Boolean)
    paths = b"\0".join(rows["paths"].to_list()).split(b"\0")
    stamps = np.frombuffer(b"".join(rows["stamps"].to_list()), np.int64)
    same = stamps == np.array(stamps_in(run, paths), np.int64)
    counts = rows["stamps"].bin.size().to_numpy().astype(np.int64) // stamps.itemsize
    return pl.Series(np.logical_and.reduceat(same, counts.cumsum() - counts))
