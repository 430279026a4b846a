"""The trials of runs, held as one frame. Each becomes an object only when it is asked for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, overload

import polars as pl

from worktrial.core.plan import TrialRecord
from worktrial.core.tree import digest_of
from worktrial.results.runs import PACKED, RunTrial, packed, rows_of, table_of, unpacked
from worktrial.store.results import StoredTrial, TrialResult
from worktrial.store.run import PlannedRun, RunFolder
from worktrial.store.uses import Uses

# `system` may be changed to set it apart from another run's, and `planned_as` is not.
_ROWS = pl.Schema([*PACKED.items(), ("planned_as", pl.String), ("planned", pl.UInt32)])


class RunTrials(Sequence[RunTrial]):
    """Walking 100,000 of them takes seconds, so whatever needs them all should ask `rows`."""

    def __init__(self, planned: Sequence[PlannedRun], rows: pl.DataFrame) -> None:
        """`rows` are packed, and their column `planned` is a place in that list."""
        self.planned, self.rows = planned, rows

    @classmethod
    def under(cls, planned: PlannedRun, rows: pl.DataFrame) -> "RunTrials":
        more = {"planned_as": pl.col("system"), "planned": pl.lit(0, pl.UInt32)}
        return cls([planned], rows.select(*PACKED).with_columns(**more))

    @classmethod
    def of(cls, trials: Iterable[StoredTrial]) -> "RunTrials":
        planned: dict[tuple[int, int], tuple[int, PlannedRun]] = {}

        def row_of(trial: StoredTrial) -> dict[str, Any]:
            if (key := (id(trial.run), id(trial.plan))) not in planned:
                planned[key] = len(planned), PlannedRun(trial.run, trial.plan)
            more = {"planned_as": trial.record.system, "planned": planned[key][0]}
            return packed(trial.result) | more

        rows = rows_of(map(row_of, trials), _ROWS)
        return cls([each for _, each in planned.values()], rows)

    def __len__(self) -> int:
        return self.rows.height

    @overload
    def __getitem__(self, index: int) -> RunTrial: ...
    @overload
    def __getitem__(self, index: slice) -> "RunTrials": ...
    def __getitem__(self, index: int | slice) -> "RunTrial | RunTrials":
        if isinstance(index, slice):
            return RunTrials(self.planned, self.rows[index])
        return self._trial(self.rows.row(range(len(self))[index], named=True))

    def __iter__(self) -> Iterator[RunTrial]:
        return map(self._trial, self.rows.iter_rows(named=True))

    def _trial(self, row: Mapping[str, Any]) -> RunTrial:
        planned = self.planned[row["planned"]]
        same = {name: row[name] for name in ("task", "repeat", "variant", "seed")}
        record = TrialRecord(id=row["trial"], system=row["planned_as"], **same)
        return RunTrial(StoredTrial(planned.run, planned.plan, record, unpacked(row)))

    def results(self) -> Iterator[TrialResult]:
        return map(unpacked, self.rows.iter_rows(named=True))

    def frame(self) -> pl.DataFrame:
        return table_of(self.rows)

    def where(self, wanted: pl.Expr | pl.Series) -> "RunTrials":
        return RunTrials(self.planned, self.rows.filter(wanted))

    def at(self, rows: Sequence[int]) -> "RunTrials":
        return RunTrials(self.planned, self.rows[list(rows)])

    def disturbed(self) -> Iterator[StoredTrial]:
        """Those whose plan has disturbances, and so may give them twins."""
        numbers = [n for n, each in enumerate(self.planned) if each.outline.is_disturbed]
        return (trial.stored for trial in self.where(pl.col("planned").is_in(numbers)))

    @cached_property
    def in_use(self) -> list[PlannedRun]:
        """Those that have a row here."""
        return [self.planned[n] for n in self.rows["planned"].unique(maintain_order=True)]

    @cached_property
    def runs(self) -> list[RunFolder]:
        """Each folder once."""
        return list({each.run.path: each.run for each in self.in_use}.values())

    @cached_property
    def run_numbers(self) -> pl.Series:
        """For each row, its run's place in `runs`."""
        places = {run.path: number for number, run in enumerate(self.runs)}
        numbers = pl.Series("run", [places.get(each.run.path) for each in self.planned], pl.UInt32)
        return numbers.gather(self.rows["planned"])

    @cached_property
    def run_ids(self) -> pl.Series:
        """For each row. Two copies of a run have the same."""
        return pl.Series("run", [run.id for run in self.runs], pl.String).gather(self.run_numbers)

    def run_of(self, row: int) -> RunFolder:
        return self.runs[int(self.run_numbers[row])]


def joined(parts: Iterable[RunTrials]) -> RunTrials:
    planned: list[PlannedRun] = []
    frames = []
    for part in parts:
        frames.append(part.rows.with_columns(pl.col("planned") + len(planned)))
        planned += part.planned
    return RunTrials(planned, pl.concat(frames or [pl.DataFrame(schema=_ROWS)]))


def pooled(runs: Sequence[RunTrials], held: Sequence[StoredTrial] = ()) -> RunTrials:
    """No trial counts twice, and different systems of one name are not pooled.

    `held` are trials that were read earlier.
    """
    trials = _each_once(joined([*runs, RunTrials.of(held)] if held else runs))
    if len(runs) > 1 or held:
        trials = _functions_apart(trials)
    system, digest = pl.col("system"), pl.col("system_digest")
    names = trials.rows.select(system, digest).unique()["system"]
    is_shared = system.is_in(names.filter(names.is_duplicated()).to_list())
    apart = pl.when(is_shared).then(system + "#" + digest.str.head(6)).otherwise(system)
    return RunTrials(trials.planned, trials.rows.with_columns(system=apart))


def _each_once(trials: RunTrials) -> RunTrials:
    """Of a trial's copies, the first with a score counts, or else the last."""
    if trials.rows["trial"].n_unique() == len(trials):
        return trials
    copies = trials.rows.select(trials.run_ids, "trial", "score").with_row_index()
    row = pl.col("index")
    counts = pl.coalesce(row.filter(pl.col("score").is_not_null()).first(), row.last())
    rows = copies.group_by("run", "trial", maintain_order=True).agg(counts)["index"]
    return trials.at(rows.to_list())


def _functions_apart(trials: RunTrials) -> RunTrials:
    """One source is another system in a run where a file or a package that it used differed."""
    keys = trials.rows.select(trials.run_numbers, "system_digest")
    uses = {
        (run, digest): sorted(Uses.of(trials.runs[run].path, digest).all(), key=str)
        for run, digest in keys.unique().rows()
    }
    seen: dict[tuple[str, str], set[str | None]] = {}
    for (_, digest), own in uses.items():
        for name, fingerprint in own:
            seen.setdefault((digest, name), set()).add(fingerprint)
    differing = {digest for (digest, _), fingerprints in seen.items() if len(fingerprints) > 1}
    if not differing:
        return trials
    apart = {key: digest_of([key[1], own]) for key, own in uses.items() if key[1] in differing}
    digests = pl.Series([apart.get(key, key[1]) for key in keys.iter_rows()])
    return RunTrials(trials.planned, trials.rows.with_columns(system_digest=digests))
