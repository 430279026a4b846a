"""The sampler's step for the gaps between the cut points of ordered levels."""

import numpy as np

from worktrial.contrib.bayes.model import MEAN_GAP, Likelihood
from worktrial.stats.arrays import Floats


def step_gaps(
    likelihood: Likelihood, predictor: Floats, gaps: Floats, random: np.random.Generator
) -> Floats:
    """One Metropolis step for all log gaps together, some way towards Newton's step.

    The whole way is best when every level has many trials, and a short way when some have few.
    """
    way = random.choice([1.0, 0.5, 0.15], (len(gaps), 1))
    noise = np.sqrt(way * (2 - way))
    now = np.log(gaps)
    value, step, root = _posterior(likelihood, predictor, gaps)
    normal = random.standard_normal(gaps.shape)
    jump = np.linalg.solve(root, normal[..., None])[..., 0]
    new = now + way * step + noise * jump
    new_value, new_step, new_root = _posterior(likelihood, predictor, np.exp(new))
    normal_back = (new_root @ ((now - new - way * new_step) / noise)[..., None])[..., 0]
    log_ratio = (
        new_value
        - value
        + np.log(np.diagonal(new_root / np.where(root == 0, 1, root), axis1=1, axis2=2)).sum(axis=1)
        + 0.5 * (normal**2 - normal_back**2).sum(axis=1)
    )
    accepted = log_ratio > -random.standard_exponential(len(gaps))
    return np.where(accepted[:, None], np.exp(new), gaps)


def _posterior(
    likelihood: Likelihood, predictor: Floats, gaps: Floats
) -> tuple[Floats, Floats, Floats]:
    """Of the log gaps: the log density, Newton's step, and the precision's upper Cholesky root."""
    value, slope, curvature = likelihood.by_cut(predictor, likelihood.placed(gaps))
    cuts_by_log_gap = likelihood.cuts_by_gap * gaps[:, None, :]
    elasticity = gaps * np.exp(-gaps) / -np.expm1(-gaps)
    gradient = likelihood.inner_counts * elasticity + 1 - gaps / MEAN_GAP
    gradient -= (likelihood.total_by_cut(slope)[:, None, :] @ cuts_by_log_gap)[:, 0]
    weighted = likelihood.total_by_cut(curvature)[..., None] * cuts_by_log_gap
    own = likelihood.inner_counts * elasticity**2 * np.exp(np.minimum(gaps, 2) / 2) + 1
    precision = cuts_by_log_gap.swapaxes(1, 2) @ weighted + own[:, None] * np.eye(gaps.shape[1])
    step = np.linalg.solve(precision, gradient[..., None])[..., 0]
    # Far from the mode, a whole step would overshoot, or could never be taken back.
    step /= np.maximum(
        1, np.sqrt((step * gradient).sum(axis=1, keepdims=True) / (9 + 3 * step.shape[1]))
    )
    density = value.sum(axis=(0, 2, 3), dtype=np.float64) + likelihood.of_gaps(gaps)
    density += (np.log(gaps) - gaps / MEAN_GAP).sum(axis=1)
    return density, step, np.linalg.cholesky(precision).swapaxes(1, 2)
