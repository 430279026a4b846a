"""Copies what the agent has made out of its sandbox, and takes its digest."""

import asyncio

from worktrial.core.records import SealedSubmission
from worktrial.core.sandbox import FileError, Sandbox, SubmissionRefused
from worktrial.core.settings import Limits
from worktrial.core.task import Task, Workplace
from worktrial.core.text import shorten
from worktrial.store.trial import SealedFiles


async def seal(
    task: Task, limits: Limits, sandbox: Sandbox, place: Workplace, destination: SealedFiles
) -> SealedSubmission:
    left_out, refused = {}, None
    # A format that seals its input too gets room for it.
    most = limits.output + (task.stager.size if place.holds_input else 0)
    try:
        left_out = await sandbox.files.download(
            place.submission, destination.path, most, place.exclude
        )
    except SubmissionRefused as refusal:
        refused = str(refusal)
    except FileError as error:  # The sandbox is sound, so this is how the agent left it.
        refused = shorten(f"it could not be read ({error})", 300)
    sealed = await asyncio.to_thread(sealed_as, destination)
    return sealed.model_copy(update={"left_out": left_out, "refused": refused})


def sealed_as(files: SealedFiles) -> SealedSubmission:
    tree = files.sync()
    return SealedSubmission(digest=tree.digest, files=len(tree.files()), size=tree.size)
