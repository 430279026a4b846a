"""A search of the trials' trajectories."""

import re
import time
from dataclasses import dataclass
from itertools import islice
from typing import Any

from worktrial.stats.arrays import Ints
from worktrial.viewer.catalog import OUTCOMES, Catalog, TrialRow
from worktrial.viewer.links import Query, number_in
from worktrial.viewer.listing import matching_trials
from worktrial.viewer.scope import scope_keys, scope_of
from worktrial.viewer.timeline import NumberedStep
from worktrial.viewer.trial_details import TrialDetails

HITS_A_PAGE, SECONDS_A_PAGE = 25, 2.0
_EXCERPTS, _AROUND = 3, 90


@dataclass(frozen=True)
class Hit:
    trial: TrialRow
    steps: int
    excerpts: list[tuple[NumberedStep, str]]


def search_page(catalog: Catalog, query: Query) -> dict[str, Any]:
    """There is no index: each page reads on from where the last one stopped."""
    text = query.get("q", "").strip()
    key = ("searched", query.get("system"), query.get("outcome"))
    rows = scope_of(catalog, query).remembered(key, lambda: _searchable(catalog, query))
    start = end = min(number_in(query, "from", 0), len(rows))
    hits: list[Hit] = []
    damaged, stepless, deadline = 0, 0, time.monotonic() + SECONDS_A_PAGE
    while text and end < len(rows) and len(hits) < HITS_A_PAGE and time.monotonic() < deadline:
        details = TrialDetails(catalog, *catalog.trials([rows[end]]))
        end += 1
        damaged += bool(details.damage)
        stepless += not (details.damage or details.timeline.moments)
        if found := list(details.timeline.matching(text)):
            excerpts = [(one, _excerpt(one.text, text)) for one in islice(found, _EXCERPTS)]
            hits.append(Hit(details.trial, len(found), excerpts))
    return {
        "text": text,
        "hits": hits,
        "start": start,
        "end": end,
        "total": len(rows),
        "read": end - start - damaged - stepless,
        "damaged": damaged,
        "stepless": stepless,
        "outcomes": [outcome for outcome in OUTCOMES if catalog.counts[outcome]],
    }


def _searchable(catalog: Catalog, query: Query) -> Ints:
    trials = matching_trials(catalog, {"system": query.get("system", ""), **scope_keys(query)})
    if query.get("outcome") in OUTCOMES:
        trials = trials.filter(outcome=query["outcome"])
    rows = trials["row"].sort().to_numpy()  # An order that a live run does not change.
    return rows[rows < len(catalog.loaded.evidence)]


def _excerpt(text: str, wanted: str) -> str:
    match = re.search(re.escape(wanted), text, re.IGNORECASE)
    start, end = match.span() if match else (0, 0)
    start, end = max(start - _AROUND, 0), end + _AROUND
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))
