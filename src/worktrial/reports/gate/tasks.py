"""Tells the tasks that regressed from those that are only unstable, and points to their trials."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from worktrial.core.plan import with_variant
from worktrial.core.records import SHORT_ID
from worktrial.core.text import shown
from worktrial.reports.gate.pairing import Pair
from worktrial.reports.gate.report import TaskChange, TrialLink
from worktrial.results.sources import Loaded
from worktrial.stats.gate import FALSE_ALARMS
from worktrial.stats.permutation import chance_of_fall


@dataclass(frozen=True)
class Links:
    """To the trials of one side. The `other` may be a later plan of the same run folder."""

    loaded: Loaded
    other: Loaded | None = None

    def to(self, trial: dict[str, Any]) -> TrialLink:
        row, runs = trial["row"], self.loaded.from_runs
        name, paths, folder = (trial["trial"] or "")[:SHORT_ID], self.loaded.paths, None
        flags = [] if row < len(runs) else self.loaded.reading.as_flags()
        if row < len(runs):
            run, record = runs[row].stored.run, runs[row].stored.record
            folder = shown(run.trial(record).path)
            # `show` knows only the trials of a folder's latest plan.
            is_shown = record.id in self._latest.get(run.path, {record.id})
            paths = [run.path] if is_shown else []
        elif not name:
            task = with_variant(trial["task"], trial["variant"])
            task = f"{trial['benchmark']}/{task}" if trial["benchmark"] else task
            name = f"{task}/{trial['system']}/{trial['repeat']}"
        words = [*flags, *["--"] * name.startswith("-"), *map(shown, paths), name]
        command = f"worktrial show {shlex.join(words)}" if paths else None
        return TrialLink(trial=trial["trial"], score=trial["score"], command=command, folder=folder)

    @cached_property
    def _latest(self) -> dict[Path, set[str]]:
        latest: dict[Path, set[str]] = {}
        if self.loaded.is_held:  # Its folder may have been run in since.
            runs = {trial.stored.run.path: trial.stored.run for trial in self.loaded.from_runs}
            plans = ((path, run.plan()) for path, run in runs.items())
            return {path: {t.id for t in plan.trials} if plan else set() for path, plan in plans}
        for trial in self.other.from_runs if self.other else ():
            latest.setdefault(trial.stored.run.path, set()).add(trial.stored.record.id)
        return latest


def task_changes(
    pair: Pair, margin: float, links: Links, baseline_links: Links
) -> tuple[list[TaskChange], list[str]]:
    """Those that regressed, the largest fall first, and the names of the unstable ones."""
    now, was = _by_task(pair.current), _by_task(pair.baseline)
    cells = now.join(was, "number", suffix="_was", maintain_order="left")
    varies = pl.max_horizontal("range", "range_was") > margin + 1e-9
    fell = pl.col("mean_was") - pl.col("mean") > margin + 1e-9
    cells = cells.select(pl.all(), varies=varies, fell=fell).filter(varies | fell)
    regressions, unstable = [], []
    for cell in cells.iter_rows(named=True):
        scores, before = cell["score"], cell["score_was"]
        chance = chance_of_fall([np.array(scores)], [np.array(before)]) if cell["fell"] else 1.0
        if cell["fell"] and (max(scores) < min(before) or chance <= FALSE_ALARMS + 1e-9):
            change = TaskChange(
                task=pair.tasks[cell["number"]],
                baseline_score=cell["mean_was"],
                score=cell["mean"],
                baseline_trials=len(before),
                trials=len(scores),
                p_value=chance,
                baseline_trial=baseline_links.to(pair.baseline.row(cell["best_was"], named=True)),
                trial=links.to(pair.current.row(cell["worst"], named=True)),
            )
            regressions.append(change)
        elif cell["varies"]:
            unstable.append(pair.tasks[cell["number"]])
    return sorted(regressions, key=lambda each: each.score - each.baseline_score), unstable


def _by_task(trials: pl.DataFrame) -> pl.DataFrame:
    score, place = pl.col("score"), pl.col("place")
    graded = trials.select("number", "score").with_row_index("place").drop_nulls("score")
    return graded.group_by("number", maintain_order=True).agg(
        score,
        mean=score.mean(),
        range=score.max() - score.min(),
        worst=place.get(score.arg_min()),
        best=place.get(score.arg_max()),
    )
