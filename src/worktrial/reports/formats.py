"""CSV and JSON, in which a name from a source stays text, and is never a formula."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import polars as pl

from worktrial.core.text import printable
from worktrial.reports.leaderboard import Leaderboard
from worktrial.reports.standings import Standing
from worktrial.results.checks import checks_in
from worktrial.results.sources import Loaded

_ALWAYS = ("trial", "task", "score", "passed", "stop", "fault", "tokens", "cost_usd", "seconds")
_FORMULA = r"^(\s*[=+\-@])"


def csv_of(frame: pl.DataFrame) -> str:
    return harmless(frame).write_csv()


def harmless(frame: pl.DataFrame) -> pl.DataFrame:
    """An apostrophe goes before whatever a spreadsheet would take for a formula."""
    text = pl.col(pl.String).str.replace_all(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd")
    frame = frame.with_columns(text.str.replace(_FORMULA, "'$1"))
    return frame.rename(lambda name: re.sub(_FORMULA, r"'\1", printable(name)))


def flat_standings(board: Leaderboard) -> pl.DataFrame:
    """One row a system, or with `--by`, one for each system in each group."""
    rows = [_flat(standing) for standing in board.systems]
    rows = rows or [dict(check) for check in board.headlines]  # Logs may have only totals.
    if board.by:
        rows = [
            {"by": board.by, "value": group.value} | _flat(standing)
            for group in board.groups
            for standing in group.systems
        ]
    return pl.DataFrame(rows, infer_schema_length=None)


def _flat(standing: Standing) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, value in standing:
        if "interval" in name or name == "score_bounds":
            row[f"{name}_low"], row[f"{name}_high"] = value or (None, None)
        elif name.endswith("_k"):
            row |= {f"{name[:-1]}{k}": rate for k, rate in value.items()}
        elif isinstance(value, dict):
            row[name] = " ".join(f"{key}={count}" for key, count in value.items()) or None
        else:
            row[name] = value
    return row


def flat_trials(frame: pl.DataFrame) -> pl.DataFrame:
    """The columns that hold something, and that a cell can hold."""
    return frame.select(
        c for c in frame if (c.count() or c.name == "score") and not c.dtype.is_nested()
    )


def json_of_trials(loaded: Loaded) -> Iterator[str]:
    """A list with one trial on each line, in pieces, as it can be very long."""
    table = loaded.frame[len(loaded.from_runs) :]
    table = table.select(c for c in table if c.count() or c.name in _ALWAYS)
    table = table.with_columns(each for each in map(checks_in, table) if each is not None)
    lines = chain(
        ([json.dumps(result.model_dump())] for result in loaded.from_runs.results()),
        (part.write_ndjson().split("\n")[:-1] for part in table.iter_slices()),
    )
    yield "["
    for index, piece in enumerate(lines):
        yield (",\n" if index else "\n") + _ascii(",\n".join(piece))
    yield "\n]\n"


def _ascii(text: str) -> str:
    """So that neither a terminal nor its encoding can make anything else of it."""
    return re.sub(r"[^\x00-\x7e]+", lambda match: json.dumps(match[0])[1:-1], text)
