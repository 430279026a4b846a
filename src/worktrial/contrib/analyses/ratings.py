"""`analyze ratings`: Bradley-Terry ratings from votes, with a tie as half a win."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import numpy as np
import polars as pl
from scipy.special import expit, log_expit, ndtri, stdtrit

from worktrial.contrib.analyses.model_votes import Voter, table_of, voter_of, warnings_of
from worktrial.plugins import (
    Analysis,
    Document,
    InputError,
    Loaded,
    Option,
    Table,
    draw_dots,
    name_rows,
)
from worktrial.plugins.records import Record
from worktrial.plugins.results import (
    FEW_TASKS,
    MAX_ROWS,
    SCRIPTED,
    VOTES,
    WHY_NOT_BLIND,
    Z_95,
    Floats,
    Interval,
    Ints,
    ReviewerAgreement,
    RunVotes,
    agreement_of_reviewers,
    chance,
    footnote,
    height_for,
    numbered,
    ranks,
    refuse_past,
    span,
    unlinked,
    votes_by_pair,
)
from worktrial.plugins.text import first_few, plural, suggest

MAX_SYSTEMS = 2000
PEOPLE = "people"
_MEAN = 1000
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


def fit_by_task(
    a: Ints, b: Ints, task: Ints, wins_a: Floats, wins_b: Floats, ties: Floats
) -> Strengths:
    """A task has many pairs, and those share their work and its difficulty.

    So the pairs of two systems on a task are one vote in all. A system's variance is then raised to
    that of the sandwich estimator over tasks, with Student's quantile for their number.
    """
    _, cell, counts = np.unique(
        [task, np.minimum(a, b), np.maximum(a, b)], axis=1, return_inverse=True, return_counts=True
    )
    weight = 1 / counts[cell.ravel()]
    fit = fit_strengths(a, b, wins_a * weight, wins_b * weight, ties * weight)
    size, tasks = len(fit.strength), int(task.max()) + 1
    expected = expit(fit.strength[a] - fit.strength[b])
    surprise, slopes = weight * (wins_a + ties / 2 - expected), np.zeros((tasks, size))
    np.add.at(slopes, (task, a), surprise)
    np.add.at(slopes, (task, b), -surprise)
    curvature = _laplacian(a, b, weight * expected * (1 - expected), size)
    shifts = slopes @ np.linalg.inv(curvature + np.eye(size) / _PRIOR_SPREAD**2)
    freedom = max(tasks - 1, 1)
    variances = (shifts**2).sum(axis=0) * tasks / freedom * (stdtrit(freedom, 0.975) / Z_95) ** 2
    # With very few tasks the sandwich sees too little, so a system's votes on each count as one.
    rivals = size / 2 if tasks < FEW_TASKS else 1
    scale = np.sqrt(np.maximum(variances / np.diag(fit.covariance), rivals))
    return replace(fit, covariance=fit.covariance * np.outer(scale, scale))


class Rating(Record):
    system: str
    rating: float
    rating_interval: Interval
    rank_interval: tuple[int, int]
    votes: float
    wins: float
    ties: float


class NotBlind(Record):
    """People's votes that were cast with a way to know whose work it was."""

    votes: int
    reasons: dict[str, int]  # A vote may have several.
    rated: bool  # Whether they are in the ratings.


class Ratings(Record):
    systems: list[Rating]
    votes: float
    mean_loss: float  # The log loss a vote. Guessing gives 0.693.
    warnings: list[str]
    voter: str | None  # "people", or a model. A table does not say.
    judges: list[Voter]  # Every model that has voted.
    agreement: ReviewerAgreement | None  # Among people, in their blind votes.
    not_blind: NotBlind


