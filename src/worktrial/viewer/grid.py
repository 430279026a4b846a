"""The grid of tasks by systems, a page of each at a time."""

import csv
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import polars as pl

from worktrial.core.records import PASS_MARK
from worktrial.reports.standings import IS_BASELINE
from worktrial.reports.tally import Tally, numbered
from worktrial.stats.arrays import Floats, Ints
from worktrial.stats.instability import instability
from worktrial.viewer.catalog import Catalog, TrialRow
from worktrial.viewer.links import Page, Query, link, number_in
from worktrial.viewer.scope import Scope, scope_of

TASKS_A_PAGE, SYSTEMS_A_PAGE = 50, 36
ROOMY = 8  # Up to this many systems, a cell has room for its repeats.
SORTS = {
    "name": "By name",
    "hardest": "Hardest first",
    "easiest": "Easiest first",
    "disputed": "Most disputed first",
}
SHOWS = {
    "all": "All tasks",
    "differing": "Where systems differ",
    "unsolved": "Never passed",
    "flaky": "Unstable beyond chance",
    "varying": "Where repeats differ",
    "missing": "With missing trials",
}
_FILTERS = ("q", "systems", "show", "sort", "best", "worst")


@dataclass(frozen=True)
class Cell:
    trials: list[TrialRow]

    @property
    def graded(self) -> list[float]:
        return [trial.score for trial in self.trials if trial.score is not None]

    @property
    def score(self) -> float | None:
        return sum(scores) / len(scores) if (scores := self.graded) else None

    @property
    def has_missing(self) -> bool:
        return any(trial.outcome == "missing" for trial in self.trials)

    @property
    def url(self) -> str:
        one = self.trials[0]
        if len(self.trials) == 1:
            return one.url
        return link("/trials", task=one.task, benchmark=one.benchmark, system=one.system)


@dataclass(frozen=True)
class Line:
    first: TrialRow  # For the task's name.
    title: str | None
    mean: float | None
    systems: int  # That the mean is over.
    cells: list[Cell | None]


@dataclass(frozen=True)
class _Selection:
    tasks: Ints
    means: Floats
    systems_on: Ints
    rows: Any  # Which trials are shown.
    task_count: int  # Before they were filtered.


def grid_page(
    catalog: Catalog, query: Query, tasks: int = TASKS_A_PAGE, systems: int = SYSTEMS_A_PAGE
) -> dict[str, Any]:
    scope = scope_of(catalog, query)
    names, unknown = _named(list(scope.standings), query.get("systems", ""))
    key = ("grid", *(query.get(name) for name in _FILTERS))
    selection = scope.remembered(key, lambda: _select(scope, query, names))
    page = Page(len(selection.tasks), tasks, number_in(query, "page"))
    columns = Page(len(names), systems, number_in(query, "columns"))
    shown = names[columns.part]
    return {
        "lines": _lines(catalog, selection, selection.tasks[page.part], shown),
        "systems": [scope.standings[name] for name in shown],
        "unknown": unknown,
        "names": list(scope.standings),
        "page": page,
        "columns": columns,
        "roomy": len(shown) <= ROOMY,
        "task_count": selection.task_count,
        "benchmarks": "benchmark" in catalog.facets,
        "sorts": SORTS,
        "shows": SHOWS,
    }


def _named(systems: list[str], asked: str) -> tuple[list[str], list[str]]:
    """Those that are asked for by their whole names, and the names that none has.

    Names are parted by commas, as in CSV, and * stands for any text.
    """
    (words,) = csv.reader([" ".join(asked.splitlines())], skipinitialspace=True)
    words = [asked] if asked in systems else [word.strip() for word in words if word.strip()]
    found = {word: _fitting(systems, word) for word in words}
    chosen = set().union(*found.values())
    unknown = [word for word, names in found.items() if not names]
    return [name for name in systems if name in chosen or not words], unknown


def _fitting(systems: list[str], word: str) -> list[str]:
    if word in systems:
        return [word]
    pattern = re.sub(r"[?[]", r"[\g<0>]", word.casefold())  # Only the star is special.
    return [name for name in systems if fnmatchcase(name.casefold(), pattern)]


