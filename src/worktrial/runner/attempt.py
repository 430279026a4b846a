"""One try of a trial: provision, stage, act, seal. A question may need no sandbox."""

import asyncio
from dataclasses import replace
from functools import partial

from worktrial.core.app import OpenChat
from worktrial.core.driver import Step, TrialContext
from worktrial.core.errors import Fault, as_fault
from worktrial.core.places import own_version, scratch_folder
from worktrial.core.records import (
    FaultRecord,
    MachineRecord,
    Phase,
    SealedSubmission,
    Spend,
    TryRecord,
    now,
)
from worktrial.core.sandbox import Machine, MachineSpec
from worktrial.core.task import ANSWER_FILE
from worktrial.core.text import shorten
from worktrial.gateway.requested import requested_in
from worktrial.runner.act import Act
from worktrial.runner.calling import is_empty
from worktrial.runner.control import idle, is_repeated
from worktrial.runner.drive import drive, seal, sealed_as
from worktrial.runner.plan import Trial
from worktrial.runner.services import Services
from worktrial.runner.systems import System
from worktrial.runner.trajectories import write_trajectory
from worktrial.runner.user import UserChat
from worktrial.store.trial import SealedFiles, TrialFolder, TryFolder


class _Ended(Exception):
    """Passes through the task's driver when the try is over before the driver is."""

    def __init__(self, submission: SealedSubmission | None) -> None:
        self.submission = submission


class Attempt:
    def __init__(self, trial: Trial, system: System, folder: TryFolder, services: Services) -> None:
        self._trial = trial = replace(trial, task=trial.disturbed or trial.task)
        # A plugin may give one trial another task than the one that was placed.
        self._placement = replace(trial.placement, task=trial.task)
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
                self._write_record()
                # It has not failed, and will be run again.
                await self._services.discard(self._services.kept.pop(self._trial.record.id, None))
            raise

    async def _run_to_a_record(self) -> Fault | None:
        try:
            if self._system.asks_directly and not self._trial.task.converses:
                await self._ask()
            elif not self._system.needs_sandbox(self._trial.task):
                await self._call()
            else:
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
        system = self._system
        can_reach_it = system.is_launched or bool(system.bridges_for(self._trial.task) - {"app"})
        return is_at_work and can_reach_it and fault.kind == "sandbox" and not fault.lasting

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
        placement, limits = self._placement, self._trial.limits
        left = min((self._act.seconds or 0) + self._act.waited, limits.time)

        async def wait(context: TrialContext, step: Step) -> None:
            await idle(context.sandbox, left * step.share)

        async with placement.open(await self._spec()) as sandbox:
            with scratch_folder() as scratch:
                files = SealedFiles(scratch / "submission")
                await drive(placement, limits, sandbox, wait, files, scratch / "stage.log")

    async def _spec(self) -> MachineSpec:
        placement, installer = self._placement, self._services.installer
        spec = placement.spec(self._trial.limits)
        if self._system.record.runs_in == "sandbox" and self._system.is_launched:
            spec = replace(spec, mounts=await installer.mounts(self._system, placement))
        return spec

    async def _ask(self) -> None:
        self._begin("act")
        with as_fault("harness"):
            reply = await self._act.ask()
        await self._finish(submission=reply)

    async def _call(self) -> None:
        act, task = self._act, self._trial.task
        assert task.question is not None
        self._begin("act")
        with act.calling.workspace() as workspace, as_fault("harness"):
            reply = await act.call(task.question, workspace)
            if fault := act.fault():
                raise fault
            if act.stop == "cancelled":
                await self._finish()
            elif is_empty(workspace / "output"):
                await self._finish(submission=reply)
            else:
                collect = partial(act.calling.collect, workspace, reply)
                await self._finish(submission=await seal(collect, self._folder.submission))

    async def _run_phases(self) -> None:
        placement, limits, folder = self._placement, self._trial.limits, self._folder
        self._begin("provision")
        spec = replace(await self._spec(), keep=self._services.keep)
        async with placement.open(spec) as sandbox:
            await self._note_machine(sandbox.machine)
            self._begin("stage")
            sealed: SealedSubmission | None
            try:
                sealed = await drive(
                    *(placement, limits, sandbox, self._work, folder.submission, folder.stage_log),
                    meets_user=self._system.harness.traits.meets_user,
                    open_user=self._user_chat(),
                )
            except _Ended as ended:
                sealed = ended.submission
            if sealed and self._system.record.is_called:
                left_out = sealed.left_out | self._act.calling.left_out
                sealed = sealed.model_copy(update={"left_out": left_out})
            await self._finish(submission=sealed)

    def _user_chat(self) -> OpenChat | None:
        services = self._services
        if services.user is None or services.gateway is None:
            return None
        budget = services.progress.budget
        return partial(UserChat, services.user, services.gateway, budget, self._folder)

    async def _work(self, context: TrialContext, step: Step) -> None:
        self._begin("act")
        with as_fault("harness"):
            await self._act.run(context, step)
        fault, is_cancelled = self._act.fault(), self._act.stop == "cancelled"
        if fault is None:
            self._begin("seal")
        sealed = await self._closing_submission()
        if not (sealed or fault or is_cancelled):
            if self._act.refusal:
                raise self._act.refusal
            return
        if step.collect:
            await context.sandbox.kill_all()
            if not sealed:  # Work that was cut short is kept too, though it is never graded.
                await seal(step.collect, self._folder.submission)
        raise fault or _Ended(None if is_cancelled else sealed)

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

    async def _closing_submission(self) -> SealedSubmission | None:
        """One that ended the trial counts, not what was written in the moment after."""
        handler = self._act.submit_handler
        if handler is None or handler.stop is None or handler.last is None:
            return None
        snapshot, record = handler.last
        await asyncio.to_thread(self._folder.submission.copy_from, snapshot.submission)
        return record.submission

    def _begin(self, phase: Phase) -> None:
        self._phase = self._services.progress.running[self._trial.record.id].phase = phase
        self._folder.begin(phase)

    async def _finish(
        self, submission: SealedSubmission | str | None = None, fault: FaultRecord | None = None
    ) -> None:
        """A submission that is text is the reply to a question."""
        if not self._recorded:  # A sandbox may still fail while it shuts down.
            self._recorded = True
            await asyncio.to_thread(self._write_record, submission, fault)

    def _write_record(
        self, submission: SealedSubmission | str | None = None, fault: FaultRecord | None = None
    ) -> None:
        act, folder, calls = self._act, self._folder, self._folder.calls()
        record = TryRecord(
            number=folder.number,
            ended=now(),
            worktrial=own_version(),
            stop=act.stop,
            exit_code=act.exit_code,
            model_error=act.model_error(),
            seconds=act.seconds,
            waited=act.waited,
            spend=Spend.total(map(Spend.of, calls)),
            submission=self._seal_reply(submission) if isinstance(submission, str) else submission,
            fault=fault,
            broke_sandbox=self._broke_sandbox,
            machine=self._machine,
            requested=requested_in(folder.traffic),
            **(act.meter.for_record() if act.meter else {}),
        )
        folder.finish(record)
        write_trajectory(folder, self._system.record, calls)

    def _seal_reply(self, reply: str) -> SealedSubmission:
        tree = self._folder.submission.write_only(ANSWER_FILE, reply.encode(errors="replace"))
        return SealedSubmission(digest=tree.digest, files=1, size=tree.size)
