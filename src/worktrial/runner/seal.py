"""Copies what the agent has made out of its sandbox, and takes its digest."""

import asyncio

from worktrial.core.records import SealedSubmission
from worktrial.core.sandbox import FileError, Sandbox, SubmissionRefused
from worktrial.core.task import Workplace
from worktrial.core.text import shorten
from worktrial.runner.plan import Trial
from worktrial.store.trial import SealedFiles


async def seal(
    trial: Trial, sandbox: Sandbox, place: Workplace, destination: SealedFiles
) -> SealedSubmission:
    left_out, refused = {}, None
    # A format that seals its input too gets room for it.
    most = trial.limits.output + (trial.task.stager.size if place.holds_input else 0)
    try:
        left_out = await sandbox.files.download(
            place.submission, destination.path, most, place.exclude
        )
    except SubmissionRefused as refusal:
        refused = str(refusal)
    except FileError as error:  # The sandbox is sound, so this is how the agent left it.
        refused = shorten(f"it could not be read ({error})", 300)
    tree = await asyncio.to_thread(destination.sync)
    return SealedSubmission(
        digest=await asyncio.to_thread(lambda: tree.digest),
        files=sum(not entry.is_folder for entry in tree.entries),
        size=tree.size,
        left_out=left_out,
        refused=refused,
    )
