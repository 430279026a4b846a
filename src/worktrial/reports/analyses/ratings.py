"""`analyze ratings`: Bradley-Terry ratings from votes."""

import numpy as np
import polars as pl
from scipy.special import ndtri

from worktrial.core.errors import InputError, first_few
from worktrial.core.records import Record
from worktrial.reports.analyses.graded import refuse_past
from worktrial.reports.tally import numbered
from worktrial.stats.arrays import Floats, connected_parts
from worktrial.stats.ratings import POINTS, Strengths, fit_strengths
from worktrial.stats.scores import Z_95, Interval

MAX_SYSTEMS = 2000
_MEAN = 1000


class Rating(Record):
    system: str
    rating: float
    rating_interval: Interval
    rank_interval: tuple[int, int]
    votes: float
    wins: float
    ties: float


class Ratings(Record):
    systems: list[Rating]
    votes: float
    mean_loss: float  # The log loss a vote. Guessing gives 0.693.
    warnings: list[str]


def ratings_of(frame: pl.DataFrame) -> Ratings:
    """Rate systems on Elo's scale, with a mean of 1000, from votes between pairs."""
    pairs, warnings = _pairs(frame)
    both = pl.concat([pairs["system_a"], pairs["system_b"]])
    names = both.unique(maintain_order=True).to_list()
    refuse_past(len(names), MAX_SYSTEMS, "systems")
    a, b = numbered(both).reshape(2, -1)
    parts = connected_parts(a, b, len(names))
    if apart := [names[i] for i in np.flatnonzero(parts != np.bincount(parts).argmax())]:
        raise InputError(
            f"no vote links {first_few(apart)} to the other systems, so they cannot be rated on "
            "one scale. Add votes between the two sets, or rate each set by itself."
        )
    wins_a, wins_b, ties = (pairs[column].to_numpy() for column in ("wins_a", "wins_b", "ties"))
    fit = fit_strengths(a, b, wins_a, wins_b, ties)

    def total(as_a: Floats, as_b: Floats) -> Floats:
        return np.bincount(a, as_a, len(names)) + np.bincount(b, as_b, len(names))

    wins, losses, tied = total(wins_a, wins_b), total(wins_b, wins_a), total(ties, ties)
    if lopsided := [names[i] for i in np.flatnonzero((tied == 0) & (wins * losses == 0))]:
        warnings.append(
            "Won every vote or lost every vote, so the rating is a guess at how far that goes: "
            f"{first_few(lopsided, 6)}."
        )
    ratings, halves = _MEAN + POINTS * fit.strength, POINTS * Z_95 * np.diag(fit.covariance) ** 0.5
    ranks = _rank_ranges(fit)
    systems = [
        Rating(
            system=names[i],
            rating=ratings[i],
            rating_interval=(ratings[i] - halves[i], ratings[i] + halves[i]),
            rank_interval=ranks[i],
            votes=wins[i] + losses[i] + tied[i],
            wins=wins[i],
            ties=tied[i],
        )
        for i in np.argsort(-ratings, kind="stable")
    ]
    votes = (wins_a + wins_b + ties).sum()
    return Ratings(systems=systems, votes=votes, mean_loss=fit.mean_loss, warnings=warnings)


def _pairs(frame: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    if "system_a" not in frame.columns or "system" in frame.columns:
        raise InputError(
            "ratings need a table of votes, with system_a, system_b, and either score or wins_a, "
            "wins_b and ties. For trials, use `worktrial analyze bayes`."
        )
    pairs = (
        frame.group_by("system_a", "system_b")
        .agg(pl.col("wins_a", "wins_b", "ties").sum())
        .with_columns(votes=pl.sum_horizontal("wins_a", "wins_b", "ties"))
        .sort("system_a", "system_b")
    )
    itself = pairs["system_a"] == pairs["system_b"]
    alone = pairs["votes"].filter(itself).sum()
    kept = pairs.filter(~itself, pl.col("votes") > 0)
    if kept.is_empty():
        raise InputError("there is no vote between two different systems.")
    warnings = [f"Left out votes between a system and itself: {alone:,.0f}."] if alone else []
    named, rated = ({*each["system_a"], *each["system_b"]} for each in (pairs, kept))
    if unrated := sorted(named - rated):
        warnings.append(f"No votes, so no rating: {first_few(unrated, 6)}.")
    return kept, warnings + _of_scripts(frame)


def _of_scripts(frame: pl.DataFrame) -> list[str]:
    """Only the votes of a run say which systems were scripted."""
    sides = [side for side in "ab" if frame.schema.get(f"scripted_{side}") == pl.Boolean]
    names = sorted(
        {n for side in sides for n in frame.filter(f"scripted_{side}")[f"system_{side}"]}
    )
    return [f"Scripted model, so no measure of ability: {first_few(names, 6)}."] if names else []


def _rank_ranges(fit: Strengths) -> list[tuple[int, int]]:
    """Each system is tested against every other, with Bonferroni's correction."""
    variances = np.diag(fit.covariance)
    spreads = np.sqrt(np.maximum(variances[:, None] + variances - 2 * fit.covariance, 0))
    critical = ndtri(1 - 0.025 / (len(variances) - 1))
    above = fit.strength[:, None] - fit.strength > critical * spreads
    return list(zip(1 + above.sum(axis=0), len(variances) - above.sum(axis=1), strict=True))
