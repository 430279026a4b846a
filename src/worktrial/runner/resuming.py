"""How far each planned trial has come: from the index if that knows, or else from the records."""

import json
from collections.abc import Container
from functools import cached_property
from math import fsum
from typing import NamedTuple

import polars as pl

from worktrial.core.plan import PlanRecord, TrialRecord
from worktrial.core.revisions import are_behind, type_of
from worktrial.core.task import Task
from worktrial.results.columns import AWAITS_PEOPLE
from worktrial.results.index import standing_rows
from worktrial.store.run import PlannedRun, RunFolder
from worktrial.store.trial import TrialState


class Reached(NamedTuple):
    """As much of a trial's state as decides what to do with it."""

    tries: int
    score: float | None
    cost_usd: float | None
    sealed: bool = True
    has_grade: bool = True  # Even one that ended in a fault.
    is_graded: bool = True
    has_fault: bool = False

    @classmethod
    def of(cls, state: TrialState) -> "Reached":
        flags = state.sealed, state.grade is not None, state.is_graded, state.fault is not None
        return cls(state.tries, state.score, state.spend.cost_usd, *flags)


class Stored:
    """What a run folder holds of a plan's trials, at the moment when this is made."""

    def __init__(self, run: RunFolder, plan: PlanRecord) -> None:
        self._run, self._plan = run, plan
        rows = standing_rows(PlannedRun(run, plan))
        is_graded = pl.col("score").is_not_null() | AWAITS_PEOPLE
        spent = ("cost_usd", "judge_cost_usd", "user_cost_usd")
        self._rows = rows.filter(is_graded).select("trial", "tries", "score", "revisions", *spent)

    @cached_property
    def _graded(self) -> dict[str, tuple[str, Reached]]:
        rows = self._rows.select("trial", "revisions", "tries", "score", "cost_usd").iter_rows()
        return {trial: (revisions, Reached(*rest)) for trial, revisions, *rest in rows}

    def reached(self, trial: TrialRecord, task: Task) -> Reached:
        known = self._graded.get(trial.id)
        if known and not are_behind(json.loads(known[0]), map(type_of, task.checks)):
            return known[1]
        return Reached.of(self._run.trial(trial).state_under(task))

    def spent(self, *, on_agents: bool, but: Container[str] = ()) -> float:
        """On judges and users, and if asked on agents, in all the folder's trials `but` those."""
        run, plan = self._run, self._plan
        wanted = {
            "cost_usd": on_agents,
            "judge_cost_usd": bool(plan.judge),
            "user_cost_usd": bool(plan.user),
        }
        if not any(wanted.values()):
            return 0.0
        known = self._rows.select("trial", *(name for name in wanted if wanted[name]))
        costs = {trial: own for trial, *own in known.iter_rows()}
        planned = {trial.id: trial for trial in plan.all_trials if trial.id not in costs}
        for trial in run.stored_ids() - costs.keys():
            folder = run.trial(planned[trial]) if trial in planned else run.stored_trial(trial)
            spends = [folder.state(None).spend] if on_agents else []
            spends += [folder.judging()] if plan.judge else []
            spends += [folder.playing_user()] if plan.user else []
            costs[trial] = [spend.cost_usd for spend in spends]
        return fsum(cost or 0.0 for trial, own in costs.items() if trial not in but for cost in own)
