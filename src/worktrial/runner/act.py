"""The agent's phase of a try: start it, stop it at its limits, and say why it stopped."""

import asyncio
from collections.abc import Coroutine, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar, cast

from worktrial.agents.simple import DirectModel
from worktrial.core.agent import Harness, Job
from worktrial.core.app import Dialogue
from worktrial.core.clock import Clock
from worktrial.core.driver import Step, TrialContext
from worktrial.core.errors import Fault
from worktrial.core.records import Stop
from worktrial.core.responder import TaskTool
from worktrial.core.sandbox import Command, Exit, FileError, Sandbox, SubmissionRefused
from worktrial.core.text import last_lines
from worktrial.core.turn import Turn
from worktrial.core.units import duration_in_words
from worktrial.gateway.blame import is_too_long
from worktrial.gateway.meter import Meter
from worktrial.gateway.traffic import TrafficLog
from worktrial.runner.agent_setup import AgentEnvironment, AgentSetup, merged
from worktrial.runner.calling import Calling, app_tools, write_reply
from worktrial.runner.conversing import briefing, converse, model_turn, stop_of
from worktrial.runner.launching import Launches
from worktrial.runner.plan import Trial
from worktrial.runner.services import Services
from worktrial.runner.submissions import SubmitHandler, explain_protocol
from worktrial.runner.systems import System
from worktrial.runner.trajectories import tail
from worktrial.store.trial import TryFolder

_GRACE = 2.0  # Seconds that an agent has to end by itself once its calls are refused.

