"""The containers, networks and volumes of one machine, from their making to their removal."""

import asyncio
import contextlib
import ipaddress
import secrets
import subprocess
from collections.abc import AsyncIterator, Coroutine, Mapping
from typing import Any, Literal, get_args

from worktrial.contrib.docker import command_line
from worktrial.contrib.docker.engine import Engine, Refused
from worktrial.plugins import Fault
from worktrial.plugins.sandboxes import leases

Kind = Literal["containers", "networks", "volumes", "images"]  # In the order of removal.
_KINDS: tuple[Kind, ...] = get_args(Kind)
_MACHINE = "worktrial-machine"
# Docker's own pools give out about 30 networks. This range is set aside for tests (RFC 2544).
_ADDRESSES = ipaddress.IPv4Network("198.18.0.0/15")
_NETWORK_SIZE = 26
# These run if their input closes with no line, as it does when the runner is killed.
_WATCHER = 'read -r _ && exit; docker=$1; ours="-q --filter label=$2"; '
_STOP = '"$docker" kill $("$docker" ps $ours)'
_REMOVE = """\
for attempt in 1 2; do
  "$docker" rm -fv $("$docker" ps -a $ours)
  "$docker" network rm $("$docker" network ls $ours)
  "$docker" volume rm $("$docker" volume ls $ours)
  sleep 1
done"""


class Resources:
    def __init__(self, engine: Engine, run: str, keep: bool = False) -> None:
        self.engine, self.run = engine, run
        self.name = f"worktrial-{secrets.token_hex(6)}"
        self._keep = keep
        self._labels = leases.labels_for(run, keep) | {_MACHINE: self.name}
        self._made: dict[Kind, list[str]] = {kind: [] for kind in _KINDS}
        self._requests: list[asyncio.Task[Any]] = []

    async def __aenter__(self) -> "Resources":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.remove()

    async def container(self, name: str, config: Mapping[str, Any]) -> None:
        await self._make("containers", name, config, name=name)

    async def volume(self, name: str) -> None:
        await self._make("volumes", name, {"Name": name})

    async def network(self, name: str) -> None:
        """An internal network still leads to the host, unless its bridge has no address."""
        options = {"com.docker.network.bridge.inhibit_ipv4": "true"}
        config = {"Name": name, "Internal": True, "EnableIPv6": False, "Options": options}
        for tries_left in reversed(range(20)):
            try:
                await self._make("networks", name, config | {"IPAM": {"Config": [_some_subnet()]}})
                return
            except Refused as refusal:
                if "overlap" not in str(refusal) or not tries_left:
                    raise

    async def image_of(self, container: str) -> str:
        """Of its files as they are now, without its volumes."""
        body, query = {"Labels": self._labels}, {"container": container, "repo": self.name}
        committing = self.engine.call_at_length("POST", "/commit", lambda _: None, body, **query)
        await self._send("images", self.name, committing)
        return self.name

    async def _make(self, kind: Kind, called: str, config: Mapping[str, Any], **query: str) -> None:
        body = {**config, "Labels": self._labels}
        await self._send(kind, called, self.engine.call("POST", f"/{kind}/create", body, **query))

    async def _send(self, kind: Kind, called: str, call: Coroutine[Any, Any, Any]) -> None:
        # The daemon carries out a request that was given up, so `remove` must wait for it.
        self._requests.append(request := asyncio.create_task(call))
        if called not in self._made[kind]:
            self._made[kind].append(called)
        await asyncio.shield(request)

    @contextlib.asynccontextmanager
    async def watched(self) -> AsyncIterator[None]:
        """The guest ends its own container when the runner dies. Nothing would end the others."""
        script = _WATCHER + (_STOP if self._keep else _REMOVE)
        argv = ["/bin/sh", "-c", script, "sh", command_line.client(), f"{_MACHINE}={self.name}"]
        streams = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        async with command_line.running(argv, stdin=subprocess.PIPE, **streams) as watcher:
            try:
                yield
            finally:
                await watcher.communicate(b"\n")

    async def stop(self) -> None:
        async def stop_one(name: str) -> None:
            with contextlib.suppress(Fault):  # It has ended by itself.
                await self.engine.call("POST", f"/containers/{name}/stop", t=0)

        await asyncio.gather(*map(stop_one, self.containers))

    async def remove(self) -> None:
        """A daemon that fails now must not cost a trial its result. A resume removes the rest."""
        await asyncio.gather(*self._requests, return_exceptions=True)
        for kind in _KINDS:
            removals = (_remove(self.engine, kind, name) for name in self._made[kind])
            await asyncio.gather(*removals, return_exceptions=True)

    @property
    def containers(self) -> list[str]:
        return self._made["containers"]


async def remove_orphans(engine: Engine, kept_too: bool, run: str) -> list[str]:
    ours = {"label": [f"{leases.HOST}={leases.host_label()}"]}
    removed = []
    for kind in _KINDS:
        if kind in ("containers", "images"):
            found = await engine.call("GET", f"/{kind}/json", all=1, filters=ours)
        else:
            found = await engine.call("GET", f"/{kind}", filters=ours)
        for resource in (found["Volumes"] if kind == "volumes" else found) or ():
            if leases.is_orphan(resource["Labels"], kept_too, run):
                names = resource.get("Names") or resource.get("RepoTags") or [resource.get("Name")]
                name = (names[0] or resource["Id"]).lstrip("/")
                await _remove(engine, kind, name)
                removed.append(f"Docker {kind.removesuffix('s')} {name}")
    return removed


async def _remove(engine: Engine, kind: Kind, name: str) -> None:
    query = {"containers": {"force": 1, "v": 1}, "images": {"noprune": 1}}.get(kind, {})
    for tries_left in reversed(range(600)):
        try:
            await engine.call_if_there("DELETE", f"/{kind}/{name}", **query)
            return
        except Refused as refusal:
            # The daemon is removing the container itself, as it does one that has ended.
            if kind != "containers" or refusal.status != 409 or not tries_left:
                raise
        await asyncio.sleep(0.05)


def _some_subnet() -> dict[str, str]:
    number = secrets.randbelow(1 << (_NETWORK_SIZE - _ADDRESSES.prefixlen))
    return {"Subnet": f"{_ADDRESSES[number << (32 - _NETWORK_SIZE)]}/{_NETWORK_SIZE}"}
