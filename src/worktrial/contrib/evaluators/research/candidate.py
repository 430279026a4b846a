"""One live system before an evaluator: which trial it runs next, and what came of those so far."""

from collections import deque
from collections.abc import Mapping

from worktrial.contrib.evaluators.format import Evaluator, PoolTask, TaskName
from worktrial.contrib.evaluators.research.budgets import Share, priced, spend_of
from worktrial.contrib.evaluators.session import Session, SystemScore
from worktrial.gateway.budget import Budget
from worktrial.runner.plan import Trial
from worktrial.runner.systems import System
from worktrial.store.run import RunFolder

# A task that is chosen while others run cannot profit from their results. So however high -j is,
# an adaptive evaluator has only this share of its tasks in flight, or this many if that is more.
_SHARE_IN_FLIGHT, _MIN_IN_FLIGHT = 0.25, 4


class Candidate:
    """It keeps no state of its own on disk: it resumes from the trials that the run holds."""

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
        is_broke = self.budget.is_spent and self.system.upstream is not None
        if self._catching_up or self.halted or is_broke or self.in_flight >= self._max_in_flight:
            return None
        while asked := self._session.ask():
            if asked[0].name in self._trials:
                return asked[0]
            self._session.tell(asked[0], None)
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
