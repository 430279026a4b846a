"""`analyze index`: one scale over many benchmarks, by the method of Epoch AI's capabilities index.

A score is expit(slope * (capability - difficulty)), fitted by least squares.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from math import isfinite
from typing import Annotated, Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.special import expit, stdtrit

from worktrial.contrib.analyses.display import name_points
from worktrial.plugins import (
    Analysis,
    Document,
    Graded,
    InputError,
    Loaded,
    Option,
    Table,
    draw_dots,
    label,
    name_rows,
)
from worktrial.plugins.records import Record
from worktrial.plugins.results import (
    COLOURS,
    GREY,
    Floats,
    Interval,
    Ints,
    footnote,
    height_for,
    numbered,
    refuse_past,
    span,
    unlinked,
)
from worktrial.plugins.text import first_few, plural, suggest

MAX_SYSTEMS, MAX_BENCHMARKS, MAX_SCORES = 1000, 200, 30_000
# Epoch AI's own choices, which are the defaults for a table that has them.
_ANCHORS = {"Claude 3.5 Sonnet": 130.0, "GPT-5": 150.0}
_REFERENCE = "Winogrande"
_MEAN, _DEVIATION = 100, 15
_ENOUGH_BENCHMARKS = 4
_CLIP = 0.001
_PENALTY = 0.1  # Times the mean squared parameter.
_SLOPES = (0.1, 10)
_BORROWED = 5  # A benchmark's noise is its own residuals', with this many average ones.


@dataclass(frozen=True)
class Capabilities:
    capability: Floats
    difficulty: Floats
    slope: Floats
    covariance: Floats | None  # Of the capabilities. None if the fit leaves no residuals.
    freedom: float
    typical_error: float
    converged: bool


class _Problem:
    """The parameters are the capabilities, the difficulties, and every slope but one."""

    def __init__(self, systems: Ints, benchmarks: Ints, scores: Floats, reference: int) -> None:
        self.systems, self.benchmarks, self.reference = systems, benchmarks, reference
        self.scores = np.clip(scores, _CLIP, 1 - _CLIP)
        self.splits = [systems.max() + 1, systems.max() + benchmarks.max() + 2]
        self.size = int(self.splits[1] + benchmarks.max())
        self.ridge = _PENALTY / self.size

    def parts(self, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        capability, difficulty, slope = np.split(parameters, self.splits)
        return capability, difficulty, np.insert(slope, self.reference, 1)

    def predicted(self, parameters: Floats) -> Floats:
        capability, difficulty, slope = self.parts(parameters)
        lead = capability[self.systems] - difficulty[self.benchmarks]
        predicted: Floats = expit(slope[self.benchmarks] * lead)
        return predicted

    def loss(self, parameters: Floats) -> float:
        errors = self.predicted(parameters) - self.scores
        return float(errors @ errors + self.ridge * parameters @ parameters)

    def jacobian(self, parameters: Floats) -> csr_array:
        capability, difficulty, slope = self.parts(parameters)
        predicted, benchmarks = self.predicted(parameters), self.benchmarks
        steepness = predicted * (1 - predicted)
        by_lead = steepness * slope[benchmarks]
        by_slope = steepness * (capability[self.systems] - difficulty[benchmarks])
        slopes = self.splits[1] + benchmarks - (benchmarks >= self.reference)
        values = np.concatenate([by_lead, -by_lead, by_slope * (benchmarks != self.reference)])
        columns = np.concatenate([self.systems, self.splits[0] + benchmarks, slopes])
        rows = np.tile(np.arange(len(benchmarks)), 3)
        return csr_array((values, (rows, columns)), shape=(len(benchmarks), self.size))

    def curvature(self, jacobian: csr_array) -> Floats:
        curvature: Floats = (jacobian.T @ jacobian).toarray() + self.ridge * np.eye(self.size)
        return curvature


def fit_capabilities(
    systems: Ints, benchmarks: Ints, scores: Floats, reference: int
) -> Capabilities:
    """The `reference` benchmark's slope is fixed at 1."""
    problem = _Problem(systems, benchmarks, scores, reference)
    parameters, converged = _minimise(problem)
    errors = problem.predicted(parameters) - problem.scores
    covariance, freedom = _covariance(problem, parameters, errors)
    typical_error = float(np.sqrt(np.mean(errors**2)))
    return Capabilities(*problem.parts(parameters), covariance, freedom, typical_error, converged)


