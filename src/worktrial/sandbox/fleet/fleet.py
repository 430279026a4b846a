"""Lends a provider one remote machine for one trial."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

from worktrial.core.cache import try_lock
from worktrial.core.errors import Fault, first_few
from worktrial.core.sandbox import Ability, Kept, Machine, MachineSpec, RunContext
from worktrial.core.text import Notify
from worktrial.core.tree import digest_of
from worktrial.sandbox.fleet.factory import Factory
from worktrial.sandbox.fleet.remote import Address, Connect, RemoteMachine, Unreachable
from worktrial.sandbox.fleet.scripts import Script, state_folder
from worktrial.sandbox.fleet.settings import FleetSettings

SET_ASIDE_SECONDS = 300.0  # For so long, a machine that failed is passed over.


class Fleet:
    def __init__(self, settings: FleetSettings, context: RunContext) -> None:
        """Starts nothing. Raises a `SettingError` for keys that do not go together."""
        settings.check()
        self._settings, self._context = settings, context
        self._scripts = _scripts_of(settings, context.base)
        self._pool = _Pool(settings.hosts, context.notify)
        self._factory = None
        if not settings.hosts:
            create, destroy, names = (self._scripts[k] for k in ("create", "destroy", "list"))
            self._factory = Factory(create, destroy, names, context)

    @property
    def resets(self) -> bool:
        return self._factory is not None or "reset" in self._scripts

    @property
    def abilities(self) -> frozenset[Ability]:
        has: dict[Ability, object] = {
            "isolation": True,
            self._settings.os: True,
            # Otherwise a trial would find an earlier one's output at the task's absolute paths.
            "own_root": self.resets,
            "gpu": self._settings.gpus,
            "closed_network": self._settings.firewalled,
        }
        return frozenset(ability for ability, given in has.items() if given)

    @contextlib.asynccontextmanager
    async def boot(self, spec: MachineSpec, connect: Connect) -> AsyncIterator[Machine]:
        """Get a machine, and enter `connect` on it. The fleet fills in `name` and `reset`.

        `connect` should yield only once the machine has answered. If it raises `Unreachable`, a
        machine that may still be starting is tried again. After any fault, a pool tries its next.
        """
        if spec.hardware.gpus > self._settings.gpus:
            raise Fault(
                "sandbox",
                f"the task needs {spec.hardware.gpus} GPUs, and the sandbox has "
                f"`gpus: {self._settings.gpus}`. Use larger machines.",
                lasting=True,
            )
        if self._factory:
            lending = self._created(self._factory, spec, connect)
        else:
            lending = self._pooled(spec, connect)
        async with lending as machine:
            yield replace(machine, reset=self.resets)

    async def preflight(
        self, probe: Callable[[RemoteMachine], Awaitable[None]] | None = None
    ) -> None:
        """Creates nothing. Of the commands only `list` is run, which shows that a login works.

        `probe` raises a fault if a machine of the pool does not answer. One that does is enough.
        """
        for script in self._scripts.values():
            script.check_syntax()
        if self._factory:
            await self._factory.names()
        elif probe and not self.resets:  # It may be `reset` that switches them on.
            await self._probe_all(probe)

    async def _probe_all(self, probe: Callable[[RemoteMachine], Awaitable[None]]) -> None:
        failures: dict[Address, Fault] = {}
        at_once = asyncio.Semaphore(32)

        async def probe_one(address: Address) -> None:
            try:
                async with at_once:
                    await probe(RemoteMachine(address, str(address), keep=False))
            except Fault as fault:
                failures[address] = fault

        await asyncio.gather(*map(probe_one, self._pool.hosts))
        if len(failures) == len(self._pool.hosts):
            raise _none_works(failures)
        for address, fault in failures.items():
            self._pool.set_aside(address, str(fault))

    async def remove_orphans(self, kept_too: bool) -> list[str]:
        return await self._factory.remove_orphans(kept_too) if self._factory else []

    @contextlib.asynccontextmanager
    async def _created(
        self, factory: Factory, spec: MachineSpec, connect: Connect
    ) -> AsyncIterator[Machine]:
        name, kept = factory.new_name(spec.keep), None
        try:
            async with contextlib.AsyncExitStack() as stack:
                remote = await factory.create(name, spec)
                machine = await self._once_up(stack, connect, remote)
                if spec.keep and machine.kept:
                    kept = Kept(machine.kept.enter, partial(factory.destroy, name))
                yield replace(machine, name=name, kept=kept)
        except BaseException as error:
            if not isinstance(error, Fault):  # The run is ending, and nobody would be told of it.
                kept = None
            raise
        finally:
            try:
                if kept is None:
                    await factory.destroy(name)
            except Fault as fault:  # The trial's own result stands.
                self._context.notify(f"{fault}. To try again: worktrial clean RUN")

    @contextlib.asynccontextmanager
    async def _pooled(self, spec: MachineSpec, connect: Connect) -> AsyncIterator[Machine]:
        failures: dict[Address, Fault] = {}
        reset = self._scripts.get("reset")
        while len(failures) < len(self._pool.hosts):
            address, lock = await self._pool.take(failures)
            async with contextlib.AsyncExitStack() as stack:
                stack.enter_context(lock)
                # The next trial's reset would wipe what was kept.
                remote = RemoteMachine(address, str(address), keep=spec.keep and not reset)
                try:
                    if reset:  # Before a trial and not after, which a killed runner would skip.
                        variables = {
                            "WORKTRIAL_MACHINE": remote.name,
                            "WORKTRIAL_HOST": address.host,
                        }
                        await reset.run(variables, lock)
                        machine = await self._once_up(stack, connect, remote)
                    else:
                        machine = await stack.enter_async_context(connect(remote))
                except Fault as fault:
                    failures[address] = fault
                    self._pool.set_aside(address, str(fault))
                    continue
                self._pool.note_working(address)
                yield replace(machine, name=remote.name, kept=machine.kept if remote.keep else None)
                return
        raise _none_works(failures)

    async def _once_up(
        self, stack: contextlib.AsyncExitStack, connect: Connect, remote: RemoteMachine
    ) -> Machine:
        deadline, delay = time.monotonic() + self._settings.boot_time, 0.1
        while True:
            try:
                return await stack.enter_async_context(connect(remote))
            except Unreachable as fault:
                if time.monotonic() >= deadline:
                    raise Fault(
                        "sandbox",
                        f"{remote.address} did not come up within `boot_time`, "
                        f"{self._settings.boot_time:g} seconds: {fault}",
                    ) from None
            await asyncio.sleep(delay)
            delay = min(2 * delay, 5)


def _scripts_of(settings: FleetSettings, folder: Path) -> dict[str, Script]:
    texts = {key: getattr(settings, key) for key in ("create", "destroy", "list", "reset")}
    variables = {}
    if preset := settings.preset:
        texts = {key: preset.script(key) for key in ("create", "destroy", "list")}
        switches = {"HOST_KEY": settings.needs_host_key, "HAS_GPUS": settings.gpus}
        variables = preset.variables | {k: "true" if on else "" for k, on in switches.items()}
    return {
        key: Script(key, text, folder, settings.boot_time, variables)
        for key, text in texts.items()
        if text
    }


def _none_works(failures: dict[Address, Fault]) -> Fault:
    reasons = [f"{address}: {fault}" for address, fault in failures.items()]
    lasting = all(fault.lasting for fault in failures.values())
    return Fault("sandbox", first_few(reasons, separator="\n"), lasting=lasting)


class _Pool:
    """Existing machines, each lent to one trial at a time."""

    def __init__(self, hosts: Sequence[Address], notify: Notify) -> None:
        self.hosts = hosts
        self._notify = notify
        self._queue = asyncio.Lock()
        self._failed_at: dict[Address, float] = {}
        self._lent: dict[Address, IO[bytes]] = {}

    async def take(self, tried: Collection[Address]) -> tuple[Address, IO[bytes]]:
        """Waits for a machine. It is the caller's until the file is closed."""
        async with self._queue:
            told = False
            while True:
                for address in self._worth_trying(tried):
                    name = digest_of(address.host_and_port.lower())[:32]
                    if lock := try_lock(state_folder() / f"{name}.lock"):
                        self._lent[address] = lock
                        return address, lock
                if not told and all(lock.closed for lock in self._lent.values()):
                    self._notify("Waiting for a machine: another run is using them all.")
                    told = True
                await asyncio.sleep(0.05)  # Another run gives no sign when it lets go.

    def _worth_trying(self, tried: Collection[Address]) -> list[Address]:
        left = [address for address in self.hosts if address not in tried]
        lately = time.monotonic() - SET_ASIDE_SECONDS
        sound = [address for address in left if self._failed_at.get(address, lately) <= lately]
        return sound or left

    def set_aside(self, address: Address, why: str) -> None:
        if address not in self._failed_at and len(self.hosts) > 1:
            self._notify(f"Set {address} aside, to be tried again later: {why}")
        self._failed_at[address] = time.monotonic()

    def note_working(self, address: Address) -> None:
        if self._failed_at.pop(address, None) is not None and len(self.hosts) > 1:
            self._notify(f"{address} works again.")
