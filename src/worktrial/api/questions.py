"""Tasks as Python gives them: paths, or a table of questions, which becomes a file."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import polars as pl

from worktrial.api.arguments import several, text_of
from worktrial.api.sources import Sources
from worktrial.core.errors import InputError
from worktrial.core.places import private_cache, scratch_folder
from worktrial.results.frames import is_pandas, pandas_columns, plain, values_of

Tasks: TypeAlias = Sources  # Given in the same ways.
# A question's id starts with its file's name, so this is the same whatever the table holds.
_FILE = "questions.jsonl"
_SAVED = re.compile(rf"(?m)^[^\n]*?/[0-9a-f]{{16}}/{re.escape(_FILE)}(?::(\d+))?")


def naming_the_table(error: InputError) -> InputError:
    """Whoever gave a table knows nothing of the file that it became."""

    def place(found: re.Match[str]) -> str:
        return "The table of questions" + (f", row {found[1]}" if found[1] else "")

    problems = tuple(_SAVED.sub(place, problem) for problem in error.problems)
    return error if problems == error.problems else InputError(*problems)


def task_sources(given: object, name: str = "tasks") -> list[str]:
    """As `--tasks` takes them."""
    if isinstance(given, pl.DataFrame | pl.LazyFrame):
        frame = given.lazy().with_columns(pl.col(pl.Float32).cast(pl.String).cast(pl.Float64))
        return [_saved(frame.collect().to_dicts(), name)]
    if is_pandas(given):
        columns = pandas_columns(given)
        names = [label for label, _ in columns]
        if twice := [label for label in names if names.count(label) > 1]:
            raise InputError(f"{name}: the data frame has the column '{twice[0]}' twice. Keep one.")
        cells = zip(*(values_of(column) for _, column in columns), strict=True)
        return [_saved([dict(zip(names, row, strict=True)) for row in cells], name)]
    if isinstance(given, Mapping):
        raise InputError(f"{name}: is one dict. Give a list with one dict for each question.")
    sources, rows = [], []
    for each in several(given):
        if isinstance(each, Mapping):
            rows.append(each)
        elif isinstance(each, Iterable) and not isinstance(each, str | bytes):
            sources += task_sources(each, name)
        else:
            sources.append(text_of(each, name))
    return [*sources, _saved(rows, name)] if rows else sources


def _saved(rows: Iterable[Mapping[Any, Any]], name: str) -> str:
    """In the cache, where `regrade` finds it again and no other user can read the answers."""
    lines = [json.dumps({str(k): _cell(v) for k, v in row.items()}) + "\n" for row in rows]
    if not lines:
        raise InputError(f"{name}: the data frame has no rows.")
    content, cache = "".join(lines).encode(), private_cache("questions")
    path = cache / hashlib.sha256(content).hexdigest()[:16] / _FILE
    if not path.is_file() or path.read_bytes() != content:
        path.parent.mkdir(exist_ok=True)
        with scratch_folder(cache) as scratch:  # Another process may be saving the same table.
            (scratch / _FILE).write_bytes(content)
            (scratch / _FILE).replace(path)
    return str(path)


def _cell(value: Any) -> Any:
    value = plain(value)
    if isinstance(value, Mapping):
        return {str(key): _cell(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_cell, value))
    if type(value).__name__ in ("NAType", "NaTType"):  # As `to_dict` leaves them.
        return None
    return value if isinstance(value, str | int | float | None) else str(value)
