"""The one path through a trial in a sandbox, whoever stands in for the agent."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from worktrial.core.app import OpenChat
from worktrial.core.driver import Collect, Step, TrialContext
from worktrial.core.errors import as_fault
from worktrial.core.records import SealedSubmission
from worktrial.core.sandbox import FileError, Sandbox, SubmissionRefused
from worktrial.core.settings import Limits
from worktrial.core.text import shorten
from worktrial.runner.placement import Placement
from worktrial.store.trial import SealedFiles

Agent = Callable[[TrialContext, Step], Awaitable[object]]


async def drive(
    placement: Placement,
    limits: Limits,
    sandbox: Sandbox,
    agent: Agent,
    files: SealedFiles,
    log: Path,
    *,
    meets_user: bool = False,
    open_user: OpenChat | None = None,
) -> SealedSubmission:
    """Stage a fresh sandbox, have the task's driver take the agent through, and seal its work."""
    task = placement.task
    with as_fault("task"):
        cwd = await task.driver.stage(sandbox, log)
    opener = placement.open_for_grading
    context = TrialContext(
        task, sandbox, cwd, limits, agent, opener, files.path, log, meets_user, open_user
    )
    return await seal(lambda _: task.driver.drive(context), files)


async def seal(collect: Collect, files: SealedFiles) -> SealedSubmission:
    """Copy the agent's work out of its sandbox, and take its digest."""
    left_out, refused = {}, None
    files.path.mkdir(exist_ok=True)
    try:
        left_out = dict(await collect(files.path))
    except SubmissionRefused as refusal:
        refused = str(refusal)
    except FileError as error:  # The sandbox is sound, so this is how the agent left it.
        refused = shorten(f"it could not be read ({error})", 300)
    sealed = await asyncio.to_thread(sealed_as, files)
    return sealed.model_copy(update={"left_out": left_out, "refused": refused})


def sealed_as(files: SealedFiles) -> SealedSubmission:
    tree = files.sync()
    return SealedSubmission(digest=tree.digest, files=len(tree.files()), size=tree.size)
