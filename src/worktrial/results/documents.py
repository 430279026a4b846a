"""The rows in one JSON document: the results of a tool that a plugin knows, or any one list."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from worktrial.core import registry
from worktrial.core.errors import first_few
from worktrial.core.units import plural
from worktrial.files.errors import BadFile
from worktrial.files.jsontext import keys_with_rows

Rows = list[dict[str, Any]]


class ToolsTable(NamedTuple):
    """What a `worktrial.tables` entry point names: a tool whose JSON has a list of `results`."""

    tool: str
    keys: set[str]  # That each of its results has, by which they are known.
    read: Callable[[list[Any], Path], Rows]


def rows_in(document: dict[str, Any], path: Path) -> tuple[list[Any], list[str]]:
    """The rows, and what to say about how they were read."""
    results = document.get("results")
    results = results.get("results") if isinstance(results, dict) else results
    first = results[0] if isinstance(results, list) and results else None
    if isinstance(results, list) and isinstance(first, dict):
        for table in registry.load_all("table").values():
            if table.keys <= first.keys():
                rows = table.read(results, path)
                return rows, _told(table.tool, rows)
    if len(lists := keys_with_rows(document)) != 1:
        raise BadFile(
            f"is one JSON object, with {first_few(list(map(repr, document)), 8) or 'no keys'}, and "
            "no table. Give a list of objects or one object on each line, with one for each trial"
        )
    return document[lists[0]], [f"took the list '{lists[0]}' for the table."]


def _told(tool: str, rows: Rows) -> list[str]:
    errors = sum(row["fault"] is not None for row in rows)
    counted = f" Its own figure counts {plural(errors, 'error')} as 0, and ours as missing."
    return [f"read as the results of {tool}.{counted if errors else ''}"]
