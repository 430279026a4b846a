"""Agreement and concordance over several targets, with a bootstrap of the systems."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor
from typing import Literal

import numpy as np

from worktrial.contrib.evaluators import stats as compact
from worktrial.contrib.evaluators.predictions import Predictions
from worktrial.contrib.evaluators.results import mean_of_known
from worktrial.contrib.evaluators.stats.metrics import TIE
from worktrial.core.records import Record
from worktrial.stats.arrays import Floats, central_interval
from worktrial.stats.scores import Interval, bounds_over_tasks

FEWEST_MATCHED = 6  # Systems, as EvalResearchBench asks of a target.

Verdict = Literal["better", "worse", "undecided"]
Reference = tuple[str | None, Floats]  # A target's domain, and each system's score on it.


class Measures(Record):
    """Means over the targets. Intervals are for systems like these."""

    agreement: float
    agreement_interval: Interval
    concordance: float
    concordance_interval: Interval
    tasks: float  # For one system, on average.
    cost_usd: float | None


def in_points(ends: Interval, sign: str = "") -> str:
    """Rounded outwards, so that it never claims more than was found."""
    low, high = floor(round(ends[0] * 1000, 6)) / 10, ceil(round(ends[1] * 1000, 6)) / 10
    return f"{low:{sign}.1f} to {high:{sign}.1f}"


def matched(references: Sequence[Reference], *all_found: Predictions) -> list[Reference]:
    """The targets that can be judged, each with just the systems that every side has scored."""
    kept = []
    for domain, scores in references:
        unscored = np.isnan(np.vstack([found.of(domain) for found in all_found])).any(axis=0)
        known = scores[~unscored & ~np.isnan(scores)]
        if len(known) >= FEWEST_MATCHED and np.ptp(known) > TIE:
            kept.append((domain, np.where(unscored, np.nan, scores)))
    return kept


def systems_in(references: Sequence[Reference]) -> int:
    return int(np.any([~np.isnan(scores) for _, scores in references], axis=0).sum())


def ceiling_of(references: Sequence[Reference]) -> float:
    """Each domain has an ordering of its own, and each target counts equally."""
    domains = defaultdict(list)
    for domain, scores in references:
        domains[domain].append(scores)
    return sum(compact.ceiling(its) * len(its) for its in domains.values()) / len(references)


@dataclass(frozen=True)
class Measured:
    """Each array holds the figure for these systems, and then one for each resample of them."""

    agreement: Floats
    concordance: Floats
    systems: float
    tasks: float
    cost_usd: float | None

    @classmethod
    def of(cls, found: Predictions, references: Sequence[Reference], counts: Floats) -> "Measured":
        """`counts` is resamples x systems. Measures that share it are paired."""
        figures = []
        for domain, scores in references:
            known = ~np.isnan(scores)
            figures.append(_figures(found.of(domain)[:, known], scores[known], counts[:, known]))
        agreement, concordance = mean_of_known(np.array(figures), 0)
        return cls(agreement, concordance, systems_in(references), *found.mean_use())

    @classmethod
    def mean(cls, runs: Sequence["Measured"], counts: Floats) -> "Measured":
        """Over several splits, which are resampled too: `counts` is resamples x runs."""
        weights = np.vstack([np.ones(len(runs)), counts]).T

        def over_runs(figures: Floats) -> Floats:
            with np.errstate(invalid="ignore"):
                known = (weights * ~np.isnan(figures)).sum(0)
                return np.asarray(np.nansum(weights * figures, 0) / known)

        costs = [run.cost_usd for run in runs if run.cost_usd is not None]
        return cls(
            over_runs(np.array([run.agreement for run in runs])),
            over_runs(np.array([run.concordance for run in runs])),
            float(np.mean([run.systems for run in runs])),
            float(np.mean([run.tasks for run in runs])),
            float(np.mean(costs)) if costs else None,
        )

    def summary(self) -> Measures:
        agreement, low, high = self.agreement[0], *_interval(self.agreement)
        # Resamples of a perfect order are all perfect. No order is surer than independent pairs.
        pairs = np.array(self.systems * (self.systems - 1) / 2)
        least, most = bounds_over_tasks(pairs, pairs * agreement, pairs * agreement)
        return Measures(
            agreement=agreement,
            agreement_interval=(min(low, float(least)), max(high, float(most))),
            concordance=self.concordance[0],
            concordance_interval=_interval(self.concordance),
            tasks=self.tasks,
            cost_usd=self.cost_usd,
        )

    def against(self, baseline: "Measured") -> tuple[float, Interval, Verdict]:
        """The gain in agreement, with its interval."""
        gains = self.agreement - baseline.agreement
        low, high = _interval(gains)
        verdict: Verdict = "better" if low > TIE else "worse" if high < -TIE else "undecided"
        return float(gains[0]), (low, high), verdict


def _interval(figures: Floats) -> Interval:
    low, high = central_interval(figures[~np.isnan(figures)])
    return min(low, float(figures[0])), max(high, float(figures[0]))


def _figures(draws: Floats, target: Floats, counts: Floats) -> list[Floats]:
    """Both measures, as means over the draws. A resample is a weight on each system."""
    agreement = np.mean([compact.agreement(draw, target) for draw in draws])
    concordance = np.mean([compact.concordance(draw, target) for draw in draws])
    theirs = _orders(target)
    ours = sum(map(_orders, draws)) / len(draws)
    with np.errstate(invalid="ignore", divide="ignore"):
        pairs = ((counts @ np.abs(theirs)) * counts).sum(axis=1)
        agreements = 0.5 + ((counts @ (ours * theirs)) * counts).sum(axis=1) / (2 * pairs)
        shares = counts / counts.sum(axis=1, keepdims=True)
        product = shares @ (draws * target).T
        apart = (shares @ draws.T) * (shares @ target)[:, None]
        squares = shares @ (draws**2 + target**2).T
        concordances = (2 * (product - apart) / (squares - 2 * apart)).mean(axis=1)
    concordances = np.where(pairs > 0, np.clip(concordances, -1, 1), np.nan)
    return [np.append(agreement, np.clip(agreements, 0, 1)), np.append(concordance, concordances)]


def _orders(scores: Floats) -> Floats:
    differences = scores[:, None] - scores
    return np.asarray(np.sign(differences) * (np.abs(differences) > TIE))
