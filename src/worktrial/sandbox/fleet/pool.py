"""Existing machines, each lent to one trial at a time."""

import asyncio
import time
from collections.abc import Collection, Sequence
from typing import IO

from worktrial.core.cache import try_lock
from worktrial.core.text import Notify
from worktrial.core.tree import digest_of
from worktrial.sandbox.fleet.loan import Address
from worktrial.sandbox.fleet.scripts import state_folder

REST = 300.0  # Seconds for which a machine that failed is passed over.


class Pool:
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
        lately = time.monotonic() - REST
        sound = [address for address in left if self._failed_at.get(address, lately) <= lately]
        return sound or left

    def set_aside(self, address: Address, why: str) -> None:
        if address not in self._failed_at and len(self.hosts) > 1:
            self._notify(f"Set {address} aside, to be tried again later: {why}")
        self._failed_at[address] = time.monotonic()

    def note_working(self, address: Address) -> None:
        if self._failed_at.pop(address, None) is not None and len(self.hosts) > 1:
            self._notify(f"{address} works again.")
