"""Takes a solution or a shell command through a task, in an agent's place and with no record."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path

from worktrial.core.driver import Step, TrialContext, run_solution
from worktrial.core.errors import Fault
from worktrial.core.sandbox import Command, Exit
from worktrial.core.task import Solution
from worktrial.core.text import last_lines
from worktrial.core.tree import Tree
from worktrial.runner.conversing import app_variables, serve_app
from worktrial.runner.drive import drive
from worktrial.runner.placement import Placement
from worktrial.store.trial import SealedFiles


async def left_by(
    placement: Placement, folder: Path, log: Path, work: Solution | str | None = None
) -> tuple[Tree, str | None]:
    """What it leaves in the new `folder`, and any failure. By default it is the task's solution."""
    task, failures = placement.task, []
    limits = task.limits

    async def agent(context: TrialContext, step: Step) -> None:
        ended: Exit | None
        async with _with_app(context, step):
            if isinstance(work, str):
                argv = context.sandbox.platform.in_shell(work)
                command = Command(argv, cwd=context.cwd, timeout=limits.time)
                ended = await context.sandbox.run(command)
            else:
                solving = replace(step, solution=work or step.solution)
                ended = await run_solution(context, solving)
        if step.dialogue:
            await step.dialogue.answer(ended.stdout.decode(errors="replace") if ended else "")
        failures.append(_failure(ended) if ended else None)

    async with placement.open(placement.spec(limits)) as sandbox:
        sealed = await drive(placement, limits, sandbox, agent, SealedFiles(folder), log)
    if sealed.refused and task.environment.is_live:  # There is then nothing to grade.
        raise Fault("task", f"its artifacts were refused: {sealed.refused}")
    return Tree.scan(folder), sealed.refused or next(filter(None, failures), None)


@contextlib.asynccontextmanager
async def _with_app(context: TrialContext, step: Step) -> AsyncIterator[None]:
    """Within it, commands in the sandbox can call the task's app."""
    if step.dialogue is None or context.task.app is None:
        yield
        return
    from worktrial.bridges.host import open_bridge_host

    sandbox, dialogue = context.sandbox, step.dialogue
    async with open_bridge_host() as host, serve_app(host, dialogue, dialogue.call) as path:
        address = f"http://127.0.0.1:{await sandbox.forward(host.port)}"
        sandbox.add_variables(await app_variables(sandbox, address, path))
        yield


def _failure(ended: Exit) -> str | None:
    status = f"exit status {ended.code}: {last_lines(ended.stderr, 2)}" if ended.code else None
    return ended.breach or status
