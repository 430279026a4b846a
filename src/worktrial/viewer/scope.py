"""The trials that a page is about: all of them, or one group's. All its figures come from these."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import TypeVar

import polars as pl

from worktrial.core.errors import suggest
from worktrial.reports.card.questions import Answer, four_answers
from worktrial.reports.leaderboard import Leaderboard, report_from
from worktrial.reports.standings import Standing, controls_last
from worktrial.results.parts import parts_of
from worktrial.viewer.catalog import Catalog
from worktrial.viewer.links import NotFound, Query

T = TypeVar("T")


def scope_keys(query: Query) -> dict[str, str]:
    """The part of a query that chooses a group, which links to other pages carry on."""
    keys = ["benchmark", *["by", "value"] * bool(query.get("by") and query.get("value"))]
    return {key: query[key] for key in keys if query.get(key)}


def scope_of(catalog: Catalog, query: Query) -> "Scope":
    keys = scope_keys(query)
    return catalog.memo.get(("scope", *keys.items()), lambda: Scope(catalog, keys))


class Scope:
    def __init__(self, catalog: Catalog, keys: Query) -> None:
        self.catalog, self.keys = catalog, keys
        self.kept = catalog.chosen_trials(keys)  # None for every row.
        if name := keys.get("benchmark"):
            benchmarks = catalog.frame["benchmark"]
            own = benchmarks.eq_missing(name)
            if not own.any():
                mend = suggest(name, benchmarks.drop_nulls().unique())
                raise NotFound(f"No trial is of the benchmark '{name}'. {mend}")
            self.kept = own if self.kept is None else own & self.kept
            if not self.kept.any():
                raise NotFound(f"No trial of '{name}' has the {keys['by']} '{keys['value']}'.")

    def remembered(self, key: Hashable, work: Callable[[], T]) -> T:
        return self.catalog.memo.get((key, *self.keys.items()), work)

    @cached_property
    def frame(self) -> pl.DataFrame:
        return self.catalog.frame if self.kept is None else self.catalog.frame.filter(self.kept)

    @cached_property
    def board(self) -> Leaderboard:
        whole = self.catalog.board
        if self.kept is None:
            return whole
        return report_from(self.catalog.loaded, cluster=whole.cluster, kept=self.kept)

    @cached_property
    def standings(self) -> dict[str, Standing]:
        """By name, the best first and the controls last."""
        return {standing.system: standing for standing in controls_last(self.board.systems)}

    @cached_property
    def questions(self) -> list[Answer]:
        loaded = self.catalog.loaded
        parts = self.catalog.memo.get("parts", lambda: parts_of(loaded))
        # The page's own answer says who is best, and there must be only one.
        return four_answers(loaded, self.board, parts, self.kept, names_the_best=False)
