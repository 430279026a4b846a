"""Score against budget. Each trial is a step: 0 until it has spent so much, then its score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from worktrial.plugins.records import PASS_MARK
from worktrial.plugins.results import Floats, Ints

PLATEAU = 0.01  # A gain for each tenfold budget.
ONSET = 0.05


@dataclass(frozen=True)
class Steps:
    """One for each trial. Tasks are numbered from 0, and every task weighs the same."""

    tasks: Ints
    spends: Floats
    scores: Floats

    @cached_property
    def trials(self) -> Ints:
        return np.bincount(self.tasks)

    def totals(self, budget: float) -> Floats:
        return np.bincount(self.tasks, self.scores * (self.spends <= budget))

    def means(self, budget: float) -> Floats:
        return self.totals(budget) / self.trials

    def curve(self, budgets: Floats) -> Floats:
        order = np.argsort(self.spends)
        rises = (self.scores / self.trials[self.tasks] / len(self.trials))[order]
        reached = np.searchsorted(self.spends[order], budgets, side="right")
        return np.append(0, rises.cumsum())[reached]

    def cheapest(self) -> "Steps":
        """One step a task, at its cheapest trial that scored."""
        spends = np.full(len(self.trials), np.inf)
        np.minimum.at(spends, self.tasks, np.where(self.scores > 0, self.spends, np.inf))
        return Steps(np.arange(len(spends)), spends, np.isfinite(spends).astype(float))


def onset_and_plateau(steps: Steps, cap: float) -> tuple[float, float] | None:
    """The first budget that scores above 5%, and the first from which no doubling gains more than
    a plateau's worth. None if the score never gets there."""
    budgets = np.unique(steps.spends[(steps.spends <= cap) & (steps.scores > 0)])
    scores = steps.curve(budgets)
    if not (begun := scores > ONSET + 1e-12).any():
        return None
    growing = (scores - steps.curve(budgets / 2)) / np.log10(2) >= PLATEAU
    onset = float(budgets[begun][0])
    return onset, float(budgets[growing].max(initial=onset))


def any_of_k(passes: Steps, k: int, budget: float) -> Floats:
    """For each task, without bias, the chance that one of k trials passes within this budget."""
    failures, none = passes.trials - passes.totals(budget), np.ones(len(passes.trials))
    for drawn in range(k):
        none *= np.maximum(failures - drawn, 0) / (passes.trials - drawn)
    return 1 - none


@dataclass(frozen=True)
class Submissions:
    """One system's. `rows` is in order of `trial` and then of `spend`, with `task`, `score`, and
    `number`, which counts a trial's submissions from 1."""

    rows: pl.DataFrame

    def first(self) -> Steps:
        return _steps(self.rows.unique("trial", keep="first", maintain_order=True))

    def last(self) -> Steps:
        return _steps(self.rows.unique("trial", keep="last", maintain_order=True))

    def best(self) -> Steps:
        """At the moment when the trial first reached its best score."""
        best = self.rows.filter(pl.col("score") == pl.col("score").max().over("trial"))
        return Submissions(best).first()

    def passes(self) -> "Submissions":
        passed = (pl.col("score") > PASS_MARK).cast(pl.Float64)
        return Submissions(self.rows.with_columns(score=passed))

    def by_number(self) -> list[Floats]:
        """For each n, each task's mean of the best score among a trial's first n submissions."""
        numbers = self.rows["number"].to_numpy()
        rise = pl.col("score").cum_max() - pl.col("score").cum_max().shift(fill_value=0)
        rises = _steps(self.rows.with_columns(score=rise.over("trial"), spend=numbers))
        trials = self.first().trials
        return [rises.totals(number) / trials for number in range(1, numbers.max() + 1)]


def _steps(rows: pl.DataFrame) -> Steps:
    return Steps(*(rows[column].to_numpy() for column in ("task", "spend", "score")))


def submissions_of(trials: pl.DataFrame, against: str) -> Submissions:
    """The work as it was left counts as one more, unless it scored as the last submission did."""
    trials = trials.with_columns(
        trial=pl.int_range(pl.len()),
        task=pl.Series(np.unique(trials["task_number"].to_numpy(), return_inverse=True)[1]),
    )
    rows = trials.select("trial", "task", "score", spend=pl.col(against).cast(pl.Float64))
    if {"score", against} <= _fields(trials):
        field = pl.col("submissions").struct.field
        made = (
            trials.select("trial", "task", "submissions")
            .explode("submissions")
            .select(
                "trial",
                "task",
                field("score").cast(pl.Float64, strict=False),
                spend=field(against).cast(pl.Float64, strict=False),
            )
            .filter(pl.col("score").is_between(0, 1), pl.col("spend").is_between(0, 1e15))
        )
        last = made.unique("trial", keep="last")
        rows = pl.concat([made, rows.join(last, ["trial", "score"], how="anti")])
    rows = rows.sort("trial", maintain_order=True)
    return Submissions(rows.with_columns(number=pl.int_range(1, pl.len() + 1).over("trial")))


def _fields(trials: pl.DataFrame) -> set[str]:
    kind = trials.schema.get("submissions")
    if isinstance(kind, pl.List) and isinstance(kind.inner, pl.Struct):
        return {field.name for field in kind.inner.fields if not field.dtype.is_nested()}
    return set()
