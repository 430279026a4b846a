"""Takes what an agent hands in while it works, and decides what the agent is told."""

import asyncio
import contextlib
from dataclasses import dataclass, field

from worktrial.core.clock import Clock
from worktrial.core.driver import Collect
from worktrial.core.errors import Fault
from worktrial.core.plan import SystemRecord
from worktrial.core.records import PASS_MARK, SnapshotRecord, Stop, now
from worktrial.core.sandbox import Sandbox
from worktrial.runner.drive import seal
from worktrial.runner.grade import grade_snapshot
from worktrial.runner.plan import Trial
from worktrial.runner.services import Services
from worktrial.store.trial import SnapshotFolder, TryFolder


def explain_protocol(system: SystemRecord) -> str:
    told = (
        "You are told its score each time, and full marks end the task."
        if system.feedback == "oracle"
        else "You are not told how it scores."
    )
    times = "once" if system.submissions == 1 else f"up to {system.submissions} times"
    return (
        f"You may hand in your work {times}, with the `submit` command, or with the `submit` tool "
        f"if you have it. {told} Using your last submission, or handing in the same work twice, "
        "ends the task too. If you stop sooner, your work is graded as you leave it."
    )


@dataclass
class SubmitHandler:
    trial: Trial
    system: SystemRecord
    folder: TryFolder
    services: Services
    sandbox: Sandbox
    collect: Collect
    clock: Clock
    home: Sandbox | None = None  # Where the agent's own process runs.
    closed: asyncio.Event = field(default_factory=asyncio.Event)
    stop: Stop | None = None  # If a submission ended the trial.
    last: tuple[SnapshotFolder, SnapshotRecord] | None = None
    breakdown: Exception | None = None
    _digests: set[str] = field(default_factory=set)
    _taking: asyncio.Task[str] | None = None

    async def submit(self) -> str:
        """Calls that overlap are one submission. It is completed even if the caller hangs up."""
        if self.closed.is_set():
            return "The task has ended."
        if self._taking is None or self._taking.done():
            self._taking = asyncio.create_task(self._take_or_break_down())
        return await asyncio.shield(self._taking)

    async def finish(self) -> None:
        """Wait for a submission that was made just before the agent stopped."""
        self.closed.set()
        if self._taking is not None:
            await self._taking
        if self.breakdown is not None:
            raise self.breakdown

    def abandon(self) -> None:
        if self._taking is not None:
            self._taking.cancel()

    async def _take_or_break_down(self) -> str:
        try:
            async with contextlib.AsyncExitStack() as stack:
                # Or its files would change as they are copied, and it could work off the clock.
                for place in {self.sandbox, self.home or self.sandbox}:
                    await stack.enter_async_context(place.frozen())
                with self.clock.stopped():
                    return await self._take()
        except Exception as error:  # noqa: BLE001 - raised by `finish`, and never shown to the agent
            self.breakdown = error
            self.closed.set()
            return "The task has ended."

    async def _take(self) -> str:
        snapshot = self.folder.new_snapshot()
        time, seconds, spend = now(), round(self.clock.used, 3), self.folder.spend()
        sealed = await seal(self.collect, snapshot.submission)
        record = SnapshotRecord(
            number=snapshot.number, time=time, seconds=seconds, spend=spend, submission=sealed
        )
        await asyncio.to_thread(snapshot.finish, record)
        self.last = snapshot, record
        receipt = f"Submission {snapshot.number} of {self.system.submissions} received."
        if sealed.digest in self._digests:
            return self._end("repeated_submission", f"{receipt} It repeats an earlier one.")
        self._digests.add(sealed.digest)
        # Without feedback, grading waits until the agent has gone: even its duration could tell.
        if self.system.feedback == "oracle":
            graded = await grade_snapshot(self.trial, self.folder, snapshot, record, self.services)
            if isinstance(graded, Fault):
                # Grading has had its retries. Another try would be a fresh set of submissions.
                raise Fault(graded.kind, str(graded), lasting=True)
            assert graded is not None  # A task with a `human` check takes no feedback.
            receipt += f" Score: {graded:.4g}."
            if graded > PASS_MARK:
                return self._end("passed", receipt)
        if snapshot.number == self.system.submissions:
            return self._end("submission_limit", receipt)
        return receipt

    def _end(self, stop: Stop, receipt: str) -> str:
        self.stop = stop
        self.closed.set()
        return f"{receipt} The task has ended."
