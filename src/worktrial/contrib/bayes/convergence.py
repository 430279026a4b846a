"""Rank-normalised split R-hat and effective sample size, after Vehtari and others (2021)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from worktrial.stats.arrays import Floats


@dataclass(frozen=True)
class Convergence:
    """The worst over the quantities that were checked."""

    r_hat: float
    bulk_ess: float
    tail_ess: float


def convergence(draws: Floats) -> Convergence:
    """From draws by chains by quantities."""
    half = len(draws) // 2
    split = np.concatenate([draws[:half], draws[-half:]], axis=1).T
    r_hat, bulk, tail = 1.0, np.inf, np.inf
    for chains in split:
        normal = _normal_scores(chains)
        folded = _normal_scores(abs(chains - np.median(chains)))
        r_hat = max(r_hat, _r_hat(normal), _r_hat(folded))
        bulk = min(bulk, _effective_size(normal))
        tail = min(tail, _effective_size(normal < -1.645), _effective_size(normal > 1.645))
    return Convergence(r_hat, bulk, tail)


def _normal_scores(chains: Floats) -> Floats:
    _, places, ties = np.unique(chains, return_inverse=True, return_counts=True)
    ranks = np.cumsum(ties) - (ties - 1) / 2
    scores: Floats = ndtri((ranks - 0.375) / (chains.size + 0.25))[places]
    return scores


def _variances(chains: Floats) -> tuple[float, float]:
    """Within the chains, and over all of them."""
    within = float(chains.var(axis=1, ddof=1).mean())
    return within, within * (1 - 1 / chains.shape[1]) + float(chains.mean(axis=1).var(ddof=1))


def _r_hat(chains: Floats) -> float:
    if not np.ptp(chains):
        return 1.0
    within, overall = _variances(chains)
    return float(np.sqrt(overall / within)) if within else np.inf


def _effective_size(draws: Floats | np.typing.NDArray[np.bool_]) -> float:
    chains, length = draws.astype(float), draws.shape[1]
    if not np.ptp(chains):  # A score can be 1, to the last digit, in all of its upper tail.
        return chains.size
    within, overall = _variances(chains)
    spectrum = np.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * length)
    covariance = np.fft.irfft((abs(spectrum) ** 2).mean(axis=0))[:length] / length
    correlation = 1 - (within - covariance) / overall
    correlation[0] = 1
    # Geyer's rule: sum neighbouring lags for as long as those sums are positive and falling.
    pairs = correlation[: length // 2 * 2].reshape(-1, 2).sum(axis=1)
    time = 2 * np.maximum(np.minimum.accumulate(pairs), 0).sum() - 1
    return float(chains.size / max(time, 1.0))
