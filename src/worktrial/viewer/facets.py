"""The labels by which trials can be sorted into groups: tier, industry, variant, protocol."""

import polars as pl

from worktrial.core.errors import suggest
from worktrial.results.columns import TRIALS
from worktrial.viewer.catalog import Catalog
from worktrial.viewer.links import NotFound, Query

MAX_VALUES = 60
NO_VALUE = "(none)"
USUAL = ("tier", "industry", "variant", "protocol")
_IF_THEY_DIFFER = ("benchmark", "group", "occupation", "harness", "model")
# A run's own columns, which are no labels.
_NEVER = {"title", "fault_message", "system_digest", "image_digest", *TRIALS}


def facets_of(catalog: Catalog) -> dict[str, pl.Series]:
    """Each trial's value of each label that these sources have."""
    return catalog.memo.get("facets", lambda: _facets(catalog.frame) if catalog.has_trials else {})


def _facets(frame: pl.DataFrame) -> dict[str, pl.Series]:
    feedback = pl.format("feedback={}", "feedback")
    parts = [pl.col("protocol").cast(pl.String)] if "protocol" in frame.schema else []
    protocol = pl.concat_str(*parts, feedback, "limits", separator=", ", ignore_nulls=True)
    frame = frame.with_columns(protocol=protocol.replace("", None))
    own = [name for name, kind in frame.schema.items() if kind == pl.String and name not in _NEVER]
    facets = {}
    for name in dict.fromkeys((*USUAL, *_IF_THEY_DIFFER, *own)):
        if name in frame.schema and frame[name].count() and not frame[name].dtype.is_nested():
            values = frame[name].cast(pl.String).fill_null(NO_VALUE)
            if (1 if name in USUAL else 2) <= values.n_unique() <= MAX_VALUES:
                facets[name] = values
    return facets


def facet_named(catalog: Catalog, name: str) -> pl.Series:
    facets = facets_of(catalog)
    if name not in facets:
        mend = suggest(name, facets) if facets else "Give tasks labels, such as a tier."
        raise NotFound(f"These trials cannot be grouped by '{name}'. {mend}")
    return facets[name]


def chosen_trials(catalog: Catalog, query: Query) -> pl.Series | None:
    """Which trials have the `value` of the label `by`. None if the query names none."""
    if not (query.get("by") and query.get("value")):
        return None
    values = facet_named(catalog, query["by"])
    chosen = values == query["value"]
    if not chosen.any():
        mend = suggest(query["value"], values.unique())
        raise NotFound(f"No trial has the {query['by']} '{query['value']}'. {mend}")
    return chosen
