"""The `sqlite` check: a database's tables, or its answers to queries, are the reference's."""

import contextlib
import hashlib
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl
from pydantic import Field

from worktrial.core.check import Convention, FileCheckSettings, Margin, Words
from worktrial.core.errors import SettingError
from worktrial.core.marks import Mark
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.core.text import composed, shorten
from worktrial.core.units import MB
from worktrial.files.errors import BadFile, as_input_error
from worktrial.files.values import Style, Tolerance
from worktrial.grading import conventions
from worktrial.grading.labels import holds_codes
from worktrial.grading.outputs import marked, output_file, output_limit, tally
from worktrial.grading.row_marks import RowMarks, Source
from worktrial.grading.rows import Comparison, Expected, Rows, tolerances_for
from worktrial.grading.worker import capped_verdict

MAX_ROWS = 2_000_000  # Of the reference, in each table or answer.
_NULL = "NULL"
_OWN_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"


class SqliteSettings(FileCheckSettings):
    tables: Words = Field(default_factory=list)
    queries: Words = Field(default_factory=list)
    tolerance: Margin = 0.0
    relative_tolerance: Margin = 0.0


class SqliteCheck:
    settings_model = SqliteSettings

    def __init__(self, settings: SqliteSettings, hidden: Hidden) -> None:
        self._settings = settings
        path = settings.reference_in(hidden)
        self._size = path.stat().st_size
        self._asked: dict[str, tuple[str, Expected]] = {}  # By what a reason calls it.
        with as_input_error(path), _opened(path) as database:
            self._tables = settings.tables or (
                [] if settings.queries else [name for (name,) in database.execute(_OWN_TABLES)]
            )
            for table in self._tables:
                self._asked[f"table {table}"] = _table_query(database, table)
            for number, query in enumerate(settings.queries, start=1):
                self._asked[f"query {number}"] = query, _expected(database, query, [], "queries")
        if not any(expected.rows for _, expected in self._asked.values()):
            raise SettingError("reference", "has no rows to compare, so an empty one would pass.")

    def conventions(self) -> list[Convention]:
        columns = (c for table in self._tables for c in self._asked[f"table {table}"][1].columns)
        return conventions.named("table", self._tables) + conventions.named("column", columns)

    async def judge(self, grading: Grading) -> Verdict:
        return await capped_verdict(self._settings.output, self._compare, grading, self._size)

    def _compare(self, submission: Submission) -> Verdict:
        settings = self._settings
        tolerance = Tolerance.of(settings.tolerance, settings.relative_tolerance)
        right = wanted = extra = total = 0
        mistakes, marks = [], []
        with _opened(
            output_file(submission, settings.output, output_limit(self._size))
        ) as database:
            for name, (query, expected) in self._asked.items():
                wanted += len(expected.rows)
                numbers = range(1, len(expected.columns) + 1)
                files = settings.output, settings.reference_name
                own, theirs = (Source(file, numbers, name) for file in files)
                try:
                    # A view can yield rows without end.
                    rows = database.execute(query).fetchmany(10 * len(expected.rows) + 1000)
                    if rows and len(rows[0]) != len(expected.columns):
                        raise sqlite3.DataError(f"gives {len(rows[0])} columns")
                except sqlite3.Error as error:
                    mistakes.append(told := f"{name}: {shorten(str(error), 100)}")
                    marks.append(
                        Mark(kind="missing", message=told, at=own.at(), reference=theirs.at())
                    )
                    total += 1
                    extra += not expected.rows
                    continue
                given, within = (
                    _rows(rows, expected.columns, expected.rows),
                    tolerances_for(expected, tolerance),
                )
                outcome = Comparison(expected, given, within).outcome()
                faults = RowMarks(outcome, own, theirs)
                right, extra = right + outcome.right, extra + outcome.surplus
                mistakes += [f"{name}: {faults.reason}"] if faults.total else []
                marks += faults.marks
                total += faults.total
        return marked(tally(right, wanted, "row", mistakes, extra), marks, total)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    """It is never written to, and nothing is written beside it."""
    with contextlib.ExitStack() as stack:
        address = f"{path.absolute().as_uri()}?immutable=1"
        if (log := Path(f"{path}-wal")).is_file():  # Its last changes are still in that.
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            address = Path(shutil.copy(path, copy)).as_uri()
            shutil.copy(log, copy)
        try:
            database = stack.enter_context(contextlib.closing(sqlite3.connect(address, uri=True)))
            database.text_factory = lambda data: data.decode(errors="replace")
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 64 * MB)
            database.executescript("PRAGMA trusted_schema = OFF; PRAGMA query_only = ON")
            database.execute(_OWN_TABLES).fetchone()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise BadFile(f"cannot be read as a SQLite database ({error})") from None
        yield database


def _quoted(name: str) -> str:
    # Not in double quotes, in which SQLite takes a column that is missing for a string.
    return "`" + name.replace("`", "``") + "`"


def _table_query(database: sqlite3.Connection, table: str) -> tuple[str, Expected]:
    columns = database.execute("SELECT name, pk FROM pragma_table_info(?)", [table]).fetchall()
    if not columns:
        raise SettingError("tables", f"the reference has no table '{table}'.")
    query = f"SELECT {', '.join(_quoted(name) for name, _ in columns)} FROM {_quoted(table)}"
    keys = [index for index, (_, in_key) in enumerate(columns) if in_key]
    return query, _expected(database, query, keys, "tables")


def _expected(database: sqlite3.Connection, query: str, keys: list[int], setting: str) -> Expected:
    try:
        cursor = database.execute(query)
        rows = cursor.fetchmany(MAX_ROWS + 1)
    except sqlite3.Error as error:
        raise SettingError(setting, f"on the reference, `{query}` fails: {error}.") from None
    if len(rows) > MAX_ROWS or not cursor.description:
        raise SettingError(setting, f"`{query}` should give rows, and at most {MAX_ROWS:,}.")
    columns = [column[0] for column in cursor.description]
    return Expected(columns, keys, _rows(rows, columns))


def _rows(rows: Sequence[Sequence[object]], columns: list[str], like: Rows | None = None) -> Rows:
    """Where `like` has only plain numbers, $1.50 is text: SQL would add it up as 0."""
    cells = []
    for index in range(len(columns)):
        texts = pl.Series(str(index), [_text(row[index]) for row in rows], pl.String)
        if like is not None and _is_stored_as_number(like.cells[:, index]).all():
            texts = texts.zip_with(_is_stored_as_number(texts), "text " + texts)
        cells.append(texts)
    styles = [Style(has_codes=holds_codes(name)) for name in columns]
    return Rows(pl.DataFrame(cells), pl.int_range(1, len(rows) + 1, eager=True), styles)


def _is_stored_as_number(texts: pl.Series) -> pl.Series:
    return texts.cast(pl.Float64, strict=False).is_not_null() | (texts == _NULL)


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return f"blob {hashlib.sha256(value).hexdigest()[:16]}"
    if isinstance(value, str) and (value != value.strip() or value == _NULL):
        return f'"{composed(value)}"'  # A query tells these apart.
    return _NULL if value is None else composed(str(value))
