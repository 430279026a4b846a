"""Each task's expected score as a curve over one ability, learned from past systems.

On the logit scale a curve is the ability, plus the task's own level, tilt and three bends. The
bends let a task tell systems apart in one stretch of ability alone. Past that stretch it goes on
with nearly the common slope, so a task that no past system solved is hard and not impossible.
"""

from functools import cached_property

import numpy as np
from pydantic import Field, PositiveFloat
from scipy.special import expit

from worktrial.plugins import Settings
from worktrial.plugins.results import Floats, Ints

ABILITIES = np.linspace(-8, 8, 161)  # In logits. The past systems' mean is 0.
ABILITY_SPREAD = 3.0  # Of the prior for a new system. Wide, because new ones are often the best.
TERM_SPREADS = np.array([3.0, 0.2, 0.6, 0.6, 0.6])  # Of the priors for level, tilt and bends.
BEND_QUANTILES = (1 / 6, 1 / 2, 5 / 6)
BEND_WIDTH = 0.5
SLIP = 0.01  # Any system may fail any task, so one such failure proves little.
USUAL_STRATUM_SPREAD = 0.3


class Tables:
    """The curves at each of `ABILITIES`, as tasks x abilities."""

    def __init__(self, curves: "Curves") -> None:
        self.noise = np.array(curves.noise)
        self.expected = expit(ABILITIES + np.array(curves.terms) @ basis(ABILITIES, curves.bends).T)
        chance = np.clip(self.expected * (1 - SLIP), 1e-6, None)
        self.log_pass = np.log(chance) / self.noise[:, None]
        self.log_fail = np.log1p(-chance) / self.noise[:, None]
        rise = np.maximum(np.gradient(chance, ABILITIES, axis=1), 0)
        self.information = rise**2 / (chance * (1 - chance) * self.noise[:, None])

    def evidence(self, tasks: Ints, scores: Floats) -> Floats:
        """The log likelihood of each answer at each ability."""
        passed = scores[:, None] * self.log_pass[tasks]
        return passed + (1 - scores[:, None]) * self.log_fail[tasks]  # type: ignore[no-any-return]


class Curves(Settings):
    systems: int = Field(gt=0)  # How many they were learned from.
    bends: tuple[float, float, float]
    terms: tuple[tuple[float, float, float, float, float], ...]
    noise: tuple[PositiveFloat, ...]  # A task's variance, as a share of a pass-or-fail task's.
    stratum_spread: float = Field(ge=0)  # How far a system's ability differs between strata.

    @cached_property
    def tables(self) -> Tables:
        return Tables(self)


def belief(evidence: Floats) -> Floats:
    """The posterior over `ABILITIES`, along the last axis."""
    log = evidence - (ABILITIES / ABILITY_SPREAD) ** 2 / 2
    density = np.exp(np.maximum(log - log.max(axis=-1, keepdims=True), -100))  # Underflow is slow.
    return density / density.sum(axis=-1, keepdims=True)  # type: ignore[no-any-return]


def basis(abilities: Floats, bends: tuple[float, ...]) -> Floats:
    steps = BEND_WIDTH * np.tanh((abilities[:, None] - bends) / BEND_WIDTH)
    return np.column_stack([np.ones(len(abilities)), abilities, steps])


def influence(weights: Floats) -> Floats:
    """What each task counts for in measuring ability.

    A small benchmark with a large weight is a noisy measure. The root lies halfway between counting
    benchmarks equally and counting tasks equally.
    """
    return np.sqrt(weights) / np.sqrt(weights).sum()  # type: ignore[no-any-return]


def fit_curves(results: Floats, weights: Floats, strata: Ints) -> tuple[Curves, Floats]:
    """The curves, and the score that they expect of each past system on each task."""
    abilities, levels = _abilities_and_levels(results, influence(weights))
    bends = tuple(np.round(np.quantile(abilities, BEND_QUANTILES), 1).tolist())
    features = basis(abilities, bends)
    terms, noise = np.outer(levels, np.eye(len(TERM_SPREADS))[0]), np.ones(len(levels))
    for _ in range(2):  # The second time, a graded task is trusted as far as the first one showed.
        terms = _fit_terms(results, features, terms, noise)
        expected = expit(abilities[:, None] + features @ terms.T)
        noise = _noise(results, expected)
    terms = _flattened(terms, (~np.isnan(results) * expected * (1 - expected)).sum(axis=0) / noise)
    curves = Curves(
        systems=len(results),
        bends=bends,
        terms=terms.round(3).tolist(),
        noise=noise.round(3).tolist(),
        stratum_spread=round(_stratum_spread(results, expected, strata), 3),
    )
    return curves, expected


