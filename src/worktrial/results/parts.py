"""Splits loaded results into their reports: one system on one benchmark, from one source."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from worktrial.core.conditions import Conditions
from worktrial.results.origin import Origin
from worktrial.results.run_origins import grouped_by_origin
from worktrial.results.sources import Loaded

TABLE = "a table"


@dataclass(frozen=True)
class Part:
    origin: Origin
    rows: list[int]  # Of the loaded frame. There are none if the source has only a total.
    identities: list[str] | None = None  # Of those trials, unless they are a table's.
    system_key: str | None = None
    setup_key: str | None = None


def parts_of(loaded: Loaded) -> list[Part]:
    return [*_of_runs(loaded), *_of_logs(loaded), *_of_tables(loaded)]


def _of_runs(loaded: Loaded) -> list[Part]:
    parts, ids = [], {run.path: run.id for run in loaded.from_runs.runs}
    for origin, rows in grouped_by_origin(loaded.from_runs):
        own = loaded.from_runs.rows[rows, ["trial", "system_digest"]]
        identities = [f"{ids[origin.path]}/{trial}" for trial in own["trial"]]
        parts.append(Part(origin, rows, identities, own["system_digest"][0]))
    return parts


def _of_logs(loaded: Loaded) -> list[Part]:
    parts = {id(origin): Part(origin, []) for origin in loaded.from_logs}
    for row, (log, identity) in enumerate(loaded.logged, len(loaded.from_runs)):
        part = parts.get(id(log.origin))
        if part is None or part.identities is None:
            part = parts[id(log.origin)] = Part(log.origin, [], [], log.system_key, log.setup_key)
        assert part.identities is not None
        part.rows.append(row)
        part.identities.append(identity)
    return list(parts.values())


def _of_tables(loaded: Loaded) -> list[Part]:
    """A table discloses what its columns hold."""
    rows = loaded.trials().with_row_index("__row")[len(loaded.evidence) :]
    rows = rows.with_columns(user=pl.col("user_model"))
    labels = ("harness", "harness_version", "model", "user", "feedback")
    told = [name for name in labels if rows[name].count()]
    groups = rows.group_by("system", "benchmark", maintain_order=True).agg(
        "__row",
        *(pl.col(name).drop_nulls().unique().sort().str.join(", ") for name in told),
        tasks=pl.col("task").drop_nulls().n_unique(),
        repeats=pl.col("repeat").filter(pl.col("task").is_not_null()).max(),
    )
    return [
        Part(
            Origin(
                TABLE,
                Path(),
                group["system"],
                group["benchmark"],
                Conditions(**{name: group[name] or None for name in (*told, "tasks", "repeats")}),
            ),
            group["__row"],
        )
        for group in groups.iter_rows(named=True)
    ]