def _minimise(problem: _Problem) -> tuple[Floats, bool]:
    """Levenberg and Marquardt's method, with the slopes kept within bounds."""
    is_slope = np.arange(problem.size) >= problem.splits[1]
    lowest, highest = (
        np.where(is_slope, _SLOPES[0], -np.inf),
        np.where(is_slope, _SLOPES[1], np.inf),
    )
    parameters, damping = is_slope.astype(float), 1.0
    for _ in range(1000):
        jacobian, loss = problem.jacobian(parameters), problem.loss(parameters)
        errors = problem.predicted(parameters) - problem.scores
        descent = -(jacobian.T @ errors) - problem.ridge * parameters
        free = np.where(descent > 0, parameters < highest, parameters > lowest)
        if abs(descent[free]).max() < 1e-7:
            return parameters, True
        curvature = problem.curvature(jacobian)[np.ix_(free, free)]
        trial = parameters.copy()
        trial[free] += np.linalg.solve(curvature + damping * np.eye(free.sum()), descent[free])
        trial = np.clip(trial, lowest, highest)
        if problem.loss(trial) < loss:
            parameters, damping = trial, damping / 3
        else:
            damping *= 4
    return parameters, False


def _covariance(
    problem: _Problem, parameters: Floats, errors: Floats
) -> tuple[Floats | None, float]:
    """By the sandwich formula. Noise differs by benchmark, and is less near a score of 0 or 1."""
    jacobian, benchmarks = problem.jacobian(parameters), problem.benchmarks
    inverse = np.linalg.inv(problem.curvature(jacobian))
    unfitted = 1 - jacobian.multiply(jacobian @ inverse).sum(axis=1)
    if (freedom := float(unfitted.sum())) < 2:
        return None, freedom
    predicted = problem.predicted(parameters)
    shape = predicted * (1 - predicted) + 0.01
    squares = errors**2 / shape
    noise = (np.bincount(benchmarks, squares) + _BORROWED * squares.sum() / freedom) / (
        np.bincount(benchmarks, unfitted) + _BORROWED
    )
    middle = (jacobian.T @ jacobian.multiply((noise[benchmarks] * shape)[:, None])).toarray()
    rows = inverse[: problem.splits[0]]
    return rows @ middle @ rows.T, freedom


def on_scale(
    fit: Capabilities, origin: Floats, unit: Floats, start: float, length: float
) -> tuple[Floats, Floats | None]:
    """The index, and its 95% half-widths, which count the scale's own uncertainty.

    `origin` and `unit` weigh the capabilities: the first sum becomes `start`, the second `length`.
    """
    size = unit @ fit.capability
    position = (fit.capability - origin @ fit.capability) / size
    if fit.covariance is None:
        return start + length * position, None
    gradient = (np.eye(len(origin)) - origin - np.outer(position, unit)) * length / size
    variance = np.maximum(((gradient @ fit.covariance) * gradient).sum(axis=1), 0)
    return start + length * position, stdtrit(fit.freedom, 0.975) * np.sqrt(variance)


class Capability(Record):
    system: str
    index: float
    index_interval: Interval | None
    benchmarks: int
    release_date: date | None


class Benchmark(Record):
    benchmark: str
    systems: int
    difficulty: float  # The index at which a system scores 0.5.
    slope: float  # Log odds for each point of the index.


class Index(Record):
    systems: list[Capability]
    benchmarks: list[Benchmark]
    anchors: dict[str, float]  # If empty, the mean is 100 and the standard deviation 15.
    reference_benchmark: str
    typical_error: float  # The root mean square of the fitted scores' errors.
    warnings: list[str]


