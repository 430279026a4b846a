"""The runner's hold on a cluster: the link's process, and a client for each node that is in use."""

import asyncio
import contextlib
import functools
import itertools
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import AsyncIterator
from typing import IO

from worktrial.contrib.ray.address import reachable_address
from worktrial.contrib.ray.client import NodeClient
from worktrial.contrib.ray.peer import Peer
from worktrial.contrib.ray.scheduler import NodeFacts, Scheduler
from worktrial.plugins import Fault
from worktrial.plugins.host import TaskSet, own_version
from worktrial.plugins.text import MB, Notify, end_of, last_lines

IDLE_SECONDS = 60.0  # Then a node is let go, so that an autoscaler can remove it.
_TIME_TO_JOIN, _TRIES_TO_JOIN = 120.0, 5
_TIME_TO_ANSWER = 300.0
# Nothing else of the runner's environment reaches Ray, so no key can reach a node.
_PASSED_ON = ("HOME", "PATH", "TMPDIR", "LANG", "LD_LIBRARY_PATH", "PYTHONPATH", "RAY_TMPDIR")
_PASSED_ON_BY_PREFIX = ("RAY_AUTH_", "RAY_USE_TLS", "RAY_TLS_", "RAY_ENABLE_K8S_")
_FILES = ("RAY_AUTH_TOKEN_PATH", "RAY_TLS_CA_CERT", "RAY_TLS_SERVER_CERT", "RAY_TLS_SERVER_KEY")
# Under `uv run`, Ray would upload the current folder, references and all.
_FIXED = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}

_OPEN: dict[tuple[asyncio.AbstractEventLoop, str | None], "Cluster"] = {}


async def join(address: str | None, notify: Notify) -> "Cluster":
    """Sandboxes share one link for as long as the event loop runs. A lost one is made anew."""
    key = (asyncio.get_running_loop(), address)
    if key not in _OPEN:
        _OPEN[key] = Cluster(address, notify)
        _OPEN[key].life.add_done_callback(lambda _: _OPEN.pop(key))
    cluster = _OPEN[key]
    await cluster.settled.wait()
    if cluster.refusal:
        raise cluster.refusal.copy()
    return cluster


class Cluster:
    scheduler: Scheduler
    _link: Peer

    def __init__(self, address: str | None, notify: Notify) -> None:
        self._notify = notify
        self._numbers = itertools.count()
        self._clients: dict[int, NodeClient] = {}
        self._by_node: dict[str, NodeClient] = {}
        self._serving = TaskSet()
        self.settled = asyncio.Event()
        self.refusal: Fault | None = None
        self.life = asyncio.create_task(self._live(address))

    async def _live(self, given: str | None) -> None:
        try:
            address = await reachable_address(given)
            for tries_left in reversed(range(_TRIES_TO_JOIN)):
                try:
                    return await self._hold_link(address)
                except Fault as fault:
                    if fault.lasting or not tries_left:
                        raise
                    self._notify(f"Joining the Ray cluster at {address} failed. Trying again.")
        except (Fault, OSError) as error:
            self.refusal = Fault("sandbox", str(error), lasting=True)
            self.settled.set()
            await asyncio.Future()  # The answer stands, so that each trial need not wait for it.

    async def _hold_link(self, address: str) -> None:
        with tempfile.TemporaryFile() as said:
            reader, writer = await asyncio.open_connection(sock=_start_link(said), limit=MB)
            self._link = Peer(writer.write, self)
            self.scheduler = Scheduler(self._link, self._notify)
            listening = asyncio.create_task(self._listen(reader, said))
            try:
                async with asyncio.timeout(_TIME_TO_JOIN):
                    await self._link.call("connect", address)
                    await self.scheduler.nodes()
                self.settled.set()
                await listening
            except TimeoutError:
                message = f"the Ray cluster at {address} does not answer."
                raise Fault("sandbox", message, lasting=True) from None
            finally:
                listening.cancel()
                self._lose("the run has ended")
                writer.transport.abort()

    async def _listen(self, reader: asyncio.StreamReader, said: IO[bytes]) -> None:
        await self._link.listen(reader)
        self._lose(last_lines(end_of(said)) or "its process was killed")

    def _lose(self, why: str) -> None:
        fault = Fault("sandbox", f"the connection to Ray was lost: {why}")
        self._link.lose(fault)
        for client in self._clients.values():
            client.cut(fault)

    @contextlib.asynccontextmanager
    async def client_of(self, node: NodeFacts) -> AsyncIterator[NodeClient]:
        client = self._by_node.get(node.id)
        if client is None or client.peer.lost:
            number = next(self._numbers)
            write = functools.partial(self._link.tell, "send", number)
            client = NodeClient(node.name, write, self._notify)
            self._clients[number] = self._by_node[node.id] = client
            self._serving.start(self._serve(number, node, client))
        try:
            async with client.in_use():
                yield client
        finally:
            if client.peer.lost:  # The node may be dead, though Ray does not know yet.
                self.scheduler.retire(node.id)

    async def _serve(self, number: int, node: NodeFacts, client: NodeClient) -> None:
        try:
            async with self._link.enter("forward_to", number, node.id, own_version()):
                await client.serve(IDLE_SECONDS, _TIME_TO_ANSWER)
        except Fault as fault:
            client.cut(Fault("sandbox", f"on {node.name}: {fault}", lasting=fault.lasting))
        finally:
            del self._clients[number]

    # The link calls these two.
    def received(self, number: int, data: bytes) -> None:
        if client := self._clients.get(number):
            try:
                client.peer.feed(data)
            except Exception as error:  # noqa: BLE001 - one node must not take the others down
                self.cut(number, f"its worktrial differs from this one ({error!r})")

    def cut(self, number: int, why: str) -> None:
        if client := self._clients.get(number):
            client.cut(Fault("sandbox", f"the node {client.name} was lost: {why}"))


def link_environment() -> dict[str, str]:
    return {
        name: os.path.abspath(value) if value and name in _FILES else value
        for name, value in os.environ.items()
        if name in _PASSED_ON or name.startswith(_PASSED_ON_BY_PREFIX)
    } | _FIXED


def _start_link(said: IO[bytes]) -> socket.socket:
    """It ends by itself when the socket closes, after its nodes have ended their machines."""
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-m", "worktrial.contrib.ray.link"],
            stdin=theirs.fileno(),
            stdout=said,
            stderr=said,
            env=link_environment(),
            cwd="/",  # Ray puts it on the path of every worker.
            start_new_session=True,  # Ctrl-C is for the runner alone.
        )
    threading.Thread(target=process.wait, daemon=True).start()
    return ours
