"""Finds the numbers, dates and times in running text, each with its sign and unit."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from worktrial.files.dates import DATE_PATTERN, ISO_DATE, date_order
from worktrial.files.numbers import MAX_LENGTH, decimal_mark, narrow
from worktrial.files.units import CURRENCY
from worktrial.files.values import Style, Value, read_value

_ISO = ISO_DATE.pattern  # Two of them, joined, are a period.
_TOKEN = re.compile(
    rf"(?:(?<![\w./-])|(?<={_ISO}[-/]))(?P<date>(?i:{DATE_PATTERN}))"
    rf"(?:(?![A-Za-z0-9]|[./-]\d)|(?=[-/]{_ISO}))"
    r"|(?<![\w:])(?P<clock>\d\d?(?::\d\d){1,2} ?(?i:[ap]\.?m\b))"
    r"|(?:\d|(?<![\w.])\.(?=\d))(?:\d|[.,:/'\u2019\xa0\u202f\u2009-](?=\d))*"
    r"(?:[eE][-+]?\d{1,3}\b| ?[x*\u00d7·] ?10\^\{?[-+]?\d{1,3}\}?)?",
    re.ASCII,
)
_SPACED = re.compile(r"(?: \d{3})+(?P<decimals>,\d+)?(?:\.\d+)?(?![\d.,]?\d)")
_BEFORE = re.compile(
    r"(?P<word>\b(?i:minus|negative) )?(?P<sign>(?<![A-Za-z0-9)%-])[-+])?(?P<open>\()?"
    rf"(?:(?<![A-Za-z])(?:{CURRENCY})\s?(?P<inner>[-(])?)?\Z"
)
_WORD = r"(?:[A-Za-z\xb0-\u024f]+(?:/[hs]|[23])?|[%$€£¥₹₩₽₺₪円元万億亿千])(?![A-Za-z0-9])"
_NO_UNIT = r"(?! [A-Za-z][-&][A-Za-z0-9])"  # As in 20 T-shirts, or $5 M&A fee.
_AFTER = re.compile(rf"({_NO_UNIT}[ \xa0\u202f]?{_WORD})?({_NO_UNIT}[ \xa0]?{_WORD})?")
_LIST_OF = re.compile(
    r"(?i)(?:\b(?:rooms|ids|pages|items|numbers|nos|lines|rows|codes|invoices|sections|ports)\W*|\[)\Z"
)
_SETS_APART = re.compile(r"(?:\A|[\n\t:=|;]|  |\b(?:is|was|are|were|be|of|to|at)) *\Z")
_WINDOW = 16  # Characters before a number that can belong to it.

_read = lru_cache(maxsize=10_000)(read_value)


class Mention(NamedTuple):
    start: int
    end: int
    value: Value  # Without a number, it is a time, or a code, a range or a version.
    is_in_name: bool = False  # As in Q3, INV-204 or m^2.


def mentions(text: str, spaces_group: bool = False) -> list[Mention]:
    """With `spaces_group`, 1 200 is one number. Among many, it could be two."""
    text = narrow(text)
    runs = [match[0] for match in _TOKEN.finditer(text)]
    mark = decimal_mark(sorted(set(runs))[:1000])
    style, found, end = Style(mark or ".", date_order(runs)), [], 0
    while match := _TOKEN.search(text, end):
        start, end = match.span()
        if match["date"] or match["clock"]:
            found.append(Mention(start, end, _read(match[0], style)))
            continue
        more = _SPACED.match(text, end) if re.fullmatch(r"[1-9]\d{0,2}", match[0]) else None
        if more and (spaces_group or more["decimals"]):
            end = more.end()
        for first, last in _items(text, start, end, style, has_points=mark == "."):
            found.append(_mention(text, first, last, found[-1].end if found else 0, style))
        end = max(end, found[-1].end)
    return found


def _items(
    text: str, start: int, end: int, style: Style, has_points: bool
) -> Iterator[tuple[int, int]]:
    """A run of digits and commas is one number, or a list of them."""
    run, before = text[start:end], text[max(0, start - _WINDOW) : start]
    is_list = "," in run and (
        len(run) > MAX_LENGTH
        or _read(run, style).number is None
        or re.search(r"[A-Za-z]-?\Z|\S,\Z", before)
        or re.match(r",\w", text[end : end + 2])
        or (has_points and re.fullmatch(r"\d+,(\d\d?|\d{4,})", run))
        or _reads_as_list(run, before)
    )
    if is_list and not re.search(rf"(?:{CURRENCY})\Z", before):
        yield from ((start + m.start(), start + m.end()) for m in re.finditer("[^,]+", run))
    else:
        yield start, end


def _reads_as_list(run: str, before: str) -> bool:
    """As Rooms 101,102 does, and 101,102,103 wherever it stands."""
    if not re.fullmatch(r"[1-9]\d*(?:,[1-9]\d*)+", run):
        return False
    items = list(map(int, run.split(",")))
    return bool(_LIST_OF.search(before)) or (len(items) > 2 and max(items) - min(items) < 20)


def _mention(text: str, start: int, end: int, floor: int, style: Style) -> Mention:
    """`floor` is where the one before it ends."""
    bare = _read(text[start:end], style)
    before = _BEFORE.search(text, max(floor, start - _WINDOW), start)
    assert before  # It can be empty.
    if not before[0] and re.search(r"[A-Za-z_^]\{?-?\Z", text[max(0, start - 3) : start]):
        return Mention(start, end, bare, is_in_name=True)
    if bare.number is None or bare.unit:
        return Mention(start, end, bare)
    first, last, value = _with_words(text, before, end, style)
    if closing := _closes_negative(text, before, last):
        first, last = before.start(), closing
    elif not before["word"] and not re.match(
        r"-(?:[.,;]?\s*\Z|[.,;]? *[\n|\t])", text[last : last + 9]
    ):
        return Mention(first, last, value)
    else:  # A minus in words, or behind it.
        first, last = (before.start(), last) if before["word"] else (first, last + 1)
    number = value.number and -abs(value.number)
    return Mention(first, last, Value(text[first:last], number, value.unit))


def _with_words(text: str, before: re.Match[str], end: int, style: Style) -> tuple[int, int, Value]:
    """The number with its sign, its currency, and as many of the next words as are its own."""
    first = before.end("word") if before["word"] else before.start()
    if before["open"] and not before["sign"]:
        first = before.end("open")
    after = _AFTER.match(text, end)
    assert after
    for last in sorted({end, after.end(1), after.end(2)} - {-1}, reverse=True):
        value = _read(text[first:last].replace("(", ""), style)
        if value.number is not None:
            return first, last, value
    return before.end(), end, _read(text[before.end() : end], style)


def _closes_negative(text: str, before: re.Match[str], last: int) -> int | None:
    """Where the bracket closes, if it is an accountant's minus and not an aside."""
    if text[last : last + 1] != ")" or not (before["open"] or before["inner"] == "("):
        return None
    opening = before.start()
    lead, inside = text[max(0, opening - _WINDOW) : opening], text[opening + 1 : last]
    follows = text[last + 1 : last + 9]
    if inside.isdecimal() and len(inside) <= 3 and re.match(r" ?[^\W\d]|\s?\d{3}\b", follows):
        return None  # The number of a point, or a telephone's area.
    stands_alone = _SETS_APART.search(lead)
    ends_row = re.fullmatch(r"[\d.,]+[.,]\d+", inside) and re.match(r" *(?:\Z|[\n\t|(\d])", follows)
    return last + 1 if before["inner"] or stands_alone or ends_row else None
