"""Copies what the agent has made out of its sandbox, and takes its digest."""

import asyncio
from collections.abc import Awaitable, Mapping

from worktrial.core.course import Course, Occasion
from worktrial.core.records import SealedSubmission
from worktrial.core.sandbox import FileError, Sandbox, SubmissionRefused
from worktrial.core.settings import Limits
from worktrial.core.task import Task, Workplace
from worktrial.core.text import shorten
from worktrial.store.trial import SealedFiles


async def seal(
    task: Task, limits: Limits, sandbox: Sandbox, place: Workplace, destination: SealedFiles
) -> SealedSubmission:
    # A format that seals its input too gets room for it.
    most = limits.output + (task.stager.size if place.holds_input else 0)
    copying = sandbox.files.download(place.submission, destination.path, most, place.exclude)
    return await _sealed_after(copying, destination)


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
