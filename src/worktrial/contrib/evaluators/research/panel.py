"""Puts an evaluator to live systems through the runner, on budgets that outlast one command."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from worktrial.contrib.evaluators.format import Evaluator, PoolTask, TaskName
from worktrial.contrib.evaluators.session import Session, SystemScore
from worktrial.plugins.host import is_run_folder
from worktrial.plugins.records import (
    RunFolder,
    Spend,
    TrialFolder,
    TrialResult,
    TryFolder,
    results_of,
)
from worktrial.plugins.runs import (
    Budget,
    Plan,
    Preview,
    Progress,
    Scheduler,
    Services,
    System,
    Trial,
    make_room_for,
    obstacles,
    open_services,
    tidy_up,
)
from worktrial.plugins.text import format_usd

# A task that is chosen while others run cannot profit from their results. So however high -j is,
# an adaptive evaluator has only this share of its tasks in flight, or this many if that is more.
_SHARE_IN_FLIGHT, _MIN_IN_FLIGHT = 0.25, 4


@dataclass
class Share(Budget):
    """One system's share of a budget. A call is admitted only while both have room."""

    whole: Budget = field(default_factory=Budget)

    @property
    def is_spent(self) -> bool:
        return super().is_spent or self.whole.is_spent

    @property
    def is_held(self) -> bool:
        return super().is_held or self.whole.is_held

    def add(self, cost_usd: float) -> None:
        super().add(cost_usd)
        self.whole.add(cost_usd)

    @contextlib.contextmanager
    def holding(self, ceiling_usd: float) -> Iterator[None]:
        with super().holding(ceiling_usd), self.whole.holding(ceiling_usd):
            yield


def spend_of(trials: Iterable[TrialFolder]) -> Spend:
    """Over all their tries and grades: a judge is paid for too."""
    return Spend.total(s for trial in trials for s in (trial.state(None).spend, trial.judging()))


def priced(trials: Iterable[TrialFolder]) -> float:
    """What is known of their cost."""
    return sum(spend_of([trial]).cost_usd or 0.0 for trial in trials)


def spent_in(run: Path) -> float:
    return priced(RunFolder(run).stored_trials().values()) if is_run_folder(run) else 0.0


def seconds_used(trial: TrialFolder) -> float:
    """The agent's time, over all tries."""
    return sum(map(_seconds_of, trial.tries()))


def _seconds_of(folder: TryFolder) -> float:
    if (record := folder.record()) and record.seconds is not None:
        return record.seconds
    if not folder.prompt.exists():
        return 0.0
    # The runner was killed. The agent lived at least until it last wrote or called its model.
    signs = (path for path in (folder.prompt, folder.stdout, folder.traffic) if path.exists())
    return max(path.stat().st_mtime for path in signs) - folder.prompt.stat().st_mtime