def index_of(
    results: Loaded,
    *,
    anchors: Annotated[
        Mapping[str, float] | None,
        Option("A system's index. Two of them fix the scale.", "SYSTEM=NUMBER", "--anchor"),
    ] = None,
) -> Index:
    """Put systems on one capability scale over many benchmarks."""
    graded = Graded(results.trials_and_totals())
    graded.keep(pl.col("benchmark").is_not_null(), "a benchmark", "Name one in every row.")
    cells = _scores_by_benchmark(graded.frame)
    names, titles = (
        cells[c].unique(maintain_order=True).to_list() for c in ("system", "benchmark")
    )
    systems, benchmarks = numbered(cells["system"]), numbered(cells["benchmark"])
    _require_overlap(names, systems, benchmarks)
    refuse_past(len(names), MAX_SYSTEMS, "systems")
    refuse_past(len(titles), MAX_BENCHMARKS, "benchmarks")
    refuse_past(cells.height, MAX_SCORES, "pairs of system and benchmark")
    chosen = _anchors(anchors, names)
    takers, taken = np.bincount(benchmarks), np.bincount(systems)
    reference = titles.index(_REFERENCE) if _REFERENCE in titles else int(takers.argmax())
    fit = fit_capabilities(systems, benchmarks, cells["score"].to_numpy(), reference)
    if not fit.converged:
        raise InputError("the fit did not converge. Leave out benchmarks that few systems ran.")
    origin, unit, start, length = _scale(fit, chosen, names)
    index, halves = on_scale(fit, origin, unit, start, length)
    points = length / (unit @ fit.capability)
    dates = dict(cells.group_by("system").agg(pl.col("release_date").min()).rows())
    return Index(
        systems=[
            Capability(
                system=names[i],
                index=round(index[i], 9),
                index_interval=None
                if halves is None
                else (round(index[i] - halves[i], 5), round(index[i] + halves[i], 5)),
                benchmarks=taken[i],
                release_date=dates[names[i]],
            )
            for i in np.argsort(-index, kind="stable")
        ],
        benchmarks=[
            Benchmark(
                benchmark=titles[i],
                systems=takers[i],
                difficulty=start + points * (fit.difficulty[i] - origin @ fit.capability),
                slope=fit.slope[i] / points,
            )
            for i in np.argsort(-fit.difficulty, kind="stable")
        ],
        anchors=chosen,
        reference_benchmark=titles[reference],
        typical_error=fit.typical_error,
        warnings=graded.warnings + _warnings(fit, names, taken),
    )


def _scores_by_benchmark(frame: pl.DataFrame) -> pl.DataFrame:
    """The mean of a system's task means."""
    kept = pl.col("score").mean(), pl.col("release_date").min()
    tasks = frame.group_by("system", "benchmark", "task", maintain_order=True).agg(kept)
    return tasks.group_by("system", "benchmark", maintain_order=True).agg(kept)


def _require_overlap(names: list[str], systems: Ints, benchmarks: Ints) -> None:
    if len(names) < 2 or benchmarks.max() == 0:
        raise InputError(
            "an index needs at least 2 systems and 2 benchmarks. Use `worktrial report`."
        )
    if apart := [names[i] for i in unlinked(systems, len(names) + benchmarks, len(names))]:
        raise InputError(
            f"no shared benchmark links {first_few(apart)} to the other systems, so they cannot be "
            "put on one scale. Add results that link them, or leave them out."
        )


def _anchors(given: Mapping[str, float] | None, names: list[str]) -> dict[str, float]:
    if not given:
        return dict(_ANCHORS) if set(_ANCHORS) <= set(names) else {}
    for name in given:
        if name not in names:
            raise InputError(f"--anchor: no system is named '{name}'. {suggest(name, names)}")
    values = list(given.values())
    if (
        len(values) != 2
        or not all(isfinite(v) and abs(v) < 1e9 for v in values)
        or np.ptp(values) == 0
    ):
        raise InputError("--anchor: give it twice, for two systems with two different numbers.")
    return dict(sorted(given.items(), key=lambda anchor: anchor[1]))


def _scale(
    fit: Capabilities, anchors: dict[str, float], names: list[str]
) -> tuple[Floats, Floats, float, float]:
    """The arguments of `on_scale`."""
    count = len(names)
    if not anchors:
        centred = fit.capability - fit.capability.mean()
        if centred.std() < 1e-4:
            raise InputError("these systems all scored alike, so they give the scale no unit.")
        return np.full(count, 1 / count), centred / centred.std() / count, _MEAN, _DEVIATION
    (low, start), (high, end) = anchors.items()
    origin, upper = np.eye(count)[[names.index(low), names.index(high)]]
    if (upper - origin) @ fit.capability < 1e-4:
        raise InputError(
            f"--anchor: '{high}' did no better than '{low}', so it cannot have the higher number. "
            "Choose two systems that are far apart."
        )
    return origin, upper - origin, start, end - start


