"""The researcher's tools, as an MCP bridge. They are its only way out of its sandbox."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

from mcp.server.mcpserver.exceptions import ToolError

from worktrial.bridges.server import BridgeServer
from worktrial.contrib.evaluators.frozen import Blocked
from worktrial.contrib.evaluators.research.drafts import Proposal
from worktrial.contrib.evaluators.research.lab import Lab
from worktrial.contrib.evaluators.research.messages import (
    answer_in_words,
    audit_in_words,
    pilot_in_words,
)
from worktrial.core.background import cancel_and_wait
from worktrial.core.errors import InputError, suggest
from worktrial.core.sandbox import Sandbox
from worktrial.core.text import shorten
from worktrial.core.units import format_duration, format_usd, plural
from worktrial.gateway.budget import Budget

_MAX_PROBLEMS, _MAX_OVERRIDE = 20, 2000
_Work = Callable[[], Awaitable[Iterable[str]]]


class Tools:
    def __init__(self, lab: Lab, inference: Budget, seconds: float) -> None:
        self._lab, self._inference, self._seconds = lab, inference, seconds
        self._turn = asyncio.Lock()
        self._working: set[asyncio.Task[str]] = set()
        self.breakdown: OSError | None = None  # The host's own trouble, which stops the study.

    @contextlib.asynccontextmanager
    async def open(self, sandbox: Sandbox, cwd: str) -> AsyncIterator[BridgeServer]:
        """Leaving ends whatever is still being done: no pilot or freeze outlives the deadline."""
        self._sandbox, self._output = sandbox, f"{cwd}/output"
        self._ends = asyncio.get_running_loop().time() + self._seconds
        tools: list[Callable[..., Awaitable[str]]]
        tools = [self.status, self.pilot, self.answers, self.audit, self.freeze]
        try:
            yield BridgeServer("research", tools)
        finally:
            await cancel_and_wait(*self._working)

    async def status(self) -> str:
        """Say what is left of your budgets and your time, and whether the draft loads."""
        budget = self._inference
        seconds = max(self._ends - asyncio.get_running_loop().time(), 0)
        left = (
            f"Left: {format_usd(max((budget.limit_usd or 0) - budget.spent_usd, 0))} for your own "
            f"calls, {format_usd(self._lab.pilots_left_usd)} for pilots, and "
            f"{format_duration(seconds)}. The frozen evaluator may spend "
            f"{format_usd(self._lab.holdings.study.settings.candidate_usd)} on each system."
        )

        async def work() -> Iterable[str]:
            draft = await self._draft()
            sizes = (f"{d.name}: {plural(len(d.tasks), 'task')}" for d in draft.evaluator.domains)
            return [f"The draft loads ({', '.join(sizes)}).", *self._lab.unfinished(draft)]

        if self._turn.locked():
            return f"{left}\nAn earlier call is still at work."
        try:
            return f"{left}\n{await self._do(work)}"
        except ToolError as problems:
            return f"{left}\n{problems}"

    async def pilot(self, tasks: str = "*", candidates: str = "*") -> str:
        """Run the draft on the development candidates, and give their scores task by task.

        `tasks` and `candidates` are names or patterns, with commas between them. If the call
        times out, the pilot goes on: call again for its results.
        """

        async def work() -> Iterable[str]:
            outcome = await self._lab.pilot(await self._draft(), tasks, candidates)
            told, left = list(pilot_in_words(outcome)), self._lab.pilots_left_usd
            if left == 0:
                return [*told, "\nThe budget for pilots is spent. No more model calls are made."]
            return [*told, f"\nLeft for pilots: {format_usd(left)}."]

        return await self._do(work)

    async def answers(self, task: str) -> str:
        """Show what each candidate answered to one piloted task, and why it got its score."""

        async def work() -> Iterable[str]:
            draft = await self._draft()
            if task not in draft.tasks:
                raise InputError(f"The draft has no task '{task}'. {suggest(task, draft.tasks)}")
            plan, piloted = await self._lab.piloted(draft)
            trials = {trial.record.id: trial for trial in plan.trials()}
            lines: list[str] = []
            for result in (result for result in piloted if result.task == task):
                trial = trials[result.trial]
                folder = plan.run.trial(trial.record)
                lines += answer_in_words(result, folder, trial.task.grading_digest)
            return lines or [f"{task} has not been piloted as the draft now stands."]

        return await self._do(work)

    async def audit(self) -> str:
        """Look for defects in the draft and in its pilots. It spends nothing."""

        async def work() -> Iterable[str]:
            draft = await self._draft()
            return [*audit_in_words(await self._lab.audit(draft)), *self._lab.unfinished(draft)]

        return await self._do(work)

    async def freeze(self, override: str = "") -> str:
        """Audit the draft and make it final. This can be done once.

        A defect blocks it, unless `override` says why it should not. That goes on the record.
        """

        async def work() -> Iterable[str]:
            try:
                frozen = await self._lab.freeze(
                    await self._draft(), shorten(override, _MAX_OVERRIDE)
                )
            except Blocked as blocked:
                mend = "Not frozen. Mend the defects, or give `override` a reason."
                raise InputError(*audit_in_words(blocked.audit), mend) from None
            done = f"Frozen as {frozen.digest[:12]}. Your work is done: stop now."
            return [*audit_in_words(frozen.audit), done]

        return await self._do(work)

    async def _draft(self) -> Proposal:
        if self._lab.folder.is_frozen:
            raise InputError("The evaluator is frozen, and cannot be changed. Stop now.")
        return await self._lab.fetch_draft(self._sandbox, self._output)

    async def _do(self, work: _Work) -> str:
        """In a task of its own, since some harnesses give up on a call long before a pilot ends."""
        task = asyncio.create_task(self._in_turn(work))
        self._working.add(task)
        task.add_done_callback(self._forget)
        return await asyncio.shield(task)

    def _forget(self, task: asyncio.Task[str]) -> None:
        self._working.discard(task)
        if not task.cancelled():
            task.exception()  # Or one that no caller waits for any more would be logged.

    async def _in_turn(self, work: _Work) -> str:
        async with self._turn:
            try:
                return self._lab.as_seen("\n".join(await work()))
            except InputError as error:
                told = "\n".join(shorten(p, 2000) for p in error.problems[:_MAX_PROBLEMS])
                raise ToolError(self._lab.as_seen(told)) from None
            except OSError as error:
                self.breakdown = error
                raise ToolError(f"The host has failed: {error.strerror}. Stop now.") from None
