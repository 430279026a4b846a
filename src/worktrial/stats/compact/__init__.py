"""Compact evaluators: which few tasks to ask, and what their answers say of a target score.

Tasks are indices. Results are systems x tasks arrays of task means on [0, 1], with NaN for gaps.
"""

from worktrial.stats.compact.building import fit
from worktrial.stats.compact.design import METHODS, Budget, Design, Estimate, Method
from worktrial.stats.compact.metrics import agreement, ceiling, concordance
from worktrial.stats.compact.sitting import estimate, next_tasks, replay, weight_shares

__all__ = [
    "METHODS",
    "Budget",
    "Design",
    "Estimate",
    "Method",
    "agreement",
    "ceiling",
    "concordance",
    "estimate",
    "fit",
    "next_tasks",
    "replay",
    "weight_shares",
]
