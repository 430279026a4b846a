"""Compact evaluators: which few tasks to ask, and what their answers say of a target score.

Tasks are indices. Results are systems x tasks arrays of task means on [0, 1], with NaN for gaps.
"""

from worktrial.stats.compact.asking import next_tasks, replay
from worktrial.stats.compact.building import fit
from worktrial.stats.compact.design import METHODS, Budget, Design, Estimate, Method
from worktrial.stats.compact.estimating import estimate, weight_shares, weighted_mean
from worktrial.stats.compact.metrics import agreement, ceiling, concordance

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
    "weighted_mean",
]