def _abilities_and_levels(results: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Rasch's model. Unlike a mean, it does not flatter a system that ran only the easy tasks."""
    seen, counts = ~np.isnan(results), shares * len(shares)
    scores, abilities, levels = np.nan_to_num(results), np.zeros(len(seen)), np.zeros(len(shares))
    for _ in range(30):
        chance = seen * expit(abilities[:, None] + levels)
        pull = (scores - chance).sum(axis=0) - levels / TERM_SPREADS[0] ** 2
        levels += np.clip(pull / ((chance - chance**2).sum(axis=0) + TERM_SPREADS[0] ** -2), -1, 1)
        chance = seen * expit(abilities[:, None] + levels)
        pull = (scores - chance) @ counts - abilities / ABILITY_SPREAD**2
        step = np.clip(pull / ((chance - chance**2) @ counts + ABILITY_SPREAD**-2), -1, 1)
        abilities += step
        levels += abilities.mean()
        abilities -= abilities.mean()
        if np.ptp(step) < 0.005:
            break
    return abilities, levels


def _fit_terms(results: Floats, features: Floats, terms: Floats, noise: Floats) -> Floats:
    """The posterior mode, by Newton's method on every task at once."""
    trust, scores, precision = ~np.isnan(results) / noise, np.nan_to_num(results), TERM_SPREADS**-2
    products = np.einsum("si,sj->sij", features, features)
    for _ in range(30):
        chance = expit(features[:, [1]] + features @ terms.T)
        pull = (trust * (scores - chance)).T @ features - terms * precision
        curvature = np.tensordot((trust * chance * (1 - chance)).T, products, 1)
        step = np.linalg.solve(curvature + np.diag(precision), pull[..., None])[..., 0]
        moves = np.abs(step @ features.T).max(axis=1, keepdims=True)
        terms = terms + step / np.maximum(moves / 1.5, 1)  # A long step can overshoot for ever.
        if moves.max() < 0.02:
            break
    return terms


def _flattened(terms: Floats, information: Floats) -> Floats:
    """The mean curve over what a task's level may be is flatter than the likeliest one.

    It matters with few systems. Half the level's variance gave intervals the right width.
    """
    doubt = 0.5 / (information + TERM_SPREADS[0] ** -2)
    common = np.eye(len(TERM_SPREADS))[1]
    return (terms + common) / np.sqrt(1 + np.pi / 8 * doubt)[:, None] - common  # type: ignore[no-any-return]


def _noise(results: Floats, expected: Floats) -> Floats:
    """Passing or failing at the rate y would add y(1 - y) to a graded score's squared error."""
    errors = np.nansum((results - expected) ** 2, axis=0)
    possible = errors + np.nansum(results * (1 - results), axis=0)
    usual = (errors.sum() + 1) / (possible.sum() + 1)
    return np.maximum((errors + usual) / (possible + 1), 0.02)  # type: ignore[no-any-return]


def _stratum_spread(results: Floats, expected: Floats, strata: Ints) -> float:
    """By moments: how much more a system's errors within a stratum add up than chance would."""
    members = strata[:, None] == np.unique(strata)
    if (count := members.shape[1]) == 1:
        return 0.0
    errors = np.nan_to_num(results - expected)
    information = (~np.isnan(results) * expected * (1 - expected)) @ members
    excess = (errors @ members) ** 2 - errors**2 @ members
    trust = (1 + USUAL_STRATUM_SPREAD**2 * information) ** -2
    found = (trust * excess).sum() / ((trust * information**2).sum() + 1e-9) * count / (count - 1)
    systems = len(results)  # The curves have absorbed about two systems' worth of the differences.
    return float(np.sqrt(max(found, 0) + 2 * USUAL_STRATUM_SPREAD**2 / systems))
