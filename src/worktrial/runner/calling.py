"""One turn of an agent that is called: what it is handed, and what is kept of its answer."""

import asyncio
import contextlib
import os
import secrets
import shutil
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from worktrial.core.app import CallTool, Dialogue, Tool
from worktrial.core.clock import Clock
from worktrial.core.driver import LeftOut, TrialContext
from worktrial.core.errors import Fault, InputError
from worktrial.core.places import remove_tree
from worktrial.core.pricing import Pricing
from worktrial.core.records import SERVICE_API, Billing, Call, Stop, Usage, now
from worktrial.core.responder import AgentCrashed, Reported, TaskTool, TurnContext
from worktrial.core.sandbox import MAX_FILES, Command, SubmissionRefused
from worktrial.core.task import ANSWER_FILE
from worktrial.core.text import printable, shorten
from worktrial.core.trajectory import Step
from worktrial.core.tree import Tree
from worktrial.core.turn import Turn
from worktrial.core.units import KB, format_size
from worktrial.gateway.meter import Meter
from worktrial.runner.conversing import as_messages, converse
from worktrial.runner.plan import Trial
from worktrial.runner.services import Services
from worktrial.runner.systems import System
from worktrial.runner.trajectories import ToolLog
from worktrial.store.files import listing
from worktrial.store.trial import TryFolder

if TYPE_CHECKING:
    from worktrial.bridges.server import BridgeServer

_MAX_TEXT = 64 * KB  # Of a reply or an error, in the trajectory.
_FOLDERS = ["input", "output"]
_EMPTY_OUTPUT = "import shutil; shutil.rmtree('output')"


@dataclass
class Calling:
    trial: Trial
    system: System
    folder: TryFolder
    services: Services
    meter: Meter | None
    clock: Clock
    session: str = field(default_factory=lambda: secrets.token_hex(16))
    left_out: dict[str, str] = field(default_factory=dict)
    lasting: contextlib.AsyncExitStack = field(default_factory=contextlib.AsyncExitStack)
    _reported: int = 0

    @contextlib.contextmanager
    def workspace(self) -> Iterator[Path]:
        """A folder on the host, with input/ and output/."""
        assert self.services.workspaces is not None
        workspace, spare = self.services.workspaces / self.session, self.services.spare_workspaces
        if spare:  # It is far quicker than making one.
            spare.pop().rename(workspace)
        else:
            for name in _FOLDERS:
                (workspace / name).mkdir(parents=True)
        try:
            yield workspace
        finally:
            # A function may have left a process in it. A service never sees it.
            if self.system.record.service and _is_untouched(workspace):
                spare.append(workspace)
            else:
                remove_tree(workspace)

    def first_turn(self, instruction: str, workspace: Path, app_url: str | None = None) -> Turn:
        """As it is with no user."""
        model = self.meter.upstream.model if self.meter else None
        return Turn(
            message=instruction,
            messages=as_messages(instruction, ()),
            session=self.session,
            input=workspace / "input",
            output=workspace / "output",
            model=model,
            instruction=instruction,
            app_url=app_url,
        )

    async def answer(
        self, turn: Turn, tools: Mapping[str, TaskTool], dialogue: Dialogue | None
    ) -> tuple[Stop, str]:
        """Its last reply, which is empty if it crashed. The caller ends this at its limits."""
        outcome: tuple[Stop, str] = "finished", ""

        async def take_turn(message: str) -> str | None:
            nonlocal outcome
            messages = as_messages(turn.instruction, dialogue.events if dialogue else ())
            outcome = await self._take(replace(turn, message=message, messages=messages), tools)
            return outcome[1] if outcome[0] == "finished" else None

        self.clock.restart()  # Other trials may have kept the runner busy since it was asked.
        async with contextlib.AsyncExitStack() as self.lasting:
            if dialogue:
                await converse(dialogue, self.clock, self.meter, take_turn)
            else:
                await take_turn(turn.message)
        return outcome

    async def _take(self, turn: Turn, tools: Mapping[str, TaskTool]) -> tuple[Stop, str]:
        folder = self.folder
        if all(message["role"] != "assistant" for message in turn.messages):
            folder.add_prompt("\n\n".join(message["content"] for message in turn.messages))
        else:
            folder.add_tool_step(Step(source="user", time=now(), message=turn.message))
        context = TurnContext(
            *(self.clock, folder.stdout, folder.stderr, tools),
            *(self._accept_key, self._report, self._add_step, self.lasting),
        )
        mask = self.services.mask
        try:
            reply = await self.services.responders[self.system.name](turn, context)
        except AgentCrashed as crash:
            error = shorten(mask(str(crash)), _MAX_TEXT)
            folder.add_tool_step(Step(source="agent", time=now(), error=error))
            return "crashed", ""
        except Fault as fault:
            raise fault.copy(mask(str(fault))) from None
        shown = shorten(mask(reply), _MAX_TEXT)
        folder.add_tool_step(Step(source="agent", time=now(), message=shown))
        return "finished", self.services.mask_reply(reply)

    def _accept_key(self, key: str) -> contextlib.AbstractContextManager[object]:
        gateway = self.services.gateway
        return (
            gateway.alias(key, self.meter) if gateway and self.meter else contextlib.nullcontext()
        )

    def _add_step(self, step: Step) -> None:
        self.folder.add_tool_step(Step.model_validate(self.services.mask.within(step.model_dump())))

    def _report(self, reported: Reported) -> None:
        self._reported += 1
        call = _as_call(reported, self._reported)
        self.services.progress.budget.add(call.cost_usd or 0.0)
        self.folder.add_call(call)

    def output_of(self, workspace: Path) -> Tree:
        """As from a sandbox, only plain files and folders are taken, up to the limit."""
        output, limits = workspace / "output", self.trial.limits

        def is_left_out(path: Path) -> bool:
            if is_odd := path.is_symlink() or not (path.is_file() or path.is_dir()):
                name = printable(os.path.relpath(path, output.resolve()))
                self.left_out[name] = "is a link or a device, not a file"
            return is_odd

        try:
            tree = (
                Tree(output) if output.is_symlink() else Tree.scan(output, is_left_out, MAX_FILES)
            )
        except InputError as error:
            raise SubmissionRefused(str(error).replace(f"{workspace}/", "")) from None
        if tree.size > (most := self.trial.task.max_output(limits)):
            size = format_size(tree.size)
            raise SubmissionRefused(f"it is {size}, and the limit is {format_size(most)}")
        return tree

    async def collect(self, workspace: Path, reply: str, destination: Path) -> LeftOut:
        write_reply(reply, workspace / "output")
        await asyncio.to_thread(_copy, self.output_of(workspace), destination)
        return self.left_out

    @contextlib.asynccontextmanager
    async def beside(self, context: TrialContext) -> AsyncIterator[Path]:
        """A mirror of the sandbox's workspace, so that set-up and sealing are as for any agent."""
        sandbox, cwd = context.sandbox, context.cwd
        with self.workspace() as workspace:
            if context.task.is_done_in_place:  # It works through the shell tools.
                yield workspace
                return
            room, files = context.task.driver.size + context.limits.disk, 10 * MAX_FILES
            for name in ("input", "output"):
                await sandbox.files.download(f"{cwd}/{name}", workspace / name, room, (), files)
            was_filled = not is_empty(workspace / "output")
            yield workspace
            if was_filled:  # The agent may have deleted some of that.
                await sandbox.run(Command([sandbox.platform.python, "-c", _EMPTY_OUTPUT], cwd=cwd))
            await sandbox.files.upload(self.output_of(workspace), f"{cwd}/output")

    async def tools_of(self, servers: "list[BridgeServer]") -> dict[str, TaskTool]:
        """Where two servers have a tool of one name, the first keeps it."""
        on_call = None if self.meter else ToolLog(self.folder).add
        tools: dict[str, TaskTool] = {}
        for server in servers:
            server.on_call = on_call
            for tool in await server.list_tools():
                call = partial(_call_tool, server, tool.name)
                tools.setdefault(
                    tool.name, TaskTool(tool.description or "", call, tool.input_schema)
                )
        return tools


