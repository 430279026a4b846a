"""Tells a sandbox that an agent broke from an outage, by one that no agent works in."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from worktrial.core.errors import Fault
from worktrial.core.places import scratch_folder
from worktrial.core.records import CheckResult, FaultRecord, Loss
from worktrial.core.sandbox import Command, MachineSpec, Sandbox
from worktrial.core.task import Grading, Submission, Verdict, WeightedCheck
from worktrial.core.text import shorten
from worktrial.core.tree import Tree
from worktrial.grading.grade import result_of, run_check
from worktrial.sandbox.channel import PATIENCE
from worktrial.store.trial import Grades


def is_repeated(earlier: Iterable[FaultRecord | None]) -> bool:
    """Whether a sandbox was lost before, with no outage shown since. The oldest comes first."""
    losses = [fault.loss for fault in earlier if fault and fault.loss]
    return losses[-1:] == ["unexplained"]


async def idle(sandbox: Sandbox, seconds: float) -> None:
    """Outlast the sandbox that was lost: some machines end at a set age, whoever works there."""
    await asyncio.sleep(1.1 * seconds)
    await sandbox.run(Command(sandbox.platform.in_shell("exit"), timeout=PATIENCE))


@dataclass
class GraderLosses:
    """The same rule for one grade's sandboxes, since a grader may run what the agent left."""

    grades: Grades
    submission_digest: str
    _loss: Loss | None = None

    def record_of(self, fault: Fault) -> FaultRecord:
        return FaultRecord(kind=fault.kind, phase="grade", message=str(fault), loss=self._loss)

    async def run_check(
        self, check: WeightedCheck, grading: Grading, marks_file: Path
    ) -> CheckResult | Fault:
        lost: list[tuple[MachineSpec, float]] = []

        @contextlib.asynccontextmanager
        async def open_watched(spec: MachineSpec) -> AsyncIterator[Sandbox]:
            async with grading.open_sandbox(spec) as sandbox:
                started = time.monotonic()
                try:
                    yield sandbox
                except Fault:
                    lost.append((spec, time.monotonic() - started))
                    raise

        outcome = await run_check(check, replace(grading, open_sandbox=open_watched), marks_file)
        if not (lost and _is_loss(outcome)):
            return outcome
        this = self.submission_digest, grading.task.grading_digest
        earlier = (g for g in self.grades.all() if (g.submission_digest, g.grading_digest) == this)
        if not is_repeated(grade.fault for grade in earlier):
            self._loss = self._loss or "unexplained"
        elif await _control_is_fine(check, grading, *lost[-1]):
            reason = (
                f"on this output alone, the grader's sandbox died: {shorten(str(outcome), 300)}"
            )
            return result_of(check, Verdict(0.0, reason, broke_grader=True))
        else:
            self._loss = "outage"
        return outcome


def _is_loss(outcome: CheckResult | Fault) -> bool:
    return isinstance(outcome, Fault) and outcome.kind == "sandbox" and not outcome.lasting


async def _control_is_fine(
    check: WeightedCheck, grading: Grading, spec: MachineSpec, seconds: float
) -> bool:
    try:
        # A check may need no sandbox to see that there is no work.
        async with grading.open_sandbox(spec) as sandbox:
            await idle(sandbox, seconds)
    except Fault:
        return False
    with scratch_folder() as scratch:
        no_work = replace(grading, submission=Submission(Tree(scratch)), log=scratch / "log")
        return not isinstance(await run_check(check, no_work), Fault)
