"""One try of a trial: provision, stage, act, seal."""

import asyncio
import contextlib
from dataclasses import replace

from worktrial.core.driver import Course, Leg, Occasion
from worktrial.core.errors import Fault, as_fault
from worktrial.core.places import own_version, scratch_folder
from worktrial.core.records import (
    FaultRecord,
    MachineRecord,
    Phase,
    SealedSubmission,
    TryRecord,
    now,
)
from worktrial.core.sandbox import Machine, MachineSpec, Sandbox
from worktrial.core.task import Workplace
from worktrial.core.text import shorten
from worktrial.gateway.requested import requested_in
from worktrial.runner.act import Act
from worktrial.runner.control import idle, is_repeated
from worktrial.runner.plan import Trial
from worktrial.runner.seal import follow, noting_originals, seal, sealed_as
from worktrial.runner.services import Services
from worktrial.runner.systems import System
from worktrial.runner.trajectories import write_trajectory
from worktrial.sandbox.client import open_sandbox
from worktrial.store.trial import SealedFiles, TrialFolder, TryFolder


class _CutShort(Exception):
    pass


class Attempt:
    def __init__(self, trial: Trial, system: System, folder: TryFolder, services: Services) -> None:
        self._trial = trial
        self._system = system
        self._folder = folder
        self._services = services
        self._act = Act(trial, system, folder, services)
        self._phase: Phase = "provision"
        self._recorded = self._broke_sandbox = False
        self._machine: MachineRecord | None = None

    async def run(self) -> Fault | None:
        """The try gets its record here, or, if the runner or its disk fails, on resuming."""
        try:
            return await self._run_to_a_record()
        except asyncio.CancelledError:
            if not self._recorded:
                self._act.stop = "cancelled"
                self._folder.finish(self._record())
                # It has not failed, and will be run again.
                await self._services.discard(self._services.kept.pop(self._trial.record.id, None))
            raise

    async def _run_to_a_record(self) -> Fault | None:
        try:
            with as_fault("sandbox"):
                await self._run_phases()
        except Fault as fault:
            record = FaultRecord(kind=fault.kind, phase=self._phase, message=str(fault))
            if self._was_lost_under_the_agent(fault):
                await self._finish_after_a_loss(record)
            else:
                await self._finish(fault=record)
            return None if self._broke_sandbox else fault
        return None

    def _was_lost_under_the_agent(self, fault: Fault) -> bool:
        is_at_work = self._act.has_started and self._act.stop != "cancelled" and not self._recorded
        return is_at_work and fault.kind == "sandbox" and not fault.lasting

    async def _finish_after_a_loss(self, fault: FaultRecord) -> None:
        """Otherwise an agent could leave its failures missing by breaking its sandbox."""
        tries = (each.record() for each in TrialFolder(self._folder.path.parent).tries())
        if not is_repeated(record.fault for record in tries if record):
            await self._finish(fault=fault.model_copy(update={"loss": "unexplained"}))
            return
        self._services.progress.on_notice(
            f"The sandbox of {self._trial.task.id} died under {self._system.name} again. "
            "Trying one with no agent for as long, to see whose failure that is."
        )
        try:
            with as_fault("sandbox"):
                await self._run_control()
        except Fault as failure:
            message = f"{fault.message} (A control with no agent failed too: {failure})"
            await self._finish(
                fault=fault.model_copy(update={"loss": "outage", "message": message})
            )
            return
        self._broke_sandbox, self._act.stop, self._act.exit_code = True, "crashed", None
        self._folder.submission.path.mkdir(exist_ok=True)
        sealed = await asyncio.to_thread(sealed_as, self._folder.submission)
        why = (
            "the agent broke its sandbox, which died under it twice while a control with no "
            f"agent was fine ({shorten(fault.message, 300)})"
        )
        await self._finish(submission=sealed.model_copy(update={"refused": why}))

    async def _run_control(self) -> None:
        """The same try with `noop`, which leaves no record."""
        trial, task = self._trial, self._trial.task
        left = min((self._act.seconds or 0) + self._act.waited, trial.limits.time)
        async with open_sandbox(trial.placement.backend.provider, await self._spec()) as sandbox:

            async def work(leg: Leg) -> None:
                await idle(sandbox, left * leg.share)

            with scratch_folder() as scratch:
                files, log = SealedFiles(scratch / "submission"), scratch / "stage.log"
                place = await task.agents_stager.stage(sandbox, log)
                if task.course:
                    opener = trial.placement.open_for_grading
                    occasion = Occasion(sandbox, trial.limits, work, opener, files.path, log)
                    await follow(task.course, occasion)
                else:
                    await idle(sandbox, left)
                    await sandbox.kill_all()
                    await seal(task, trial.limits, sandbox, place, files)

    async def _spec(self) -> MachineSpec:
        placement, installer = self._trial.placement, self._services.installer
        spec = placement.spec(self._trial.limits)
        if self._system.record.runs_in == "sandbox":
            spec = replace(spec, mounts=await installer.mounts(self._system, placement))
        return spec

    async def _run_phases(self) -> None:
        task, provider = self._trial.task, self._trial.placement.backend.provider
        self._begin("provision")
        spec = replace(await self._spec(), keep=self._services.keep)
        async with open_sandbox(provider, spec) as sandbox, contextlib.AsyncExitStack() as stack:
            await self._note_machine(sandbox.machine)
            self._begin("stage")
            with as_fault("task"):
                place = await task.agents_stager.stage(sandbox, self._folder.stage_log)
                copy = self._folder.path / "staged"
                place = await stack.enter_async_context(noting_originals(sandbox, place, copy))
            if task.course:
                await self._finish(submission=await self._follow(task.course, sandbox, place))
                return
            await self._work(sandbox, place, Leg(task.instruction, task.solution))
            fault = self._act.fault()
            if fault is None:
                self._begin("seal")
            # Work that a fault or the budget cut short is kept too, though it is never graded.
            sealed = await self._seal(sandbox, place)
            if fault is not None:
                raise fault
            await self._finish(submission=None if self._act.stop == "cancelled" else sealed)

    async def _work(self, sandbox: Sandbox, place: Workplace, leg: Leg) -> None:
        self._begin("act")
        with as_fault("harness"):
            await self._act.run(sandbox, place, leg)

    async def _follow(
        self, course: Course, sandbox: Sandbox, place: Workplace
    ) -> SealedSubmission | None:
        """None if the run's budget cut it short."""

        async def work(leg: Leg) -> None:
            await self._work(sandbox, place, leg)
            if fault := self._act.fault():
                raise fault
            if self._act.stop == "cancelled":
                raise _CutShort
            self._begin("seal")

        trial, folder = self._trial, self._folder
        occasion = Occasion(
            *(sandbox, trial.limits, work, trial.placement.open_for_grading),
            *(folder.submission.path, folder.stage_log),
        )
        try:
            return await follow(course, occasion)
        except _CutShort:
            return None

    async def _note_machine(self, machine: Machine) -> None:
        self._machine = MachineRecord(
            name=machine.name,
            image_digest=machine.image_digest,
            reset=machine.reset,
            enter=machine.kept.enter if machine.kept else None,
        )
        if machine.kept:
            earlier = self._services.kept.get(self._trial.record.id)
            self._services.kept[self._trial.record.id] = machine.kept
            await self._services.discard(earlier)

    async def _seal(self, sandbox: Sandbox, place: Workplace) -> SealedSubmission:
        submit_handler = self._act.submit_handler
        if submit_handler is None or submit_handler.stop is None or submit_handler.last is None:
            task, limits = self._trial.task, self._trial.limits
            return await seal(task, limits, sandbox, place, self._folder.submission)
        # The submission that ended the trial counts, not what was written in the moment after.
        snapshot, record = submit_handler.last
        await asyncio.to_thread(self._folder.submission.copy_from, snapshot.submission)
        return record.submission

    def _begin(self, phase: Phase) -> None:
        self._phase = self._services.progress.running[self._trial.record.id].phase = phase
        self._folder.begin(phase)

    def _record(
        self, submission: SealedSubmission | None = None, fault: FaultRecord | None = None
    ) -> TryRecord:
        return TryRecord(
            number=self._folder.number,
            ended=now(),
            worktrial=own_version(),
            stop=self._act.stop,
            exit_code=self._act.exit_code,
            model_error=self._act.model_error(),
            seconds=self._act.seconds,
            waited=self._act.waited,
            spend=self._folder.spend(),
            submission=submission,
            fault=fault,
            broke_sandbox=self._broke_sandbox,
            machine=self._machine,
            requested=requested_in(self._folder.traffic),
            **(self._act.meter.for_record() if self._act.meter else {}),
        )

    async def _finish(
        self, submission: SealedSubmission | None = None, fault: FaultRecord | None = None
    ) -> None:
        if not self._recorded:  # A sandbox may still fail while it shuts down.
            self._recorded = True
            await asyncio.to_thread(self._folder.finish, self._record(submission, fault))
            await asyncio.to_thread(write_trajectory, self._folder, self._system.record)
