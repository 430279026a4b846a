"""Lists of trials, a search of their trajectories, and two systems side by side."""

import re
import time
from dataclasses import dataclass
from itertools import islice
from typing import Any

import polars as pl

from worktrial.core.errors import InputError
from worktrial.core.records import PASS_MARK
from worktrial.reports.comparison import Comparison, TaskGap, comparison_of
from worktrial.reports.standings import BASELINES
from worktrial.stats.arrays import Ints
from worktrial.viewer.catalog import OUTCOMES, Catalog, TrialRow
from worktrial.viewer.grid import tasks_matching
from worktrial.viewer.links import Page, Query, number_in
from worktrial.viewer.timeline import NumberedStep
from worktrial.viewer.trial_details import TrialDetails, details_of

ROWS_A_PAGE, GAPS_A_PAGE = 50, 20
_FILTERS = ("system", "task", "benchmark", "q", "by", "value")
_SORTABLE = ("task", "system", "score", "tokens", "cost_usd", "seconds")
HITS_A_PAGE, SECONDS_A_PAGE = 25, 2.0
_EXCERPTS, _AROUND = 3, 90


def trials_page(catalog: Catalog, query: Query) -> dict[str, Any]:
    key = ("trials", *(query.get(name) for name in (*_FILTERS, "outcome", "sort")))
    rows, counts = catalog.memo.get(key, lambda: _select(catalog, query))
    page = Page(len(rows), ROWS_A_PAGE, number_in(query, "page"))
    trials = catalog.trials(rows[page.part])
    system, first = query.get("system"), trials[0] if trials and query.get("task") else None
    return {
        "trials": trials,
        "reasons": {trial.row: shortfall_of(catalog, trial) for trial in trials},
        "page": page,
        "counts": counts,
        "benchmarks": "benchmark" in catalog.facets,
        "standing": next((s for s in catalog.board.systems if s.system == system), None),
        "title": first and catalog.label(first.row, "title"),
        "instruction": first and details_of(catalog, first).detail.instruction,
    }


def matching_trials(catalog: Catalog, query: Query) -> pl.DataFrame:
    """With each one's `row` and `outcome`. Those that want attention come first."""
    if system := query.get("system"):
        catalog.system_number(system)
    frame = catalog.memo.get("in order", lambda: _in_order(catalog))
    wanted: list[Any] = [
        pl.col(name) == query[name] for name in ("system", "task", "benchmark") if query.get(name)
    ]
    if text := query.get("q", "").strip():
        wanted.append(tasks_matching(catalog, text)[frame["task_number"].to_numpy()])
    if (chosen := catalog.chosen_trials(query)) is not None:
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


def compare_page(catalog: Catalog, query: Query) -> dict[str, Any]:
    contestants_first = sorted(catalog.board.systems, key=lambda s: s.harness in BASELINES)
    scored = [s.system for s in contestants_first if s.score is not None]
    a = query.get("a") or next((name for name in scored if name != query.get("b")), None)
    b = query.get("b") or next((name for name in scored if name != a), None)
    if not (a and b):
        problem = "Comparing takes two systems with scores. Add an agent, or view two runs at once."
        return {"a": a, "b": b, "problem": problem}
    try:
        found, gaps = catalog.memo.get(("compare", a, b), lambda: _compared(catalog, a, b))
    except InputError as error:
        return {"a": a, "b": b, "problem": str(error)}
    page = Page(max(found.a_better, found.b_better), GAPS_A_PAGE, number_in(query, "page"))
    standings = {standing.system: standing for standing in catalog.board.systems}
    ends = (*found.interval, *(found.interval_these_tasks or ()))
    return {
        "a": found.system_a,
        "b": found.system_b,
        "problem": None,
        "found": found,
        "pair": (standings[found.system_a], standings[found.system_b]),
        "reach": next(r for r in (0.05, 0.1, 0.25, 0.5, 1) if r >= min(max(map(abs, ends)), 1)),
        "gaps": {side: tasks[page.part] for side, tasks in gaps.items()},
        "page": page,
    }


def _compared(catalog: Catalog, a: str, b: str) -> tuple[Comparison, dict[str, list[TaskGap]]]:
    """With the tasks on which each is better, from the largest gap."""
    found = comparison_of(catalog.frame, a, b, catalog.board.cluster)
    for_a, for_b = found.differing_tasks[: found.a_better], found.differing_tasks[found.a_better :]
    return found, {"a": for_a, "b": sorted(for_b, key=lambda gap: gap.difference)}


@dataclass(frozen=True)
class Hit:
    trial: TrialRow
    steps: int
    excerpts: list[tuple[NumberedStep, str]]


def search_page(catalog: Catalog, query: Query) -> dict[str, Any]:
    """There is no index: each page reads on from where the last one stopped."""
    text = query.get("q", "").strip()
    key = ("searched", query.get("system"), query.get("outcome"))
    rows = catalog.memo.get(key, lambda: _searchable(catalog, query))
    start = end = min(number_in(query, "from", 0), len(rows))
    hits: list[Hit] = []
    unread, deadline = 0, time.monotonic() + SECONDS_A_PAGE
    while text and end < len(rows) and len(hits) < HITS_A_PAGE and time.monotonic() < deadline:
        details = TrialDetails(catalog, *catalog.trials([rows[end]]))
        end, unread = end + 1, unread + bool(details.damage)
        if found := list(details.timeline.matching(text)):
            excerpts = [(one, _excerpt(one.text, text)) for one in islice(found, _EXCERPTS)]
            hits.append(Hit(details.trial, len(found), excerpts))
    return {
        "text": text,
        "hits": hits,
        "start": start,
        "end": end,
        "total": len(rows),
        "unread": unread,
        "outcomes": [outcome for outcome in OUTCOMES if catalog.counts[outcome]],
    }


def _searchable(catalog: Catalog, query: Query) -> Ints:
    trials = matching_trials(catalog, {"system": query.get("system", "")})
    if query.get("outcome") in OUTCOMES:
        trials = trials.filter(outcome=query["outcome"])
    rows = trials["row"].sort().to_numpy()  # An order that a live run does not change.
    return rows[rows < len(catalog.loaded.evidence)]


def _excerpt(text: str, wanted: str) -> str:
    match = re.search(re.escape(wanted), text, re.IGNORECASE)
    start, end = match.span() if match else (0, 0)
    start, end = max(start - _AROUND, 0), end + _AROUND
    return "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))
