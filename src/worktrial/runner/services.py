"""What the trials of a run share: sandboxes, the gateway, and each system's installed files."""

import asyncio
import contextlib
import os
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from worktrial.core.errors import Fault, InputError
from worktrial.core.places import scratch_folder
from worktrial.core.sandbox import MachineSpec, Provider, Sandbox
from worktrial.gateway.script import Script
from worktrial.gateway.upstream import Upstream
from worktrial.runner.agent_files import copy_agent_files
from worktrial.runner.judge import Judge
from worktrial.runner.plan import Trial
from worktrial.runner.progress import Progress
from worktrial.runner.systems import System
from worktrial.sandbox.client import open_sandbox, why_unusable

if TYPE_CHECKING:
    from worktrial.bridges.host import BridgeHost
    from worktrial.gateway.server import Gateway

AGENT_MOUNT = "agent"


@dataclass
class Services:
    provider: Provider
    progress: Progress
    retries: int
    gateway: "Gateway | None" = None
    judge: Judge | None = None
    bridge_host: "BridgeHost | None" = None
    mounts: dict[str, Mapping[str, Path]] = field(default_factory=dict)  # By the system's name.
    upstreams: dict[str, Upstream] = field(default_factory=dict)

    def open_sandbox(self, spec: MachineSpec) -> AbstractAsyncContextManager[Sandbox]:
        return open_sandbox(self.provider, spec)


@dataclass(frozen=True)
class Needs:
    """The work that is about to be done."""

    provider: Provider
    to_run: Sequence[Trial]
    to_grade: Sequence[Trial]
    named_judge: Judge | None

    @property
    def judge(self) -> Judge | None:
        judged = any(trial.task.needs_judge for trial in (*self.to_run, *self.to_grade))
        return self.named_judge if judged else None

    @property
    def sandbox(self) -> bool:
        """Questions are graded without one, and a model that is asked directly works in none."""
        return any(trial.task.question is None for trial in self.to_grade) or any(
            not system.asks_directly for system in _systems_of(self.to_run)
        )


async def obstacles(needs: Needs) -> list[str]:
    """What this machine lacks, for an experiment that is itself in order."""
    provider = needs.provider
    callers = [(system.name, system.upstream) for system in _systems_of(needs.to_run)]
    callers += [("the judge", judge.upstream)] if (judge := needs.judge) else []
    found = [
        f"{name} needs an API key, and ${upstream.key_variable} is not set. "
        f"Set it: export {upstream.key_variable}=..."
        for name, upstream in callers
        if upstream and upstream.needs_key and not upstream.key
    ]
    if needs.sandbox and (why := await why_unusable(provider)):
        found.append(f"the sandbox cannot run here: {why}")
        if "isolation" in provider.abilities:
            found[-1] += "\nFor agents that you trust, --sandbox process runs with no isolation."
    elif any("desktop" in trial.task.needs for trial in needs.to_run):
        found += await _desktop_obstacles(provider)
    return found


async def _desktop_obstacles(provider: Provider) -> list[str]:
    from worktrial.bridges.desktop import open_desktop

    try:
        async with open_sandbox(provider, MachineSpec()) as sandbox, open_desktop(sandbox):
            return []
    except Fault as fault:
        return [f"a task needs a desktop: {fault}"]


def _systems_of(trials: Sequence[Trial]) -> list[System]:
    return list({t.record.system: t.system for t in trials if t.system is not None}.values())


@contextlib.asynccontextmanager
async def open_services(needs: Needs, progress: Progress, retries: int) -> AsyncIterator[Services]:
    """Everything slow is done here, outside any agent's time."""
    if problems := await obstacles(needs):
        raise InputError(*problems)
    provider, to_run = needs.provider, needs.to_run
    services = Services(provider, progress, retries)
    async with contextlib.AsyncExitStack() as stack:
        if any(trial.system and trial.system.bridges_for(trial.task) for trial in to_run):
            from worktrial.bridges.host import open_bridge_host

            services.bridge_host = await stack.enter_async_context(open_bridge_host())
        for system in _systems_of(to_run):
            mounts = dict(await system.harness.install(progress.on_notice))
            if system.files is not None:
                copy = _place_for_copy(stack)
                mounts[AGENT_MOUNT] = await asyncio.to_thread(copy_agent_files, system.files, copy)
            mounted = mounts and system.record.runs_in == "sandbox"
            if mounted and (why := await why_unusable(provider, MachineSpec(mounts=mounts))):
                raise InputError(f"the sandbox cannot run {system.name}: {why}")
            services.mounts[system.name] = mounts
            if system.upstream is not None:
                upstream = await _connect(system.upstream, system.script, services, stack)
                services.upstreams[system.name] = upstream
        upstreams = list(services.upstreams.values())
        if judge := needs.judge:
            upstreams.append(await _connect(judge.upstream, judge.script, services, stack))
            services.judge = replace(judge, upstream=upstreams[-1])
        if unpriced := {f"{u.vendor}/{m}" for u in upstreams for m in u.unpriced()}:
            progress.has_unpriced = True
            progress.on_notice(
                f"No price is known for {', '.join(sorted(unpriced))}, so the cost is reported as "
                "unpriced. Give it a `price` in the experiment to see it."
            )
        yield services


def _place_for_copy(stack: contextlib.AsyncExitStack) -> Path:
    scratch = stack.enter_context(scratch_folder())
    if os.geteuid() == 0:
        scratch.chmod(0o711)  # The sandbox's user must pass through, and nobody may list it.
    return scratch / secrets.token_hex(8)


async def _connect(
    upstream: Upstream, script: Script | None, services: Services, stack: contextlib.AsyncExitStack
) -> Upstream:
    # A run without models never pays for importing an HTTP stack.
    from worktrial.gateway.loopback import serve
    from worktrial.gateway.scripted import ScriptedModel
    from worktrial.gateway.server import open_gateway

    if services.gateway is None:
        services.gateway = await stack.enter_async_context(open_gateway())
    if script is None:
        return upstream
    port = await stack.enter_async_context(serve(ScriptedModel(script).handle))
    return replace(upstream, base_url=f"http://127.0.0.1:{port}/v1")
