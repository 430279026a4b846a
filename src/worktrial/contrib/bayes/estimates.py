"""`analyze bayes`: scores, and the chance that one system beats another, from one model."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import polars as pl

from worktrial.contrib.bayes import model
from worktrial.contrib.bayes.diagnostics import predictive_check, predictive_density
from worktrial.contrib.bayes.factors import (
    Contrast,
    FactorEffect,
    FactorLevel,
    contrasts_of,
    effects_of,
    factor_levels,
    level_scores,
)
from worktrial.contrib.bayes.fit import ROUGH, STRICT, Posterior, fit, score_interval
from worktrial.contrib.bayes.patterns import split_names
from worktrial.plugins import Graded, InputError, Loaded, Option
from worktrial.plugins.records import Record
from worktrial.plugins.results import (
    FEW_TASKS,
    IS_BASELINE,
    Z_95,
    Counted,
    Floats,
    Interval,
    Ints,
    central_interval,
    column_named,
    numbered,
    numbered_apart,
    refuse_past,
    unlinked,
)
from worktrial.plugins.text import first_few

MAX_SYSTEMS, MAX_PAIRS, MAX_GROUPS = 500, 250_000, 200
_COMPARED_DRAWS = 4000


class Ability(Counted):
    control: bool
    score: float
    score_interval: Interval
    score_interval_these_tasks: Interval
    rank_interval: tuple[int, int]
    chance_best: float
    beats: dict[str, float]  # The chance of a higher score than each other system's.
    beats_these_tasks: dict[str, float]


class Spread(Record):
    """The standard deviation of a term's effects, in log odds."""

    term: str
    spread: float
    spread_interval: Interval


class Diagnostics(Record):
    """The worst over every score, spread and factor level."""

    chains: int
    draws: int
    r_hat: float
    bulk_ess: int
    tail_ess: int
    score_ess: int


class PredictiveCheck(Record):
    feature: str
    observed: float
    expected_interval: Interval
    ok: bool


class ModelComparison(Record):
    """Expected log predictive densities, by WAIC. More is better."""

    full: float
    additive: float
    difference_interval: Interval
    verdict: str


class Bayes(Record):
    systems: list[Ability]
    scores: model.Kind
    group: str | None
    spreads: list[Spread]
    factors: list[FactorLevel]
    contrasts: list[Contrast]
    factor_effects: list[FactorEffect]  # The largest first.
    diagnostics: Diagnostics
    predictive_checks: list[PredictiveCheck]
    comparison: ModelComparison | None
    warnings: list[str]


def bayes_of(
    results: Loaded,
    *,
    factors: Annotated[
        Sequence[str],
        Option("A part that systems share, such as model or harness.", "COLUMN", "--factor"),
    ] = (),
    patterns: Annotated[
        Sequence[str],
        Option("Split factors out of systems' names: '{harness}/{model}'.", "TEXT", "--pattern"),
    ] = (),
    group: Annotated[
        str | None, Option("What sorts tasks into groups (group, else benchmark).", "COLUMN")
    ] = None,
    additive: Annotated[
        bool, Option("Assume that no system has a knack for certain tasks.")
    ] = False,
    max_draws: Annotated[
        int | None, Option("Give up on converging after this many.", min=1)
    ] = None,
    seed: Annotated[int, Option("For the random draws.", min=0)] = 0,
) -> Bayes:
    """Fit a model of systems by tasks: does A beat B, and is it the model or the harness?"""
    graded = Graded(results.some_trials())
    columns = split_names(graded, patterns)
    columns += [column_named(graded.frame, name, "--factor") for name in factors]
    columns = list(dict.fromkeys(columns))
    graded.split_by(columns)
    scores = _count(graded)
    group, groups = _groups(graded, group)
    levels = factor_levels(graded, columns)
    codes = {name: numbered_apart(values) for name, values in levels.items()}
    terms = model.terms_for(scores, groups, codes, additive=additive)
    posterior = fit(scores, terms, tuple(columns), max_draws=max_draws, seed=seed)
    diagnostics = _diagnostics(posterior)
    simpler = model.terms_for(scores, groups, codes, additive=True)
    comparison = None
    if len(simpler) < len(terms):
        rival = fit(scores, simpler, standard=ROUGH, max_draws=max_draws, seed=seed)
        comparison = _compare(scores, posterior, rival, graded.warnings)
    checks = _predictive_checks(scores, posterior, graded.warnings)
    contrasts = contrasts_of(levels, posterior.among_these, graded.warnings)
    return Bayes(
        systems=_abilities(graded, scores, posterior),
        scores=scores.kind,
        group=group,
        spreads=[
            Spread(term=name, spread=np.median(draws), spread_interval=central_interval(draws))
            for name, draws in posterior.spreads.items()
        ],
        factors=[row for n in columns for row in level_scores(levels[n], posterior.factors[n])],
        contrasts=contrasts,
        factor_effects=effects_of(levels, posterior.among_these, contrasts),
        diagnostics=diagnostics,
        predictive_checks=checks,
        comparison=comparison,
        warnings=graded.warnings + _cautions(scores),
    )


