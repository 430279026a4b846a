"""One try of the `model` harness: the reply to the question is the submission."""

import asyncio

from worktrial.agents.direct import DirectModel
from worktrial.core.clock import Clock
from worktrial.core.errors import Fault, as_fault
from worktrial.core.places import own_version
from worktrial.core.records import FaultRecord, SealedSubmission, Spend, Stop, TryRecord, now
from worktrial.core.task import ANSWER_FILE
from worktrial.core.trajectory import Trajectory
from worktrial.gateway.meter import Meter
from worktrial.gateway.requested import requested_in
from worktrial.gateway.steps import steps_from_traffic
from worktrial.gateway.traffic import TrafficLog
from worktrial.runner.plan import Trial
from worktrial.runner.seal import sealed_as
from worktrial.runner.services import Services
from worktrial.runner.systems import System
from worktrial.store.trial import TryFolder


class DirectAttempt:
    def __init__(self, trial: Trial, system: System, folder: TryFolder, services: Services) -> None:
        self._trial = trial
        self._system = system
        self._folder = folder
        self._services = services
        self._clock = Clock()
        self._meter = Meter(
            services.upstreams[system.name],
            trial.limits,
            services.progress.budget,
            folder.add_call,
            TrafficLog(folder.traffic),
            self._clock,
        )

    async def run(self) -> Fault | None:
        self._services.progress.running[self._trial.record.id].phase = "act"
        self._folder.begin("act")
        try:
            with as_fault("harness"):
                stop, reply = await self._ask()
        except Fault as fault:
            await asyncio.to_thread(self._finish, "crashed", None, fault)
            return fault
        except asyncio.CancelledError:
            self._finish("cancelled", None, None)
            raise
        await asyncio.to_thread(self._finish, stop, reply, None)
        return None

    async def _ask(self) -> tuple[Stop, str | None]:
        from worktrial.gateway.ask import ask

        harness, gateway, meter = self._system.harness, self._services.gateway, self._meter
        assert isinstance(harness, DirectModel) and gateway and self._trial.task.question
        settings = harness.settings
        self._clock.restart()
        asking = asyncio.create_task(
            ask(gateway, meter, settings.system, self._trial.task.question, settings)
        )
        deadline = asyncio.create_task(self._clock.reaches(self._trial.limits.time))
        try:
            await asyncio.wait([asking, deadline], return_when=asyncio.FIRST_COMPLETED)
        finally:
            deadline.cancel()
            if out_of_time := asking.cancel():
                await asyncio.wait([asking])
        if not out_of_time and (reply := asking.result()) is not None:
            return "finished", reply
        if meter.cutoff == "budget":
            return "cancelled", None
        if fault := meter.fault(out_of_time):
            raise fault
        if meter.blocked:
            return "finished", ""
        if out_of_time or meter.cutoff:
            return meter.cutoff or "time_limit", ""
        # The model chose nothing about the request, so its refusal cannot be the model's 0.
        raise Fault("harness", f"its request was turned down: {meter.error}", lasting=True)

    def _finish(self, stop: Stop, reply: str | None, fault: Fault | None) -> None:
        calls = self._folder.calls()
        record = TryRecord(
            number=self._folder.number,
            ended=now(),
            worktrial=own_version(),
            stop=stop,
            model_error=self._meter.error,
            seconds=round(self._clock.used, 3),
            waited=round(self._clock.waited, 3),
            spend=Spend.total(map(Spend.of, calls)),
            submission=None if reply is None else self._seal(reply),
            fault=FaultRecord(kind=fault.kind, phase="act", message=str(fault)) if fault else None,
            requested=requested_in(self._folder.traffic),
            **self._meter.for_record(),
        )
        self._folder.finish(record)
        steps = steps_from_traffic(self._folder.traffic, calls)
        self._folder.write_trajectory(Trajectory(steps=steps))

    def _seal(self, reply: str) -> SealedSubmission:
        files = self._folder.submission
        files.path.mkdir()
        (files.path / ANSWER_FILE).write_bytes(reply.encode(errors="replace"))
        return sealed_as(files)
