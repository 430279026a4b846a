"""What every analysis does first: set aside the trials that it cannot use, and say so."""

from collections.abc import Iterable

import polars as pl

from worktrial.core.errors import InputError, first_few
from worktrial.core.records import Record
from worktrial.core.units import plural
from worktrial.results.sources import without_skipped

SCRIPTED = "Scripted model, so no measure of ability"
NOT_ISOLATED = "Not isolated, so could have cheated"
JUDGED = "Graded by a judge, whose scores no labels correct here"
NOT_RESET = "On machines that were not reset, so could have found earlier work"


class Counted(Record):
    """`tasks` and `trials` are those that the figures rest on. `missing` trials had no score."""

    system: str
    tasks: int
    trials: int
    missing: int


class Graded:
    """`frame` holds the trials with a score, and numbers their tasks in `task_number`."""

    def __init__(self, frame: pl.DataFrame) -> None:
        frame = without_skipped(frame)[0]
        self._missing = dict(frame["system"].filter(frame["score"].is_null()).value_counts().rows())
        self.warnings = _warnings(frame, self._missing)
        # Sorted, so that the order of a file's rows changes no random draw.
        frame = frame.drop_nulls("score").sort("system", "benchmark", "task", "score")
        if frame.is_empty():
            raise InputError("no trial in these sources has a score yet.")
        # Such as 9999-12-31, which stands for no date, and would decide any trend by itself.
        likely = pl.col("release_date").dt.year().is_between(1950, 2100)
        if odd := frame.filter(~likely)["release_date"].unique().sort().cast(pl.String).to_list():
            self.warnings.append(f"Release dates taken as unknown: {first_few(odd)}.")
            frame = frame.with_columns(pl.when(likely).then("release_date"))
        self.tasks_are_named = bool(frame["task"].count() or frame["benchmark"].count())
        # As in the report, a row that names neither is a task of its own.
        is_unnamed = pl.col("benchmark").is_null() & pl.col("task").is_null()
        row = pl.when(is_unnamed).then(pl.int_range(pl.len())).alias("row")
        tasks = pl.struct("benchmark", "task", row).rank("dense") - 1
        self.frame = frame.with_columns(task_number=tasks.cast(pl.Int64))

    def keep(self, usable: pl.Expr, lacking: str, mend: str) -> None:
        """Leave out the trials that are not `usable`. `lacking` names what they have none of."""
        kept = self.frame.filter(usable)
        if kept.is_empty():
            raise InputError(f"no trial in these sources has {lacking}. {mend}")
        if left := self.frame.height - kept.height:
            lost = sorted(set(self.frame["system"].unique()) - set(kept["system"].unique()))
            whole = f" That is every trial of {first_few(lost)}." if lost else ""
            share = f"{left:,} of {plural(self.frame.height, 'trial')}"
            self.warnings.append(f"Left out {share}, for want of {lacking}.{whole}")
        self.frame = kept

    def by_system(self) -> list[pl.DataFrame]:
        return self.frame.partition_by("system", maintain_order=True)

    def counted(self, trials: pl.DataFrame) -> Counted:
        system = trials["system"][0]
        tasks, missing = trials["task_number"].n_unique(), self._missing.get(system, 0)
        return Counted(system=system, tasks=tasks, trials=trials.height, missing=missing)

    def warn_of_different_tasks(self) -> None:
        pairs = self.frame.select("system", "task_number").n_unique()
        if pairs < self.frame["system"].n_unique() * self.frame["task_number"].n_unique():
            self.warnings.append("These figures rest on different tasks for different systems.")

    def split_by(self, columns: Iterable[str]) -> None:
        """One name that was run in several ways becomes a system for each."""
        for column in columns:
            value = value_in(column).fill_null("unknown")
            named = pl.format("{} ({})", "system", pl.concat_str(pl.lit(f"{column}="), value))
            varies = value.n_unique().over("system") > 1
            self.frame = self.frame.with_columns(
                system=pl.when(varies).then(named).otherwise("system")
            ).sort("system", maintain_order=True)


def value_in(column: str) -> pl.Expr:
    """As text. Null is unknown, but a run knows that a system without feedback had no `submit`."""
    value = pl.col(column).cast(pl.String)
    if column != "feedback":
        return value
    return value.fill_null(pl.when(pl.col("isolated").is_not_null()).then(pl.lit("no submit")))


def _warnings(frame: pl.DataFrame, missing: dict[str, int]) -> list[str]:
    warnings = []
    if missing:
        systems = first_few([f"{name}: {count:,}" for name, count in sorted(missing.items())])
        trials = plural(sum(missing.values()), "trial")
        warnings.append(f"Left out {trials} without a score ({systems}).")
    for marked, words in (
        (frame["scripted"], SCRIPTED),
        (~frame["isolated"], NOT_ISOLATED),
        (~frame["reset"], NOT_RESET),
        (~frame["deterministic"].fill_null(frame["human_score"].is_null()), JUDGED),
    ):
        if names := sorted(frame["system"].filter(marked).unique()):
            warnings.append(f"{words}: {first_few(names, 6)}.")
    return warnings


def refuse_past(count: int, most: int, things: str) -> None:
    if count > most:
        raise InputError(
            f"{count:,} {things} are more than this analysis's limit of {most:,}. "
            "Give it a part of the table, as with --benchmark."
        )
