"""Bradley-Terry ratings from votes between pairs, with a tie as half a win."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit

from worktrial.stats.arrays import Floats, Ints

POINTS = 400 / np.log(10)  # Elo's scale: a lead of 400 is odds of ten to one.
_PRIOR_SPREAD = 4.0  # In log odds. It keeps a system that never lost, or never won, finite.


@dataclass(frozen=True)
class Strengths:
    """In log odds, with a mean of 0."""

    strength: Floats
    covariance: Floats
    mean_loss: float


def fit_strengths(a: Ints, b: Ints, wins_a: Floats, wins_b: Floats, ties: Floats) -> Strengths:
    size = int(max(a.max(), b.max())) + 1
    won, votes = wins_a + ties / 2, wins_a + wins_b + ties
    strength = np.zeros(size)
    for _ in range(200):
        chance = expit(strength[a] - strength[b])
        surprise, weight = won - votes * chance, votes * chance * (1 - chance)
        slope = np.bincount(a, surprise, size) - np.bincount(b, surprise, size)
        # A mean other than 0 is penalised too, or very many votes would leave this singular.
        curvature = _laplacian(a, b, weight, size) + np.eye(size) / _PRIOR_SPREAD**2
        curvature += weight.sum() / size**2
        step = np.linalg.solve(curvature, slope - strength / _PRIOR_SPREAD**2)
        strength += step / max(abs(step).max(), 1)  # A long step could overshoot.
        if abs(step).max() < 1e-9:
            break
    # A tie is nearer to what was expected than a win or a loss, so ties make votes less noisy.
    # Two more votes that are no ties keep a handful of ties from claiming certainty.
    noise = max(1 - ties.sum() / (4 * weight.sum() + 2), 0.05)
    centring = np.eye(size) - 1 / size
    lead = strength[a] - strength[b]
    loss = -(won @ log_expit(lead) + (votes - won) @ log_expit(-lead)) / votes.sum()
    return Strengths(strength, noise * centring @ np.linalg.solve(curvature, centring), float(loss))


def _laplacian(a: Ints, b: Ints, weight: Floats, size: int) -> Floats:
    links = np.bincount(a * size + b, weight, size * size).reshape(size, size)
    links = links + links.T
    laplacian: Floats = np.diag(links.sum(axis=1)) - links
    return laplacian
