"""Lists of trials."""

from typing import Any

import polars as pl

from worktrial.core.errors import InputError
from worktrial.core.records import PASS_MARK
from worktrial.stats.arrays import Ints
from worktrial.viewer.catalog import OUTCOMES, Catalog, TrialRow
from worktrial.viewer.grid import tasks_matching
from worktrial.viewer.links import Page, Query, number_in
from worktrial.viewer.scope import scope_of
from worktrial.viewer.trial_details import details_of

ROWS_A_PAGE = 50
_FILTERS = ("system", "task", "benchmark", "q", "by", "value")
_SORTABLE = ("task", "system", "score", "tokens", "cost_usd", "seconds")


def trials_page(catalog: Catalog, query: Query) -> dict[str, Any]:
    key = ("trials", *(query.get(name) for name in (*_FILTERS, "outcome", "sort")))
    rows, counts = catalog.memo.get(key, lambda: _select(catalog, query))
    page = Page(len(rows), ROWS_A_PAGE, number_in(query, "page"))
    trials = catalog.trials(rows[page.part])
    system, first = query.get("system"), trials[0] if trials and query.get("task") else None
    standings = scope_of(catalog, query).standings if system and not query.get("task") else {}
    return {
        "trials": trials,
        "reasons": {trial.row: shortfall_of(catalog, trial) for trial in trials},
        "page": page,
        "counts": counts,
        "benchmarks": "benchmark" in catalog.facets,
        "standing": standings.get(system or ""),
        "agents": sum(not standing.control for standing in standings.values()),
        "title": first and catalog.label(first.row, "title"),
        "instruction": first and details_of(catalog, first).detail.instruction,
    }


def matching_trials(catalog: Catalog, query: Query) -> pl.DataFrame:
    """With each one's `row` and `outcome`. Those that want attention come first."""
    if system := query.get("system"):
        catalog.system_number(system)
    frame = catalog.memo.get("in order", lambda: _in_order(catalog))
    wanted: list[Any] = [
        pl.col(name) == query[name] for name in ("system", "task") if query.get(name)
    ]
    if text := query.get("q", "").strip():
        wanted.append(tasks_matching(catalog, text)[frame["task_number"].to_numpy()])
    if (chosen := scope_of(catalog, query).kept) is not None:
        wanted.append(chosen[frame["row"]])
    return frame.filter(*wanted) if wanted else frame


def _in_order(catalog: Catalog) -> pl.DataFrame:
    columns = ("benchmark", "repeat", *_SORTABLE, catalog.outcomes)
    frame = catalog.frame.select(*columns, task_number=catalog.tally.task_of_row)
    return frame.with_row_index("row").sort(
        "outcome", "benchmark", "task", "system", "repeat", "row"
    )


def _select(catalog: Catalog, query: Query) -> tuple[Ints, dict[str, int]]:
    frame = matching_trials(catalog, query)
    counts = dict(frame["outcome"].value_counts().sort("outcome").rows())
    if query.get("outcome") in OUTCOMES:
        frame = frame.filter(outcome=query["outcome"])
    sort = query.get("sort", "")
    if (column := sort.removeprefix("-")) in _SORTABLE:
        frame = frame.select("row", column)
        frame = frame.sort(column, descending=sort != column, nulls_last=True, maintain_order=True)
    return frame["row"].to_numpy(), counts


def shortfall_of(catalog: Catalog, trial: TrialRow) -> str | None:
    """The first thing that went wrong. Only a run can tell it without a whole log being read."""
    stored = catalog.stored(trial.row)
    if stored is None or trial.outcome not in ("partial", "failed"):
        return catalog.label(trial.row, "fault_message") or None
    try:
        grades = stored.run.trial(stored.record).grades.all()
    except InputError as error:
        return str(error)
    checks = grades[-1].checks if grades else ()
    return next((f"{c.name}: {c.reason}" for c in checks if (c.score or 0) <= PASS_MARK), None)
