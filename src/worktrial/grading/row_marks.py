"""Turns the rows that a comparison of tables found at fault into marks, and into a reason."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

from worktrial.core.marks import Location, Mark, MarkKind, first_marks
from worktrial.core.text import shorten
from worktrial.files.units import DATE
from worktrial.files.values import read_value
from worktrial.grading.outputs import MISTAKES_NAMED
from worktrial.grading.rows import Outcome, Rows


@dataclass(frozen=True)
class Source:
    """Where in its file a table lies."""

    file: str
    columns: Sequence[int]  # The file's own number for each column that is compared.
    sheet: str | None = None
    separator: str | None = None
    rows: Sequence[int] = ()  # For each line, its sheet's row, where cells hold line breaks.

    def at(self, line: int | None = None, index: int | None = None) -> Location:
        return Location(
            file=self.file,
            sheet=self.sheet,
            separator=self.separator,
            line=self.rows[line - 1] if self.rows and line else line,
            column=None if index is None else self.columns[index],
        )


@dataclass(frozen=True)
class RowMarks:
    outcome: Outcome
    source: Source
    reference: Source

    @cached_property
    def marks(self) -> list[Mark]:
        return first_marks(chain.from_iterable(self._by_row()))

    @property
    def total(self) -> int:
        outcome = self.outcome
        return int(outcome.differs[:, outcome.wrong].sum()) + self._rows - len(outcome.wrong)

    @property
    def reason(self) -> str:
        """It names the first mark of each of the first rows."""
        named = [next(marks).message for marks in islice(self._by_row(), MISTAKES_NAMED)]
        more = self._rows - len(named)
        return "; ".join(named + [f"and {more:,} more"] * (more > 0))

    @property
    def _rows(self) -> int:
        outcome = self.outcome
        return sum(map(len, (outcome.wrong, outcome.extra, outcome.misplaced, outcome.missing)))

    def _by_row(self) -> Iterator[Iterator[Mark]]:
        outcome = self.outcome
        yield from (self._wrong_cells(int(row)) for row in outcome.wrong)
        yield from (iter([self._extra(int(row))]) for row in outcome.extra)
        yield from (iter([self._misplaced(int(row))]) for row in outcome.misplaced)
        yield from (iter([self._missing(int(place))]) for place in outcome.missing)

    def _wrong_cells(self, row: int) -> Iterator[Mark]:
        found, expected = self.outcome.found, self.outcome.expected
        place = int(self.outcome.places[row])
        given, right = found.cells.row(row), expected.rows.cells.row(place)
        for index in self.outcome.differs[:, row].nonzero()[0].tolist():
            where = f"row {self._label(found, row)}, column {expected.columns[index]}"
            yield Mark(
                kind="wrong",
                message=f"{where}: {_show(given[index])}, expected {_show(right[index])}",
                at=self.source.at(found.lines[row], index),
                reference=self.reference.at(expected.rows.lines[place], index),
                got=given[index],
                expected=right[index],
            )

    def _extra(self, row: int) -> Mark:
        found = self.outcome.found
        label = self._label(found, row)
        if not self.outcome.expected.keys:
            line = self.source.at(found.lines[row]).line
            return self._of_row("extra", f"line {line}, {label}, matches no row", row)
        why = "is repeated" if self.outcome.places[row] >= 0 else "is not in the reference"
        return self._of_row("extra", f"row {label} {why}", row)

    def _misplaced(self, row: int) -> Mark:
        message = f"row {self._label(self.outcome.found, row)} is out of order"
        line = self.outcome.expected.rows.lines[int(self.outcome.places[row])]
        return self._of_row("out_of_order", message, row, self.reference.at(line))

    def _of_row(
        self, kind: MarkKind, message: str, row: int, reference: Location | None = None
    ) -> Mark:
        found = self.outcome.found
        at, got = self.source.at(found.lines[row]), ", ".join(found.cells.row(row))
        return Mark(kind=kind, message=message, at=at, reference=reference, got=got)

    def _missing(self, place: int) -> Mark:
        wanted = self.outcome.expected.rows
        return Mark(
            kind="missing",
            message=f"row {self._label(wanted, place)} is missing",
            at=self.source.at(),
            reference=self.reference.at(wanted.lines[place]),
            expected=", ".join(wanted.cells.row(place)),
        )

    def _label(self, rows: Rows, row: int) -> str:
        cells, keys = rows.cells.row(row), self.outcome.expected.keys
        if keys:
            return shorten("/".join(cells[i] for i in keys), 60) or "with no key"
        return repr(shorten(", ".join(cells), 60))


def _show(cell: str) -> str:
    if not cell:
        return "empty"
    value = read_value(cell)
    return cell if value.number is not None and value.unit != DATE else repr(shorten(cell, 40))
