"""Works on a machine's containers through the daemon, apart from the guest and its user."""

import asyncio
import contextlib
import posixpath
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

from worktrial.contrib.docker import archives, volumes
from worktrial.contrib.docker.container import closed_config
from worktrial.contrib.docker.engine import Refused
from worktrial.contrib.docker.resources import Resources
from worktrial.plugins import Fault, FileError, Tree
from worktrial.plugins.sandboxes import Executed, Execution, Health, Sink, Source
from worktrial.plugins.text import KB, suggest

_MAX_OUTPUT = 64 * KB
_HEAD_START = 5.0  # Seconds, for an entry point that never comes to its command.
_CANNOT_RUN = 126
_INHERITED = (
    *("Memory", "MemorySwap", "ShmSize", "PidsLimit", "OomScoreAdj", "NanoCpus", "SecurityOpt"),
    *("DeviceRequests", "Tmpfs", "Ulimits"),
)
_READY = "worktrial: the entry point is through"
_IDLE = (["sh", "-c", "sleep infinity"], ["sleep", "infinity"], ["tail", "-f", "/dev/null"])
_HEALTH_DEFAULTS = {"Interval": 30e9, "Timeout": 30e9, "StartPeriod": 0, "Retries": 3}


class DockerContainers:
    def __init__(
        self, resources: Resources, start: Mapping[str, Any], others: Mapping[str, str]
    ) -> None:
        """`others` are the containers of the side services."""
        self._resources, self._engine = resources, resources.engine
        self._start, self._others = start, others
        self._entry_point: asyncio.Task[Executed] | None = None

    def close(self) -> None:
        if self._entry_point and not self._entry_point.cancel():
            self._entry_point.exception()  # Or asyncio would report it.

    async def start(self, env: Mapping[str, str]) -> None:
        if argv := _command_of(self._start):
            ready = asyncio.Event()

            def hear(output: bytes) -> None:
                if _READY.encode() in output:
                    ready.set()

            # It stays attached, or what the entry point left running could not print.
            running = asyncio.create_task(self.execute(Execution(argv, env=env), hear))
            running.add_done_callback(lambda _: ready.set())
            self._entry_point = running
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(ready.wait(), _HEAD_START)
            if running.done() and (failure := running.result().failure):
                raise Fault("task", f"the image's entry point {failure}")
        if (health := _health_of(self._start)) and (why := await health.failure(self)):
            raise Fault("task", f"the image's health check {why}")

    async def execute(self, execution: Execution, hear: Sink = lambda _: None) -> Executed:
        # A side service's container has its own defaults. The agent's has those of the guest.
        start = {} if execution.service else self._start
        config = {
            "Cmd": list(execution.argv),
            "User": execution.user or start.get("User") or "",
            "WorkingDir": start.get("WorkingDir") or "",
            "Env": [f"{k}={v}" for k, v in {**start.get("Env", {}), **execution.env}.items()],
            **dict.fromkeys(("AttachStdout", "AttachStderr"), True),
        }
        container, output = self._container(execution.service), b""
        try:
            name = (await self._engine.call("POST", f"/containers/{container}/exec", config))["Id"]
            async with asyncio.timeout(execution.timeout):
                async with self._engine.executing(name) as printed:
                    async for data in printed:
                        hear(output := (output + data)[-_MAX_OUTPUT:])
                while (state := await self._engine.call("GET", f"/exec/{name}/json"))["Running"]:
                    await asyncio.sleep(0.02)
        except TimeoutError:
            return Executed(None, output)
        except Refused as refusal:
            if refusal.status == 404 and not execution.service:
                raise
            return Executed(_CANNOT_RUN, str(refusal).encode())  # Such as for want of its user.
        return Executed(_CANNOT_RUN if state["ExitCode"] is None else state["ExitCode"], output)

    async def copy_in(self, files: Tree, destination: str) -> None:
        parents = {posixpath.dirname(entry.path) for entry in files.entries}
        members = [
            volumes.member_for(entry, posixpath.join(destination, entry.path).lstrip("/"))
            for entry in files.entries
            if entry.path not in parents
        ]
        if members:
            with archives.files_failing():
                await volumes.put(self._engine, self._resources.name, "/", members)

    async def copy_out(self, source: Source, destination: Path, max_bytes: int) -> dict[str, str]:
        path = f"/containers/{self._container(source.service)}/archive"
        with archives.files_failing():
            if await self._engine.call_if_there("HEAD", path, path=source.path) is None:
                return {}
        async with archives.fetched(self._engine, path, max_bytes, path=source.path) as file:
            destination.mkdir(parents=True, exist_ok=True)
            return await asyncio.to_thread(
                archives.unpack, file, destination, max_bytes, source.exclude
            )

    @contextlib.asynccontextmanager
    async def snapshot(self, max_bytes: int) -> AsyncIterator["DockerContainers"]:
        try:
            async with copy_container(self._resources, max_bytes) as resources:
                yield DockerContainers(resources, self._start, {})
        except Refused as refusal:  # It runs on the agent's files, so the agent can make it fail.
            raise FileError(str(refusal)) from None

    def _container(self, service: str | None) -> str:
        if service is None:
            return self._resources.name
        if service not in self._others:
            message = f"there is no service '{service}'. {suggest(service, self._others)}"
            raise Fault("task", message, lasting=True)
        return self._others[service]