def _cautions(scores: model.Scores) -> list[str]:
    warnings, tasks = [], scores.trials.shape[1]
    if tasks < FEW_TASKS:
        warnings.append(
            f"With only {tasks} tasks, what is said of tasks like these leans on "
            "the model and its priors. `worktrial report` assumes less."
        )
    if unseen := int((scores.trials == 0).sum()):
        warnings.append(
            f"Every score is over all {tasks:,} tasks. The model filled in "
            f"{unseen:,} of the {scores.trials.size:,} pairs of system and task that had none."
        )
    return warnings


def _count(graded: Graded) -> model.Scores:
    frame = graded.frame
    systems, tasks = frame["system"].n_unique(), frame["task_number"].n_unique()
    if not graded.tasks_are_named:
        raise InputError("the model needs each trial's task. Name it with --column task=COLUMN.")
    if tasks < 2:
        raise InputError("the model needs at least 2 tasks. For one, use `worktrial report`.")
    if frame["score"].n_unique() == 1 and frame["score"][0] not in (0, 1):
        raise InputError(f"every trial scored {frame['score'][0]:g}, so there is nothing to model.")
    refuse_past(systems, MAX_SYSTEMS, "systems")
    refuse_past(systems * tasks, MAX_PAIRS, "pairs of system and task")
    system_of, task_of = numbered(frame["system"]), frame["task_number"].to_numpy()
    if (apart := unlinked(system_of, systems + task_of, systems)).size:
        names = frame["system"].unique(maintain_order=True).gather(apart).to_list()
        raise InputError(
            f"no shared task links {first_few(names)} to the other systems, so a better system "
            "cannot be told from easier tasks. Run some tasks with all, or fit each set by itself."
        )
    return model.count_scores(system_of, task_of, frame["score"].to_numpy())


def _groups(graded: Graded, asked: str | None) -> tuple[str | None, Ints | None]:
    """By default the first of `group` and `benchmark` that sorts the tasks into several groups."""
    columns = [column_named(graded.frame, asked, "--group")] if asked else ["group", "benchmark"]
    for column in columns:
        values = pl.col(column).cast(pl.String).drop_nulls()
        tasks = (
            graded.frame.group_by("task_number")
            .agg(group=values.min().fill_null(""), kinds=values.n_unique())
            .sort("task_number")
        )
        count = tasks["group"].n_unique()
        if (tasks["kinds"] > 1).any():
            why = "it differs between the trials of one task"
        elif count > MAX_GROUPS:
            why = f"its {count:,} groups are more than the limit of {MAX_GROUPS}"
        elif 1 < count < tasks.height:
            return column, numbered(tasks["group"])
        elif not asked:
            continue
        else:
            why = "it is the same for every task" if count == 1 else "no two tasks share a value"
        if asked:
            raise InputError(f"--group {asked}: cannot group tasks by that, as {why}.")
        graded.warnings.append(f"Tasks are not grouped by '{column}', as {why}.")
    return None, None


