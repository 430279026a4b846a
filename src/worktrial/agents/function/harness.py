"""Keeps a worker process for each trial that runs at once, and hands it one turn at a time."""

import asyncio
import base64
import contextlib
import os
import textwrap
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from worktrial.agents.function.noting import Noting
from worktrial.agents.function.process import Worker, WorkerEnded
from worktrial.agents.function.source import Source, find_source
from worktrial.agents.function.watching import IMPORTING, Use
from worktrial.core.agent import AgentSettings, Api, ModelAccess, Traits
from worktrial.core.errors import Fault, InputError, SettingError
from worktrial.core.responder import AgentCrashed, Respond, ResponderContext, TurnContext
from worktrial.core.turn import Turn
from worktrial.core.units import format_duration
from worktrial.gateway.access import secret_variables
from worktrial.gateway.upstream import BEARER_VARIABLE, key_variables

MAX_IMPORT_TIME = 600.0
_MAX_OUTAGES = 24  # After so many in a row, trials are not tried again until one gets through.
# Other names under which frameworks look for the same things, some of them first.
_ALSO_CALLED = {
    "OPENAI_BASE_URL": ("OPENAI_API_BASE",),
    "ANTHROPIC_BASE_URL": ("ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
    "GEMINI_API_KEY": ("GOOGLE_API_KEY",),
}


class PythonFunction:
    traits = Traits(keys=frozenset({"function", "version"}), apis=get_args(Api), runs_in=("host",))
    secrets: frozenset[str] = frozenset()
    source: Source

    def __init__(self, agent: AgentSettings) -> None:
        if not agent.function:
            raise SettingError(
                "function",
                "the python harness needs one. In an experiment file, write "
                '`{harness: python, function: "support:answer"}`.',
            )
        self.version = agent.version
        self.agent = agent

    def locate(self, base: Path) -> Source:
        assert self.agent.function
        self.base, self.source = base, find_source(self.agent.function, base)
        return self.source

    @contextlib.asynccontextmanager
    async def open(self, context: ResponderContext) -> AsyncIterator[Respond]:
        if os.environ.get(IMPORTING):  # Each worker would start another, without end.
            raise InputError(
                f"importing {self.source.name} starts a run of it. Put that call under "
                '`if __name__ == "__main__":`.'
            )
        pool = _Pool(self, context, Noting(self.source, self.base, context))
        try:
            try:
                pool.idle.append(await pool.start())
            except Fault as fault:
                raise InputError(context.mask(str(fault))) from None
            yield pool.respond
        finally:
            await asyncio.gather(*(worker.end() for worker in pool.idle))


@dataclass
class _Pool:
    harness: PythonFunction
    context: ResponderContext
    noting: Noting
    _outages: int = 0  # In a row.
    idle: list[Worker] = field(default_factory=list)
    _held: dict[str, Worker] = field(default_factory=dict)  # Between turns, by session.

    async def respond(self, turn: Turn, context: TurnContext) -> str:
        with context.clock.stopped():
            await self.noting.refuse_changes()
            worker = await self._take(turn.session)
        outcome: dict[str, Any] = {}
        try:
            with context.clock.stopped():
                while worker.uses_at_import:
                    self.noting.note(worker.uses_at_import.pop(0))
                await self.noting.refuse_changes()
            with context.accept_key(worker.key):
                outcome = await self._converse(worker, turn, context)
        except WorkerEnded as ended:
            raise AgentCrashed(str(ended)) from None
        finally:
            if outcome:
                # What it remembers of a session is in this process, so no other try may have it.
                self._held[turn.session] = worker
                context.session.callback(self._release, turn.session)
            else:
                worker.kill()
            try:
                self._keep_printed(worker, context, outcome.get("error", ""))
            finally:
                if not outcome:
                    await worker.end()
        with context.clock.stopped():
            await self.noting.refuse_changes()
        self._outages = (self._outages + 1) * ("outage" in outcome)
        if why := outcome.get("outage"):
            is_lasting = outcome["is_lasting"] or self._outages > _MAX_OUTAGES
            raise Fault("service", f"a service that it calls failed: {why}", lasting=is_lasting)
        if "error" in outcome:
            raise AgentCrashed(outcome["error"])
        return str(outcome["reply"])

    def _release(self, session: str) -> None:
        if worker := self._held.pop(session, None):
            self.idle.append(worker)

    async def _take(self, session: str) -> Worker:
        if worker := self._held.pop(session, None):
            return worker
        while self.idle:
            if (worker := self.idle.pop()).is_alive:
                return worker
            await worker.end()
        return await self.start()

    async def start(self) -> Worker:
        source = self.harness.source
        first = {
            "name": source.name,
            "search": source.search,
            "project": [str(self.harness.base), os.getcwd(), *source.folders],
            "pickle": source.pickle and base64.b64encode(source.pickle).decode(),
        }
        worker = await Worker.start(self._environment)
        try:
            try:
                asking = worker.ask(first, partial(self._hear, worker))
                outcome = await asyncio.wait_for(asking, MAX_IMPORT_TIME)
            except WorkerEnded as ended:
                outcome = {"error": f"{worker.stderr.take()[-2000:]}{ended}"}
            except TimeoutError:
                outcome = {"error": f"it took more than {format_duration(MAX_IMPORT_TIME)}"}
            if error := outcome.get("error"):
                # The user's own lines say where. It is no traceback of worktrial's.
                told = error.replace("Traceback (most recent call last):\n", "").strip("\n")
                message = f"{source.name} failed to load:\n{textwrap.indent(told[-4000:], '  ')}"
                raise Fault("harness", message, lasting=True)
        except BaseException:
            worker.kill()
            await worker.end()
            raise
        worker.is_loaded = True
        return worker

    def _environment(self, key: str) -> dict[str, str]:
        agent, model = self.harness.agent, self.context.model
        env = dict(os.environ)
        if model is not None:
            # With no real key, it cannot spend past the meter by mistake.
            keys = {*key_variables(), BEARER_VARIABLE, *secret_variables(agent)}
            env = {name: value for name, value in env.items() if name not in keys}
        return env | agent.env | self._for_gateway(key) | {IMPORTING: "1"}

    async def _converse(self, worker: Worker, turn: Turn, context: TurnContext) -> dict[str, Any]:
        tools = {name: [tool.description, tool.schema] for name, tool in context.tools.items()}
        folders = {"input": str(turn.input), "output": str(turn.output)}
        hear = partial(self._hear, worker)
        said = await worker.ask(vars(turn) | folders | {"tools": tools}, hear)
        while "tool" in said:
            text = await context.tools[said["tool"]].call(said["arguments"])
            said = await worker.ask({"text": text}, hear)
        return said

    def _keep_printed(self, worker: Worker, context: TurnContext, error: str = "") -> None:
        printed = worker.stdout.take(), worker.stderr.take() + error
        for log, text in zip((context.stdout, context.stderr), printed, strict=True):
            if text:
                with log.open("a", errors="replace") as file:
                    file.write(self.context.mask(text))

    def _hear(self, worker: Worker, use: Use) -> None:
        self.noting.guard(use, self._for_gateway(worker.key))
        if worker.is_loaded:
            self.noting.note(use)
        else:
            worker.uses_at_import.append(use)

    def _for_gateway(self, key: str) -> dict[str, str]:
        return _variables(replace(self.context.model, key=key)) if self.context.model else {}


def _variables(model: ModelAccess) -> dict[str, str]:
    usual = model.variables()
    others = {other: usual[name] for name in usual for other in _ALSO_CALLED.get(name, ())}
    direct = ",".join(filter(None, (os.getenv("no_proxy") or os.getenv("NO_PROXY"), "127.0.0.1")))
    return {
        **usual,
        **others,
        "WORKTRIAL_MODEL": model.name,
        "OPENAI_DEFAULT_MODEL": model.name,
        # The Agents SDK would send its own traces to OpenAI, with a key that is no good there.
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "NO_PROXY": direct,
        "no_proxy": direct,
    }
