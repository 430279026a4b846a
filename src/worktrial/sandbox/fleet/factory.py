"""One machine for each trial, by the user's `create`, `destroy` and `list` commands."""

import asyncio
import contextlib
import math
import re
import secrets
import time
from dataclasses import dataclass
from pathlib import Path

from worktrial.core import leases
from worktrial.core.background import uninterrupted
from worktrial.core.cache import try_lock
from worktrial.core.errors import Fault, first_few
from worktrial.core.sandbox import MachineSpec, RunContext
from worktrial.core.text import printable
from worktrial.sandbox.fleet.remote import Address, RemoteMachine
from worktrial.sandbox.fleet.scripts import Script, state_folder

RETRY_DELAYS = (2.0, 10.0)  # A cloud may refuse to destroy a machine that is still starting.

# The name says whose a machine is, so one is known even if `create` never got to label it.
_NAME = re.compile(r"worktrial-([0-9a-f]{16})-([0-9a-f]{16})-[0-9a-f]{8}(-kept)?")
_HOST_KEY = re.compile(r"((?:ssh|ecdsa)-[a-z0-9-]+)\s+([A-Za-z0-9+/]+=*)(?:\s.*)?")


@dataclass(frozen=True)
class Factory:
    creator: Script
    destroyer: Script
    lister: Script
    context: RunContext

    def new_name(self, keep: bool) -> str:
        labels = leases.labels_for(self.context.run)
        name = f"worktrial-{labels[leases.HOST]}-{labels[leases.LEASE]}-{secrets.token_hex(4)}"
        return f"{name}-kept" if keep else name

    async def create(self, name: str, spec: MachineSpec) -> RemoteMachine:
        labels, needs = leases.labels_for(self.context.run, spec.keep), spec.hardware
        variables = {
            "WORKTRIAL_MACHINE": name,
            "WORKTRIAL_LABELS": ",".join(f"{key}={value}" for key, value in labels.items()),
            "WORKTRIAL_CPUS": str(math.ceil(needs.cpus)) if needs.cpus else "",
            "WORKTRIAL_MEMORY_MIB": str(math.ceil(needs.memory / 2**20)) if needs.memory else "",
            "WORKTRIAL_GPUS": str(needs.gpus),
        }
        if spec.keep:  # A name has no room for its run, and `list` prints no labels.
            _run_file_of(name).write_text(self.context.run)
        marker = state_folder() / f"{name}.creating"
        try:
            with try_lock(marker) or contextlib.nullcontext() as lock:
                lines = await self.creator.run(variables, lock)
        finally:
            marker.unlink(missing_ok=True)
        keys = [f"{m[1]} {m[2]}" for line in lines if (m := _HOST_KEY.fullmatch(line))]
        others = [line for line in lines if not _HOST_KEY.fullmatch(line)]
        try:
            address = Address.parse(others[-1] if others else "")
        except ValueError as error:
            message = f"`create` should print the machine's address last: {error}"
            raise Fault("sandbox", message, lasting=True) from None
        return RemoteMachine(address, name, spec.keep, disposable=True, host_keys=tuple(keys))

    async def destroy(self, name: str) -> None:
        """Raises a fault if the machine may still be there."""
        await uninterrupted(self._destroy(name))

    async def _destroy(self, name: str) -> None:
        for delay in (*RETRY_DELAYS, None):
            try:
                await self.destroyer.run({"WORKTRIAL_MACHINE": name})
                break
            except Fault as fault:
                if await self._is_gone(name):
                    break
                if delay is None or fault.lasting:
                    raise Fault("sandbox", f"{name} may still be running: {fault}") from None
                await asyncio.sleep(delay)
        known_hosts_of(name).unlink(missing_ok=True)
        _run_file_of(name).unlink(missing_ok=True)

    async def _is_gone(self, name: str) -> bool:
        try:
            return name not in await self.names()
        except Fault:
            return False

    async def names(self) -> list[str]:
        """Of any worktrial's machines. Whatever else `list` prints is passed over."""
        words = re.findall(r"[\w.-]+", "\n".join(await self.lister.run({})))
        return list(dict.fromkeys(filter(_NAME.fullmatch, words)))

    async def remove_orphans(self, kept_too: bool) -> list[str]:
        await self._wait_for_creations()
        left = [name for name in await self.names() if is_orphan(name, kept_too)]
        orphans = [name for name in left if is_orphan(name, kept_too, self.context.run)]
        if spared := [name for name in left if name not in orphans]:
            self.context.notify(
                f"Still running, as not kept by this run: {first_few(spared)}. Add --kept to "
                "remove those too."
            )
        at_once, failures = asyncio.Semaphore(16), {}

        async def remove(name: str) -> None:
            async with at_once:
                try:
                    await self.destroy(name)
                except Fault as fault:
                    failures[name] = printable(str(fault))

        await asyncio.gather(*map(remove, orphans))
        if failures:
            raise Fault("sandbox", first_few(list(failures.values()), separator="\n"))
        return orphans

    async def _wait_for_creations(self) -> None:
        """A killed runner's `create` runs on, and `list` may not show its machine yet."""
        deadline = time.monotonic() + self.creator.seconds
        for marker in state_folder().glob("*.creating"):
            if not is_orphan(marker.stem, kept_too=True):
                continue
            if not (lock := try_lock(marker)):
                self.context.notify(f"Waiting for a killed run's `create` to end: {marker.stem}")
            while not lock and time.monotonic() < deadline:
                await asyncio.sleep(0.1)
                lock = try_lock(marker)
            marker.unlink(missing_ok=True)
            if lock:
                lock.close()


def is_orphan(name: str, kept_too: bool, run: str = leases.NO_RUN) -> bool:
    if not (match := _NAME.fullmatch(name)):
        return False
    kept = "true" if match[3] else "false"
    labels = {leases.HOST: match[1], leases.LEASE: match[2], leases.KEPT: kept}
    with contextlib.suppress(FileNotFoundError):
        labels[leases.RUN] = _run_file_of(name).read_text()
    return leases.is_orphan(labels, kept_too, run)


def _run_file_of(name: str) -> Path:
    return state_folder() / f"{name}.run"


def known_hosts_of(name: str) -> Path:
    """Where a provider may put a created machine's host keys. The file goes with the machine."""
    return state_folder() / f"{name}.known_hosts"