def _diagnostics(posterior: Posterior) -> Diagnostics:
    scores, worst = posterior.of_scores, posterior.of_all
    found = Diagnostics(
        chains=posterior.chains,
        draws=len(posterior.on_these_tasks),
        r_hat=worst.r_hat,
        bulk_ess=int(worst.bulk_ess),
        tail_ess=int(worst.tail_ess),
        score_ess=int(min(scores.bulk_ess, scores.tail_ess)),
    )
    if not posterior.converged:
        raise InputError(
            f"the fit failed its diagnostics, so it is not shown. After {found.draws:,} draws, "
            f"R-hat was {found.r_hat:.3f} (at most {STRICT.r_hat} is needed), and the effective "
            f"sample size was {found.score_ess:,} for scores ({STRICT.scores:,} needed) and "
            f"{min(found.bulk_ess, found.tail_ess):,} overall ({STRICT.others:,}). "
            "Give a larger --max-draws, or fewer factors, or --additive."
        )
    return found


def _abilities(graded: Graded, scores: model.Scores, posterior: Posterior) -> list[Ability]:
    these, like = posterior.on_these_tasks, posterior.on_tasks_like_these
    counts = [graded.counted(trials) for trials in graded.by_system()]
    order = np.argsort(-these.mean(axis=0), kind="stable")
    controls = set(graded.frame.filter(IS_BASELINE)["system"].unique())
    ranks = (-like).argsort(axis=1).argsort(axis=1) + 1.0

    def beats(draws: Floats, system: int) -> dict[str, float]:
        some = draws[:: max(len(draws) // _COMPARED_DRAWS, 1)]
        chances = 0.5 + np.sign(some[:, [system]] - some).mean(axis=0) / 2
        return {counts[i].system: round(float(chances[i]), 4) for i in order if i != system}

    return [
        Ability(
            **dict(counts[i]),
            control=counts[i].system in controls,
            score=these[:, i].mean(),
            score_interval=score_interval(like, scores, i),
            score_interval_these_tasks=score_interval(these, scores, i),
            rank_interval=central_interval(ranks[:, i]),
            chance_best=(ranks[:, i] == 1).mean(),
            beats=beats(like, i),
            beats_these_tasks=beats(these, i),
        )
        for i in order
    ]


def _predictive_checks(
    scores: model.Scores, posterior: Posterior, warnings: list[str]
) -> list[PredictiveCheck]:
    checks = []
    for feature, (observed, imitated) in predictive_check(scores, posterior.snapshots).items():
        # Outside every imitation, as one of six features would often be outside the middle 95%.
        ok = imitated.min() - 1e-6 <= observed <= imitated.max() + 1e-6
        expected = central_interval(imitated)
        checks.append(
            PredictiveCheck(feature=feature, observed=observed, expected_interval=expected, ok=ok)
        )
    if missed := [check.feature for check in checks if not check.ok]:
        warnings.append(
            f"The model does not reproduce the {first_few(missed, 6, ', nor the ')}. "
            "Hold its figures against those of `worktrial report`, which assume no model."
        )
    return checks


def _compare(
    scores: model.Scores, full: Posterior, additive: Posterior, warnings: list[str]
) -> ModelComparison | None:
    if not additive.converged:
        warnings.append("No model comparison: the additive fit failed its diagnostics.")
        return None
    (ours, doubt), (theirs, their_doubt) = (
        predictive_density(scores, each.snapshots) for each in (full, additive)
    )
    gains = ours - theirs
    half = Z_95 * gains.std(ddof=1) * np.sqrt(len(gains))
    low, high = gains.sum() - half, gains.sum() + half
    verdict = "full" if low > 0 else "additive" if high < 0 else "undecided"
    if (doubt := max(doubt, their_doubt)) > 0.1:
        warnings.append(
            f"The model comparison is rough: {doubt:.0%} of the pairs of system and task sway a "
            "fit by themselves."
        )
    return ModelComparison(
        full=ours.sum(), additive=theirs.sum(), difference_interval=(low, high), verdict=verdict
    )