Result = TypeVar("Result")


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
    submit_handler: SubmitHandler | None = None
    meter: Meter | None = None
    refusal: SubmissionRefused | None = None  # Of what an agent that is called has left.
    _clock: Clock = field(default_factory=Clock)
    _out_of_time: bool = False
    _dialogue: Dialogue | None = None

    @property
    def has_started(self) -> bool:
        return self.seconds is not None

    def _open_meter(self) -> Meter | None:
        if self.meter is None and (upstream := self.services.upstreams.get(self.system.name)):
            budget, traffic = self.services.progress.budget, TrafficLog(self.folder.traffic)
            self.meter = Meter(
                upstream, self.trial.limits, budget, self.folder.add_call, traffic, self._clock
            )
        return self.meter

    async def ask(self) -> str | None:
        """Put the question to a model with no tools. None if the run's budget was spent."""
        from worktrial.gateway.ask import ask

        harness, gateway, meter = self.system.harness, self.services.gateway, self._open_meter()
        question = self.trial.task.question
        assert isinstance(harness, DirectModel) and gateway and meter and question
        self.stop = "crashed"
        self._clock.restart()
        settings = harness.settings
        asking = asyncio.create_task(ask(gateway, meter, settings.system, question, settings))
        deadline = asyncio.create_task(self._clock.reaches(self.trial.limits.time))
        try:
            await asyncio.wait([asking, deadline], return_when=asyncio.FIRST_COMPLETED)
        finally:
            deadline.cancel()
            if out_of_time := asking.cancel():
                await asyncio.wait([asking])
            self._count_time()
        reply = None if out_of_time else asking.result()
        self.stop = "finished" if reply is not None else _why_no_reply(meter, out_of_time)
        return None if self.stop == "cancelled" else reply or ""

    def _count_time(self) -> None:
        self.seconds = round((self.seconds or 0) + self._clock.used, 3)
        self.waited = round(self.waited + self._clock.waited, 3)

    @cached_property
    def calling(self) -> Calling:
        if meter := self._open_meter():
            meter.may_use_web = True  # It has this machine's network anyway, as its results say.
        return Calling(self.trial, self.system, self.folder, self.services, meter, self._clock)

    async def _within_limits(self, work: Coroutine[Any, Any, Result], time: float) -> Result | None:
        """None if it had to be stopped."""
        self._clock.restart()
        self._out_of_time = False
        working, due = asyncio.create_task(work), asyncio.create_task(self._until_due(time))
        try:
            await asyncio.wait([working, due], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._count_time()
            due.cancel()
            if working.cancel():
                await asyncio.wait([working])
        return None if working.cancelled() else working.result()

    def _admitted(self) -> AbstractAsyncContextManager[None]:
        gateway = self.services.gateway
        return gateway.admit(self.meter) if gateway and self.meter else nullcontext()

    async def call(self, question: str, workspace: Path) -> str:
        """Put a question to a function or a service, and return its reply."""
        turn = self.calling.first_turn(question, workspace)
        return await self._call(turn, self.trial.limits.time, {})

    async def _call(self, turn: Turn, time: float, tools: Mapping[str, TaskTool]) -> str:
        async with self._admitted():
            answering = self.calling.answer(turn, tools, self._dialogue)
            try:
                outcome, fault = await self._within_limits(answering, time), None
            except Fault as failure:  # Its model calls are settled first.
                outcome, fault = None, failure
        if fault:  # The meter knows more of a model's failure than the agent does.
            raise (self.meter and self.meter.fault(ran_out_of_time=False)) or fault
        stop, reply = outcome or ("time_limit" if self._out_of_time else "crashed", "")
        stop = stop_of(self._dialogue) or stop
        cutoff = self.meter.cutoff if self.meter else None
        if self.stop in (None, "finished") or cutoff:
            self.stop = "cancelled" if cutoff == "budget" else cutoff or stop
        return reply

    async def _ask_in_turns(self, step: Step) -> None:
        """A model whose only tools are the app's."""
        from worktrial.gateway.thread import Thread

        harness, gateway, meter = self.system.harness, self.services.gateway, self._open_meter()
        assert isinstance(harness, DirectModel) and gateway and meter and step.dialogue
        dialogue, settings = step.dialogue, harness.settings
        orders = [settings.system, step.instruction if dialogue.has_user else ""]
        thread = Thread(gateway, meter, "\n\n".join(filter(None, orders)), settings, dialogue.tools)
        async with self._admitted():
            talking = converse(dialogue, self._clock, meter, partial(model_turn, thread, dialogue))
            await self._within_limits(talking, self.trial.limits.time)
        if dialogue.ended:
            self.stop = stop_of(dialogue) or "finished"
        elif meter.answered and not meter.cutoff and is_too_long(meter.error or ""):
            self.stop = "crashed"  # It has filled its own window.
        else:
            self.stop = _why_no_reply(meter, self._out_of_time)

    async def _call_beside(self, context: TrialContext, step: Step) -> None:
        time, sandbox = self.trial.limits.time * step.share, context.sandbox
        setup = AgentSetup(
            *(self.trial, self.system, self.folder, self.services, sandbox, context.cwd, time),
            is_first_step=self.stop is None,
            dialogue=step.dialogue,
        )
        calling, of_app = self.calling, step.dialogue.tools if step.dialogue else ()
        try:
            async with (
                setup.tool_servers() as servers,
                setup.app_url() as url,
                calling.beside(context) as workspace,
            ):
                tools = await calling.tools_of(servers) | app_tools(of_app, setup.call_app)
                turn = calling.first_turn(step.instruction, workspace, url)
                reply = await self._call(turn, time, tools)
                if step.dialogue is None:  # Otherwise the task's driver does it, for every agent.
                    write_reply(reply, workspace / "output")
        except (SubmissionRefused, FileError) as error:
            if not self.has_started:
                raise Fault("task", f"its files cannot be handed to the agent: {error}") from None
            self.refusal = SubmissionRefused(str(error))

    async def run(self, context: TrialContext, step: Step) -> None:
        """Once for each step."""
        if self.meter and self.meter.cutoff:
            return  # It has nothing left to work with.
        self._dialogue = step.dialogue
        if self.system.asks_directly:
            await self._ask_in_turns(step)
            return
        if self.system.record.is_called:
            await self._call_beside(context, step)
            return
        try:
            ended = await self._equip_and_run(context, step)
        except FileError as error:
            if self.stop is None and self.has_started:
                raise Fault("sandbox", str(error)) from None
            if self.stop is None:
                raise
            ended = Exit(1, None, b"", b"")  # In an earlier step, it broke what it needs to start.
        stop = self._why_it_stopped(ended)
        if self.stop in (None, "finished") or (self.meter and self.meter.cutoff):
            self.exit_code, self.stop = ended.code, stop

    async def _equip_and_run(self, context: TrialContext, step: Step) -> Exit:
        trial, record, sandbox = self.trial, self.system.record, context.sandbox
        if meter := self._open_meter():
            meter.may_use_web = trial.placement.network.public
        handler = None
        if record.feedback:
            if step.collect is None:
                raise Fault(
                    "task", "it takes no `submit`. Run it without `feedback`.", lasting=True
                )
            handler = self.submit_handler = SubmitHandler(
                trial, record, self.folder, self.services, sandbox, step.collect, self._clock
            )
        time = trial.limits.time * step.share
        setup = AgentSetup(
            *(trial, self.system, self.folder, self.services, sandbox, context.cwd, time),
            is_first_step=self.stop is None,
            dialogue=step.dialogue,
        )
        try:
            async with setup.equip(meter, handler.submit if handler else None) as kit:
                solution = step.solution if record.sees_solution else None
                prompt = self._write_prompt(step, time)
                job = Job(prompt, context.cwd, kit.model, solution, kit.bridges)
                if step.dialogue:
                    return await self._run_in_turns(kit, job, step, time)
                self.folder.add_prompt(prompt)
                command = await self._launch(kit, job)
                if handler:
                    handler.home = kit.home
                # A live task's tests may need the services that the agent has started.
                spared = trial.task.environment.is_live and kit.home is sandbox
                ended = await self._run_agent(kit.home, command, time, spared)
                if handler:
                    await handler.finish()
        finally:
            if handler:
                handler.abandon()
        return ended

    async def _launch(self, kit: AgentEnvironment, job: Job) -> Command:
        command = await cast(Harness, self.system.harness).launch(job, kit.home)
        env = merged(kit.home.platform, {**command.env, **self.system.env}, kit.env)
        return replace(command, env=env, cwd=kit.cwd)

    async def _run_in_turns(self, kit: AgentEnvironment, job: Job, step: Step, time: float) -> Exit:
        assert step.dialogue is not None
        turns = Launches(
            *(cast(Harness, self.system.harness), partial(self._launch, kit), job, kit.home),
            *(step.instruction, step.dialogue, self.folder),
        )
        try:
            talking = converse(step.dialogue, self._clock, self.meter, turns.take_turn)
            await self._within_limits(talking, time)
        except FileError:
            if not step.dialogue.events[1:]:
                raise
            return Exit(1, None, b"", b"")  # In an earlier turn, it broke what it needs to start.
        await kit.home.kill_all()
        return turns.ended or Exit(-9, None, b"", b"")

    def fault(self) -> Fault | None:
        """Whether what became of the agent's model calls leaves this try without a score."""
        meter = self.meter
        if meter is None or self.stop == "cancelled":
            return None
        if fault := meter.fault(ran_out_of_time=self.stop == "time_limit"):
            return fault
        if self.stop == "passed" or not self.system.harness.traits.needs_model:
            return None
        if not (meter.answered or meter.heard or meter.blocked):
            said = last_lines(tail(self.folder.stderr) or tail(self.folder.stdout), 2)
            why = self.model_error() or said or self.stop
            message = f"it ended without one answer from its model: {why}"
            return Fault("harness", message, lasting=meter.blame == "request")
        if self.stop == "crashed" and meter.refused_here:
            # A CLI writes its own requests. That the gateway does not know one is no model's 0.
            return Fault("harness", f"the gateway refused its request: {meter.error}", lasting=True)
        return None

    def model_error(self) -> str | None:
        """What was wrong with the agent's last request, if it was turned down."""
        if self.meter and self.meter.cutoff == "budget":
            return "the run's budget_usd was spent"
        return self.meter.error if self.meter else None

    def _write_prompt(self, step: Step, time: float) -> str:
        parts = [step.instruction]
        if self.submit_handler:
            parts.append(explain_protocol(self.system.record))
        parts += briefing(step.dialogue) if step.dialogue else []
        parts.append(f"You have {duration_in_words(time)} for this task.\n")
        return "\n\n".join(parts)

    async def _run_agent(self, home: Sandbox, command: Command, time: float, spared: bool) -> Exit:
        """If it is `spared`, only its own process group is ever ended."""
        self._clock.restart()
        self._out_of_time = False
        # Unbuffered, so that a person can follow the logs, and a crash loses none of them.
        with self.folder.stdout.open("ab", 0) as out, self.folder.stderr.open("ab", 0) as err:
            running = asyncio.create_task(home.run(command, out.write, err.write))
            due = asyncio.create_task(self._until_due(time))
            try:
                await asyncio.wait([running, due], return_when=asyncio.FIRST_COMPLETED)
                # Again and again: with a short limit, the agent may not have started yet.
                while not (running.done() or spared):
                    await home.kill_all()
                    await asyncio.wait([running], timeout=0.1)
                ended = running.result() if running.done() else Exit(-9, None, b"", b"")
            finally:
                self._count_time()
                running.cancel()
                due.cancel()
                await asyncio.gather(running, due, return_exceptions=True)
        if not spared:
            await home.kill_all()
        return ended

    async def _until_due(self, time: float) -> None:
        async def time_is_up() -> None:
            await self._clock.reaches(time)
            self._out_of_time = True

        async def calls_are_refused(meter: Meter) -> None:
            await meter.must_stop.wait()
            await asyncio.sleep(_GRACE)

        reasons: list[Coroutine[Any, Any, object]] = [time_is_up()]
        reasons += [calls_are_refused(self.meter)] if self.meter else []
        reasons += [self.submit_handler.closed.wait()] if self.submit_handler else []
        reasons += [self._dialogue.interrupted.wait()] if self._dialogue else []
        waiting = [asyncio.create_task(reason) for reason in reasons]
        try:
            await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in waiting:
                task.cancel()

    def _why_it_stopped(self, ended: Exit) -> Stop:
        cutoff = self.meter.cutoff if self.meter else None
        submitted = self.submit_handler.stop if self.submit_handler else None
        if cutoff == "budget":
            # The run's budget is no limit of this trial. It starts again when there is more.
            return "passed" if submitted == "passed" else "cancelled"
        if stop := submitted or cutoff or stop_of(self._dialogue):
            return stop
        if self._out_of_time:
            return "time_limit"
        code, words = self.system.harness.traits.turn_limit_exit or (None, "")
        if ended.code == code and words.encode() in tail(self.folder.stdout):
            return "turn_limit"
        return ended.breach or ("finished" if ended.code == 0 else "crashed")


def _why_no_reply(meter: Meter, out_of_time: bool) -> Stop:
    if meter.cutoff == "budget":
        return "cancelled"
    if fault := meter.fault(out_of_time):
        raise fault
    if meter.blocked:
        return "finished"
    if out_of_time or meter.cutoff:
        return meter.cutoff or "time_limit"
    # The model chose nothing about the request, so its refusal cannot be the model's 0.
    raise Fault("harness", f"its request was turned down: {meter.error}", lasting=True)
