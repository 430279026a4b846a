"""Two systems side by side."""

from typing import Any

from worktrial.core.errors import InputError
from worktrial.reports.answer import why_ranks_overlap
from worktrial.reports.comparison import Comparison, TaskGap, comparison_of
from worktrial.reports.figures import ranks
from worktrial.reports.standings import contestants_among
from worktrial.viewer.catalog import Catalog
from worktrial.viewer.links import Page, Query, number_in
from worktrial.viewer.scope import Scope, scope_of

GAPS_A_PAGE = 20


def compare_page(catalog: Catalog, query: Query) -> dict[str, Any]:
    scope = scope_of(catalog, query)
    scored = [name for name, standing in scope.standings.items() if standing.score is not None]
    a = query.get("a") or next((name for name in scored if name != query.get("b")), None)
    b = query.get("b") or next((name for name in scored if name != a), None)
    asked = {"a": a, "b": b, "systems": list(scope.standings)}
    if not (a and b):
        problem = "Comparing takes two systems with scores. Add an agent, or view two runs at once."
        return asked | {"problem": problem}
    if absent := sorted({a, b}.intersection(catalog.systems) - scope.standings.keys()):
        return asked | {"problem": f"No trial in this group is of {absent[0]}. Choose another."}
    try:
        found, gaps = scope.remembered(("compare", a, b), lambda: _compared(scope, a, b))
    except InputError as error:
        return asked | {"problem": str(error)}
    page = Page(max(found.a_better, found.b_better), GAPS_A_PAGE, number_in(query, "page"))
    ends = (*found.interval, *(found.interval_these_tasks or ()))
    return asked | {
        "a": found.system_a,
        "b": found.system_b,
        "problem": None,
        "found": found,
        "overall": scope.standings,
        "on_ranks": _on_ranks(scope, found),
        "reach": next(r for r in (0.05, 0.1, 0.25, 0.5, 1) if r >= min(max(map(abs, ends)), 1)),
        "gaps": {side: tasks[page.part] for side, tasks in gaps.items()},
        "page": page,
    }


def _compared(scope: Scope, a: str, b: str) -> tuple[Comparison, dict[str, list[TaskGap]]]:
    """With the tasks on which each is better, from the largest gap."""
    found = comparison_of(scope.frame, a, b, scope.board.cluster)
    for_a, for_b = found.differing_tasks[: found.a_better], found.differing_tasks[found.a_better :]
    return found, {"a": for_a, "b": sorted(for_b, key=lambda gap: gap.difference)}


def _on_ranks(scope: Scope, found: Comparison) -> str | None:
    """Why the leaderboard seems to say otherwise, if it does."""
    pair = [scope.standings[name] for name in (found.system_a, found.system_b)]
    ahead, behind = pair if found.difference >= 0 else pair[::-1]
    if not ((upper := ahead.agent_rank_interval) and (lower := behind.agent_rank_interval)):
        return None
    ranked = (
        f"The leaderboard ranks {ahead.system} {ranks(upper)} and {behind.system} {ranks(lower)}"
    )
    is_apart = upper[1] < lower[0]
    if found.verdict == "undecided" and (is_apart or lower[1] < upper[0]):
        return (
            f"{ranked}. Its test is another, on all of each one's tasks, so this is a close call."
        )
    if found.verdict == "undecided" or is_apart:
        return None
    agents = len(contestants_among(scope.board.systems))
    why = why_ranks_overlap(ahead, behind, found.tasks, agents)
    return f"{ranked}, which leaves their order open: {why}."
