"""Where a check took points away. Marks quote the reference, so they are never exported."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from worktrial.core.records import Count, Record
from worktrial.core.text import shorten

MAX_MARKS = 500  # Of one check. The rest are counted.
_MAX_TEXT, _MAX_NAME = 300, 4096

MarkKind = Literal["wrong", "missing", "extra", "out_of_order", "typed", "hidden", "uncalculated"]
_IN_WORDS: dict[MarkKind, str] = {
    "extra": "should not be there",
    "out_of_order": "out of order",
    "typed": "not a live formula",
    "uncalculated": "could not be calculated",
}


def storable(text: str) -> str:
    """A file's name, or JSON, can hold half a surrogate pair, which UTF-8 cannot."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


_Text = Annotated[str, AfterValidator(lambda text: storable(shorten(text, _MAX_TEXT)))]
_Name = Annotated[str, AfterValidator(lambda name: storable(shorten(name, _MAX_NAME)))]
_Ordinal = Annotated[int, Field(ge=1, le=2**40)]


class Location(Record):
    """A place in a file, in that file's own terms. With only `file`, it is the whole file."""

    file: _Name  # Within output/, or within reference/.
    sheet: _Text | None = None  # Or a database's table.
    line: _Ordinal | None = None  # Or a sheet's row. A missing line belongs before this one.
    column: _Ordinal | None = None  # Of a table's cells.
    separator: Annotated[str, Field(pattern=r'^[^\r\n"]$')] | None = None  # If a table is text.
    span: tuple[Count, Count] | None = None  # Of the line's characters, as a slice.
    path: _Text | None = None  # Into JSON or an array.
    page: _Ordinal | None = None  # Of a picture.
    box: tuple[Count, Count, Count, Count] | None = None  # Pixels: x, y, width and height.


class Mark(Record):
    """One mistake that a check found."""

    kind: MarkKind
    message: _Text  # As the check's reason says it.
    at: Location  # In the submission.
    reference: Location | None = None
    got: _Text | None = None
    expected: _Text | None = None

    @property
    def kind_in_words(self) -> str:
        return _IN_WORDS.get(self.kind, self.kind)

    def without_reference(self) -> "Mark":
        """With nothing but the submission's own place and content."""
        return Mark(kind=self.kind, message=self.kind_in_words, at=self.at, got=self.got)


class CheckMarks(Record):
    """What is kept beside the grade for a check that fell short."""

    version: Literal[1] = 1
    check: _Text
    outputs: tuple[_Name, ...] = ()  # The files that it read, as far as that is known.
    marks: Annotated[tuple[Mark, ...], Field(max_length=MAX_MARKS)] = ()
    more: Count = 0  # Beyond those that are listed.


def are_marks(given: object) -> bool:
    """A plugin may return anything."""
    return isinstance(given, Sequence) and all(isinstance(mark, Mark) for mark in given)


def first_marks(marks: Iterable[Mark]) -> list[Mark]:
    """As many as are kept, so that a million mistakes cost no more than a few."""
    return list(islice(marks, MAX_MARKS))
