"""The completeness signal: how many of Evaluation Cards' 28 fields of a benchmark are filled."""

from collections.abc import Iterable, Sequence

import polars as pl

from worktrial.core.errors import first_few
from worktrial.core.records import Record
from worktrial.core.units import plural
from worktrial.reports.card.entries import Entry
from worktrial.reports.standings import BASELINES
from worktrial.results.about import About
from worktrial.results.columns import TASK

_WHOLE = (
    *("name", "overview", "data_type", "domains", "languages", "similar_benchmarks", "resources"),
    *("goal", "audience", "tasks", "limitations", "out_of_scope_uses"),
    *("methods", "metrics", "calculation", "interpretation", "baseline_results", "validation"),
    *("privacy_and_anonymity", "data_licensing", "consent_procedures"),
    "compliance_with_regulations",
    *("source_type", "organization", "relationship", "lifecycle_status", "preregistration_url"),
)
_QUARTERS = ("source", "size", "format", "annotation")  # Together, the field `data`.
FIELDS = len(_WHOLE) + 1


class Completeness(Record):
    score: float
    fields: dict[str, str]  # Those that are filled.
    empty: list[str]


def completeness(frame: pl.DataFrame, entries: Sequence[Entry], about: About) -> Completeness:
    told = _from_results(frame, entries) | about.model_dump(exclude_none=True)
    filled = {name: told[name] for name in (*_WHOLE, *_QUARTERS) if told.get(name)}
    points = sum(0.25 if name in _QUARTERS else 1 for name in filled)
    empty = [name for name in (*_WHOLE, *_QUARTERS) if name not in filled]
    return Completeness(score=points / FIELDS, fields=filled, empty=empty)


def _from_results(frame: pl.DataFrame, entries: Sequence[Entry]) -> dict[str, str | None]:
    protocols = [entry.protocol for entry in entries]
    tasks = frame.drop_nulls("task").n_unique(TASK)
    baselines = [e for e in entries if e.protocol.harness in BASELINES and e.score is not None]
    return {
        "name": _listed(entry.benchmark or entry.protocol.dataset for entry in entries),
        "domains": _listed(frame.get_column("industry", default=pl.Series()).unique()),
        "metrics": _listed(c.metric for c in protocols),
        "calculation": "The mean of task means, without missing trials." if tasks else None,
        "baseline_results": _listed(f"{entry.system} {entry.score:.2f}" for entry in baselines),
        "size": plural(tasks, "task") if tasks else None,
        "source_type": _listed(c.source_type for c in protocols),
        "organization": _listed(c.organization for c in protocols),
        "relationship": _listed(c.relationship for c in protocols),
    }


def _listed(values: Iterable[str | None]) -> str | None:
    return first_few(sorted(set(filter(None, values))), 13) or None
