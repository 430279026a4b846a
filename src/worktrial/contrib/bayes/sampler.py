"""Metropolis within Gibbs, on all chains at once.

Given the rest, a term's effects are independent and nearly normal, so all of them take a Newton
step together. That alone would crawl along the ridges between terms, and stick where a spread is
near 0. So each sweep also trades effects between nested terms, which leaves the likelihood as it
is, and draws each spread both with its effects held and with its effects in tow.
"""

from collections.abc import Callable
from itertools import permutations

import numpy as np

from worktrial.contrib.bayes.model import (
    MEAN,
    MEAN_GAP,
    MEAN_SPREAD,
    SPREAD_OF_MEAN,
    SYSTEM,
    SYSTEM_BY_TASK,
    Layout,
    Likelihood,
)
from worktrial.plugins.results import Floats

_LOGISTIC_SCALE = 0.58  # Gives about a standard normal's shape, with safer tails.
_MAX_STEP = 4  # In standard deviations. Far from the mode, Newton overshoots.

Fit = tuple[Floats, Floats, Floats]  # A log density, its slope, and minus its second derivative.


class Sampler:
    def __init__(
        self, likelihood: Likelihood, terms: dict[str, Layout], chains: int, seed: int
    ) -> None:
        self.likelihood, self.terms, self.chains = likelihood, terms, chains
        self.random = np.random.default_rng(seed)
        self.spreads = {name: np.exp(0.5 * self._normal((chains, 1, 1))) for name in terms}
        self.spreads[MEAN] = np.full((chains, 1, 1), SPREAD_OF_MEAN, np.float32)
        self.effects = {
            name: 0.5 * self._normal((chains, *layout.shape)) for name, layout in terms.items()
        }
        self.gaps: Floats = self.random.uniform(0.3, 1, (chains, len(likelihood.inner_counts)))
        self.predictor = self._sum_of_effects()
        self._placed = likelihood.placed(self.gaps)
        self._fit = likelihood.by_pair(self.predictor, self._placed)
        self._nested = [
            (outer, inner, within)
            for outer, inner in permutations(terms, 2)
            if inner != MEAN and (within := terms[outer].over(terms[inner]))
        ]
        self._factors = [n for n, t in terms.items() if t.shape[1] == 1 and n not in (MEAN, SYSTEM)]
        self._stretch, self._stretches = 0.1, True
        self._to_step = list(terms)
        self._to_tow = [name for name in terms if name != MEAN]

    def warm_up(self, sweeps: int) -> None:
        for _ in range(sweeps):
            self._stretch *= float(np.exp(0.5 * (self.sweep() - 0.4)))

    def drop_idle_moves(self) -> None:
        """Leave out costly moves whose steps are far shorter than a cheap move's."""
        self._stretches = SYSTEM_BY_TASK in self.terms or bool(self.gaps.size)
        for name, layout in self.terms.items():
            pinned = layout.total(self._fit[2])
            traded = [
                within.sizes / self.spreads[inner] ** 2
                for outer, inner, within in self._nested
                if outer == name
            ]
            if any((pinned > 2 * precision).mean() > 0.9 for precision in traded):
                self._to_step.remove(name)
            if name != MEAN and (pinned * self.effects[name] ** 2).mean(axis=(1, 2)).min() > 20:
                self._to_tow.remove(name)

    def sweep(self) -> float:
        """Returns the share of chains that accepted the one move that needs tuning."""
        for name in self._to_step:
            self._step_effects(name)
        for name in self._to_tow:
            self._step_spread_with_effects(name)
        if len(self._factors) > 1:
            self._draw_factors()
        for outer, inner, layout in self._nested:
            self._trade(outer, inner, layout)
            if outer != MEAN:
                self._trade_spread(outer, inner, layout)
        for name in self.terms:
            if name != MEAN:
                self._draw_spread(name)
        if self.gaps.size:
            self.gaps = step_gaps(self.likelihood, self.predictor, self.gaps, self.random)
            self._placed = self.likelihood.placed(self.gaps)
            self._fit = self.likelihood.by_pair(self.predictor, self._placed)
        return self._stretch_all() if self._stretches else 0.0

    def _step_effects(self, name: str) -> None:
        layout, precision = self.terms[name], self.spreads[name] ** -2

        def posterior(effects: Floats, fit: Floats) -> Fit:
            value, slope, curvature = layout.total(fit)
            pull = precision * effects
            return value - 0.5 * pull * effects, slope - pull, curvature + precision

        self.effects[name] = self._newton(self.effects[name], posterior, layout, 1.0)

    def _step_spread_with_effects(self, name: str) -> None:
        standard = self.effects[name] / self.spreads[name]
        layout = self.terms[name]

        def posterior(spread: Floats, fit: Floats) -> Fit:
            value, slope, curvature = layout.total(fit)
            return (
                _sum(value) - abs(spread) / MEAN_SPREAD,
                _sum(slope * standard),
                _sum(curvature * standard**2) + MEAN_SPREAD**-2,
            )

        # A spread may pass through 0: its sign goes to the effects, whose prior is symmetric.
        direction = layout.spread_out(standard)
        spread = self._newton(self.spreads[name], posterior, self.terms[MEAN], direction)
        self.spreads[name], self.effects[name] = abs(spread), spread * standard

    def _newton(
        self,
        now: Floats,
        posterior: Callable[[Floats, Floats], Fit],
        layout: Layout,
        direction: Floats | float,
    ) -> Floats:
        """One Metropolis step for each of the layout's blocks, proposed about Newton's step."""
        value, slope, curvature = posterior(now, self._fit)
        centre, scale = _proposal(now, slope, curvature)
        uniform = np.clip(self.random.random(now.shape, np.float32), 1e-7, None)
        new = (centre + scale * np.log(uniform / (1 - uniform))).astype(np.float32)
        predictor = self.predictor + layout.spread_out(new - now) * direction
        fit = self.likelihood.by_pair(predictor, self._placed)
        new_value, slope, curvature = posterior(new, fit)
        back = _log_logistic(now, *_proposal(new, slope, curvature))
        accepted = self._accept(new_value - value + back - _log_logistic(new, centre, scale))
        self._move(predictor, fit, layout.spread_out((~accepted).astype(np.float32)))
        return np.where(accepted, new, now)

    def _move(self, predictor: Floats, fit: Floats, refused: Floats) -> None:
        if refused.shape[2] == 1:  # Whole rows are quick to copy.
            rows = np.broadcast_to(refused[..., 0] > 0, predictor.shape[:2])
            predictor[rows], fit[:, rows] = self.predictor[rows], self._fit[:, rows]
        else:
            for new, old in ((predictor, self.predictor), (fit, self._fit)):
                np.subtract(old, new, out=old)
                np.add(new, np.multiply(old, refused, out=old), out=new)
        self.predictor, self._fit = predictor, fit

    def _trade(self, outer: str, inner: str, layout: Layout) -> None:
        """Draw the outer effects, with the inner ones making up the difference."""
        both = self.effects[inner] + layout.spread_out(self.effects[outer])
        inner_precision = self.spreads[inner] ** -2
        precision = self.spreads[outer] ** -2 + layout.sizes * inner_precision
        mean = layout.total(both) * inner_precision / precision
        self.effects[outer] = mean + self._normal(mean.shape) / np.sqrt(precision)
        self.effects[inner] = both - layout.spread_out(self.effects[outer])

    def _trade_spread(self, outer: str, inner: str, layout: Layout) -> None:
        """The same for the outer spread, with its effects in tow."""
        now = self.spreads[outer]
        standard = self.effects[outer] / now
        length = _sum(layout.sizes * standard**2)
        step = _sum(layout.total(self.effects[inner]) * standard) / length
        step += self._normal(now.shape) * self.spreads[inner] / np.sqrt(length)
        step = (step * self._accept((now - abs(now + step)) / MEAN_SPREAD)).astype(np.float32)
        self.effects[inner] = self.effects[inner] - layout.spread_out(step * standard)
        self.effects[outer], self.spreads[outer] = (now + step) * standard, abs(now + step)

    def _draw_factors(self) -> None:
        """All factors at once, as models and harnesses are often all but confounded."""
        sizes = [self.terms[name].shape[0] for name in self._factors]
        design = np.hstack(
            [np.eye(size)[self.terms[n].rows] for n, size in zip(self._factors, sizes, strict=True)]
        )
        spreads = np.repeat(np.hstack([self.spreads[n] for n in self._factors]), sizes, axis=1)
        totals = self.effects[SYSTEM] + design @ np.hstack([self.effects[n] for n in self._factors])
        # Standardised, so that the matrix stays well conditioned when a spread is near 0.
        scaled = spreads * design.T / self.spreads[SYSTEM]
        noisy = totals / self.spreads[SYSTEM] + self._normal(totals.shape)
        precision = scaled @ scaled.swapaxes(1, 2) + np.eye(sum(sizes))
        drawn = spreads * np.linalg.solve(precision, scaled @ noisy + self._normal(spreads.shape))
        parts = np.split(drawn.astype(np.float32), np.cumsum(sizes)[:-1], axis=1)
        self.effects |= dict(zip(self._factors, parts, strict=True))
        self.effects[SYSTEM] = (totals - design @ drawn).astype(np.float32)

    def _draw_spread(self, name: str) -> None:
        """Proposed as if its prior were 1 / spread, and then corrected."""
        now, effects = self.spreads[name], self.effects[name]
        new = np.sqrt(_sum(effects**2) / self.random.chisquare(effects[0].size, now.shape))
        accepted = self._accept((now - new) / MEAN_SPREAD + np.log(new / now))
        self.spreads[name] = np.where(accepted, new, now).astype(np.float32)

    def _stretch_all(self) -> float:
        """Scale everything alike. If repeats always agree, little but the prior sets the scale."""
        log_factor = self._stretch * self._normal((self.chains, 1, 1))
        factor = np.exp(log_factor)
        gaps = self.gaps * factor[:, 0]
        predictor = self._sum_of_effects() * factor  # Afresh, or rounding errors would grow too.
        placed = None if self._placed is None else self._placed * factor
        fit = self.likelihood.by_pair(predictor, placed)
        of_gaps = self.likelihood.of_gaps(gaps) - self.likelihood.of_gaps(self.gaps)
        of_gaps -= (gaps - self.gaps).sum(axis=1) / MEAN_GAP
        accepted = self._accept(
            _sum(self.terms[MEAN].total(fit[0] - self._fit[0]))
            + of_gaps[:, None, None]
            - (factor - 1)
            / MEAN_SPREAD
            * sum(s for name, s in self.spreads.items() if name != MEAN)
            - (factor**2 - 1) * 0.5 * (self.effects[MEAN] / SPREAD_OF_MEAN) ** 2
            + (len(self.terms) + gaps.shape[1]) * log_factor
        )
        self._move(predictor, fit, (~accepted).astype(np.float32))
        factor = np.where(accepted, factor, 1)
        self.gaps = self.gaps * factor[:, 0]
        self._placed = None if self._placed is None else self._placed * factor
        for name in self.terms:
            self.effects[name] = self.effects[name] * factor
            if name != MEAN:
                self.spreads[name] = self.spreads[name] * factor
        return float(accepted.mean())

    def _sum_of_effects(self) -> Floats:
        total = np.zeros((self.chains, *self.likelihood.above.shape[1:]), np.float32)
        for name, layout in self.terms.items():
            total += layout.spread_out(self.effects[name])
        return total

    def _normal(self, shape: tuple[int, ...]) -> Floats:
        return self.random.standard_normal(shape, np.float32)

    def _accept(self, log_ratio: Floats) -> np.typing.NDArray[np.bool_]:
        return log_ratio > -self.random.standard_exponential(log_ratio.shape, np.float32)


