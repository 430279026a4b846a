"""Copies what the agent has made out of its sandbox, and takes its digest."""

import asyncio
import contextlib
import json
import shutil
import sys
from collections.abc import AsyncIterator, Awaitable, Mapping
from dataclasses import replace
from pathlib import Path

from worktrial.core.driver import Course, Occasion
from worktrial.core.places import remove_tree
from worktrial.core.records import SealedSubmission
from worktrial.core.sandbox import FileError, Sandbox, SubmissionRefused
from worktrial.core.settings import Limits
from worktrial.core.task import ADDED_INPUT, ORIGINALS, Task, Workplace
from worktrial.core.text import shorten
from worktrial.core.tree import MAX_ENTRIES, Tree
from worktrial.guest.wire import MAX_FILES
from worktrial.store.trial import SealedFiles


async def seal(
    task: Task, limits: Limits, sandbox: Sandbox, place: Workplace, destination: SealedFiles
) -> SealedSubmission:
    max_bytes = limits.output + task.room_beyond(limits, "output")
    max_files = MAX_FILES * (1 + 2 * len(task.reference.entries) // MAX_FILES)
    original, exclude = place.original_input, place.exclude
    if place.holds_input:  # It gets room of its own.
        max_bytes += max(task.stager.size, original.size if original else 0)
        max_files += len(original.entries) if original else MAX_ENTRIES
        exclude += (ORIGINALS,)

    async def copy() -> Mapping[str, str]:
        source, path = place.submission, destination.path
        left_out = await sandbox.files.download(source, path, max_bytes, exclude, max_files)
        if original is not None:
            await asyncio.to_thread(_add_originals, original, path)
        return left_out

    return await _sealed_after(copy(), destination)


@contextlib.asynccontextmanager
async def noting_originals(
    sandbox: Sandbox, place: Workplace, copy: Path
) -> AsyncIterator[Workplace]:
    """Input may come from an image or a set-up step, so only the sandbox knows what it was."""
    if not place.holds_input:
        yield place
        return
    try:
        folder = f"{place.submission}/input"
        exclude = [p.removeprefix("input/") for p in place.exclude if p.startswith("input/")]
        await sandbox.files.download(folder, copy, sys.maxsize, exclude, MAX_ENTRIES)
        yield replace(place, original_input=await asyncio.to_thread(Tree.scan, copy))
    finally:
        await asyncio.to_thread(remove_tree, copy)


def _add_originals(original: Tree, submission: Path) -> None:
    folder = submission / "input"
    left = Tree.scan(folder, max_entries=sys.maxsize).by_path() if folder.is_dir() else {}
    given = original.by_path()
    for path, entry in given.items():
        if path not in left or (left[path].size, left[path].sha256) != (entry.size, entry.sha256):
            kept = submission / ORIGINALS / "input" / path
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(entry.source, kept)
    if added := sorted(left.keys() - given.keys()):
        (submission / ORIGINALS).mkdir(exist_ok=True)
        (submission / ADDED_INPUT).write_text(json.dumps(added))


async def follow(course: Course, occasion: Occasion) -> SealedSubmission:
    occasion.submission.mkdir()
    return await _sealed_after(course.follow(occasion), SealedFiles(occasion.submission))


async def _sealed_after(
    copying: Awaitable[Mapping[str, str]], destination: SealedFiles
) -> SealedSubmission:
    left_out, refused = {}, None
    try:
        left_out = dict(await copying)
    except SubmissionRefused as refusal:
        refused = str(refusal)
    except FileError as error:  # The sandbox is sound, so this is how the agent left it.
        refused = shorten(f"it could not be read ({error})", 300)
    sealed = await asyncio.to_thread(sealed_as, destination)
    return sealed.model_copy(update={"left_out": left_out, "refused": refused})


def sealed_as(files: SealedFiles) -> SealedSubmission:
    tree = files.sync()
    return SealedSubmission(digest=tree.digest, files=len(tree.files()), size=tree.size)
