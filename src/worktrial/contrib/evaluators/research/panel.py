"""Puts an evaluator to a panel of live systems, through the ordinary runner."""

import asyncio
import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from worktrial.contrib.evaluators.format import Evaluator, PoolTask, TaskName
from worktrial.contrib.evaluators.research.budgets import priced
from worktrial.contrib.evaluators.research.candidate import Candidate
from worktrial.contrib.evaluators.session import SystemScore
from worktrial.core.places import is_run_folder
from worktrial.core.units import format_usd
from worktrial.gateway.budget import Budget
from worktrial.runner.open_files import make_room_for
from worktrial.runner.plan import Plan, Trial
from worktrial.runner.progress import Progress
from worktrial.runner.run import Preview, tidy_up
from worktrial.runner.schedule import Scheduler
from worktrial.runner.services import Services, obstacles, open_services
from worktrial.store.results import TrialResult, results_of

_Start = tuple[Candidate, PoolTask, Trial]


@dataclass(frozen=True)
class LiveOutcome:
    run: Path
    systems: list[SystemScore]
    results: list[TrialResult]  # Of the trials that were begun.
    halted: list[str]  # Why some system could not go on, other than at its own budget.
    unscored: int  # Trials that this command left without a score.

    @property
    def missing(self) -> bool:
        """An earlier command's missing trial does not count, once another has taken its place."""
        return bool(self.unscored or self.halted) or any(s.score is None for s in self.systems)

    @property
    def scripted(self) -> bool:
        return any(result.scripted for result in self.results)


@dataclass(frozen=True)
class Outlook:
    """What a session would do. Which tasks it asks may depend on answers that are yet to come."""

    preview: Preview  # Of every task that may be asked.
    answered: Mapping[str, int]  # Tasks, by system.
    left: Mapping[str, int]  # Dollars may run out sooner, and a fault may add a task.
    each_usd: float | None
    whole_usd: float | None
    obstacles: list[str]


@dataclass(frozen=True)
class Panel:
    plan: Plan  # Of every task that may be asked.
    evaluator: Evaluator
    ids: Mapping[TaskName, str]  # Of the evaluator's tasks, in the plan.
    budget_usd: float | None  # For all that the run folder holds.

    async def sit(self, progress: Progress) -> LiveOutcome:
        """Does whatever is not yet done. Each task is chosen when there is room to start it."""
        plan, run = self.plan, self.plan.run
        async with contextlib.AsyncExitStack() as stack:
            # A new folder is made only once nothing can refuse the run any more.
            if resuming := is_run_folder(run.path):
                stack.enter_context(run.writing())
            preview = Preview.of(plan)
            for notice in preview.notices():
                progress.on_notice(notice)
            await tidy_up(preview, progress)
            progress.budget = self._whole_budget()
            candidates = self._candidates(preview.trials, progress.budget)
            first = list(self._starts(candidates))
            if first:
                make_room_for(min(plan.experiment.settings.concurrency, len(preview.trials)))
                opening = open_services(preview.needs, progress, plan.experiment.settings.retries)
                services = await stack.enter_async_context(opening)
            if not resuming:
                stack.enter_context(run.writing())
            progress.run, progress.missing = run.path, 0
            progress.begin(sum(c.expected for c in candidates), sum(c.answered for c in candidates))
            try:
                if first:
                    await self._work(candidates, first, services)
            finally:
                begun = self._record(candidates)
            return self._outcome(candidates, begun, progress.budget)

    async def outlook(self) -> Outlook:
        """Calls no model, and writes nothing to the run."""
        preview, answered, left = Preview.of(self.plan), {}, {}
        for each in self._candidates(preview.trials, self._whole_budget()):
            answered[each.system.name] = each.answered
            unanswered = min(each.expected, len(self.ids)) - each.answered
            left[each.system.name] = max(unanswered, 1) if each.start_next() else 0
        found = await obstacles(preview.needs) if any(left.values()) else []
        return Outlook(preview, answered, left, self.evaluator.budget_usd, self.budget_usd, found)

    def _whole_budget(self) -> Budget:
        return Budget(self.budget_usd, priced(self.plan.run.stored_trials().values()))

    def _candidates(self, trials: Sequence[Trial], whole: Budget) -> list[Candidate]:
        planned = {(trial.record.system, trial.task.id): trial for trial in trials}
        return [
            Candidate(
                system,
                self.evaluator,
                {name: planned[system.name, task] for name, task in self.ids.items()},
                self.plan.run,
                whole,
            )
            for system in self.plan.systems
        ]

    def _starts(self, candidates: Sequence[Candidate]) -> Iterator[_Start]:
        """Whoever has had fewest goes next, so that a run cut short still compares fairly."""
        waiting = list(candidates)
        room = self.plan.experiment.settings.concurrency - sum(c.in_flight for c in candidates)
        while waiting and room:
            candidate = min(waiting, key=lambda each: each.begun)
            if started := candidate.start_next():
                room -= 1
                yield candidate, *started
            else:
                waiting.remove(candidate)

    async def _work(
        self, candidates: Sequence[Candidate], first: Sequence[_Start], services: Services
    ) -> None:
        progress, recorded = services.progress, 0

        def start(starts: Sequence[_Start]) -> None:
            nonlocal recorded
            progress.total = sum(candidate.expected for candidate in candidates)
            # Resuming needs no plan, so one for each trial would only fill the disk.
            if (begun := sum(candidate.begun for candidate in candidates)) >= 2 * recorded:
                self._record(candidates)
                recorded = begun
            for each in starts:
                group.create_task(complete(*each))

        async def complete(candidate: Candidate, task: PoolTask, trial: Trial) -> None:
            own = replace(progress, budget=candidate.budget, on_trial_end=progress.end_trial)
            scheduler = Scheduler(self.plan.run, replace(services, progress=own))
            await scheduler.complete([trial], 1)
            if not candidate.budget.is_spent:
                candidate.halted = candidate.halted or scheduler.halted
            candidate.finish(task)
            start(list(self._starts(candidates)))

        try:
            async with asyncio.TaskGroup() as group:
                start(first)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    def _record(self, candidates: Sequence[Candidate]) -> list[Trial]:
        """A task that was never asked for is no trial of the run, and so is not missing from it."""
        if begun := [trial for candidate in candidates for trial in candidate.trials]:
            self.plan.run.add_plan(self.plan.record(begun, self.plan.run.plan()))
        return begun

    def _outcome(
        self, candidates: Sequence[Candidate], begun: Sequence[Trial], whole: Budget
    ) -> LiveOutcome:
        run, scores = self.plan.run, [candidate.result() for candidate in candidates]
        halted = [f"{c.system.name}: {c.halted}" for c in candidates if c.halted]
        if whole.is_spent and any(score.out_of_budget for score in scores):
            halted.append(f"the budget of {format_usd(whole.limit_usd)} for all systems is spent.")
        results = results_of(run, self.plan.record(begun), [trial.record for trial in begun])
        unscored = sum(candidate.unscored for candidate in candidates)
        return LiveOutcome(run.path, scores, list(results), halted, unscored)