def ratings_of(
    results: Loaded,
    voter: Annotated[
        str | None, Option("Whose votes: people, if they have voted, or a model.", "NAME")
    ] = None,
    not_blind: Annotated[bool, Option("Also rate by people's votes that were not blind.")] = False,
) -> Ratings:
    """Rate systems from votes: a table's, or people's or a model's on a run."""
    stored = RunVotes(results)
    models = stored.by_model()
    given = {name: [c for c in own if c[0].for_left is not None] for name, own in models.items()}
    people, blind = list(stored), stored.blind()
    voters = [PEOPLE] * bool(people) + [name for name in given if given[name]]
    if voter is not None and voter not in voters:
        mend = suggest(voter, voters) if voters else "Leave it out."
        raise InputError(f"--voter {voter}: has cast no vote on these trials. {mend}")
    voter = voter or next(iter(voters), None)
    apart = NotBlind(
        votes=len(people) - len(blind),
        reasons=Counter(why for vote, _, _ in people for why in vote.not_blind),
        rated=voter == PEOPLE and (not_blind or not blind),
    )
    if voter == PEOPLE:
        by_pair = votes_by_pair(people if apart.rated else blind).items()
        cast = [(own[0][0].task, [share for _, share in own], *rows) for rows, own in by_pair]
    else:
        cast = [(v.task, [v.for_left or 0.0], a, b) for v, a, b in given.get(voter or "", [])]
    frame = _votes(results, cast)
    pairs, warnings = _pairs(frame)
    warnings = _of_blindness(apart, bool(blind)) + warnings
    both = pl.concat([pairs["system_a"], pairs["system_b"]])
    names = both.unique(maintain_order=True).to_list()
    refuse_past(len(names), MAX_SYSTEMS, "systems")
    a, b = numbered(both).reshape(2, -1)
    if alone := [names[i] for i in unlinked(a, b, len(names))]:
        raise InputError(
            f"no vote links {first_few(alone)} to the other systems, so they cannot be rated on "
            "one scale. Add votes between the two sets, or rate each set by itself."
            + " --not-blind takes in the votes that were left out."
            * (apart.votes and not apart.rated)
        )
    wins_a, wins_b, ties = (pairs[column].to_numpy() for column in ("wins_a", "wins_b", "ties"))
    fit = _fit_of_run(frame, names) if cast else fit_strengths(a, b, wins_a, wins_b, ties)

    def total(as_a: Floats, as_b: Floats) -> Floats:
        return np.bincount(a, as_a, len(names)) + np.bincount(b, as_b, len(names))

    wins, losses, tied = total(wins_a, wins_b), total(wins_b, wins_a), total(ties, ties)
    if lopsided := [names[i] for i in np.flatnonzero((tied == 0) & (wins * losses == 0))]:
        warnings.append(
            "Won every vote or lost every vote, so the rating is a guess at how far that goes: "
            f"{first_few(lopsided, 6)}."
        )
    ratings, halves = _MEAN + POINTS * fit.strength, POINTS * Z_95 * np.diag(fit.covariance) ** 0.5
    ranges = _rank_ranges(fit)
    systems = [
        Rating(
            system=names[i],
            rating=ratings[i],
            rating_interval=(ratings[i] - halves[i], ratings[i] + halves[i]),
            rank_interval=ranges[i],
            votes=wins[i] + losses[i] + tied[i],
            wins=wins[i],
            ties=tied[i],
        )
        for i in np.argsort(-ratings, kind="stable")
    ]
    votes = (wins_a + wins_b + ties).sum()
    judges = [voter_of(name, own, stored) for name, own in models.items()]
    warnings += [warning for judge in judges for warning in warnings_of(judge)]
    if others := [name for name in voters if name != voter]:
        warnings.append(f"Voters are never pooled. --voter chooses another: {first_few(others)}.")
    return Ratings(
        systems=systems,
        votes=votes,
        mean_loss=fit.mean_loss,
        warnings=warnings,
        voter=voter,
        judges=judges,
        agreement=agreement_of_reviewers(blind),
        not_blind=apart,
    )


def _of_blindness(apart: NotBlind, has_blind: bool) -> list[str]:
    count = plural(apart.votes, "vote")
    if not apart.rated:
        told = f"Left out {count} that people did not cast blind. --not-blind takes them in."
    elif has_blind:
        told = f"These ratings take in {count} that people did not cast blind."
    else:
        told = f"No vote was blind, so these ratings from {count} may follow the systems' names."
    return [told] if apart.votes else []


def _fit_of_run(frame: pl.DataFrame, names: list[str]) -> Strengths:
    """The reviewers of a pair all see the same work, so their votes are one in all."""
    frame = frame.filter(pl.col("system_a") != pl.col("system_b"))
    a, b = (frame[side].cast(pl.Enum(names)).to_physical() for side in ("system_a", "system_b"))
    outcomes = frame.select("wins_a", "wins_b", "ties").to_numpy().T
    counts = outcomes / outcomes.sum(axis=0)
    return fit_by_task(
        a.to_numpy().astype(int), b.to_numpy().astype(int), numbered(frame["task"]), *counts
    )