class Candidate:
    """One live system: which trial it runs next, and what came of those so far.

    It keeps no state of its own on disk: it resumes from the trials that the run holds.
    """

    def __init__(
        self,
        system: System,
        evaluator: Evaluator,
        trials: Mapping[TaskName, Trial],
        run: RunFolder,
        whole: Budget,
    ) -> None:
        """`trials` lacks the tasks that are not at hand."""
        self.system = system
        self.halted: str | None = None  # Why it starts no more trials.
        self.in_flight = 0
        self.unscored = 0  # Of the trials that it has finished since it was made.
        self._trials, self._run = trials, run
        self._session = Session(evaluator)
        self._planned = self._session.result(system.name).tasks_planned
        adapts = evaluator.method == "adaptive"
        most = max(_MIN_IN_FLIGHT, int(self._planned * _SHARE_IN_FLIGHT))
        self._max_in_flight = most if adapts else len(trials)
        self._begun: dict[TaskName, PoolTask] = {}
        self._told: set[TaskName] = set()
        self._unfinished: deque[PoolTask] = deque()
        for task in evaluator.tasks:
            self._recall(task)
        self._catching_up = bool(self._unfinished)
        spent = priced(run.trial(trial.record) for trial in self.trials)
        self.budget = Share(evaluator.budget_usd, spent, whole=whole)

    def _recall(self, task: PoolTask) -> None:
        """A trial that a fault left missing is run again only if it is asked for again."""
        if (trial := self._trials.get(task.name)) is None:
            return
        state = self._run.trial(trial.record).state_under(trial.task)
        if state.tries:
            self._begun[task.name] = task
            if state.score is not None:
                self._tell(task)
            elif state.sealed or not state.fault:
                self._unfinished.append(task)

    @property
    def trials(self) -> list[Trial]:
        """Those that were begun, by this command or an earlier one."""
        return [self._trials[name] for name in self._begun]

    @property
    def begun(self) -> int:
        return len(self._begun)

    @property
    def answered(self) -> int:
        return len(self._told) - self.unscored

    @property
    def expected(self) -> int:
        """How many trials it will have had by the end, as far as can be told now."""
        return max(self._planned, len(self._told) + self.in_flight)

    def start_next(self) -> tuple[PoolTask, Trial] | None:
        """None if there is nothing to start now. There may be, once a trial in flight ends."""
        if (task := self._next()) is None:
            return None
        self.in_flight += 1
        self._begun[task.name] = task
        return task, self._trials[task.name]

    def _next(self) -> PoolTask | None:
        # What was interrupted is paid for in part, so it is finished before more is asked.
        if self._unfinished:
            return self._unfinished.popleft()
        self._catching_up &= self.in_flight > 0
        is_spent = self.budget.is_spent and self.system.may_spend
        if self._catching_up or self.halted or is_spent or self.in_flight >= self._max_in_flight:
            return None
        while asked := self._session.ask():
            if asked.name in self._trials:
                return asked
            self._session.tell(asked, None)
        return None

    def finish(self, task: PoolTask) -> None:
        self.in_flight -= 1
        self.unscored += self._tell(task) is None
        # Each missing task is replaced, so a broken system would otherwise meet the whole pool.
        if self.unscored >= max(self._planned, _MIN_IN_FLIGHT) and not self.halted:
            self.halted = f"{self.unscored:,} of its trials were left without a score."

    def _tell(self, task: PoolTask) -> float | None:
        trial = self._trials[task.name]
        folder = self._run.trial(trial.record)
        score = folder.state(trial.task.grading_digest).score
        cost = spend_of([folder]).cost_usd
        # A trial that failed at no cost says nothing of what the next will cost.
        self._session.tell(task, score, cost if cost or score is not None else None)
        self._told.add(task.name)
        return score

    def result(self) -> SystemScore:
        for name, task in self._begun.items():
            if name not in self._told:
                self._tell(task)
        score = self._session.result(self.system.name)
        cost = spend_of(self._run.trial(trial.record) for trial in self.trials).cost_usd
        ran_out = score.out_of_budget or (self.budget.is_spent and score.coverage < 1)
        return score.model_copy(update={"cost_usd": cost, "out_of_budget": ran_out})


_Start = tuple[Candidate, PoolTask, Trial]


@dataclass(frozen=True)
class LiveOutcome:
    run: Path
    systems: list[SystemScore]
    results: list[TrialResult]  # Of the trials that were begun.
    halted: list[str]  # Why some system could not go on, other than at its own budget.
    unscored: int  # BacktestOptions that this command left without a score.

    @property
    def missing(self) -> bool:
        """An earlier command's missing trial does not count, once another has taken its place."""
        return bool(self.unscored or self.halted) or any(s.score is None for s in self.systems)

    @property
    def scripted(self) -> bool:
        return any(result.scripted for result in self.results)


@dataclass(frozen=True)
class PanelPreview:
    """What a session would do. Which tasks it asks may depend on answers that are yet to come."""

    preview: Preview  # Of every task that may be asked.
    answered: Mapping[str, int]  # Tasks, by system.
    left: Mapping[str, int]  # Dollars may run out sooner, and a fault may add a task.
    obstacles: list[str]


@dataclass(frozen=True)
class Panel:
    plan: Plan  # Of every task that may be asked.
    evaluator: Evaluator
    ids: Mapping[TaskName, str]  # Of the evaluator's tasks, in the plan.
    budget_usd: float | None  # For all that the run folder holds.

    async def run(self, progress: Progress) -> LiveOutcome:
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

    async def preview(self) -> PanelPreview:
        """Calls no model, and writes nothing to the run."""
        preview, answered, left = Preview.of(self.plan), {}, {}
        for each in self._candidates(preview.trials, self._whole_budget()):
            answered[each.system.name] = each.answered
            unanswered = min(each.expected, len(self.ids)) - each.answered
            left[each.system.name] = max(unanswered, 1) if each.start_next() else 0
        found = await obstacles(preview.needs) if any(left.values()) else []
        return PanelPreview(preview, answered, left, found)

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
