"""Small results tables for the analyses, and the published ones."""

import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from worktrial.reports.analysis import load_analysis
from worktrial.results.columns import TRIALS
from worktrial.results.reading import Reading
from worktrial.results.sources import Loaded, load_sources

DATA = Path(os.environ.get("WORKTRIAL_DATA", "absent"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="WORKTRIAL_DATA names no folder")


def real(name):
    return load_sources([DATA / f"{name}.csv.gz"]).frame


def published(name):
    return pl.read_csv(DATA / "published" / f"{name}.csv").rows_by_key(
        "system", named=True, unique=True
    )


def trials(**columns):
    """A table as the reader gives it. A single value stands for a whole column."""
    frame = pl.DataFrame({"system": "a"} | columns, strict=False)
    frame = frame.cast({name: TRIALS[name] for name in frame.columns if name in TRIALS})
    frame = frame.with_columns(passed=pl.col("score") > 0.999)
    return pl.concat([pl.DataFrame(schema=TRIALS), frame], how="diagonal")


def on_table(name):
    """An analysis, as a function of a table that has been read."""
    return lambda frame, **options: load_analysis(name).run(Loaded(frame, []), options)


def grid(*shape):
    return np.indices(shape).reshape(len(shape), -1)


def named(found):
    return {row.system: row for row in found.systems}


def inside(value, interval):
    return interval[0] <= value <= interval[1]


def saved_as(tmp_path, text, name="results.json", **reading):
    (tmp_path / name).write_text(text)
    return load_sources([tmp_path / name], Reading(**reading))
