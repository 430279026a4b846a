"""Finds the mistakes of a JSON document in its text, and makes marks of them."""

import json
import re
from bisect import bisect_right
from collections.abc import Collection, Sequence
from typing import NamedTuple

from worktrial.core.marks import MAX_MARKS, Location, Mark, MarkKind

Steps = tuple[str | int, ...]  # The keys and positions that lead to a value.

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[][{}:]|[^][{}:,"\s]+')


class Mistake(NamedTuple):
    kind: MarkKind
    message: str
    at: Steps  # For one that is missing, the object or list that lacks it.
    reference: Steps | None = None
    got: str | None = None
    expected: str | None = None
    is_named: bool = True  # In the reason, which names only the first of a kind in one place.


class Document(NamedTuple):
    file: str
    text: str  # Valid JSON.


def marks_of(mistakes: Sequence[Mistake], found: Document, wanted: Document) -> list[Mark]:
    kept = mistakes[:MAX_MARKS]
    own = _Locator(found, {one.at for one in kept})
    theirs = _Locator(wanted, {one.reference for one in kept if one.reference is not None})
    return [
        Mark(
            kind=one.kind,
            message=one.message,
            at=own.end_of(one.at) if one.kind == "missing" else own.of(one.at),
            reference=None if one.reference is None else theirs.of(one.reference),
            got=one.got,
            expected=one.expected,
        )
        for one in kept
    ]


class _Locator:
    def __init__(self, document: Document, wanted: Collection[Steps]) -> None:
        self._file, self._spans = document.file, _spans(document.text, wanted)
        self._starts = [0, *(match.end() for match in re.finditer("\n", document.text))]

    def of(self, steps: Steps) -> Location:
        """A value of several lines is marked in its first."""
        start, end = self._spans[steps]
        line = bisect_right(self._starts, start)
        if line < len(self._starts):
            end = min(end, self._starts[line] - 1)
        span = start - self._starts[line - 1], end - self._starts[line - 1]
        return Location(file=self._file, line=line, span=span, path=_path(steps))

    def end_of(self, steps: Steps) -> Location:
        line = bisect_right(self._starts, self._spans[steps][1] - 1)
        return Location(file=self._file, line=line, path=_path(steps))


def _path(steps: Steps) -> str:
    return ".".join(map(str, steps))


def _spans(text: str, wanted: Collection[Steps]) -> dict[Steps, tuple[int, int]]:
    """Where each of these values starts and ends. The json module does not say."""
    spans: dict[Steps, tuple[int, int]] = {}
    steps: list[str | int] = []
    opened: list[int] = []
    has_key = False
    for match in _TOKEN.finditer(text):
        token, start = match[0], match.start()
        if len(spans) == len(wanted):
            break
        if token in ("]", "}"):
            steps.pop()
            start = opened.pop()
        elif token == ":":
            has_key = True
            continue
        elif steps and isinstance(steps[-1], int):
            steps[-1] += 1
        elif steps and not has_key:
            steps[-1] = json.loads(token)
            continue
        has_key = False
        if token in ("[", "{"):
            steps.append(-1 if token == "[" else "")
            opened.append(start)
        elif (here := tuple(steps)) in wanted:
            spans[here] = start, match.end()
    return spans