def _select(scope: Scope, query: Query, names: Sequence[str]) -> _Selection:
    catalog = scope.catalog
    tally, count = catalog.tally, catalog.tally.task_count
    within = np.full(catalog.frame.height, True) if scope.kept is None else scope.kept.to_numpy()

    def trials_of(systems: Sequence[str]) -> Any:
        return within & np.isin(tally.system_of_row, list(map(catalog.system_number, systems)))

    # A control is shown, but has no say in how hard a task is.
    shown = trials_of(names)
    rows = trials_of([name for name in names if not scope.standings[name].control] or names)
    scores = tally.scores if rows.all() else tally.amounts("score", pl.Series(rows))
    known = scores.counts > 0

    def by_task(values: Any) -> Any:
        return np.bincount(tally.task[known], values[known], count)

    systems_on = by_task(np.ones(len(known)))
    with np.errstate(invalid="ignore"):
        means = by_task(scores.means) / systems_on
        spread = by_task(scores.means**2) / systems_on - means**2
    score = catalog.frame["score"].to_numpy()
    shows = {
        "differing": lambda: spread > 1e-12,
        "unsolved": lambda: ~_any_on(tally, rows & (score > PASS_MARK)) & (systems_on > 0),
        "flaky": lambda: _unstable(catalog, rows & ~np.isnan(score)),
        "varying": lambda: by_task(scores.variances) > 1e-12,
        "missing": lambda: _any_on(tally, shown & (catalog.outcomes == "missing").to_numpy()),
    }
    kept = _any_on(tally, shown) & shows.get(query.get("show", ""), lambda: True)()
    if text := query.get("q", "").strip():
        kept &= tasks_matching(catalog, text)
    key = {"hardest": means, "easiest": -means, "disputed": -spread}.get(query.get("sort", ""))
    if system := query.get("best") or query.get("worst"):
        key, cells = np.full(count, np.nan), tally.cells_of(catalog.system_number(system))
        own = tally.amounts("score", pl.Series(within)).means[cells]
        key[tally.task[cells]] = own * (-1 if query.get("best") else 1)
    order = _names(catalog)["order"].to_numpy()
    if key is not None:
        order = order[np.argsort(key[order].round(12), kind="stable")]
    return _Selection(
        order[kept[order]], means, systems_on, shown, int(_any_on(tally, within).sum())
    )


def _any_on(tally: Tally, rows: Any) -> Any:
    """For each task, whether any of these trials is of it."""
    return np.bincount(tally.task_of_row[rows], minlength=tally.task_count) > 0


def _unstable(catalog: Catalog, rows: Any) -> Any:
    """By the test of `analyze tasks`, and so without the baselines."""
    tally, frame = catalog.tally, catalog.frame
    rows = rows & ~frame.select(IS_BASELINE).to_series().to_numpy()
    trials = [frame["score"].to_numpy(), tally.task_of_row, tally.system_of_row]
    trials += [numbered(frame["variant"]), numbered(frame["benchmark"])]
    return instability(tally.task_count, *(each[rows] for each in trials)).unstable


def tasks_matching(catalog: Catalog, text: str) -> Any:
    """For each task by its number, whether its names hold the text."""
    return _names(catalog)["words"].str.contains(text.lower(), literal=True).to_numpy()


def _names(catalog: Catalog) -> pl.DataFrame:
    """A row a task, by number. The column `order` lists their numbers by name."""

    def work() -> pl.DataFrame:
        columns = [name for name in ("benchmark", "task", "title") if name in catalog.frame.schema]
        tasks = catalog.frame.select(columns, number=catalog.tally.task_of_row)
        words = pl.concat_str(pl.col(columns).cast(pl.String), separator="\n", ignore_nulls=True)
        order = pl.arg_sort_by("benchmark", "task", "number")
        return (
            tasks.unique("number")
            .sort("number")
            .select(order=order, words=words.str.to_lowercase())
        )

    return catalog.memo.get("task names", work)


def _lines(catalog: Catalog, selection: _Selection, tasks: Ints, names: list[str]) -> list[Line]:
    if not len(tasks):
        return []
    tally = catalog.tally
    firsts = catalog.trials([catalog.rows_of_task(task)[0] for task in tasks])
    rows = np.concatenate([catalog.rows_of_task(task) for task in tasks])
    rows = rows[np.isin(tally.system_of_row[rows], [catalog.system_number(n) for n in names])]
    rows = rows[selection.rows[rows]]
    found: dict[tuple[int, str], list[TrialRow]] = defaultdict(list)
    for task, trial in zip(tally.task_of_row[rows].tolist(), catalog.trials(rows), strict=True):
        found[task, trial.system].append(trial)
    return [
        Line(
            first=first,
            title=catalog.label(first.row, "title"),
            mean=float(selection.means[task]) if selection.systems_on[task] else None,
            systems=int(selection.systems_on[task]),
            cells=[Cell(found[task, name]) if (task, name) in found else None for name in names],
        )
        for task, first in zip(tasks.tolist(), firsts, strict=True)
    ]
