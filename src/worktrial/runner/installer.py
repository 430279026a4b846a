"""Each system's files, installed once for each platform that its trials meet."""

import asyncio
import contextlib
import os
import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import cast

from worktrial.core.agent import Harness
from worktrial.core.errors import Fault, InputError
from worktrial.core.once import Once
from worktrial.core.places import scratch_folder
from worktrial.core.plugin_file import blaming_plugins
from worktrial.core.sandbox import MachineSpec, Platform, Provider
from worktrial.runner.agent_files import copy_agent_files
from worktrial.runner.placement import Placement
from worktrial.runner.systems import System
from worktrial.sandbox.client import open_sandbox, why_unusable
from worktrial.sandbox.process import ProcessProvider

AGENT_MOUNT = "agent"


class Installer:
    def __init__(self, notify: Callable[[str], None], stack: contextlib.AsyncExitStack) -> None:
        self._notify = notify
        self._stack = stack
        self._once = Once()

    async def prepare(self, system: System, placement: Placement) -> None:
        """Before any trial, so that what cannot work is refused while nothing is spent."""
        provider = placement.backend.provider
        try:
            mounts = await self._mounts(system, placement)
        except Fault as fault:
            if fault.kind == "task":  # One task's image. The others may be sound.
                return
            mend = provider.diagnose(str(fault))
            raise InputError(f"the {placement.backend.name} sandbox cannot run: {mend}") from None
        # Where a machine costs money, the first trial finds this out instead.
        if mounts and system.record.runs_in == "sandbox" and "graders" in provider.abilities:
            spec = MachineSpec(mounts=mounts, image=placement.image)
            if why := await why_unusable(provider, spec):
                raise InputError(f"the sandbox cannot run {system.name}: {why}")

    async def mounts(self, system: System, placement: Placement) -> Mapping[str, Path]:
        try:
            return await self._mounts(system, placement)
        except InputError as error:
            raise Fault("harness", str(error), lasting=True) from None

    async def _mounts(self, system: System, placement: Placement) -> Mapping[str, Path]:
        if system.record.runs_in == "host":
            platform = await self._once("host", lambda: _probe(ProcessProvider(), MachineSpec()))
        else:
            backend, image = placement.backend, placement.image
            platform = await self._once(
                (backend, image and image.digest),
                lambda: _probe(backend.provider, MachineSpec(image=image)),
            )
        harness = cast(Harness, system.harness)
        with blaming_plugins():
            installed = await self._once(
                (system.name, platform), lambda: harness.install(self._notify, platform)
            )
        return {**installed, **await self._once((system.name,), lambda: self._own_files(system))}

    async def _own_files(self, system: System) -> dict[str, Path]:
        if system.files is None:
            return {}
        scratch = self._stack.enter_context(scratch_folder())
        if os.geteuid() == 0:
            scratch.chmod(0o711)  # The sandbox's user must pass through, and nobody may list it.
        copy = scratch / secrets.token_hex(8)
        return {AGENT_MOUNT: await asyncio.to_thread(copy_agent_files, system.files, copy)}


async def _probe(provider: Provider, spec: MachineSpec) -> Platform:
    async with open_sandbox(provider, spec) as sandbox:
        return sandbox.platform
