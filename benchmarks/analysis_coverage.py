"""How often the analyses' 95% intervals hold the truth, in seeded simulations.

    WORKTRIAL_DATA=... .venv/bin/python benchmarks/analysis_coverage.py [ANALYSIS]...

The worlds that are built from real results are left out without WORKTRIAL_DATA.
"""

import os
import sys
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtr

from worktrial.contrib.analyses.curves import reach
from worktrial.contrib.analyses.curves.estimates import curves_of
from worktrial.contrib.analyses.horizon import horizons_of
from worktrial.contrib.analyses.index import index_of
from worktrial.contrib.analyses.ratings import POINTS, fit_by_task, fit_strengths, ratings_of
from worktrial.contrib.analyses.value.estimates import measured_gain, ratio_interval
from worktrial.contrib.bayes.fit import ROUGH, fit, score_interval
from worktrial.contrib.bayes.model import count_scores, terms_for
from worktrial.results.columns import TRIALS
from worktrial.results.sources import Loaded, load_sources
from worktrial.stats.arrays import Floats, central_interval

DATA = os.environ.get("WORKTRIAL_DATA")

Random = np.random.Generator
Hits = Iterator[tuple[str, bool]]


def holds(interval: Any, truth: float) -> bool:
    low, high = interval
    return bool((low is None or low <= truth + 1e-9) and (high is None or truth - 1e-9 <= high))


@cache
def real(name: str) -> pl.DataFrame:
    return load_sources([Path(DATA or "") / f"{name}.csv.gz"]).frame


@cache
def real_rates(name: str) -> Floats:
    """Systems by tasks."""
    table = real(name).pivot("task", index="system", values="score", aggregate_function="mean")
    return table.drop("system").to_numpy()


def frame_of(**columns: Any) -> pl.DataFrame:
    frame = pl.DataFrame(columns).with_columns(passed=pl.col("score") == 1)
    frame = frame.cast({name: TRIALS[name] for name in columns})
    return pl.concat([pl.DataFrame(schema=TRIALS), frame], how="diagonal")


def bayes(random: Random, world: str, tasks: int, repeats: int) -> Hits:
    """Six systems. None of these worlds follows the model."""
    if world in ("graded", "ordinal"):
        ease = random.beta(0.7, 0.7, 1000) * 6 - 3
        knacks = random.standard_t(4, (6, 1000)) * 0.6
        rates = expit(
            random.normal(0, 0.7, (6, 1)) + random.uniform(0.6, 1.4, (6, 1)) * ease + knacks
        )
    else:
        rates = random.permutation(real_rates(world))[:6]
    these = rates[:, random.integers(rates.shape[1], size=tasks)]
    system, task, _ = np.indices((6, tasks, repeats)).reshape(3, -1)
    means = these[system, task]
    if world == "graded":
        scores = random.beta(means * 5, (1 - means) * 5).round(2)
    else:
        steps = 4 if world == "ordinal" else 1
        scores = random.binomial(steps, means) / steps
    counted = count_scores(system, task, scores)
    posterior = fit(counted, terms_for(counted), standard=ROUGH, seed=int(random.integers(1000)))
    for i in range(6):
        like = posterior.on_tasks_like_these
        yield "like these", holds(score_interval(like, counted, i), rates[i].mean())
        gap = central_interval(like[:, i] - like[:, i - 1])
        yield "a difference", holds(gap, rates[i].mean() - rates[i - 1].mean())
        if repeats > 1:
            exact = score_interval(posterior.on_these_tasks, counted, i)
            yield "exactly these", holds(exact, these[i].mean())


def horizon(random: Random, tasks: int, repeats: int) -> Hits:
    """Five systems, whose horizons double every 200 days. Tasks differ in more than length."""
    lengths, groups = random.uniform(0, 10, tasks), random.choice(3, tasks, p=[0.7, 0.2, 0.1])
    system, task, _ = np.indices((5, tasks, repeats)).reshape(3, -1)
    mean_rate = expit(0.8 * (3 + np.arange(5)[:, None] - lengths))
    rates = random.beta(mean_rate, 1 - mean_rate)
    frame = frame_of(
        system=system,
        task=task,
        score=random.random(len(task)) < rates[system, task],
        human_minutes=2 ** lengths[task],
        group=groups[task],
        release_date=[date(2024, 1, 1) + timedelta(200 * int(i)) for i in system],
    )
    found = horizons_of(Loaded(frame, []))
    for s in found.systems:
        yield "50%", holds(s.p50_minutes_interval, 2 ** (3 + int(s.system)))
        yield "80%", holds(s.p80_minutes_interval, 2 ** (3 + int(s.system) - logit(0.8) / 0.8))
    if found.doubling_days_interval:
        yield "doubling time", holds(found.doubling_days_interval, 200)


