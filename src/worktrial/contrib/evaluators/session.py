"""One system before an evaluator: which tasks come next, and what its results say."""

from collections.abc import Sequence
from math import hypot

import numpy as np

from worktrial.contrib.evaluators.format import Domain, Evaluator, PoolTask
from worktrial.contrib.evaluators.stats.asking import next_tasks
from worktrial.contrib.evaluators.stats.estimating import Beyond, Estimate, estimate, weighted_mean
from worktrial.plugins.records import Record
from worktrial.plugins.results import Interval


class UsedTask(Record):
    benchmark: str | None
    task: str | None


class DomainScore(Record):
    domain: str
    score: float | None
    score_interval: Interval | None
    tasks: int
    tasks_planned: int
    beyond: Beyond | None


class SystemScore(Record):
    """A system's row of `evaluator run --json`. It has a score only if every domain has one."""

    system: str
    score: float | None
    score_interval: Interval | None
    tasks_used: list[UsedTask]
    tasks_missing: list[UsedTask]  # Asked for, and without a result.
    tasks_planned: int
    coverage: float  # The share of the planned tasks that have a result.
    cost_usd: float | None  # None unless the cost of every result is known.
    out_of_budget: bool
    beyond: Beyond | None  # The systems that the evaluator was built from.
    domains: list[DomainScore]


class DomainSession:
    """One domain of a session. Tasks are known by their places in it."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.answered: dict[int, float] = {}
        self.pending: set[int] = set()
        self.missing: list[int] = []
        self.spent = 0.0  # Dollars, with a guess for each result whose cost is unknown.

    def upcoming(self, count: int, skipped: Sequence[int]) -> list[int]:
        if design := self.domain.design:
            return next_tasks(design, self.answered, self.pending, set(skipped), count)
        used = {*self.answered, *self.pending, *skipped}
        return [task for task in self.domain.askable() if task not in used][:count]

    def next_task(self) -> int | None:
        return next(iter(self.upcoming(1, self.missing)), None)

    def price(self, task: int) -> float | None:
        design = self.domain.design
        return design.costs[task] if design and design.costs else None

    def estimate(self) -> Estimate | None:
        if not self.answered:
            return None
        answered = dict(sorted(self.answered.items()))  # So that the order of telling is nothing.
        if self.domain.design:
            return estimate(self.domain.design, answered)
        weights = np.array([self.domain.tasks[task].weight for task in answered])
        found = weighted_mean(weights / weights.max(), np.array(list(answered.values())))
        score, low, high = np.clip(found, 0, 1).tolist()
        return Estimate(score, low, high, None)

    def result(self) -> DomainScore:
        found = self.estimate()
        left = self.upcoming(len(self.domain.tasks), ())
        return DomainScore(
            domain=self.domain.name,
            score=found.score if found else None,
            score_interval=(found.low, found.high) if found else None,
            tasks=len(self.answered),
            tasks_planned=len(self.answered) + len(self.pending) + len(left),
            beyond=found.beyond if found else None,
        )


class Session:
    """Ask, tell, and ask again until nothing is asked and nothing is in flight.

    What is asked depends only on what was told, so a session is resumed by telling it again.
    """

    def __init__(self, evaluator: Evaluator, parts: Sequence[DomainSession] = ()) -> None:
        self.parts = parts or [DomainSession(domain) for domain in evaluator.domains]
        self.out_of_budget = False
        self._budget_usd = evaluator.budget_usd
        self._places = {
            task.name: (part, place)
            for part in self.parts
            for place, task in enumerate(part.domain.tasks)
        }
        self._stopped = False
        self._spent = 0.0  # As far as it was told.
        self._costed = 0  # Tasks whose cost was told.
        self._their_price = 0.0  # What those cost the development systems, on average.
        self._cost_is_known = True

    def ask(self) -> PoolTask | None:
        """The next task, from the domains in turn. It is in flight until it is told."""
        if self._stopped:
            return None
        self.out_of_budget = False
        for part in sorted(self.parts, key=lambda p: len(p.answered) + len(p.pending)):
            if (place := part.next_task()) is not None:
                if self._can_afford(part, place):
                    part.pending.add(place)
                    return part.domain.tasks[place]
                self.out_of_budget = True
        return None

    def tell(self, task: PoolTask, score: float | None, cost_usd: float | None = None) -> None:
        """Once a task, with its mean score and the cost of one trial. None is a missing result."""
        part, place = self._places[task.name]
        part.pending.discard(place)
        if score is None:
            part.missing.append(place)
        else:
            part.answered[place] = score
        if cost_usd is not None:
            part.spent += cost_usd
            self._spent += cost_usd
            self._costed += 1
            self._their_price += part.price(place) or 0
        elif score is not None:
            part.spent += self._expected_cost(part.price(place))
            self._cost_is_known = False

    def tell_within_budget(self, task: PoolTask, score: float | None, cost: float | None) -> None:
        """For a result that no budget held back. It ends as the budget would end a live trial."""
        left = self.left_usd
        if score is not None and left is not None and (cost or 0) > left + 1e-9:
            self.stop(task, left)
        else:
            self.tell(task, score, cost)

    def stop(self, task: PoolTask, cost_usd: float | None) -> None:
        """The budget ended this task's trial. It has no result, and nothing more is asked."""
        self.tell(task, None, cost_usd)
        self.out_of_budget = self._stopped = True

    @property
    def left_usd(self) -> float | None:
        if self._budget_usd is None:
            return None
        return max(self._budget_usd - sum(part.spent for part in self.parts), 0)

    def _can_afford(self, part: DomainSession, place: int) -> bool:
        if (left := self.left_usd) is None:
            return True
        started = [(part, place), *((p, task) for p in self.parts for task in p.pending)]
        expected = sum(self._expected_cost(p.price(task)) for p, task in started)
        return expected <= left + 1e-9

    def _expected_cost(self, price: float | None) -> float:
        """A system that has been twice as dear as the past ones is taken to stay so."""
        if price is not None and self._their_price:
            return price * self._spent / self._their_price
        return self._spent / self._costed if self._costed else price or 0

    def result(self, system: str) -> SystemScore:
        domains = [part.result() for part in self.parts]
        score, interval = _mean_of(domains)
        planned = sum(domain.tasks_planned for domain in domains)
        return SystemScore(
            system=system,
            score=score,
            score_interval=interval,
            tasks_used=[_used(p, task) for p in self.parts for task in p.answered],
            tasks_missing=[_used(p, task) for p in self.parts for task in p.missing],
            tasks_planned=planned,
            coverage=sum(domain.tasks for domain in domains) / max(planned, 1),
            cost_usd=self._spent if self._cost_is_known and self._costed else None,
            out_of_budget=self.out_of_budget,
            beyond=next((domain.beyond for domain in domains if domain.beyond), None),
            domains=domains,
        )


def _used(part: DomainSession, place: int) -> UsedTask:
    task = part.domain.tasks[place]
    return UsedTask(benchmark=task.benchmark, task=task.task)


def _mean_of(domains: Sequence[DomainScore]) -> tuple[float | None, Interval | None]:
    """Domains share no task, so their errors add as independent ones do."""
    known = [
        (d.score, *d.score_interval) for d in domains if d.score is not None and d.score_interval
    ]
    if len(known) < len(domains):
        return None, None
    score, count = sum(each[0] for each in known) / len(known), len(known)
    below = hypot(*(middle - low for middle, low, _ in known)) / count
    above = hypot(*(high - middle for middle, _, high in known)) / count
    return score, (max(score - below, 0), min(score + above, 1))
