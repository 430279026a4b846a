"""Pairs a submitted table's rows with the reference's, and says where they differ."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from worktrial.core.text import shorten
from worktrial.files.values import Tolerance as Tolerance
from worktrial.files.values import Value

Cell = Value

_MISTAKES_NAMED = 3
_TRUTHS = {form(word): word for word in ("true", "false") for form in (str.upper, str.title)}
_MOST_COMPARISONS = 2_000_000  # Of rows without a key whose numbers are near but not equal.


@dataclass(frozen=True)
class Expected:
    columns: list[str]
    keys: list[int]  # Positions in `columns`. Their cells are never numbers.
    rows: list[list[Cell]]


def _spelling(text: str) -> str:
    """Spreadsheets write TRUE, Python True, and JSON true. They add seconds to a time."""
    if text.endswith(":00") and text.count(":") == 2:
        return text[:-3]
    return _TRUTHS.get(text, text)


class RowMatcher:
    """Takes submitted rows one at a time. Each reference row can be earned once."""

    def __init__(
        self, expected: Expected, tolerances: Sequence[Tolerance], ordered: bool = False
    ) -> None:
        """There is a tolerance for each column. Only rows with a key can be `ordered`."""
        self._expected = expected
        self._tolerances = tolerances
        self._places = {id(row): n for n, row in enumerate(expected.rows)} if ordered else {}
        self._rising: list[int] = []  # For each length, where a run of rows in order can end.
        # Without a key, rows are told apart by the columns that hold no numbers.
        self._identifying = expected.keys or [
            index
            for index in range(len(expected.columns))
            if all(row[index].number is None for row in expected.rows)
        ]
        self._open: dict[tuple[str, ...], list[list[Cell]]] = {}
        for row in expected.rows:
            self._open.setdefault(self._identity(row), []).append(row)
        self._unkeyed: dict[tuple[str, ...], list[tuple[int, list[Cell]]]] = {}
        self._right = self._submitted = self._extra = self._mistake_count = 0
        self._mistakes: list[str] = []

    def add(self, line: int, row: list[Cell]) -> None:
        self._submitted += 1
        identity = self._identity(row)
        candidates = self._open.get(identity)
        if self._expected.keys and candidates:
            self._compare_keyed(row, candidates.pop())
        elif self._expected.keys:
            self._extra += 1
            problem = "is not in the reference" if candidates is None else "is repeated"
            self._note(f"row {self._label(row)} {problem}")
        elif candidates and self._submitted <= 10 * len(self._expected.rows) + 1000:
            self._unkeyed.setdefault(identity, []).append((line, row))
        else:
            self._note_unmatched(line, row)

    def finish(self) -> tuple[int, int, str]:
        """The number of right rows, the number of surplus rows, and the first mistakes."""
        for identity, rows in self._unkeyed.items():
            self._open[identity] = self._pair(rows, self._open[identity])
        for row in (row for rows in self._open.values() for row in rows):
            self._note(f"row {self._label(row)} is missing")
        # Without a key, a wrong row stands in for a missing one, and is not charged twice.
        surplus = self._extra if self._expected.keys else self._submitted - len(self._expected.rows)
        more = self._mistake_count - len(self._mistakes)
        mistakes = "; ".join(self._mistakes + ([f"and {more:,} more"] if more else []))
        return self._right, max(surplus, 0), mistakes

    def _compare_keyed(self, row: list[Cell], wanted: list[Cell]) -> None:
        cells = zip(self._expected.columns, self._tolerances, row, wanted, strict=True)
        for name, tolerance, found, right in cells:
            if not tolerance.accepts(found, right):
                difference = f"{_show(found)}, expected {_show(right)}"
                self._note(f"row {self._label(row)}, column {name}: {difference}")
                return
        if self._places:  # The longest run of rows that are in order counts.
            length = bisect_left(self._rising, place := self._places[id(wanted)])
            out_of_order = length < len(self._rising)
            self._rising[length : length + 1] = [place]
            if out_of_order:
                self._note(f"row {self._label(row)} is out of order")
                return
        self._right += 1

    def _accepts(self, row: list[Cell], wanted: list[Cell]) -> bool:
        return all(map(Tolerance.accepts, self._tolerances, row, wanted))

    def _pair(
        self, rows: list[tuple[int, list[Cell]]], wanted: list[list[Cell]]
    ) -> list[list[Cell]]:
        """Pair as many as can be paired. Returns the reference rows that are left over."""
        rows = sorted(rows, key=lambda item: _numeric_order(item[1]))
        wanted = sorted(wanted, key=_numeric_order)
        orders = [_numeric_order(row) for row in wanted]
        reach = max(5, _MOST_COMPARISONS // (4 * self._submitted))
        links: list[tuple[int, int]] = []
        for index, (_, row) in enumerate(rows):
            # A match lies near the row's value, or among equal values, near its own position.
            # In a table of some hundred rows, every row is near.
            centres = (bisect_left(orders, _numeric_order(row)), index)
            near = {
                n for c in centres for n in range(max(0, c - reach), min(len(wanted), c + reach))
            }
            links += [(index, n) for n in near if self._accepts(row, wanted[n])]
        partners = _best_pairing(links, len(rows), len(wanted))
        for (line, row), partner in zip(rows, partners, strict=True):
            if partner < 0:
                self._note_unmatched(line, row)
        taken = {partner for partner in partners if partner >= 0}
        self._right += len(taken)
        return [row for place, row in enumerate(wanted) if place not in taken]

    def _identity(self, row: list[Cell]) -> tuple[str, ...]:
        return tuple(_spelling(row[index].text) for index in self._identifying)

    def _label(self, row: list[Cell]) -> str:
        if self._expected.keys:
            return shorten("/".join(self._identity(row)), 60) or "with no key"
        return repr(shorten(", ".join(cell.text for cell in row), 60))

    def _note_unmatched(self, line: int, row: list[Cell]) -> None:
        self._note(f"line {line}, {self._label(row)}, matches no row")

    def _note(self, mistake: str) -> None:
        self._mistake_count += 1
        if len(self._mistakes) < _MISTAKES_NAMED:
            self._mistakes.append(mistake)


def _best_pairing(links: list[tuple[int, int]], rows: int, wanted: int) -> list[int]:
    """For each row, the reference row that it is paired with, or -1."""
    if len(links) <= 1:
        return [dict(links).get(index, -1) for index in range(rows)]
    from scipy.sparse import csr_array  # Slow to import.
    from scipy.sparse.csgraph import maximum_bipartite_matching

    graph = csr_array(([True] * len(links), tuple(zip(*links, strict=True))), (rows, wanted))
    return list(map(int, maximum_bipartite_matching(graph, perm_type="column")))


def _numeric_order(row: list[Cell]) -> list[tuple[Decimal, str]]:
    return [(Decimal(0), c.text) if c.number is None else (c.number, "") for c in row]


def _show(cell: Cell) -> str:
    if not cell.text:
        return "empty"
    return cell.text if cell.number is not None else repr(shorten(cell.text, 40))
