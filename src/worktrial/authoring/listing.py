"""Whether a check that looks for phrases is passed by saying everything."""

import calendar
import contextlib
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from worktrial.authoring.leaks import Material
from worktrial.core.places import scratch_folder
from worktrial.core.task import Grading, Hidden, Submission
from worktrial.core.tree import Tree
from worktrial.files.errors import BadFile
from worktrial.files.layout import body_of, guess_table
from worktrial.grading.document import DocumentCheck, DocumentSettings
from worktrial.grading.phrases import lacking
from worktrial.grading.text import TextCheck, TextSettings

Search = TextSettings | DocumentSettings

_MAX_PASTED = 1_000_000  # Characters.
_MAX_CANDIDATES = 2000
_WORDS_A_PAGE = 500
_DIGITS = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)"
# Anyone can list these, with no input.
_CLOSED_SETS = (
    ["yes", "no"],
    ["true", "false"],
    ["pass", "fail"],
    [str(number) for number in range(32)],
    [f"{number}%" for number in range(101)],
    ["Q1", "Q2", "Q3", "Q4"],
    list(calendar.day_name),
    list(calendar.month_name)[1:],
)


def rivals_of(phrases: Sequence[str], given: Sequence[Material]) -> list[str]:
    """What could stand in their places: ids and amounts of one shape, and cells of one column."""
    text, found = _pasted(given), []
    columns = [*_CLOSED_SETS, *(column for one in given for column in _columns(one))]
    for phrase in phrases:
        if any(map(str.isdigit, phrase)) and not lacking(text, [phrase], True):
            shape = _DIGITS.join(map(re.escape, re.split(_DIGITS, phrase)))
            found += re.findall(rf"(?<![\w.-]){shape}(?!\w|\.\d)", text)
        else:
            holding = (one for one in columns if phrase.casefold() in map(str.casefold, one))
            found += next(holding, [])
    right = " ; ".join(phrases)
    unique = list(dict.fromkeys(filter(None, found)))[:_MAX_CANDIDATES]
    return [one for one in unique if lacking(right, [one], True)]


def _columns(given: Material) -> Iterator[list[str]]:
    for text in given.sheets or [given.text]:
        with contextlib.suppress(BadFile):
            if text.strip() and (table := guess_table(text)) and len(table.header) > 1:
                rows = (cells for _, cells in islice(body_of(table), _MAX_CANDIDATES))
                yield from map(list, zip(*rows, strict=False))


def _pasted(given: Sequence[Material]) -> str:
    """A table's cells are set apart, or 3,111.25 would read as one number."""
    texts = []
    for one in given:
        is_table = one.sheets or one.where.lower().endswith(".csv")
        text = one.text[:_MAX_PASTED]
        texts.append(re.sub(r"(?<=\d),(?=\d)", ", ", text) if is_table else text)
    return "\n".join(texts)[:_MAX_PASTED]


async def passing_listing(
    searches: Sequence[Search], given: Sequence[Material], reference: Tree
) -> str | None:
    """What passes all these checks of one file with no choice made, in words.

    The first of `given` is the instruction.
    """
    if not (phrases := [phrase for search in searches for phrase in search.contains]):
        return None
    pasted = _pasted(given)
    # An `excludes` that the instruction names would hide that the input alone passes.
    attempts = [
        ("Pasting in all of the input", _pasted(given[1:])),
        ("Pasting in the instruction and the input", pasted),
    ]
    known = " ; ".join([pasted, *(" ".join(words) for words in _CLOSED_SETS)])
    if not lacking(known, phrases, True) and (rivals := rivals_of(phrases, given)):
        listed = "\n".join([*phrases, *rivals])
        attempts.insert(0, (f"Listing every candidate, such as {rivals[0]!r} too,", listed))
    for how, text in attempts:
        if all([await _passes(search, text, reference) for search in searches]):
            return how
    return None


async def _passes(search: Search, text: str, reference: Tree) -> bool:
    """It is tried as Markdown, which spares writing each format. The headings are in the brief."""
    changes: dict[str, object] = {"output": "all.md"}
    hidden = Hidden(reference, Tree(Path()))
    check: TextCheck | DocumentCheck
    if isinstance(search, DocumentSettings):
        text = "".join(f"# {heading}\n\n" for heading in search.headings) + text
        room = search.max_words or (search.max_pages and search.max_pages * _WORDS_A_PAGE)
        changes |= {"max_pages": None, "max_words": room, "min_words": None}
        check = DocumentCheck(search.model_copy(update=changes), hidden)
    else:
        check = TextCheck(search.model_copy(update=changes), hidden)
    with scratch_folder() as scratch:
        (scratch / "all.md").write_text(text, encoding="utf-8")
        grading = Grading(None, Submission(Tree.scan(scratch)), None, None, scratch)  # type: ignore[arg-type]
        return (await check.judge(grading)).score == 1
