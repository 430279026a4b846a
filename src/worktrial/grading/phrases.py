"""Looks for phrases in a text, whatever its line breaks and the forms of its values."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property

from worktrial.core.marks import Location, Mark
from worktrial.core.text import composed, shorten
from worktrial.files.dates import MONTH
from worktrial.files.prose import Mention, mentions
from worktrial.files.units import DATE, PERCENT
from worktrial.files.values import EXACT, with_unit

_MAX_LOCATED, _MAX_LINES = 500_000, 5000  # Finding a phrase's line must not use up a check's time.
_LOOKALIKES = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2212", "''\"\"----", "\xad\u200b\ufffc"
)
_LIGATURE = re.compile("[\ufb00-\ufb06]")
_GROUPED = re.compile(r"(?<![\d.,])\d{1,3}(?:,\d{3})+(?![\d,]\d)")
_EMPHASIS = re.compile(
    r"(?<![A-Za-z0-9*_])(\*{1,3}|_{1,3}|`)(?=\S)([^*_`\n]{1,500})(?<=\S)\1(?![A-Za-z0-9])"
)
_BLANK = "\ufffc"
_IN_WORD = "[A-Za-z0-9\xc0-\xd6\xd8-\xf6\xf8-\u024f]"
_YEAR, _CLOCK = r"(?:19|20)\d\d", r"\d\d?(?::\d\d){1,2}"
# Two values that are written as one, and each of which is still there.
_PAIRS = [
    re.compile(pair)
    for pair in (
        rf"({_YEAR})[-/]({_YEAR})",
        rf"({_CLOCK})-({_CLOCK})",
        r"(\d+(?:\.\d+){3})[:/](\d+)",  # An address, and its port or mask.
        r"(?!0)([\d.]+)/(10|[4-9]\d|\d{3,})",  # As in 85/100. 3/18 may be a day.
        r"(\d+\.\d+)/(\d)",
        rf"(\d{{3,}}):({_YEAR})",  # A standard, and its edition.
    )
]
_PERIOD = re.compile(rf"(?i)[QH](\d)[-/]({_YEAR})")
# After these, 3.10 is not 3.1.
_NUMBERED = re.compile(
    r"(?i)(?:\b(?:version|release|python|section|clause|article|chapter|figure|table|step)|§) ?\d"
)
_WORD_EDGE = re.compile(f"{_IN_WORD}|{_BLANK}")


def _tidy(text: str) -> str:
    text = _LIGATURE.sub(lambda m: unicodedata.normalize("NFKC", m[0]), composed(text))
    return text.translate(_LOOKALIKES)


def plain(text: str, ignore_case: bool) -> str:
    text = _GROUPED.sub(lambda m: m[0].replace(",", ""), _tidy(text))
    return " ".join((text.casefold() if ignore_case else text).split())


def holds(text: str, phrase: str) -> bool:
    """Both are plain. INV-20 is not in INV-204, nor 18 in 18.5, -18 or 2026-03-18."""
    return phrase.rstrip("0.") in text and _Text(text, ignore_case=False).holds(phrase)


def lacking(text: str, phrases: Sequence[str], ignore_case: bool) -> list[str]:
    return [mark.message for mark in lacking_marks("", text, phrases, ignore_case)]


def lacking_marks(file: str, text: str, phrases: Sequence[str], ignore_case: bool) -> list[Mark]:
    found, at = _found(text, phrases, ignore_case), Location(file=file)
    return [
        Mark(
            kind="missing", message=f"{shorten(phrase, 80)!r} is not there", at=at, expected=phrase
        )
        for phrase in phrases
        if phrase not in found
    ]


def forbidden(text: str, phrases: Sequence[str], ignore_case: bool) -> list[str]:
    return list(map(_is_forbidden, _present(text, phrases, ignore_case)))


def forbidden_marks(
    file: str, text: str, phrases: Sequence[str], ignore_case: bool, shown: str
) -> tuple[list[str], list[Mark]]:
    """What `forbidden` says, and marks on the lines of `shown`, the text as a person sees it.

    A phrase that is in no one line, such as one in a comment, marks the whole file.
    """
    present = _present(text, phrases, ignore_case)
    lines: dict[str, list[int | None]] = {phrase: [] for phrase in present}
    searched = shown[:_MAX_LOCATED].split("\n")[:_MAX_LINES] if present else []
    for number, line in enumerate(searched, start=1):
        for phrase in _present(line, list(lines), ignore_case) if line else ():
            lines[phrase].append(number)
    marks = [
        Mark(
            kind="extra", message=_is_forbidden(phrase), at=Location(file=file, line=n), got=phrase
        )
        for phrase, numbers in lines.items()
        for n in numbers or [None]
    ]
    return list(map(_is_forbidden, present)), marks


def _present(text: str, phrases: Sequence[str], ignore_case: bool) -> list[str]:
    found = _found(text, phrases, ignore_case)
    if phrases and "(" in text:  # What looks like an accountant's minus may be an aside.
        found |= _found(re.sub("[()]", " ", text), phrases, ignore_case)
    return [phrase for phrase in phrases if phrase in found]


def _is_forbidden(phrase: str) -> str:
    return f"{shorten(phrase, 80)!r} should not be there"


def _found(text: str, phrases: Sequence[str], ignore_case: bool) -> set[str]:
    """Emphasis is no part of what it says, unless a phrase has it too."""
    as_written = _Text(text, ignore_case)
    as_read = _Text(_EMPHASIS.sub(r"\2", text), ignore_case)
    return {p for p in phrases if (as_written if re.search("[*_`]", p) else as_read).holds(p)}


class _Text:
    def __init__(self, text: str, ignore_case: bool) -> None:
        self._given, self._ignore_case = text, ignore_case

    @cached_property
    def _text(self) -> str:
        return _tidy(self._given)

    @cached_property
    def _words(self) -> str:
        return self._folded(self._text)

    @cached_property
    def _mentions(self) -> list[Mention]:
        return mentions(self._text)

    @cached_property
    def _blanked(self) -> tuple[str, list[int]]:
        """With a blank for each value, and where those are."""
        blanked = self._folded(_blanked(self._text, self._mentions))
        return blanked, [match.start() for match in re.finditer(_BLANK, blanked)]

    def _folded(self, text: str) -> str:
        return " ".join((text.casefold() if self._ignore_case else text).split())

    def holds(self, phrase: str) -> bool:
        phrase = _tidy(phrase).strip()
        if not (wanted := mentions(phrase)):
            return next(_occurrences(self._folded(phrase), self._words), None) is not None
        if self._holds_as_written(phrase):
            return True
        labels = {match.end() - 1 for match in _NUMBERED.finditer(phrase)}
        return self._holds_by_value(phrase, wanted, labels)

    def _holds_as_written(self, phrase: str) -> bool:
        ordinal = "(?:st|nd|rd|th)?" if re.search(rf"(?i)\b(?:{MONTH}) \d\d?$", phrase) else ""
        pattern = _bounded(phrase, r"\s+".join(map(re.escape, phrase.split())) + ordinal)
        return any(
            not any(self._cuts_a_value(edge, *match.span()) for edge in match.span())
            for match in re.finditer(pattern, self._text, re.IGNORECASE * self._ignore_case)
        )

    def _cuts_a_value(self, edge: int, start: int, end: int) -> bool:
        index = bisect_left(self._mentions, edge, key=lambda one: one.start) - 1
        if index < 0 or (mention := self._mentions[index]).end <= edge:
            return False
        part = self._text[max(start, mention.start) : min(end, mention.end)]
        if mention.value.unit == DATE:  # It holds its year and its month, and no other number.
            may_be_count = end == mention.end and self._text[start - 1] == " "  # May 5, 12 came.
            return part.isdecimal() and len(part) != 4 and not may_be_count
        return bool(re.search(r"\d", part)) and part not in self._halves(mention)

    def _halves(self, mention: Mention) -> tuple[str, ...]:
        start, end = mention.start - mention.is_in_name, mention.end
        pairs = [_PERIOD] if mention.is_in_name else _PAIRS
        return next((m.groups() for p in pairs if (m := p.fullmatch(self._text, start, end))), ())

    def _holds_by_value(self, phrase: str, wanted: list[Mention], labels: set[int]) -> bool:
        """The numbers that start at `labels` name something, so their spelling counts."""
        blanked, blanks = self._blanked
        for start in _occurrences(self._folded(_blanked(phrase, wanted)), blanked):
            first = bisect_left(blanks, start)
            if all(
                _says(given, asked, asked.is_in_name or asked.start in labels)
                for given, asked in zip(
                    self._mentions[first : first + len(wanted)], wanted, strict=False
                )
            ):
                return True
        return False


def _says(given: Mention, asked: Mention, is_label: bool) -> bool:
    found, wanted = given.value, asked.value
    if given.is_in_name != asked.is_in_name:
        return False
    if is_label:
        return found.text == wanted.text
    if DATE in (found.unit, wanted.unit):  # A day is also named by a time in it.
        return found.unit == wanted.unit and found.text.startswith(wanted.text)
    if found.unit == PERCENT and not wanted.unit and not -1 < (wanted.number or 0) < 1:
        # Who looks for 12.5 finds 12.5%.
        return any(EXACT.accepts(found, one) for one in (wanted, with_unit(wanted, PERCENT)))
    return bool(found.unit or not wanted.unit) and EXACT.accepts(found, wanted)


def _blanked(text: str, found: list[Mention]) -> str:
    edges = [0, *(edge for one in found for edge in (one.start, one.end)), len(text)]
    return _BLANK.join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _bounded(phrase: str, pattern: str) -> str:
    """Not within a longer word, where a script has words."""
    before, after = (bool(_WORD_EDGE.match(edge)) for edge in (phrase[:1], phrase[-1:]))
    return f"(?<!{_IN_WORD})" * before + pattern + f"(?!{_IN_WORD})" * after


def _occurrences(phrase: str, text: str) -> Iterator[int]:
    """Also those that overlap."""
    if phrase in text:
        pattern = f"(?={_bounded(phrase, re.escape(phrase))})"
        yield from (match.start() for match in re.finditer(pattern, text))
