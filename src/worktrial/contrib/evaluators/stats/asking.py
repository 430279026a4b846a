"""Which tasks a system is asked next, live or in a replay."""

from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import ArrayLike

from worktrial.contrib.evaluators.stats.curves import ABILITIES, ABILITY_SPREAD, belief, influence
from worktrial.contrib.evaluators.stats.design import Design
from worktrial.plugins.results import Floats, Ints

USUAL_INFORMATION = 0.25  # Of a pass-or-fail task that a system passes half the time.
# By information for a dollar, many cheap tasks of one kind are asked. Their errors do not average
# out as the model expects: on held-out strong systems, that did worse than a plain sample.
PRICE_POWER = 0.25


def next_tasks(
    design: Design,
    answered: Mapping[int, float],
    pending: Collection[int] = (),
    skipped: Collection[int] = (),
    count: int = 1,
) -> list[int]:
    """Up to `count` more. `pending` are in flight and use budget; `skipped` have no result."""
    batch, used = _Batch(design, 1), np.array([*answered, *pending], int)
    first = np.zeros(len(used), int)
    batch.open[0, list(skipped)] = False
    batch.charge(first, used)
    batch.learn(first[: len(answered)], used[: len(answered)], np.array([*answered.values()]))
    return [int(tasks[0]) for _, tasks in batch.ask(count)]


def replay(design: Design, results: ArrayLike, at_once: int = 1) -> list[dict[int, float]]:
    """Each system's answers in the order asked, with `at_once` tasks chosen in each round."""
    table = np.asarray(results, float)
    batch = _Batch(design, len(table))
    sessions: list[dict[int, float]] = [{} for _ in table]
    while asked := batch.ask(at_once):
        for systems, tasks in asked:
            scores = table[systems, tasks]
            if (gaps := np.isnan(scores)).any():
                batch.charge(systems[gaps], tasks[gaps], times=-1)
            told = systems[~gaps], tasks[~gaps], scores[~gaps]
            batch.learn(*told)
            for system, task, score in zip(*(each.tolist() for each in told), strict=True):
                sessions[system][task] = score
    return sessions


class _Batch:
    """Several systems part of the way through a design. Arrays have a row for each."""

    def __init__(self, design: Design, systems: int) -> None:
        self.curves, self.charges = design.curves, design.charges()
        self.strata, order = np.array(design.strata), np.array(design.tasks)
        self.shares = np.bincount(self.strata, influence(np.array(design.weights)))
        # It settles ties, which would otherwise fall to the last bits of a sum.
        self.preference = np.zeros(len(self.strata))
        self.preference[order] = 1 - np.arange(len(order)) * 1e-9
        self.open = np.tile(self.preference > 0, (systems, 1))
        self.left = np.full(systems, design.budget.limit)
        self.counts = np.zeros((systems, len(self.shares)))
        self.evidence = np.zeros((systems, len(ABILITIES)))

    def charge(self, systems: Ints, tasks: Ints, times: int = 1) -> None:
        self.open[systems, tasks] = False
        np.add.at(self.left, systems, -times * self.charges[tasks])
        np.add.at(self.counts, (systems, self.strata[tasks]), times)

    def learn(self, systems: Ints, tasks: Ints, scores: Floats) -> None:
        if self.curves:
            whose = np.arange(len(self.left))[:, None] == systems
            self.evidence += whose @ self.curves.tables.evidence(tasks, scores)

    def ask(self, count: int) -> list[tuple[Ints, Ints]]:
        """Up to `count` turns. In each, the systems that can go on, and a task for each of them."""
        merit, turns = self._merit(), list[tuple[Ints, Ints]]()
        while len(turns) < count:
            allowed = self.open & (self.charges <= self.left[:, None])
            if not len(systems := np.flatnonzero(allowed.any(axis=1))):
                break
            tasks = (merit * self._balance() * allowed).argmax(axis=1)[systems]
            self.charge(systems, tasks)
            turns.append((systems, tasks))
        return turns

    def _merit(self) -> Floats:
        """The information to be expected from each task, for what it takes from the budget."""
        if not self.curves:
            return self.preference
        information = belief(self.evidence) @ self.curves.tables.information.T + 1e-12
        prices = self.charges + self.charges.mean() / 100 + 1e-12  # A task may have been free.
        return np.asarray(information * (self.preference / prices**PRICE_POWER))

    def _balance(self) -> Floats | float:
        """What information from each task's stratum is still worth.

        Ability in a stratum is the general one plus a normal deviation. An answer lowers the
        target's variance by the squared covariance of the two, which falls as the stratum is asked.
        """
        if not self.curves or len(self.shares) == 1:
            return 1.0
        spread, information = self.curves.stratum_spread**2, USUAL_INFORMATION * self.counts
        unknown = 1 / (1 + spread * information)
        variance = 1 / (ABILITY_SPREAD**-2 + (information * unknown).sum(axis=1))
        general = variance * (unknown @ self.shares)
        return ((unknown * (general[:, None] + spread * self.shares)) ** 2)[:, self.strata]  # type: ignore[no-any-return]