def _is_untouched(workspace: Path) -> bool:
    try:
        names = sorted(os.listdir(workspace))
        return names == _FOLDERS and not any(os.listdir(f"{workspace}/{name}") for name in names)
    except OSError:
        return False


def is_empty(folder: Path) -> bool:
    return not listing(folder)


def write_reply(reply: str, output: Path) -> None:
    """Unless the agent wrote that file itself."""
    with contextlib.suppress(FileExistsError, NotADirectoryError):
        if reply:
            output.mkdir(exist_ok=True)
            with (output / ANSWER_FILE).open("xb") as file:
                file.write(reply.encode(errors="replace"))


def _copy(tree: Tree, destination: Path) -> None:
    for entry in tree.entries:
        if entry.is_folder:
            (destination / entry.path).mkdir()
        else:
            shutil.copyfile(entry.source, destination / entry.path)
            (destination / entry.path).chmod(0o755 if entry.executable else 0o644)


async def _call_tool(server: "BridgeServer", name: str, given: dict[str, Any]) -> str:
    result = (await server.call_tool(name, given)).model_dump()
    texts = (part["text"] for part in result.get("content", ()) if part.get("type") == "text")
    return "\n".join(texts)


def app_tools(tools: Sequence[Tool], call: CallTool) -> dict[str, TaskTool]:
    async def text_of(name: str, given: dict[str, Any]) -> str:
        result = await call(name, given)
        return f"Error: {result.text.removeprefix('Error: ')}" if result.is_error else result.text

    return {t.name: TaskTool(t.description, partial(text_of, t.name), t.schema) for t in tools}


def _as_call(reported: Reported, number: int) -> Call:
    given, made = reported.input_tokens, reported.output_tokens
    if reported.tokens is not None and given is None:
        given = max(reported.tokens - (made or 0), 0)
    elif reported.tokens is not None and given is not None and made is None:
        made = max(reported.tokens - given, 0)
    has_total = given is not None and (made is not None or reported.tokens is not None)
    cached = min(reported.cache_read_tokens, given or 0)
    usage = Usage(input=given or 0, output=made or 0, cache_read=cached)
    vendor, _, model = (reported.model or "").partition("/")
    cost = reported.cost_usd
    if cost is None and model and has_total and made is not None:
        listed = Pricing(vendor, model).cost(usage, model)
        cost = listed.usd if listed else None
    return Call(
        number=number,
        api=SERVICE_API,
        model=model or vendor,
        started=now(),
        outcome="answered",
        usage=usage,
        cost_usd=cost,
        billing=None if reported.cost_usd is None else Billing(reported_usd=cost),
        lacks_tokens=not has_total,
        lacks_output_tokens=made is None,
    )
