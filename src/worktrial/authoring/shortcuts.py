"""Tries answers that have the right form and take no work: a stub, a blank picture, a listing."""

import asyncio
import calendar
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from pathlib import Path

from worktrial.authoring.briefing import Searchable, given_files, rows_in
from worktrial.authoring.copies import blank_pictures
from worktrial.authoring.tester import Flaw, TaskTester, names
from worktrial.core.check import NEVER_RAN, FileCheckSettings, HasShortcuts, Shortcut
from worktrial.core.places import scratch_folder
from worktrial.core.task import Grading, Hidden, Submission, Task, WeightedCheck
from worktrial.core.tree import Tree
from worktrial.grading.document import DocumentCheck, DocumentSettings
from worktrial.grading.phrases import lacking
from worktrial.grading.text import TextCheck, TextSettings

# The checks that look for phrases, which saying everything may pass.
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


async def find_shortcuts(tester: TaskTester, right: Tree | None) -> AsyncIterator[Flaw]:
    """`right` is a passing submission. A check with no weight only guards, and may be easy."""
    for check in filter(lambda check: check.weight, tester.checks):
        flaw, settings = None, check.settings
        if isinstance(check.check, HasShortcuts):
            flaw = await _try_each(tester, check, check.check.shortcuts(right), right)
        elif isinstance(settings, FileCheckSettings) and settings.type == "image":
            blanks = await asyncio.to_thread(_blanks, settings, tester.task.contents.reference)
            flaw = await _try_each(tester, check, blanks, None)
        elif isinstance(settings, Search) and settings.contains:
            flaw = await _try_each(
                tester, check, await _listings(tester.task, settings.output), None
            )
        if flaw:
            yield flaw


async def _try_each(
    tester: TaskTester, check: WeightedCheck, shortcuts: Iterable[Shortcut], right: Tree | None
) -> Flaw | None:
    for what, advice, file in shortcuts:
        result = file and await tester.run(check, tester.with_file(right or Tree(Path()), *file))
        if result is None or result.score == 1:
            return Flaw("shortcut", check.name, f"{what} passes '{check.name}'.", advice)
        # Where there is a right answer, it has passed, so every test runs.
        if right is None and f": {NEVER_RAN}" in result.reason:
            first = result.reason.partition(": ")[2].partition(";")[0]
            problem = f"'{check.name}' has a test that proves nothing: {first}."
            mend = "No submission can pass it, so make it run, or delete it."
            return Flaw("unrun", check.name, problem, mend)
    return None


def _blanks(settings: FileCheckSettings, reference: Tree) -> list[Shortcut]:
    entry = reference.find(settings.reference or settings.output)
    mend = "Narrow its `tolerance`, or mend the reference."
    blanks = blank_pictures(entry.source.read_bytes()) if entry else []
    return [Shortcut("A blank picture", mend, (settings.output, blank)) for blank in blanks]


async def _listings(task: Task, output: str) -> list[Shortcut]:
    readers = [other for other in task.checks if names(other, output)]
    searches = [other.settings for other in readers if isinstance(other.settings, Search)]
    if len(searches) < len(readers) or not all(map(_only_searches, searches)):
        return []  # Another check, such as a judge, reads the file too.
    given = await asyncio.to_thread(lambda: list(given_files(task.contents.input)))
    told = Searchable.of("the instruction", task.instruction.encode())
    how = await passing_listing(searches, [told, *given], task.contents.reference)
    mend = "Put wrong candidates in `excludes`, or look for something that must be worked out."
    return [Shortcut(how, mend, None)] if how else []


def _only_searches(search: Search) -> bool:
    """The others compare with the reference that has the output's name."""
    own_keys = search.model_fields_set - FileCheckSettings.model_fields.keys()
    return bool(own_keys - {"ignore_case", "strict", "equals"})


def distractors_of(phrases: Sequence[str], given: Sequence[Searchable]) -> list[str]:
    """What could stand in their places: ids and amounts of one shape, and cells of one column."""
    text, found = _pasted(given), []
    tables = (rows_in(sheet) for one in given for sheet in one.sheets or [one.text])
    cells = (column for rows in tables for column in zip(*rows[:_MAX_CANDIDATES], strict=False))
    columns = [*_CLOSED_SETS, *cells]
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


def _pasted(given: Sequence[Searchable]) -> str:
    """A table's cells are set apart, or 3,111.25 would read as one number."""
    texts = []
    for one in given:
        is_table = one.sheets or one.where.lower().endswith(".csv")
        text = one.text[:_MAX_PASTED]
        texts.append(re.sub(r"(?<=\d),(?=\d)", ", ", text) if is_table else text)
    return "\n".join(texts)[:_MAX_PASTED]


async def passing_listing(
    searches: Sequence[Search], given: Sequence[Searchable], reference: Tree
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
    if not lacking(known, phrases, True) and (distractors := distractors_of(phrases, given)):
        listed = "\n".join([*phrases, *distractors])
        attempts.insert(0, (f"Listing every candidate, such as {distractors[0]!r} too,", listed))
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
