"""How often a card's interval for the widest gap holds 0, among reports that are truly equal.

.venv/bin/python benchmarks/comparability.py
"""

import numpy as np

from worktrial.reports.card.comparability import unpaired, widened
from worktrial.stats.differences import interval_of_difference
from worktrial.stats.scores import interval_over_tasks

DRAWS = 2000


def holds_zero(random: np.random.Generator, reports: int, tasks: int, shared: bool) -> list[bool]:
    """Of the plain interval, and of the card's. Each task's chance of a pass is uniform."""
    chances = random.random(tasks if shared else (reports, tasks))
    scores = (random.random((reports, tasks)) < chances) * 1.0
    low, *_, high = scores[scores.mean(axis=1).argsort()]
    plain: tuple[float, float] | None
    if shared:
        plain = interval_of_difference(high - low)
    else:
        plain = unpaired(
            high.mean(), interval_over_tasks(high), low.mean(), interval_over_tasks(low)
        )
    assert plain is not None
    return [
        ends[0] <= 0 <= ends[1] for ends in (plain, widened((high - low).mean(), plain, reports))
    ]


def main() -> None:
    random = np.random.default_rng(0)
    for shared in (True, False):
        for tasks in (20, 100):
            for reports in (2, 5, 10):
                draws = [holds_zero(random, reports, tasks, shared) for _ in range(DRAWS)]
                plain, card = np.mean(draws, axis=0)
                world = f"{reports} reports, {tasks} {'shared' if shared else 'own'} tasks"
                print(f"{world}: plain {plain:.1%}, the card's {card:.1%}")


if __name__ == "__main__":
    main()