def index(random: Random) -> Hits:
    """The fit to Epoch AI's table is the truth, with its residuals' signs drawn afresh."""
    frame = real("epoch_eci")
    truth = index_of(Loaded(frame, []))
    values = {s.system: s.index for s in truth.systems}
    lines = {b.benchmark: b for b in truth.benchmarks}
    pairs = frame.select("system", "benchmark").rows()
    fitted = expit([lines[b].slope * (values[s] - lines[b].difficulty) for s, b in pairs])
    # Residuals are smaller than errors, by what the parameters took up.
    inflation = (1 - (len(values) + 2 * len(lines)) / len(pairs)) ** -0.5
    errors = (frame["score"].to_numpy() - fitted) * inflation * random.choice([-1, 1], len(pairs))
    for s in index_of(Loaded(frame.with_columns(score=np.clip(fitted + errors, 0, 1)), [])).systems:
        if s.system not in truth.anchors:
            yield "index", holds(s.index_interval, values[s.system])


def small_index(random: Random, systems: int) -> Hits:
    """Five benchmarks, each of 100 tasks. The anchors are a weak system and a strong one."""
    capability = np.append([-1, 1], random.normal(0, 1, systems - 2))
    system, benchmark = np.indices((systems, 5)).reshape(2, -1)
    lead = capability[system] - random.normal(0, 1, 5)[benchmark]
    rates = expit(random.uniform(0.6, 1.6, 5)[benchmark] * lead + random.normal(0, 0.2, len(lead)))
    frame = frame_of(system=system, benchmark=benchmark, score=random.binomial(100, rates) / 100)
    for s in index_of(Loaded(frame, []), anchors={"0": -1, "1": 1}).systems:
        if int(s.system) > 1:
            yield "index", holds(s.index_interval, capability[int(s.system)])


def _votes_on_tasks(random: Random, systems: int, tasks: int) -> tuple[Any, ...]:
    """Every pair of three repeats. A system is better at some tasks, and the better work wins."""
    skill = np.linspace(-0.6, 0.6, systems) + random.normal(size=(tasks, 1, systems))
    work = skill + random.normal(0, 0.5, (tasks, 3, systems))
    a, b = np.triu_indices(systems, 1)
    wins = (work[..., a] > work[..., b]).ravel().astype(float)
    task = np.repeat(np.arange(tasks), 3 * len(a))
    return np.tile(a, 3 * tasks), np.tile(b, 3 * tasks), task, wins, 1 - wins, 0 * wins


@cache
def _true_strengths(systems: int) -> Floats:
    a, b, _, *counts = _votes_on_tasks(np.random.default_rng(0), systems, 100_000)
    return fit_strengths(a, b, *counts).strength


def model_ratings(random: Random, systems: int, tasks: int) -> Hits:
    a, b, task, *counts = _votes_on_tasks(random, systems, tasks)
    fits = {
        "by task": fit_by_task(a, b, task, *counts),
        "as if apart": fit_strengths(a, b, *counts),
    }
    for name, found in fits.items():
        errors = abs(found.strength - _true_strengths(systems)) / np.diag(found.covariance) ** 0.5
        yield from ((name, error < 1.96) for error in errors)


def ratings(random: Random, votes: int) -> Hits:
    """Eight systems. Between equals, 30% of votes are ties."""
    strength = random.normal(0, 0.8, 8)
    a = random.integers(8, size=votes)
    b = (a + random.integers(1, 8, size=votes)) % 8
    chance = expit(strength[a] - strength[b])
    tie = 1.2 * chance * (1 - chance)
    wins_a, ties, wins_b = random.multinomial(
        1, np.transpose([chance - tie / 2, tie, 1 - chance - tie / 2])
    ).T
    names = {"system_a": a.astype(str), "system_b": b.astype(str)}
    table = pl.DataFrame(names | {"wins_a": wins_a, "wins_b": wins_b, "ties": ties})
    for s in ratings_of(Loaded(table, [])).systems:
        yield (
            "rating",
            holds(s.rating_interval, 1000 + POINTS * (strength[int(s.system)] - strength.mean())),
        )


