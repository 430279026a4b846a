"""The Python API for reading results. `worktrial` exports these four functions."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from worktrial.core.text import printable
from worktrial.reports.analysis import load_analysis
from worktrial.reports.comparison import comparison_of
from worktrial.reports.leaderboard import report_from
from worktrial.results.reading import DateOrder, Duplicates, Empty, Mark, Reading
from worktrial.results.sources import Loaded, load_sources

Source = str | os.PathLike[str] | pl.DataFrame
Sources = Source | Sequence[Source]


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
    found = load_analysis(analysis)
    results = _loaded(sources, more_numbers=found.numbers)
    return dict(found.run(results, options).model_dump(mode="json"))


def _loaded(
    sources: Sources, reading: Reading | None = None, more_numbers: Sequence[str] = ()
) -> Loaded:
    several = [sources] if isinstance(sources, str | os.PathLike | pl.DataFrame) else sources
    given = [each if isinstance(each, pl.DataFrame) else Path(each) for each in several]
    loaded = load_sources(given, reading, more_numbers)
    for notice in loaded.notices:
        logging.getLogger("worktrial").warning(printable(notice))
    return loaded
