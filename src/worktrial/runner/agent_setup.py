"""What an agent is given for one try: its model, a desktop, bridges, and a place to run."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from worktrial.bridges.command import install_command
from worktrial.core.agent import ModelAccess
from worktrial.core.app import Dialogue, ToolResult
from worktrial.core.errors import Fault
from worktrial.core.sandbox import MachineSpec, Platform, Sandbox
from worktrial.gateway.meter import Meter
from worktrial.runner.conversing import app_variables, serve_app
from worktrial.runner.installer import AGENT_MOUNT
from worktrial.runner.plan import Trial
from worktrial.runner.services import Services
from worktrial.runner.systems import System
from worktrial.runner.trajectories import ToolLog
from worktrial.sandbox.client import open_sandbox
from worktrial.sandbox.process import ProcessProvider
from worktrial.store.trial import TryFolder

if TYPE_CHECKING:
    from worktrial.bridges.server import BridgeServer


def merged(platform: Platform, *layers: Mapping[str, str]) -> dict[str, str]:
    """A later layer's variables win, but each layer's PATH is searched, the earliest first."""
    paths = [layer["PATH"] for layer in layers if "PATH" in layer]
    env = {name: value for layer in layers for name, value in layer.items()}
    separator = ";" if platform.system == "windows" else ":"
    return env | ({"PATH": separator.join(paths)} if paths else {})


async def _keep_display(sandbox: Sandbox, display: str) -> dict[str, str]:
    """Gemini CLI empties DISPLAY for its shell, which could then open no window."""
    path = f"{sandbox.machine.env['HOME']}/.desktop.sh"
    await sandbox.files.write(path, f'export DISPLAY="${{DISPLAY:-{display}}}"\n'.encode())
    return {"BASH_ENV": path}


@dataclass
class AgentEnvironment:
    home: Sandbox  # Where the agent's own process runs.
    cwd: str
    model: ModelAccess | None = None
    bridges: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)


@dataclass
class AgentSetup:
    trial: Trial
    system: System
    folder: TryFolder
    services: Services
    sandbox: Sandbox
    cwd: str
    time: float
    is_first_step: bool
    dialogue: Dialogue | None = None

    @contextlib.asynccontextmanager
    async def equip(
        self, meter: Meter | None, submit: Callable[[], Awaitable[str]] | None
    ) -> AsyncIterator[AgentEnvironment]:
        """Keys and bridges work only inside this context."""
        async with contextlib.AsyncExitStack() as stack:
            kit = AgentEnvironment(self.sandbox, self.cwd)
            if self.system.record.runs_in == "host":
                mounts = await self.services.installer.mounts(self.system, self.trial.placement)
                spec = MachineSpec(mounts=mounts)
                host = await stack.enter_async_context(open_sandbox(ProcessProvider(), spec))
                kit = AgentEnvironment(host, host.machine.workspace)
            kit.env["WORKTRIAL_TIME_LIMIT"] = f"{self.time:.10g}"
            if AGENT_MOUNT in kit.home.machine.mounts:
                kit.env["WORKTRIAL_AGENT"] = kit.home.machine.mounts[AGENT_MOUNT]
            if meter is not None:
                await self._connect_model(kit, meter, stack)
            if wanted := self.system.bridges_for(self.trial.task):
                await self._connect_bridges(kit, wanted, submit, stack)
            yield kit

    @contextlib.asynccontextmanager
    async def tool_servers(self) -> AsyncIterator[list["BridgeServer"]]:
        """For an agent that is called, whose calls the runner passes on with no server between."""
        wanted = self.system.bridges_for(self.trial.task)
        async with contextlib.AsyncExitStack() as stack:
            servers = []
            if "task" in wanted and self.system.harness.traits.speaks_mcp:
                servers += [server for _, server in await self._relay_task_servers(stack)]
            if "shell" in wanted:
                from worktrial.bridges.shell import shell_bridge

                shell = shell_bridge(self.sandbox, self.cwd, self.system.env)
                servers.append(await stack.enter_async_context(shell))
            yield servers

    async def call_app(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        assert self.dialogue is not None
        # An agent that is called has the user's keys, and the call is about to be recorded.
        with contextlib.suppress(RecursionError):  # The dialogue refuses such arguments.
            arguments = self.services.mask_reply.within(arguments)
        result = await self.dialogue.call(name, arguments)
        if self.system.upstream is None:
            told = {"content": result.text, "is_error": result.is_error}
            with contextlib.suppress(RecursionError, TypeError, ValueError):
                self._app_log.add(f"app.{name}", arguments, told)
        return result

    @cached_property
    def _app_log(self) -> ToolLog:
        return ToolLog(self.folder, "app")

    @contextlib.asynccontextmanager
    async def app_url(self) -> AsyncIterator[str | None]:
        """For an agent that is called. It is the same for all the turns of a try."""
        host = self.services.bridge_host
        if host is None or self.dialogue is None or self.trial.task.app is None:
            yield None
            return
        async with serve_app(host, self.dialogue, self.call_app) as path:
            yield f"http://127.0.0.1:{host.port}{path}"

    async def _address(self, place: Sandbox, port: int) -> str:
        """Of one of the runner's servers, as seen from `place`."""
        return f"http://127.0.0.1:{await place.forward(port) if place is self.sandbox else port}"

    async def _connect_model(
        self, kit: AgentEnvironment, meter: Meter, stack: contextlib.AsyncExitStack
    ) -> None:
        gateway, upstream = self.services.gateway, meter.upstream
        assert gateway is not None
        url = await self._address(kit.home, gateway.port)
        await stack.enter_async_context(gateway.admit(meter))
        kit.model = ModelAccess(upstream.model, upstream.apis, url, meter.key)
        kit.env |= {"WORKTRIAL_MODEL": upstream.model, **kit.model.variables()}

    async def _relay_task_servers(
        self, stack: contextlib.AsyncExitStack
    ) -> list[tuple[str, "BridgeServer"]]:
        from worktrial.bridges.relay import named, relay_to

        relays = []
        for name, server in named(self.trial.task.environment.tool_servers):
            try:
                relay = relay_to(name, server, self.sandbox, patient=self.is_first_step)
                relays.append((name, await stack.enter_async_context(relay)))
            except Fault as fault:
                if (
                    self.is_first_step or fault.kind != "task"
                ):  # Later, the agent may have broken it.
                    raise
        return relays

    async def _connect_bridges(
        self,
        kit: AgentEnvironment,
        wanted: set[str],
        submit: Callable[[], Awaitable[str]] | None,
        stack: contextlib.AsyncExitStack,
    ) -> None:
        # The MCP SDK takes over a second to import, and many runs need no bridge.
        from worktrial.bridges.shell import shell_bridge
        from worktrial.bridges.submit import install_submit_command, submit_bridge

        host = self.services.bridge_host
        assert host is not None
        inside = await self._address(self.sandbox, host.port)
        own = inside if kit.home is self.sandbox else await self._address(kit.home, host.port)
        inner_env: dict[str, str] = {}  # For whatever the agent runs in the sandbox.

        # With a model, its traffic shows every tool call. Without one, only the bridges can.
        on_call = None if kit.model else ToolLog(self.folder).add

        async def offer(name: str, server: "BridgeServer") -> str:
            server.on_call = on_call
            path = await stack.enter_async_context(host.serve(server))
            kit.env[f"WORKTRIAL_MCP_{name.upper()}"] = kit.bridges[name] = own + path
            return path

        if "desktop" in wanted:
            from worktrial.bridges.desktop import open_desktop
            from worktrial.bridges.desktop_tools import desktop_bridge

            opener = self.sandbox.machine.own_desktop or open_desktop
            desktop = await stack.enter_async_context(opener(self.sandbox))
            if display := desktop.env.get("DISPLAY"):
                inner_env |= {**desktop.env} | await _keep_display(self.sandbox, display)
            await offer("desktop", desktop_bridge(desktop))
        if submit is not None:
            path = await offer("submit", submit_bridge(submit))
            inner_env |= await install_submit_command(self.sandbox, inside + path)
            if kit.home is not self.sandbox:
                kit.env |= await install_submit_command(kit.home, own + path)
        if "app" in wanted and self.dialogue:
            path = await stack.enter_async_context(serve_app(host, self.dialogue, self.call_app))
            kit.bridges["app"] = own + path
            inner_env |= await app_variables(self.sandbox, inside, path)
            if kit.home is not self.sandbox:
                given = await app_variables(kit.home, own, path)
                kit.env = merged(kit.home.platform, kit.env, given)
        if "task" in wanted:
            for name, server in await self._relay_task_servers(stack):
                await offer(name, server)
        for name, extra in self.services.extra_bridges.items():
            if name in wanted:
                server = await stack.enter_async_context(extra.open(self.sandbox, self.cwd))
                source = extra.command(inside + await offer(name, server))
                inner_env |= await install_command(self.sandbox, name, source)
        if "shell" in wanted:
            shell = shell_bridge(
                self.sandbox, self.cwd, merged(self.sandbox.platform, self.system.env, inner_env)
            )
            await offer("shell", await stack.enter_async_context(shell))
        if kit.home is self.sandbox:
            kit.env |= inner_env
