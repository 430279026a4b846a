"""One try of a trial: provision, stage, act, seal."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from worktrial.core.agent import Job, ModelAccess
from worktrial.core.errors import Fault, as_fault
from worktrial.core.places import own_version
from worktrial.core.records import FaultRecord, Phase, SealedSubmission, Stop, TryRecord, now
from worktrial.core.sandbox import Command, Exit, FileError, MachineSpec, Sandbox, SubmissionRefused
from worktrial.core.task import Workplace
from worktrial.core.text import last_lines, shorten
from worktrial.core.units import duration_in_words
from worktrial.gateway.meter import Meter
from worktrial.gateway.traffic import TrafficLog
from worktrial.runner.plan import Trial
from worktrial.runner.services import AGENT_MOUNT, Services
from worktrial.runner.systems import System
from worktrial.runner.trajectories import tail, write_trajectory
from worktrial.store.trial import TryFolder

_GRACE = 2.0  # Seconds that an agent has to end by itself once its calls are refused.


@dataclass
class Attempt:
    trial: Trial
    system: System
    folder: TryFolder
    services: Services
    _phase: Phase = "provision"
    _stop: Stop | None = None
    _exit: Exit | None = None
    _seconds: float | None = None
    _recorded: bool = False

    async def run(self) -> Fault | None:
        """Whatever happens short of the runner's death, the try gets its record."""
        try:
            with as_fault("sandbox"):
                await self._run_phases()
        except Fault as fault:
            record = FaultRecord(kind=fault.kind, phase=self._phase, message=str(fault))
            await self._finish(fault=record)
            return fault
        except asyncio.CancelledError:
            if not self._recorded:
                self._stop = "cancelled"
                self.folder.finish(self._record())
            raise
        return None

    async def _run_phases(self) -> None:
        task, mounts = self.trial.task, self.services.mounts[self.system.name]
        self._begin("provision")
        spec = MachineSpec(self.trial.limits, task.stager.size, mounts)
        async with self.services.open_sandbox(spec) as sandbox:
            self._begin("stage")
            with as_fault("task"):
                place = await task.stager.stage(sandbox, self.folder.stage_log)
            self._begin("act")
            with as_fault("harness"):
                await self._act(sandbox, place)
            if self._stop == "cancelled":
                await self._finish()
                return
            self._begin("seal")
            await self._finish(submission=await self._seal(sandbox, place))

    async def _act(self, sandbox: Sandbox, place: Workplace) -> None:
        limit = duration_in_words(self.trial.limits.time)
        prompt = f"{self.trial.task.instruction}\n\nYou have {limit} for this task.\n"
        self.folder.prompt.write_text(prompt, errors="replace")
        solution = self.trial.task.solution if self.system.record.sees_solution else None
        async with self._model(sandbox) as (access, meter):
            job = Job(prompt, place.cwd, access, solution, {})
            command = await self.system.harness.launch(job, sandbox)
            command = replace(
                command,
                env={**command.env, **self.system.env, **self._variables(sandbox, access)},
                cwd=place.cwd,
                timeout=self.trial.limits.time,
            )
            self._exit = ended = await self._run_agent(sandbox, command, meter)
        self._stop = ended.breach or ("finished" if ended.code == 0 else "crashed")
        if meter is None:
            return
        if meter.cutoff:
            # The run's budget is no limit of this trial. It starts again when there is more.
            self._stop = "cancelled" if meter.cutoff == "budget" else meter.cutoff
        elif fault := meter.fault(ran_out_of_time=self._stop == "time_limit"):
            raise fault
        elif self.system.harness.traits.needs_model and not meter.answered:
            said = last_lines(tail(self.folder.stderr) or tail(self.folder.stdout), 2)
            why = (meter.last and meter.last.error) or meter.refused or said or self._stop
            raise Fault("harness", f"it ended without one answer from its model: {why}")

    @contextlib.asynccontextmanager
    async def _model(
        self, sandbox: Sandbox
    ) -> AsyncIterator[tuple[ModelAccess, Meter] | tuple[None, None]]:
        gateway, upstream = self.services.gateway, self.services.upstreams.get(self.system.name)
        if gateway is None or upstream is None:
            yield None, None
            return
        budget, traffic = self.services.progress.budget, TrafficLog(self.folder.traffic)
        meter = Meter(upstream, self.trial.limits, budget, self.folder.add_call, traffic)
        url = f"http://127.0.0.1:{await sandbox.forward(gateway.port)}"
        async with gateway.admit(meter):
            yield ModelAccess(upstream.model, upstream.apis, url, meter.key), meter

    def _variables(self, sandbox: Sandbox, access: ModelAccess | None) -> dict[str, str]:
        variables = {"WORKTRIAL_TIME_LIMIT": f"{self.trial.limits.time:.10g}"}
        if AGENT_MOUNT in sandbox.machine.mounts:
            variables["WORKTRIAL_AGENT"] = sandbox.machine.mounts[AGENT_MOUNT]
        if access is not None:
            variables |= {"WORKTRIAL_MODEL": access.name, **access.variables()}
        return variables

    async def _run_agent(self, sandbox: Sandbox, command: Command, meter: Meter | None) -> Exit:
        async def end_when_told(meter: Meter) -> None:
            await meter.must_stop.wait()
            await asyncio.sleep(_GRACE)
            with contextlib.suppress(Fault):  # `run` meets the same one.
                await sandbox.kill_all()

        watcher = asyncio.create_task(end_when_told(meter)) if meter else None
        started = time.monotonic()
        try:
            # Unbuffered, so that a person can follow the logs, and a crash loses none of them.
            with self.folder.stdout.open("wb", 0) as out, self.folder.stderr.open("wb", 0) as err:
                ended = await sandbox.run(command, out.write, err.write)
        finally:
            self._seconds = round(time.monotonic() - started, 3)
            if watcher:
                watcher.cancel()
        await sandbox.kill_all()
        return ended

    async def _seal(self, sandbox: Sandbox, place: Workplace) -> SealedSubmission:
        left_out, refused = {}, None
        # A format that seals its input too gets room for it.
        most = self.trial.limits.output + (self.trial.task.stager.size if place.holds_input else 0)
        try:
            left_out = await sandbox.files.download(
                place.submission, self.folder.submission, most, place.exclude
            )
        except SubmissionRefused as refusal:
            refused = str(refusal)
        except FileError as error:  # The sandbox is sound, so this is how the agent left it.
            refused = shorten(f"it could not be read ({error})", 300)
        tree = await asyncio.to_thread(self.folder.sync_submission)
        return SealedSubmission(
            digest=await asyncio.to_thread(lambda: tree.digest),
            files=sum(not entry.is_folder for entry in tree.entries),
            size=tree.size,
            left_out=left_out,
            refused=refused,
        )

    def _begin(self, phase: Phase) -> None:
        self._phase = self.services.progress.running[self.trial.record.id].phase = phase
        self.folder.begin(phase)

    def _record(
        self, submission: SealedSubmission | None = None, fault: FaultRecord | None = None
    ) -> TryRecord:
        return TryRecord(
            number=self.folder.number,
            ended=now(),
            worktrial=own_version(),
            stop=self._stop,
            exit_code=self._exit.code if self._exit else None,
            seconds=self._seconds,
            spend=self.folder.spend(),
            submission=submission,
            fault=fault,
        )

    async def _finish(
        self, submission: SealedSubmission | None = None, fault: FaultRecord | None = None
    ) -> None:
        if not self._recorded:  # A sandbox may still fail while it shuts down.
            self._recorded = True
            await asyncio.to_thread(self.folder.finish, self._record(submission, fault))
            await asyncio.to_thread(write_trajectory, self.folder, self.system.record)
