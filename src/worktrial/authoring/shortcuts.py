"""Tries answers that have the right form and take no work: a stub, a blank picture, a listing."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from worktrial.authoring import leaks
from worktrial.authoring.bench import Bench, names
from worktrial.authoring.copies import blank_pictures
from worktrial.authoring.flaws import Flaw
from worktrial.authoring.listing import Search, passing_listing
from worktrial.core.check import NEVER_RAN, FileCheckSettings, HasShortcuts, Shortcut
from worktrial.core.task import TaskContents, WeightedCheck
from worktrial.core.tree import Tree


async def find_shortcuts(
    bench: Bench, contents: TaskContents, right: Tree | None
) -> AsyncIterator[Flaw]:
    """`right` is a passing submission. A check with no weight only guards, and may be easy."""
    for check in filter(lambda check: check.weight, bench.checks):
        flaw, settings = None, check.settings
        if isinstance(check.check, HasShortcuts):
            flaw = await _try_own(bench, check, check.check.shortcuts(right), right)
        elif isinstance(settings, FileCheckSettings) and settings.type == "image":
            flaw = await _try_blanks(bench, check, settings, contents.reference)
        elif isinstance(settings, Search) and settings.contains:
            flaw = await _try_listings(bench, check, settings.output, contents)
        if flaw:
            yield flaw


def _flaw(check: WeightedCheck, what: str, mend: str) -> Flaw:
    problem = f"{what} passes '{check.name}'."
    return Flaw(kind="shortcut", subject=check.name, problem=problem, mend=mend)


async def _try_own(
    bench: Bench, check: WeightedCheck, shortcuts: Iterable[Shortcut], right: Tree | None
) -> Flaw | None:
    for what, advice, file in shortcuts:
        result = file and await bench.run(check, bench.with_file(right or Tree(Path()), *file))
        if result is None or result.score == 1:
            return _flaw(check, what, advice)
        # Where there is a right answer, it has passed, so every test runs.
        if right is None and f": {NEVER_RAN}" in result.reason:
            first = result.reason.partition(": ")[2].partition(";")[0]
            problem = f"'{check.name}' has a test that proves nothing: {first}."
            mend = "No submission can pass it, so make it run, or delete it."
            return Flaw(kind="unrun", subject=check.name, problem=problem, mend=mend)
    return None


async def _try_blanks(
    bench: Bench, check: WeightedCheck, settings: FileCheckSettings, reference: Tree
) -> Flaw | None:
    entry = reference.find(settings.reference or settings.output)
    for blank in (
        await asyncio.to_thread(blank_pictures, entry.source.read_bytes()) if entry else ()
    ):
        result = await bench.run(check, bench.with_file(Tree(Path()), settings.output, blank))
        if result.score == 1:
            return _flaw(check, "A blank picture", "Narrow its `tolerance`, or mend the reference.")
    return None


async def _try_listings(
    bench: Bench, check: WeightedCheck, output: str, contents: TaskContents
) -> Flaw | None:
    readers = [other for other in bench.task.checks if names(other, output)]
    searches = [other.settings for other in readers if isinstance(other.settings, Search)]
    if len(searches) < len(readers) or not all(map(_only_searches, searches)):
        return None  # Another check, such as a judge, reads the file too.
    given = await asyncio.to_thread(lambda: list(leaks.given_files(contents.input)))
    told = leaks.Material.of("the instruction", bench.task.instruction.encode())
    if how := await passing_listing(searches, [told, *given], contents.reference):
        mend = "Put wrong candidates in `excludes`, or look for something that must be worked out."
        return _flaw(check, how, mend)
    return None


def _only_searches(search: Search) -> bool:
    """The others compare with the reference that has the output's name."""
    own_keys = search.model_fields_set - FileCheckSettings.model_fields.keys()
    return bool(own_keys - {"ignore_case", "strict", "equals"})
