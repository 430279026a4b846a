"""The `table` check: the share of rows that are right."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

from pydantic import BeforeValidator, Field, PlainSerializer

from worktrial.core.check import Convention, FileCheckSettings, Margin, Words
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.grading import conventions
from worktrial.grading.matching import Cell, RowMatcher, Tolerance
from worktrial.grading.outputs import tally
from worktrial.grading.tables import ReferenceTable, column_of
from worktrial.grading.worker import capped_verdict

_ALL = ""  # In place of a column's name, where one number is given.

Margins = Annotated[
    dict[str, Margin],
    BeforeValidator(lambda given: given if isinstance(given, dict) else {_ALL: given}),
    PlainSerializer(lambda margins: margins.get(_ALL, margins)),
]


class TableSettings(FileCheckSettings):
    key: Words = Field(default_factory=list)
    columns: Words = Field(default_factory=list)
    sheet: str | None = None
    ordered: bool = False
    tolerance: Margins = Field(default_factory=dict)
    relative_tolerance: Margins = Field(default_factory=dict)
    strict: bool = False


class TableCheck:
    settings_model = TableSettings

    def __init__(self, settings: TableSettings, hidden: Hidden) -> None:
        self._settings = settings
        path = settings.reference_in(hidden)
        self._reference = ReferenceTable(
            path, settings.key, settings.columns, settings.sheet, settings.strict
        )
        columns = self._reference.expected.columns
        absolute = _by_column(settings.tolerance, columns, "tolerance")
        relative = _by_column(settings.relative_tolerance, columns, "relative_tolerance")
        self._tolerances = list(map(Tolerance.of, absolute, relative))

    def conventions(self) -> list[Convention]:
        settings, expected = self._settings, self._reference.expected
        found = conventions.named("column", expected.columns)
        if settings.sheet and settings.output.lower().endswith(".xlsx"):
            found += conventions.named("sheet", [settings.sheet])
        for index, (name, within) in enumerate(
            zip(expected.columns, self._tolerances, strict=True)
        ):
            numbers = (n for row in expected.rows if (n := row[index].number) is not None)
            labels = conventions.labels([row[index].text for row in expected.rows])
            found += conventions.named("value", labels)
            if not within.relative:
                found += conventions.rounding(f"the column '{name}'", numbers, within.absolute)
        return found + [conventions.ORDER] * settings.ordered + [conventions.FORM] * settings.strict

    async def judge(self, grading: Grading) -> Verdict:
        return await capped_verdict(self._settings.output, self._compare, grading.submission)

    def _compare(self, submission: Submission) -> Verdict:
        settings, expected, tolerances = self._settings, self._reference.expected, self._tolerances
        rows = self._reference.submitted(submission, settings.output)
        if settings.ordered and not expected.keys:  # A row's place is then its key.
            numbered = [row for _, row in _numbered(enumerate(expected.rows))]
            expected = replace(expected, columns=["", *expected.columns], keys=[0], rows=numbered)
            rows, tolerances = _numbered(rows), [Tolerance.of(0, 0), *tolerances]
        matcher = RowMatcher(expected, tolerances, settings.ordered)
        for line, cells in rows:
            matcher.add(line, cells)
        right, surplus, mistakes = matcher.finish()
        return tally(right, len(expected.rows), "row", mistakes, surplus)


def _numbered(rows: Iterator[tuple[int, list[Cell]]]) -> Iterator[tuple[int, list[Cell]]]:
    for number, (line, cells) in enumerate(rows, start=1):
        yield line, [Cell(str(number), None), *cells]


def _by_column(margins: dict[str, float], columns: list[str], setting: str) -> list[float]:
    own = {column_of(columns, name, setting): m for name, m in margins.items() if name != _ALL}
    return [own.get(index, margins.get(_ALL, 0.0)) for index in range(len(columns))]
