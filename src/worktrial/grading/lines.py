"""Compares two texts line by line, and says which lines differ."""

from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from worktrial.core.marks import MAX_MARKS, Location, Mark
from worktrial.core.text import composed, shorten
from worktrial.grading.order import longest_rising

_MAX_WEIGHED = 2500  # Pairs of lines in one gap. difflib's time can grow with their cube.


class Lines(NamedTuple):
    file: str
    lines: list[str]
    first: int = 1  # The number that the first of them has in the file.

    @classmethod
    def of(cls, file: str, text: str, strict: bool = False) -> "Lines":
        if strict:
            return cls(file, text.removesuffix("\n").split("\n"))
        blank = len(text) - len(text.lstrip()) if text.strip() else 0
        return cls(file, lines_of(text), 1 + text.count("\n", 0, blank))

    def at(self, index: int) -> Location:
        return Location(file=self.file, line=self.first + index)


class Differences(NamedTuple):
    first: str  # For a reason. It is about the line of the first mark.
    marks: list[Mark]
    total: int


class _Step(NamedTuple):
    """Indexes of two lines. Where a side has none, it is that of the side's next line."""

    found: int
    wanted: int
    has_found: bool
    has_wanted: bool


def lines_of(text: str) -> list[str]:
    """Without the differences that nobody can see."""
    plain = composed(text).strip()
    return [line.rstrip() for line in plain.split("\n")] if plain else []


def first_difference(
    found: list[str], wanted: list[str], ignore_case: bool = False, first: int = 1
) -> str | None:
    for number, (got, right) in enumerate(zip_longest(found, wanted), start=first):
        if got != right and not (
            ignore_case and got and right and got.casefold() == right.casefold()
        ):
            return _told(number, got, right)
    return None


def differences(
    found: Lines, wanted: Lines, ignore_case: bool = False, most: int = MAX_MARKS
) -> Differences | None:
    """A line that is missing, or too many, does not make all that follow it wrong.

    If `wanted` has no file's name, its marks have no place in the reference.
    """
    if not (first := first_difference(found.lines, wanted.lines, ignore_case, found.first)):
        return None
    sides = (side.lines for side in (found, wanted))
    steps = _steps(*([line.casefold() for line in s] if ignore_case else s for s in sides))
    marks = [_mark(step, found, wanted) for step in islice(steps, most)]
    return Differences(first, marks, len(marks) + sum(1 for _ in steps))


def _mark(step: _Step, found: Lines, wanted: Lines) -> Mark:
    got = found.lines[step.found] if step.has_found else None
    right = wanted.lines[step.wanted] if step.has_wanted else None
    return Mark(
        kind="missing" if got is None else "extra" if right is None else "wrong",
        message=_told(found.first + step.found, got, right),
        at=found.at(step.found),
        reference=wanted.at(step.wanted) if wanted.file and step.has_wanted else None,
        got=got,
        expected=right,
    )


def _steps(found: list[str], wanted: list[str]) -> Iterator[_Step]:
    """As patience diff: lines that each side has once are paired, and then what lies between."""
    start = _alike(found, wanted)
    once = [{t for t, n in Counter(side[start:]).items() if n == 1} for side in (found, wanted)]
    places = {line: j for j, line in enumerate(wanted) if line in once[0] and line in once[1]}
    pairs = [(i, places[found[i]]) for i in range(start, len(found)) if found[i] in places]
    anchors = (pairs[n] for n in longest_rising([j for _, j in pairs]))
    top, left = start, start
    for i, j in chain(anchors, [(len(found), len(wanted))]):
        if i > top or j > left:
            yield from _within(found[top:i], wanted[left:j], top, left)
        top, left = i + 1, j + 1


def _within(found: list[str], wanted: list[str], top: int, left: int) -> Iterator[_Step]:
    head = _alike(found, wanted)
    tail = _alike(found[head:][::-1], wanted[head:][::-1])
    found, wanted = found[head : len(found) - tail], wanted[head : len(wanted) - tail]
    blocks = [(0, len(found), 0, len(wanted))]
    if len(found) != len(wanted) and len(found) * len(wanted) <= _MAX_WEIGHED:
        blocks = [block[1:] for block in SequenceMatcher(None, found, wanted).get_opcodes()]
    for a, b, c, d in blocks:
        for n in range(max(b - a, d - c)):
            i, j = min(a + n, b), min(c + n, d)
            if i == b or j == d or found[i] != wanted[j]:
                yield _Step(top + head + i, left + head + j, i < b, j < d)


def _alike(one: Sequence[object], other: Sequence[object]) -> int:
    """How many items they start with in common."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(one), len(other)))


def _told(number: int, got: str | None, right: str | None) -> str:
    start = 0 if got is None or right is None else max(0, _alike(got, right) - 40)
    return f"line {number}: {_quote(got, start)}, expected {_quote(right, start)}"


def _quote(line: str | None, start: int) -> str:
    if line is None:
        return "nothing"
    return repr(("…" if start else "") + shorten(line[start:], 80))
