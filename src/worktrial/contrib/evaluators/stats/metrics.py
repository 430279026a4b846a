"""EvalResearchBench's measures of an evaluator, on [0, 1]. NaN marks a system without a score."""

import numpy as np
from numpy.typing import ArrayLike

from worktrial.plugins.results import Floats

TIE = 1e-9  # Equal means can differ in their last bits.
MAX_TANGLED = 45  # Systems in one knot of cycles, up to which the ceiling is exact.


def agreement(predicted: ArrayLike, target: ArrayLike) -> float:
    """Over the pairs that the target does not tie: 1 for its order, 0.5 for a tie, 0 otherwise.

    NaN if there is no such pair.
    """
    ours, theirs = map(pair_orders, _matched(predicted, target))
    pairs = np.count_nonzero(theirs)
    return float(0.5 + (ours * theirs).sum() / (2 * pairs)) if pairs else np.nan


def concordance(predicted: ArrayLike, target: ArrayLike) -> float:
    """Lin's, on [-1, 1], which also punishes a wrong level or spread. NaN if nothing varies."""
    x, y = _matched(predicted, target)
    if len(x) < 2 or (scale := x.var() + y.var() + (x.mean() - y.mean()) ** 2) < TIE**2:
        return np.nan
    return float(2 * np.mean((x - x.mean()) * (y - y.mean())) / scale)


def ceiling(targets: ArrayLike) -> float:
    """The mean agreement of the best single ordering with these targets (targets x systems).

    Finding it is NP-hard. Where the targets disagree about too many systems, this is a bound that
    no ordering passes.
    """
    orders = [pair_orders(target) for target in np.atleast_2d(np.asarray(targets, float))]
    votes = [order / np.count_nonzero(order) for order in orders if order.any()]
    return 0.5 + _best_ordering(np.mean(votes, axis=0)) if votes else np.nan


def _best_ordering(margins: Floats) -> float:
    """The most that an ordering can collect, if putting i above j collects `margins[i, j]`."""
    from scipy.sparse.csgraph import connected_components

    # Only within a cycle of majorities must any of them be overruled.
    parts = connected_components(margins > TIE**2, connection="strong")[1]
    groups = [np.flatnonzero(parts == part) for part in np.flatnonzero(np.bincount(parts) > 1)]
    knots = (margins[np.ix_(group, group)] for group in groups)
    overruled = sum((_least_overruled if len(k) <= MAX_TANGLED else _at_least)(k) for k in knots)
    return float(np.maximum(margins, 0).sum() - 2 * overruled)


def _at_least(margins: Floats) -> float:
    """Each cycle of three costs an ordering its weakest margin. No margin is counted twice."""
    left, standing, total = np.maximum(margins, 0), margins.sum(axis=1), 0.0
    for i, j in np.argwhere((left > 0) & (standing[:, None] <= standing)):  # Every cycle has one.
        through = np.minimum(np.cumsum(np.minimum(left[j], left[:, i])), left[i, j])
        taken = np.diff(through, prepend=0)
        left[j] -= taken
        left[:, i] -= taken
        left[i, j] -= through[-1]
        total += through[-1]
    return total


def _least_overruled(margins: Floats) -> float:
    """An integer program with a variable a pair. Cycles are forbidden as they turn up."""
    from scipy.optimize import LinearConstraint, milp
    from scipy.sparse import coo_array

    first, second = np.triu_indices(len(margins), 1)
    gains = margins[first, second]
    pair = np.zeros(margins.shape, int)
    pair[first, second] = np.arange(len(gains))
    kept, triples = gains > 0, np.empty((0, 3), int)
    while True:
        above = np.zeros(margins.shape, bool)
        above[first, second], above[second, first] = kept, ~kept
        cycles = np.argwhere(above[:, :, None] & above[None] & above.T[:, None])
        if not len(cycles):
            return float(np.maximum(gains, 0).sum() - gains @ kept)
        triples = np.vstack([triples, np.unique(np.sort(cycles), axis=0)])
        i, j, k = triples.T
        columns = np.column_stack([pair[i, j], pair[j, k], pair[i, k]]).ravel()
        signs, rows = np.tile([1, 1, -1], len(i)), np.arange(len(i)).repeat(3)
        transitive = LinearConstraint(
            coo_array((signs, (rows, columns)), (len(i), len(gains))), 0, 1
        )
        found = milp(
            -gains / np.abs(gains).max(),
            constraints=transitive,
            integrality=1,
            bounds=(0, 1),
            options={"mip_rel_gap": 0},
        )
        kept = found.x > 0.5


def _matched(predicted: ArrayLike, target: ArrayLike) -> tuple[Floats, Floats]:
    x, y = np.asarray(predicted, float), np.asarray(target, float)
    both = ~np.isnan(x + y)
    return x[both], y[both]


def pair_orders(scores: Floats) -> Floats:
    """1 where the row's system is above the column's, -1 where below, and otherwise 0."""
    differences = scores[:, None] - scores
    return np.where(np.abs(differences) > TIE, np.sign(differences), 0)
