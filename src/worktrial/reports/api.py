"""The Python API for reading results. `worktrial` exports these four functions."""

import logging
import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import polars as pl

from worktrial.core.errors import InputError, suggest
from worktrial.core.text import printable
from worktrial.reports.comparison import comparison_of
from worktrial.reports.leaderboard import report_from
from worktrial.results.reading import DateOrder, Duplicates, Empty, Mark, Reading
from worktrial.results.sources import Loaded, load_sources, without_skipped

Source = str | os.PathLike[str] | pl.DataFrame
Sources = Source | Sequence[Source]

# Each is a function of the table and of the command's own options.
_ANALYSES = {
    "bayes": "analyses.bayes:bayes_of",
    "curves": "analyses.curves:curves_of",
    "horizon": "analyses.horizon:horizons_of",
    "index": "analyses.index:index_of",
    "ratings": "analyses.ratings:ratings_of",
    "stopping": "replay:replay_of",
    "value": "analyses.value:value_of",
}


def load(
    sources: Sources,
    *,
    benchmark: str | None = None,
    column: Mapping[str, str] | None = None,
    system: str | None = None,
    metric: str | None = None,
    scale: float | tuple[float, float] | None = None,
    duplicates: Duplicates | None = None,
    empty: Empty | None = None,
    decimal: Mark | None = None,
    dates: DateOrder | None = None,
) -> pl.DataFrame:
    """Run folders, logs, tables or data frames as one Polars frame of trials, or of votes.

    The options are the flags of the same names. How the sources were read is logged as warnings
    to the logger `worktrial`. Raises `InputError` for what cannot be read without guessing.
    """
    reading = Reading(
        columns=column or {},
        system=system,
        benchmark=benchmark,
        metric=metric,
        scale=(0, scale) if isinstance(scale, int | float) else scale,
        duplicates=duplicates,
        empty=empty,
        decimal=decimal,
        dates=dates,
    )
    return _loaded(sources, reading).frame


def report(
    sources: Sources, *, by: str | None = None, cluster: str | None = None
) -> dict[str, Any]:
    """What `worktrial report --json` prints."""
    return report_from(_loaded(sources), by, cluster).model_dump(mode="json")


def compare(sources: Sources, a: str, b: str, *, cluster: str | None = None) -> dict[str, Any]:
    """What `worktrial compare --json` prints."""
    return comparison_of(_loaded(sources).some_trials(), a, b, cluster).model_dump(mode="json")


def analyze(analysis: str, sources: Sources, **options: Any) -> dict[str, Any]:
    """What `worktrial analyze ANALYSIS --json` prints, with that command's `options`."""
    if analysis not in _ANALYSES:
        raise InputError(f"there is no analysis '{analysis}'. {suggest(analysis, _ANALYSES)}")
    name, _, function = _ANALYSES[analysis].partition(":")
    module = import_module(f"worktrial.reports.{name}")
    loaded = _loaded(sources, more_numbers=[module.ASSISTED] if analysis == "value" else [])
    if analysis in ("ratings", "value"):
        from worktrial.reports.analyses.reviewed import votes_of, with_review_times

        frame = votes_of(loaded) if analysis == "ratings" else with_review_times(loaded)
    elif analysis == "index":
        frame = loaded.trials_and_totals()
    else:
        frame = without_skipped(loaded.some_trials())[0]
    return dict(getattr(module, function)(frame, **options).model_dump(mode="json"))


def _loaded(
    sources: Sources, reading: Reading | None = None, more_numbers: Sequence[str] = ()
) -> Loaded:
    several = [sources] if isinstance(sources, str | os.PathLike | pl.DataFrame) else sources
    given = [each if isinstance(each, pl.DataFrame) else Path(each) for each in several]
    loaded = load_sources(given, reading, more_numbers)
    for notice in loaded.notices:
        logging.getLogger("worktrial").warning(printable(notice))
    return loaded
