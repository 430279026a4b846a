"""Compact evaluators: which few tasks to ask, and what their answers say of a target score.

Tasks are indices. Results are systems x tasks arrays of task means on [0, 1], with NaN for gaps.
"""

from worktrial.contrib.evaluators.stats.asking import next_tasks, replay
from worktrial.contrib.evaluators.stats.building import fit
from worktrial.contrib.evaluators.stats.design import METHODS, Budget, Design, Estimate, Method
from worktrial.contrib.evaluators.stats.estimating import estimate, weight_shares, weighted_mean
from worktrial.contrib.evaluators.stats.metrics import agreement, ceiling, concordance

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
