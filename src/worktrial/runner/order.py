"""The order in which trials run, so that a run which ends early has still drawn a fair sample."""

from collections.abc import Sequence
from functools import cache

from worktrial.core.plan import PlanRecord
from worktrial.core.tree import digest_of
from worktrial.runner.plan import Trial


def fair_order(trials: Sequence[Trial], seed: int = 0) -> list[Trial]:
    """In rounds of one trial for each task and system, with a task's systems side by side.

    Tasks, and each task's variants, are shuffled by digests, which a resumed run gets again. Tasks
    with more variants than others have more trials, and those come last.
    """
    salt = [seed] if seed else []  # Stored early stops rest on the order without one.
    variants: dict[str, set[str | None]] = {}
    for trial in trials:
        variants.setdefault(trial.record.task, set()).add(trial.record.variant)

    @cache
    def place(task: str, repeat: int, variant: str | None) -> tuple[int, str]:
        names, turn = variants[task], 0
        if len(names) > 1:
            turn = sorted(names, key=lambda n: digest_of([task, repeat, n, *salt])).index(variant)
        return (repeat - 1) * len(names) + turn, digest_of([task, repeat, turn, *salt])

    return sorted(trials, key=lambda t: place(t.record.task, t.record.repeat, t.record.variant))


def in_order_of(plan: PlanRecord, trials: Sequence[Trial]) -> list[Trial]:
    return fair_order(trials, plan.recipe.order_seed if plan.recipe else 0)
