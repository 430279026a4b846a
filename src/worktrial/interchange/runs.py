"""A run's trials as rows of the results table."""

from collections.abc import Sequence

import polars as pl

from worktrial.interchange.columns import SUBMISSIONS, TRIALS
from worktrial.store.results import TrialResult


def frame_of(results: Sequence[TrialResult]) -> pl.DataFrame:
    """Each label of a task becomes a column."""
    rows = []
    for result in results:
        row = result.model_dump(exclude={"rewards"})
        row["limits"] = " ".join(f"{key}={value:.15g}" for key, value in result.limits.items())
        labels = {
            name: value if name == "human_minutes" else str(value)
            for name, value in row.pop("labels").items()
        }
        rows.append(labels | row | {"variant": labels.get("variant")})
    others = {name: pl.String for row in rows for name in row if name not in TRIALS}
    return pl.DataFrame(rows, schema={**TRIALS, **others, "submissions": SUBMISSIONS})