def value(random: Random, tasks: int) -> Hits:
    """One system's real results and the tasks' real lengths, which are very skewed."""
    timed = real("cyber_horizons").drop_nulls("human_minutes")
    rows = timed.filter(system=random.choice(timed["system"].unique().sort().to_list()))
    minutes = rows["human_minutes"].to_numpy()
    saved = (rows["score"].to_numpy() - 0.2) * minutes
    some = random.integers(len(minutes), size=tasks)
    bounds = -0.2 * minutes[some], 0.8 * minutes[some]
    each = ratio_interval(saved[some], np.ones(tasks), *bounds)
    yield "minutes saved", holds(each, saved.mean())
    share = ratio_interval(saved[some], minutes[some], *bounds)
    yield "share saved", holds(share, saved.sum() / minutes.sum())


def measured(random: Random, tasks: int) -> Hits:
    """Lognormal times, which the agent cuts by 30%."""
    without, others = random.lognormal(3, 1, (2, tasks))
    assisted = 0.7 * without * random.lognormal(-0.125, 0.5, tasks)
    yield "paired", holds(measured_gain(without, assisted, paired=True)[1], 0.3)
    yield "unpaired", holds(measured_gain(without, 0.7 * others, paired=False)[1], 0.3)


def curve(random: Random, tasks: int) -> Hits:
    """Three repeats. Half of all trials pass, whatever they spend."""
    task = np.arange(tasks).repeat(3)
    tokens = 10 ** (4 + random.normal(0, 0.4, tasks)[task] + random.normal(0, 0.3, len(task)))
    passed = random.random(len(task)) < random.beta(0.3, 0.3, tasks)[task]
    frame = frame_of(system=0 * task, task=task, score=passed, tokens=tokens)
    found = curves_of(Loaded(frame, []), cap=1e5, customary=1e4)
    (system,) = found.systems
    truths = 0.5 * ndtr((np.log10(found.budgets) - 4) / 0.5)
    for interval, truth in zip(system.best.intervals, truths, strict=True):
        if truth > 0.02:
            yield "band", holds(interval, truth)
    yield "uplift", holds(system.uplift.interval, truths[-1] - 0.25)


def regression(random: Random, systems: int) -> Hits:
    """On 60 tasks, where reach grows by 0.1 a year and each system is off the line."""
    system, task = np.indices((systems, 60)).reshape(2, -1)
    years, ease = random.uniform(0, 2, systems), random.random(60)
    chance = 0.2 + 0.1 * years[system] + 0.4 * ease[task] + random.normal(0, 0.05, systems)[system]
    reached = 1.0 * (random.random(len(task)) < chance)
    terms = reach.regression(system, task, years[system], ease[task], reached) or []
    for name, truth, (_, ends) in zip(("year", "ease", "both"), (0.1, 0.4, 0), terms, strict=True):
        yield name, holds(ends, truth)


def _worlds() -> Iterator[tuple[partial[Hits], int]]:
    """Each with its number of runs."""
    if DATA:
        for tasks, repeats in ((3, 2), (10, 2), (50, 3)):
            yield partial(bayes, world="terminal_bench_2", tasks=tasks, repeats=repeats), 100
        yield partial(bayes, world="swebench_verified", tasks=100, repeats=1), 100
        yield partial(index), 50
        yield from ((partial(value, tasks=tasks), 1000) for tasks in (20, 100))
    for world in ("ordinal", "graded"):
        yield partial(bayes, world=world, tasks=30, repeats=3), 100
    for tasks, repeats in ((20, 1), (100, 1), (100, 5)):
        yield partial(horizon, tasks=tasks, repeats=repeats), 200
    yield from ((partial(small_index, systems=systems), 300) for systems in (6, 30))
    yield from ((partial(ratings, votes=votes), 500) for votes in (100, 5000))
    for systems, tasks in ((2, 30), (6, 10), (6, 30)):
        yield partial(model_ratings, systems=systems, tasks=tasks), 500
    yield from ((partial(measured, tasks=tasks), 2000) for tasks in (20, 100))
    yield from ((partial(curve, tasks=tasks), 500) for tasks in (20, 100))
    yield from ((partial(regression, systems=systems), 300) for systems in (6, 20))


def coverage(world: Callable[[Random], Hits], runs: int) -> dict[str, float]:
    hits: dict[str, list[bool]] = {}
    for seed in range(runs):
        for name, hit in world(np.random.default_rng(seed)):
            hits.setdefault(name, []).append(hit)
    return {name: float(np.mean(each)) for name, each in hits.items()}


def main(only: list[str]) -> None:
    for world, runs in _worlds():
        if not only or world.func.__name__ in only:
            shares = coverage(world, runs)
            told = ", ".join(f"{name} {share:.1%}" for name, share in shares.items())
            print(f"{world.func.__name__} {world.keywords}, {runs:,} runs: {told}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
