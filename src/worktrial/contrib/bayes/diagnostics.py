"""Whether a fit has converged, could have made these trials, and would predict others well.

R-hat and the effective sample size are rank-normalised and split, after Vehtari and others (2021).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, ndtri

from worktrial.contrib.bayes.model import Likelihood, Scores, chance_above
from worktrial.plugins.results import Floats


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


@dataclass(frozen=True)
class Snapshot:
    """One whole draw, for the checks."""

    predictor: Floats
    shared: Floats  # The predictor without the pair's own effect.
    pair_spread: float
    gaps: Floats


def predictive_check(
    scores: Scores, snapshots: Sequence[Snapshot]
) -> dict[str, tuple[float, Floats]]:
    """Each feature of the trials, and of as many imitations of them as there are snapshots."""
    random, likelihood = np.random.default_rng(0), Likelihood(scores)
    imitations = []
    for snapshot in snapshots:
        counts = _imitate(scores.trials, snapshot.predictor, likelihood.cuts(snapshot.gaps), random)
        imitations.append(_features(counts, scores.values))
    return {
        name: (value, np.array([features[name] for features in imitations]))
        for name, value in _features(scores.counts, scores.values).items()
    }


def _imitate(
    trials: Floats, predictor: Floats, cuts: Floats, random: np.random.Generator
) -> Floats:
    left, reached = trials.astype(int), np.ones_like(predictor)
    counts = []
    for cut in cuts:
        above = chance_above(predictor - cut)
        going_on = random.binomial(left, np.minimum(above / np.maximum(reached, 1e-30), 1))
        counts.append(left - going_on)
        left, reached = going_on, above
    return np.array([*counts, left], np.float32)


def _features(counts: Floats, values: Floats) -> dict[str, float]:
    trials = counts.sum(axis=0)
    totals = np.tensordot(values, counts, 1)
    by_task = trials.sum(axis=0)
    features = {
        "mean score": totals.sum() / trials.sum(),
        "spread of tasks' scores": (totals.sum(axis=0) / by_task).std(),
        "share of tasks always at the lowest score": (counts[0].sum(axis=0) == by_task).mean(),
        "share of tasks always at the highest score": (counts[-1].sum(axis=0) == by_task).mean(),
    }
    if len(trials) > 1:
        features["spread of systems' scores"] = (totals.sum(axis=1) / trials.sum(axis=1)).std()
    if (repeated := trials > 1).any():
        agree = counts.max(axis=0) == trials
        features["share of repeated tasks whose repeats agree"] = agree[repeated].mean()
    return {name: float(value) for name, value in features.items()}


def predictive_density(scores: Scores, snapshots: Sequence[Snapshot]) -> tuple[Floats, float]:
    """WAIC's estimate of the log density of each pair of system and task, had it been left out.

    Also the share of pairs for which that estimate is doubtful.
    """
    likelihood, seen = Likelihood(scores), scores.trials > 0
    densities = np.array([_of_pairs(scores, likelihood, each)[seen] for each in snapshots])
    penalty = densities.var(axis=0, ddof=1)
    peak = densities.max(axis=0)
    densities -= peak
    fitted = peak + np.log(np.exp(densities, out=densities).mean(axis=0))
    return (fitted - penalty).astype(float), float((penalty > 0.4).mean())


def _of_pairs(scores: Scores, likelihood: Likelihood, snapshot: Snapshot) -> Floats:
    """A pair's own effect is integrated out, as it would be unknown if the pair were left out."""
    nodes = np.zeros(1)
    if snapshot.pair_spread:
        # The likelihood's peak is about 2 / sqrt(trials) wide, and no node may step over it.
        sharpness = snapshot.pair_spread * np.sqrt(scores.trials.max()) / 2
        nodes = np.linspace(-4.5, 4.5, int(np.clip(9 * sharpness, 11, 101)))
    weights = -0.5 * nodes**2
    predictors = snapshot.shared + (snapshot.pair_spread * nodes[:, None, None]).astype(np.float32)
    values = likelihood.by_pair(predictors, likelihood.placed(snapshot.gaps[None]))[0]
    values += (weights - logsumexp(weights))[:, None, None]
    peak = values.max(axis=0)
    of_gaps = np.tensordot(np.log(-np.expm1(-snapshot.gaps)), scores.counts[1:-1], 1)
    density: Floats = peak + np.log(np.exp(values - peak).sum(axis=0)) + of_gaps
    return density.astype(np.float32)