@contextlib.asynccontextmanager
async def copy_container(original: Resources, max_bytes: int) -> AsyncIterator[Resources]:
    """Yields it running. `max_bytes` is for each of its volumes."""
    engine, there = original.engine, f"/containers/{original.name}"
    async with Resources(engine, original.run) as resources:
        facts = await engine.call("GET", f"{there}/json")
        image = await resources.image_of(original.name)
        await resources.container(resources.name, _config(image, facts))
        writable = (m["Destination"] for m in facts["Mounts"] if m["Type"] == "volume" and m["RW"])
        for place in sorted(writable):
            async with archives.fetched(engine, f"{there}/archive", max_bytes, path=place) as file:
                into = posixpath.dirname(place)
                await engine.call("PUT", f"/containers/{resources.name}/archive", file, path=into)
        async with engine.attached(resources.name):
            await engine.call("POST", f"/containers/{resources.name}/start")
            yield resources


def _config(image: str, original: Mapping[str, Any]) -> dict[str, Any]:
    config = closed_config(image, ["sh", "-c", "read -r _"])
    config |= {"Hostname": "", "NetworkDisabled": False}
    config["HostConfig"] |= {key: original["HostConfig"].get(key) for key in _INHERITED}
    config["HostConfig"]["NetworkMode"] = f"container:{original['Id']}"
    # One that can be written would let the original's processes change the copy.
    config["HostConfig"]["Mounts"] = [
        volumes.mount(
            None if mount["RW"] else mount["Name"], mount["Destination"], not mount["RW"], False
        )
        for mount in original["Mounts"]
        if mount["Type"] == "volume"
    ]
    return config


def laid_over(
    image: Mapping[str, Any],
    service: Mapping[str, Any],
    workdir: str | None,
    env: Mapping[str, str],
) -> dict[str, Any]:
    """What Docker would start in a container, where the guest has taken its place as process 1.

    All in the daemon's words, but for `Env`: only what the image's own is to be given.
    """
    health = {key: value for key, value in service.get("Healthcheck", {}).items() if value}
    start = {**image, **service, "Healthcheck": (image.get("Healthcheck") or {}) | health}
    return start | {"Env": dict(env)} | ({"WorkingDir": workdir} if workdir else {})


def _command_of(start: Mapping[str, Any]) -> list[str]:
    """Empty if it would only idle. Otherwise it says `_READY` on coming to do so."""
    entry_point, command = start.get("Entrypoint") or [], start.get("Cmd") or []
    if command not in _IDLE:
        return [*entry_point, *command]
    return [*entry_point, "sh", "-c", f"echo {_READY}; exec sleep infinity"] if entry_point else []


def _health_of(start: Mapping[str, Any]) -> Health | None:
    check = _HEALTH_DEFAULTS | {key: value for key, value in start["Healthcheck"].items() if value}
    kind, *words = start["Healthcheck"].get("Test") or ["NONE"]
    if kind == "NONE":
        return None
    argv = ["sh", "-c", *words] if kind == "CMD-SHELL" else words
    interval, retries = check["Interval"] / 1e9, int(check["Retries"])
    # Docker allows it this long. Asking more often only finds it ready sooner.
    patience = check["StartPeriod"] / 1e9 + interval * retries
    return Health(Execution(argv, timeout=check["Timeout"] / 1e9), 0, 1, patience, min(interval, 1))