def _warnings(fit: Capabilities, names: list[str], taken: Ints) -> list[str]:
    warnings = []
    if fit.covariance is None:
        warnings.append("No intervals: there are too few scores to tell how noisy they are.")
    if few := [name for name, n in zip(names, taken, strict=True) if n < _ENOUGH_BENCHMARKS]:
        warnings.append(
            f"On fewer than {_ENOUGH_BENCHMARKS} benchmarks, so a knack for one can pass for "
            f"capability: {first_few(few, 6)}."
        )
    return warnings


def _document(found: Index) -> Document:
    values = [s.index for s in found.systems]
    show = ("{:,.1f}" if max(values) - min(values) >= 10 else "{:.3f}").format
    rows = [
        [
            s.system,
            show(s.index),
            "anchor" if s.system in found.anchors else span(s.index_interval, show),
            s.benchmarks,
        ]
        for s in found.systems
    ]
    hard = [[b.benchmark, show(b.difficulty), b.systems] for b in found.benchmarks]
    scale = " and ".join(f"{name} at {value:g}" for name, value in found.anchors.items())
    scale = scale or "the mean at 100 and the standard deviation at 15; --anchor sets another"
    note = f"The scale puts {scale}. Intervals are for benchmarks like these."
    tables = [
        Table(["System", ">Index", "=95%", ">Benchmarks"], rows, note=note),
        Table(
            ["Benchmark", ">Difficulty", ">Systems"], hard, "The index at which a system scores 0.5"
        ),
    ]
    summary = (
        f"One scale for {plural(len(rows), 'system')} on {plural(len(hard), 'benchmark')}. It "
        f"accounts for a typical score to within {found.typical_error:.3f}."
    )
    return Document(tables, summary, found.warnings, partial(_draw, found))


def _draw(found: Index, figure: Any) -> None:
    systems = found.systems[:25]
    dated = sorted((s.release_date, s.index, s.system) for s in found.systems if s.release_date)
    with_dates = len({day for day, _, _ in dated}) > 1
    figure.set_size_inches(7 + 6 * with_dates, max(height_for(len(systems)), 5 * with_dates))
    axes, *beside = figure.subplots(1, 1 + with_dates, squeeze=False)[0]
    draw_dots(axes, [s.index for s in systems], [s.index_interval for s in systems])
    name_rows(axes, [s.system for s in systems])
    axes.set_title("Capability index")
    if with_dates:
        _draw_records(beside[0], dated)
    scale = ", ".join(f"{label(name, 28)} = {value:g}" for name, value in found.anchors.items())
    note = f"Lines are 95% intervals. Scale: {scale or 'mean 100, standard deviation 15'}."
    footnote(figure, note, len(systems), len(found.systems))


def _draw_records(axes: Any, dated: Sequence[tuple[date, float, str]]) -> None:
    days, values, _ = zip(*dated, strict=True)
    best_of_day = {point[0]: point for point in dated}.values()
    records = [p for p in best_of_day if all(p[1] >= q[1] for q in best_of_day if q[0] < p[0])]
    axes.plot(days, values, "o", color=GREY, alpha=0.4, markersize=3, markeredgewidth=0)
    days, values, _ = zip(*records, strict=True)
    axes.step(days, values, "o-", where="post", color=COLOURS[0], markersize=4, linewidth=1)
    axes.set_title("Every system by release date, and the best yet")
    name_points(axes, records)


def _needs(results: Loaded) -> str | None:
    if results.is_votes or results.trials_and_totals()["benchmark"].drop_nulls().n_unique() < 2:
        return "two benchmarks"
    return None


analysis = Analysis(
    index_of,
    _document,
    title="Capability index",
    question="How do systems compare across benchmarks?",
    needs=_needs,
    in_report=True,
)
