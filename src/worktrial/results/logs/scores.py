"""Chooses among a log's metrics, and brings its scores onto [0, 1]."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from worktrial.core.errors import InputError, first_few
from worktrial.core.text import shown
from worktrial.results.logs.log import Log
from worktrial.results.origin import Headline
from worktrial.results.reading import Reading


def chosen_metric(names: Sequence[str], reading: Reading, path: Path) -> tuple[str, list[str]]:
    """The one that the user names, or else the first, with a notice if there were others."""
    if reading.metric in names:
        return str(reading.metric), []
    if not (fitting := fitting_metrics(names, reading)):
        choices = first_few(list(map(repr, names)), 25)
        raise InputError(
            f"{shown(path)}: has no metric '{reading.metric}'. Choose from: {choices}."
        )
    if not (others := [repr(name) for name in names if name != fitting[0]]):
        return fitting[0], []
    told = f"took the metric '{fitting[0]}', and not {first_few(others, 6)}. Choose with --metric."
    return fitting[0], [told]


def fitting_metrics(names: Sequence[str], reading: Reading) -> list[str]:
    if reading.metric is None:
        return list(names)
    if reading.metric in names:
        return [reading.metric]
    # Logs of several benchmarks seldom share a metric, so the user may list a few. A part of a
    # name will do: `style` for `rubric/style`, `strict` for `exact_match,strict`.
    listed = [each.strip() for each in reading.metric.split(",")]
    return [n for each in listed for n in names if each in (n, *re.split("[,/]", n))]


def headline_of(
    metric: str,
    value: float,
    standard_error: float | None,
    trials: int | None,
    reading: Reading,
    note: str | None = None,
    is_score: bool = True,
) -> Headline | None:
    """On the same scale as the scores. NaN, as when nothing was scored, is none."""
    reading = reading if is_score else Reading()
    if not math.isfinite(score := rescaled(value, reading)):
        return None
    worst, best = reading.scale or (0, 1)
    error = math.nan if standard_error is None else abs(standard_error / (best - worst))
    return Headline(
        metric=metric,
        value=score,
        standard_error=error if math.isfinite(error) else None,
        trials=trials or None,
        note=note,
        is_score=is_score,
    )


def shown_score(value: float, reading: Reading) -> float | None:
    """For a check, which need not be the metric that the scale is for."""
    score = rescaled(value, reading)
    return score if 0 <= score <= 1 else None


def rescaled(value: float, reading: Reading) -> float:
    worst, best = reading.scale or (0, 1)
    return (value - worst) / (best - worst)


def on_scale(value: float | None, reading: Reading, path: Path, place: str) -> float | None:
    """None and NaN are no score. One outside the scale is refused."""
    if value is None or math.isnan(value):
        return None
    if not -1e-9 <= (score := rescaled(value, reading)) <= 1 + 1e-9:
        worst, best = reading.scale or (0, 1)
        raise InputError(
            f"{shown(path)}, {place}: the score {value:g} is outside the scale of {worst:g} to "
            f"{best:g}. Give its scale, as with --scale 100 or --scale 1..5, or another --metric."
        )
    return min(abs(score), 1.0)


def doubts_of_scale(log: Log, reading: Reading) -> list[str]:
    """`--scale` holds for every source, also for one that it was not meant for."""
    worst, best = reading.scale or (0, 1)
    highest = max((trial.row["score"] or 0 for trial in log.trials), default=0)
    if worst == 0 and best >= 10 and 0 < highest <= 1 / best:
        return [f"no score is above 1, yet they are read as out of {best:g}. See to --scale."]
    return []
