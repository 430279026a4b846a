"""One try of a trial: provision, stage, act, seal."""

import asyncio
from dataclasses import replace

from worktrial.core.course import Course, Leg, Occasion
from worktrial.core.errors import Fault, as_fault
from worktrial.core.places import own_version
from worktrial.core.records import (
    FaultRecord,
    MachineRecord,
    Phase,
    SealedSubmission,
    TryRecord,
    now,
)
from worktrial.core.sandbox import Machine, Sandbox
from worktrial.core.task import Workplace
from worktrial.gateway.requested import requested_in
from worktrial.runner.act import Act
from worktrial.runner.plan import Trial
from worktrial.runner.seal import follow, seal
from worktrial.runner.services import Services
from worktrial.runner.systems import System
from worktrial.runner.trajectories import write_trajectory
from worktrial.sandbox.client import open_sandbox
from worktrial.store.trial import TryFolder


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
        self._recorded = False
        self._machine: MachineRecord | None = None

    async def run(self) -> Fault | None:
        """The try gets its record here, or, if the runner or its disk fails, on resuming."""
        try:
            with as_fault("sandbox"):
                await self._run_phases()
        except Fault as fault:
            record = FaultRecord(kind=fault.kind, phase=self._phase, message=str(fault))
            await self._finish(fault=record)
            return fault
        except asyncio.CancelledError:
            if not self._recorded:
                self._act.stop = "cancelled"
                self._folder.finish(self._record())
                # It has not failed, and will be run again.
                await self._services.discard(self._services.kept.pop(self._trial.record.id, None))
            raise
        return None

    async def _run_phases(self) -> None:
        trial, services = self._trial, self._services
        task, placement = trial.task, trial.placement
        self._begin("provision")
        spec = replace(placement.spec(trial.limits), keep=services.keep)
        if self._system.record.runs_in == "sandbox":
            spec = replace(spec, mounts=await services.installs.mounts(self._system, placement))
        async with open_sandbox(placement.venue.provider, spec) as sandbox:
            await self._note_machine(sandbox.machine)
            self._begin("stage")
            with as_fault("task"):
                place = await task.agents_stager.stage(sandbox, self._folder.stage_log)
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
        desk = self._act.desk
        if desk is None or desk.stop is None or desk.last is None:
            task, limits = self._trial.task, self._trial.limits
            return await seal(task, limits, sandbox, place, self._folder.submission)
        # The submission that ended the trial counts, not what was written in the moment after.
        snapshot, record = desk.last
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
