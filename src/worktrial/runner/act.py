"""The agent's phase of a try: start it, stop it at its limits, and say why it stopped."""

import asyncio
import contextlib
from collections.abc import Coroutine
from dataclasses import dataclass, field, replace
from typing import Any

from worktrial.agents.direct import DirectModel
from worktrial.core.agent import Job
from worktrial.core.clock import Clock
from worktrial.core.errors import Fault
from worktrial.core.records import Stop
from worktrial.core.sandbox import Command, Exit, Sandbox
from worktrial.core.task import Workplace
from worktrial.core.text import last_lines
from worktrial.core.units import duration_in_words
from worktrial.gateway.meter import Meter
from worktrial.gateway.traffic import TrafficLog
from worktrial.runner.equipment import Outfitter, merged
from worktrial.runner.plan import Trial
from worktrial.runner.services import Services
from worktrial.runner.submissions import SubmissionDesk, explain_protocol
from worktrial.runner.systems import System
from worktrial.runner.trajectories import tail
from worktrial.store.trial import TryFolder

_GRACE = 2.0  # Seconds that an agent has to end by itself once its calls are refused.


@dataclass
class Act:
    trial: Trial
    system: System
    folder: TryFolder
    services: Services
    stop: Stop | None = None
    exit_code: int | None = None
    seconds: float | None = None
    waited: float = 0.0
    desk: SubmissionDesk | None = None
    meter: Meter | None = None
    _clock: Clock = field(default_factory=Clock)
    _out_of_time: bool = False

    async def run(self, sandbox: Sandbox, place: Workplace) -> None:
        """Afterwards none of the agent's processes is left."""
        trial, record = self.trial, self.system.record
        if upstream := self.services.upstreams.get(record.name):
            budget, traffic = self.services.progress.budget, TrafficLog(self.folder.traffic)
            self.meter = Meter(
                upstream, trial.limits, budget, self.folder.add_call, traffic, self._clock
            )
            self.meter.may_use_web = trial.placement.network.public
        if record.feedback:
            self.desk = SubmissionDesk(
                trial, record, self.folder, self.services, sandbox, place, self._clock
            )
        outfitter = Outfitter(trial, self.system, self.folder, self.services, sandbox, place.cwd)
        try:
            async with outfitter.equip(self.meter, self.desk.submit if self.desk else None) as kit:
                solution = trial.task.solution if record.sees_solution else None
                job = Job(self._write_prompt(), place.cwd, kit.model, solution, kit.bridges)
                assert not isinstance(self.system.harness, DirectModel)
                command = await self.system.harness.launch(job, kit.home)
                env = merged(kit.home.platform, {**command.env, **self.system.env}, kit.env)
                if self.desk:
                    self.desk.home = kit.home
                ended = await self._run_agent(kit.home, replace(command, env=env, cwd=kit.cwd))
                if self.desk:
                    await self.desk.finish()
            await sandbox.kill_all()  # Only now can no bridge start anything more.
        finally:
            if self.desk:
                self.desk.abandon()
        self.exit_code, self.stop = ended.code, self._why_it_stopped(ended)

    def fault(self) -> Fault | None:
        """Whether what became of the agent's model calls leaves this try without a score."""
        meter = self.meter
        if meter is None or self.stop in ("cancelled", "passed"):
            return None
        if fault := meter.fault(ran_out_of_time=self.stop == "time_limit"):
            return fault
        if self.system.harness.traits.needs_model and not (meter.answered or meter.heard):
            said = last_lines(tail(self.folder.stderr) or tail(self.folder.stdout), 2)
            why = self.model_error() or said or self.stop
            message = f"it ended without one answer from its model: {why}"
            return Fault("harness", message, lasting=meter.blame == "request")
        return None

    def model_error(self) -> str | None:
        """What was wrong with the agent's last request, if it was turned down."""
        if self.meter and self.meter.cutoff == "budget":
            return "the run's budget_usd was spent"
        return self.meter.error if self.meter else None

    def _write_prompt(self) -> str:
        parts = [self.trial.task.instruction]
        if self.desk:
            parts.append(explain_protocol(self.system.record))
        parts.append(f"You have {duration_in_words(self.trial.limits.time)} for this task.\n")
        prompt = "\n\n".join(parts)
        self.folder.prompt.write_text(prompt, errors="replace")
        return prompt

    async def _run_agent(self, home: Sandbox, command: Command) -> Exit:
        self._clock.restart()
        watcher = asyncio.create_task(self._end_when_due(home))
        try:
            # Unbuffered, so that a person can follow the logs, and a crash loses none of them.
            with self.folder.stdout.open("wb", 0) as out, self.folder.stderr.open("wb", 0) as err:
                ended = await home.run(command, out.write, err.write)
        finally:
            self.seconds, self.waited = round(self._clock.used, 3), round(self._clock.waited, 3)
            watcher.cancel()
        await home.kill_all()
        return ended

    async def _end_when_due(self, home: Sandbox) -> None:
        async def time_is_up() -> None:
            await self._clock.reaches(self.trial.limits.time)
            self._out_of_time = True

        async def calls_are_refused(meter: Meter) -> None:
            await meter.must_stop.wait()
            await asyncio.sleep(_GRACE)

        reasons: list[Coroutine[Any, Any, object]] = [time_is_up()]
        reasons += [calls_are_refused(self.meter)] if self.meter else []
        reasons += [self.desk.closed.wait()] if self.desk else []
        waiting = [asyncio.create_task(reason) for reason in reasons]
        try:
            await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in waiting:
                task.cancel()
        with contextlib.suppress(Fault):  # `run` meets the same one.
            while True:  # Until cancelled: with a short limit, the agent may not have started yet.
                await home.kill_all()
                await asyncio.sleep(0.1)

    def _why_it_stopped(self, ended: Exit) -> Stop:
        cutoff = self.meter.cutoff if self.meter else None
        submitted = self.desk.stop if self.desk else None
        if cutoff == "budget":
            # The run's budget is no limit of this trial. It starts again when there is more.
            return "passed" if submitted == "passed" else "cancelled"
        if stop := submitted or cutoff:
            return stop
        if self._out_of_time:
            return "time_limit"
        code, words = self.system.harness.traits.turn_limit_exit or (None, "")
        if ended.code == code and words.encode() in tail(self.folder.stdout):
            return "turn_limit"
        return ended.breach or ("finished" if ended.code == 0 else "crashed")
