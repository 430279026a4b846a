"""Reads either side of the gate."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from worktrial.results.reading import Reading
from worktrial.results.sources import Loaded, load_sources


def load_side(sources: Sequence[Path | pl.DataFrame], reading: Reading | None = None) -> Loaded:
    """Each side is read by itself, so that systems of one name are never pooled."""
    return load_sources(sources, reading)