def _sum(blocks: Floats) -> Floats:
    total: Floats = blocks.sum(axis=(1, 2), keepdims=True, dtype=np.float64)
    return total


def _proposal(now: Floats, slope: Floats, curvature: Floats) -> tuple[Floats, Floats]:
    deviation = 1 / np.sqrt(curvature)
    step = np.clip(slope * deviation, -_MAX_STEP, _MAX_STEP)
    return now + step * deviation, _LOGISTIC_SCALE * deviation


def _log_logistic(value: Floats, centre: Floats, scale: Floats) -> Floats:
    distance = abs(value - centre) / scale
    density: Floats = -distance - np.log(scale * (1 + np.exp(-distance)) ** 2)
    return density


def step_gaps(
    likelihood: Likelihood, predictor: Floats, gaps: Floats, random: np.random.Generator
) -> Floats:
    """One Metropolis step for the log gaps between all cut points, some way towards Newton's step.

    The whole way is best when every level has many trials, and a short way when some have few.
    """
    way = random.choice([1.0, 0.5, 0.15], (len(gaps), 1))
    noise = np.sqrt(way * (2 - way))
    now = np.log(gaps)
    value, step, root = _posterior_of_gaps(likelihood, predictor, gaps)
    normal = random.standard_normal(gaps.shape)
    jump = np.linalg.solve(root, normal[..., None])[..., 0]
    new = now + way * step + noise * jump
    new_value, new_step, new_root = _posterior_of_gaps(likelihood, predictor, np.exp(new))
    normal_back = (new_root @ ((now - new - way * new_step) / noise)[..., None])[..., 0]
    log_ratio = (
        new_value
        - value
        + np.log(np.diagonal(new_root / np.where(root == 0, 1, root), axis1=1, axis2=2)).sum(axis=1)
        + 0.5 * (normal**2 - normal_back**2).sum(axis=1)
    )
    accepted = log_ratio > -random.standard_exponential(len(gaps))
    return np.where(accepted[:, None], np.exp(new), gaps)


def _posterior_of_gaps(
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
