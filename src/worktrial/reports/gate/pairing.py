"""Which system is set against which, and on which tasks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from worktrial.core.errors import InputError, first_few
from worktrial.core.units import plural
from worktrial.reports.corrected import Correction
from worktrial.reports.tally import Tally
from worktrial.results.baseline import DIGESTS
from worktrial.results.columns import TRIALS
from worktrial.stats.gate import Sample

_CONTROLS = ("oracle", "noop")  # They test the tasks, and stand for nobody's agent.
SOURCE, BASELINE = "the source", "the baseline"


def paired_names(current: pl.DataFrame, baseline: pl.DataFrame) -> dict[str, str]:
    """From each system that has a baseline to the name of that."""
    (now, agents), (was, earlier) = _systems(current), _systems(baseline)
    pairs = {name: name for name in now if name in was}
    if len(now) == len(was) == 1:
        return {now[0]: was[0]}
    if len(agents) == len(earlier) == 1 and agents[0] not in pairs:
        pairs[agents[0]] = earlier[0]
    if not pairs or ((agents or earlier) and not pairs.keys() & agents):
        raise InputError(
            f"no system can be paired. The source has {first_few(agents or now, 6)}, and the "
            f"baseline has {first_few(earlier or was, 6)}. Give each the name that it has in the "
            "baseline, or give sources with one system each."
            + " Two runs of a service are two systems, so give one."
            * any("#" in n for n in was)
        )
    return {name: pairs[name] for name in now if name in pairs}


def agents_in(trials: pl.DataFrame) -> set[str]:
    return set(_systems(trials)[1])


def _systems(trials: pl.DataFrame) -> tuple[list[str], list[str]]:
    """All of them, and those that are no controls."""
    named = trials.select("system", "harness").unique("system", maintain_order=True).rows()
    return [n for n, _ in named], [n for n, harness in named if (harness or n) not in _CONTROLS]


@dataclass(frozen=True)
class Pair:
    """Two systems' trials of the tasks that count. Their column `number` is a place in `tasks`."""

    tasks: list[str]
    current: pl.DataFrame
    baseline: pl.DataFrame
    changed: list[str]
    new: list[str]
    absent: list[str]

    @cached_property
    def _lacking(self) -> np.ndarray:
        """The task of each trial that the current side has no row for."""
        absent = np.setdiff1d(np.arange(len(self.tasks)), self.current["number"].to_numpy())
        each = round(self.current.height / (len(self.tasks) - len(absent)))
        return np.concatenate([absent.repeat(each), self.gaps])

    @cached_property
    def gaps(self) -> np.ndarray:
        """A task with repeat 3 and no repeat 1, which others have, has had a row left out."""
        repeats = self.current.select("number", "repeat").drop_nulls().unique()
        rows = self.current.group_by("number").len()["len"].max()
        if repeats["repeat"].n_unique() != rows:  # They are ids or seeds, and no count.
            return np.array([], int)
        tasks = repeats.with_columns(pl.col("repeat").rank("dense")).group_by("number")
        counts = tasks.agg(lacks=pl.max("repeat") - pl.len()).sort("number")
        return counts["number"].to_numpy().repeat(counts["lacks"].to_numpy())

    @cached_property
    def correction(self) -> Correction:
        sides = (self.current, SOURCE), (self.baseline, BASELINE)
        named = [
            side.with_columns(system=pl.lit(name), task="name").select(list(TRIALS))
            for side, name in sides
        ]
        return Correction(Tally(pl.concat(named, how="vertical_relaxed")))

    def corrected_samples(self) -> tuple[Sample, Sample]:
        scores, split = self.correction.tally.frame["score"], self.current.height
        current = self.current.with_columns(scores[:split])
        baseline = self.baseline.with_columns(scores[split:])
        return replace(self, current=current, baseline=baseline).samples(pl.col("score"))

    def samples(self, figure: pl.Expr) -> tuple[Sample, Sample]:
        """A trial without a score did not run its course, so none of its figures is known."""
        graded = pl.when(pl.col("score").is_not_null()).then(figure).cast(pl.Float64)
        now, was = (t.select(graded).to_series().to_numpy() for t in (self.current, self.baseline))
        tasks = np.concatenate([self.current["number"].to_numpy(), self._lacking])
        now = np.concatenate([now, np.full(len(self._lacking), np.nan)])
        return Sample(tasks, now), Sample(self.baseline["number"].to_numpy(), was)


def pair_of(current: pl.DataFrame, baseline: pl.DataFrame) -> Pair:
    """Each holds one system's trials."""
    name = _task_name(current, baseline)
    current, baseline = current.with_columns(name=name), baseline.with_columns(name=name)
    now, was = set(current["name"]), set(baseline["name"])
    forms = pl.concat([side.select("name", *DIGESTS) for side in (current, baseline)])
    differs = pl.any_horizontal(pl.col(DIGESTS).drop_nulls().n_unique() > 1)
    changed = set(forms.group_by("name").agg(differs=differs).filter("differs")["name"]) & now & was
    if not now & was - changed:
        raise _nothing_shared(current["system"][0], sorted(now), sorted(was), sorted(changed))
    tasks = sorted(was - changed)
    number = pl.col("name").cast(pl.Enum(tasks), strict=False).to_physical().cast(pl.Int64)
    current, baseline = (
        side.with_columns(number=number).drop_nulls("number").sort("number", maintain_order=True)
        for side in (current, baseline)
    )
    return Pair(tasks, current, baseline, sorted(changed), sorted(now - was), sorted(was - now))


def _task_name(current: pl.DataFrame, baseline: pl.DataFrame) -> pl.Expr:
    """[BENCHMARK/]TASK[@VARIANT], with only the parts that both sides can tell."""
    name = pl.col("task")
    if current["variant"].count() and baseline["variant"].count():
        name = pl.concat_str(name, "variant", separator="@", ignore_nulls=True)
    now, was = (set(side["benchmark"].unique()) for side in (current, baseline))
    if len(now) == len(was) == 1 and len((now | was) - {None}) < 2:
        return name
    if current["task"].is_in(baseline["task"].implode()).any() and {None} in (now, was):
        # One side names no benchmarks, which is harmless while no two of them share a task's id.
        both = pl.concat([side.select("benchmark", "task") for side in (current, baseline)])
        if not both.drop_nulls().unique()["task"].is_duplicated().any():
            return name
    return pl.concat_str("benchmark", name, separator="/", ignore_nulls=True)


def _nothing_shared(system: str, now: list[str], was: list[str], changed: list[str]) -> InputError:
    if changed:
        return InputError(
            f"{system}: every task that it shares with the baseline has changed since "
            f"({plural(len(changed), 'task')}: {first_few(changed, 6)}), so nothing can be "
            "compared. Save a new baseline with --save-baseline. Another model as its judge or its "
            "user changes a task too."
        )
    return InputError(
        f"{system}: has no task in common with the baseline. It has {first_few(now)}, and the "
        f"baseline has {first_few(was)}. Give a baseline of the same tasks."
    )