def _votes(results: Loaded, cast: list[tuple[str, list[float], int, int]]) -> pl.DataFrame:
    """A table of votes as it is. Of a run, each pair has its task, its votes' shares and rows."""
    if not results.from_runs:
        return results.frame
    rows = []
    for task, shares, left, right in cast:
        a, b = results.from_runs[left].result, results.from_runs[right].result
        leads = 2 * np.array(shares) - 1
        outcome = leads.clip(0).sum(), (-leads).clip(0).sum(), (1 - abs(leads)).sum()
        rows.append((None, a.system, b.system, *outcome, a.scripted, b.scripted, task))
    if not rows:
        raise InputError(
            "ratings need votes, and nobody has voted on these trials. Open Review in "
            "`worktrial view`, have a model vote with `worktrial vote`, or use `worktrial analyze "
            "bayes` on the scores."
        )
    schema = {**VOTES, "scripted_a": pl.Boolean(), "scripted_b": pl.Boolean(), "task": pl.String()}
    return pl.DataFrame(rows, schema=schema, orient="row")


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
    return [f"{SCRIPTED}: {first_few(names, 6)}."] if names else []


def _rank_ranges(fit: Strengths) -> list[tuple[int, int]]:
    """Each system is tested against every other, with Bonferroni's correction."""
    variances = np.diag(fit.covariance)
    spreads = np.sqrt(np.maximum(variances[:, None] + variances - 2 * fit.covariance, 0))
    critical = ndtri(1 - 0.025 / (len(variances) - 1))
    above = fit.strength[:, None] - fit.strength > critical * spreads
    return list(zip(1 + above.sum(axis=0), len(variances) - above.sum(axis=1), strict=True))


def _document(found: Ratings) -> Document:
    rows = [
        [
            ranks(s.rank_interval),
            s.system,
            f"{s.rating:.0f}",
            span(s.rating_interval, "{:.0f}".format),
            f"{s.votes:,.0f}",
            f"{s.wins / s.votes:.0%}",
            f"{s.ties / s.votes:.0%}",
        ]
        for s in found.systems
    ]
    note = (
        "The mean is 1000, and a lead of 400 is odds of ten to one. Intervals are for "
        f"{'tasks' if found.voter else 'votes'} like these. "
        f"The mean loss is {found.mean_loss:.4f} a vote; guessing gives 0.6931."
    )
    table = Table(
        ["=Rank", "System", ">Rating", "=95%", ">Votes", ">Won", ">Tied"], rows, note=note
    )
    a, b = found.systems[:2]
    wins = 1 / (1 + 10 ** ((b.rating - a.rating) / 400))
    sure = "is rated highest" if a.rank_interval[1] == 1 else "leads, but not surely"
    sure = sure if round(a.rating - b.rating, 6) else f"is level with {b.system}"
    summary = (
        f"On {plural(round(found.votes), 'vote')}{_whose(found)}, {a.system} {sure}. It would take "
        f"{chance(wins)} of the votes against {b.system}."
    )
    summary += f" {found.agreement.in_words()}" if found.agreement else ""
    reasons = [
        [WHY_NOT_BLIND.get(why, why), f"{n:,}"] for why, n in found.not_blind.reasons.items()
    ]
    apart = Table(["The reviewer", ">Votes"], reasons, "Votes that were not blind")
    tables = [table, *[apart] * bool(reasons), *map(table_of, found.judges)]
    return Document(tables, summary, found.warnings, partial(_draw, found))


def _whose(found: Ratings) -> str:
    """Where only people have voted, it goes without saying."""
    model = "" if found.voter == PEOPLE else "the model "
    return f" by {model}{found.voter}" if found.judges else ""


def _draw(found: Ratings, figure: Any) -> None:
    systems = found.systems[:MAX_ROWS]
    figure.set_size_inches(8, height_for(len(systems)))
    axes = figure.subplots()
    draw_dots(axes, [s.rating for s in systems], [s.rating_interval for s in systems])
    name_rows(axes, [s.system for s in systems])
    axes.set_title(f"Rating, from {found.votes:,.0f} votes{_whose(found)}")
    note = "Lines are 95% intervals. A lead of 400 is odds of ten to one."
    footnote(figure, note, len(systems), len(found.systems))


def _needs(results: Loaded) -> str | None:
    has_votes = results.is_votes or any(votes := RunVotes(results)) or votes.by_model()
    return None if has_votes else "votes, as from blind review"


analysis = Analysis(
    ratings_of,
    _document,
    title="Ratings",
    question="Whose work is preferred?",
    needs=_needs,
    in_report=True,
)
