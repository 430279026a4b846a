"""The container in which the guest runs: its settings, its start and its disk limit."""

import asyncio
import contextlib
import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from worktrial.contrib.docker.engine import Engine, Output, Refused
from worktrial.contrib.docker.resources import Resources
from worktrial.plugins import PYTHON_ARGUMENTS, Fault, MachineSpec
from worktrial.plugins.host import source_of
from worktrial.plugins.sandboxes import GUEST_THREADS, PATIENCE, WORKSPACE, wire
from worktrial.plugins.text import MB, last_lines, shorten

_SPARE_MEMORY = 512 * MB
# Debian's python3-minimal has a python3, and not all of these.
_FIND_PYTHON = """\
import ctypes, grp, json, pwd, resource, selectors, socket, subprocess, sys, threading
assert sys.version_info >= (3, 8)
print(sys.executable)
"""
_OWN_STREAM = 0  # Neither the client nor the guest opens this one.
_PAST_THE_LIMIT = 3


@dataclass(frozen=True)
class Setup:
    """What a machine is booted from."""

    image: str
    env: Mapping[str, str]
    user: str
    python: str
    volumes: Mapping[str, str]  # By where each is mounted.
    # How Docker would start it, in the daemon's words. None if the guest is all that runs there.
    start: Mapping[str, Any] | None = None

    @property
    def workspace(self) -> str:
        return WORKSPACE if self.start is None else self.start.get("WorkingDir") or "/"


def closed_config(image: str, argv: Sequence[str]) -> dict[str, Any]:
    """It has no network and no log, and it vanishes when the connection to it does."""
    return {
        "Image": image,
        "Entrypoint": list(argv),
        "User": "0:0",
        "WorkingDir": "/",
        "Hostname": "sandbox",
        "Healthcheck": {"Test": ["NONE"]},
        **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout"), True),
        # It still has a loopback of its own, and starts without the daemon's slow network hook.
        "NetworkDisabled": True,
        "HostConfig": {
            "NetworkMode": "none",
            "AutoRemove": True,
            "Init": False,  # The guest must be process 1, whatever the daemon's default.
            "LogConfig": {"Type": "none"},
            "CapDrop": ["NET_RAW", "MKNOD"],
            # Or sudo would start processes that the guest could not end.
            "SecurityOpt": ["no-new-privileges"],
        },
    }


def guest_config(setup: Setup, spec: MachineSpec, mounts: Sequence[str]) -> dict[str, Any]:
    wanted = {
        "user": setup.user,
        "home": setup.env.get("HOME", ""),
        "temporary": setup.env["TMPDIR"],
        "workspace": setup.workspace,
        "owns_workspace": setup.start is None,
    }
    *flags, loader = PYTHON_ARGUMENTS
    source = source_of("contrib/docker/inside/first.py") + loader
    argv = [setup.python, "-Xutf8", *flags, source, json.dumps(wanted), *mounts]
    config, limits = closed_config(setup.image, argv), spec.limits
    shared_memory = min(limits.memory, limits.disk)
    # The guest holds the agent to its limits, and names the breach. These lie further out, and
    # protect the host from a burst between two of its samples.
    memory = 2 * limits.memory + shared_memory + _SPARE_MEMORY
    config["HostConfig"] |= {
        "AutoRemove": not spec.keep,
        "Memory": memory,
        "MemorySwap": memory,
        "ShmSize": shared_memory,
        "PidsLimit": limits.processes + GUEST_THREADS,
        "OomScoreAdj": 1000,
        "NanoCpus": int((spec.hardware.cpus or 0) * 1e9),
    }
    if setup.start is not None:
        # Such tasks may count on sudo. And a snapshot shares only a network that Docker set up.
        config["HostConfig"]["SecurityOpt"], config["NetworkDisabled"] = [], False
    if spec.hardware.gpus:
        request = {"Count": spec.hardware.gpus, "Capabilities": [["gpu"]]}
        config["HostConfig"]["DeviceRequests"] = [request]
    return config


async def own_python(engine: Engine, run: str, image: str) -> str | None:
    """The path of the image's python3, if it has one that can run the guest."""
    async with Resources(engine, run) as resources:
        argv = ["python3", "-I", "-S", "-c", _FIND_PYTHON]
        await resources.container(resources.name, closed_config(image, argv))
        async with engine.attached(resources.name) as (output, _):
            try:
                await engine.call("POST", f"/containers/{resources.name}/start")
            except Refused as refusal:
                if refusal.status != 400:  # As it is for a program that is not there.
                    raise
                return None
            path = (await _first_line(output)).decode(errors="replace").strip()
    return path if path.startswith("/") else None


async def start(engine: Engine, name: str, spec: MachineSpec, output: Output) -> dict[str, str]:
    """Returns the variables that describe its user."""
    try:
        await engine.call("POST", f"/containers/{name}/start")
    except Refused as refusal:
        if spec.hardware.gpus and "device" in str(refusal):
            message = f"the task needs a GPU, and {refusal}. Install NVIDIA's Container Toolkit."
            raise Fault("sandbox", message, lasting=True) from None
        raise
    if not (line := await _first_line(output)):
        raise Fault("sandbox", last_words(output))
    try:
        greeting = json.loads(line)
        if "error" not in greeting:
            return {key: str(greeting["env"][key]) for key in ("HOME", "USER", "SHELL")}
        why = str(greeting["error"])
    except (ValueError, KeyError, TypeError):
        why = f"its Python printed {line!r}"
    raise Fault("task", f"the image cannot be used: {shorten(why, 300)}", lasting=True)


async def _first_line(output: Output) -> bytes:
    try:
        return await asyncio.wait_for(output.readline(), PATIENCE)
    except (OSError, ValueError):  # A time-out is among them.
        raise Fault("sandbox", "the container started, and did not answer") from None


def last_words(output: Output) -> str:
    why = last_lines(output.stderr) or "its container was killed, or the Docker daemon stopped"
    return f"the sandbox ended unexpectedly: {why}"


async def watch_disk(
    engine: Engine, name: str, python: str, most: int, writer: asyncio.StreamWriter
) -> None:
    """Holds a container to its disk limit. Docker has a quota only on some file systems.

    The client writes each frame whole, so a request of ours cannot land inside one.
    """
    request = json.dumps({"op": "kill_all", "breach": "disk_limit"}).encode()
    took = 0.0
    while True:
        await asyncio.sleep(max(2, 10 * took))  # Each look walks every file that was written.
        began = time.monotonic()
        with contextlib.suppress(Fault, TimeoutError):
            if await is_past(engine, name, python, most) and not writer.is_closing():
                writer.write(wire.HEADER.pack(_OWN_STREAM, wire.OPEN, len(request)) + request)
        took = time.monotonic() - began


async def is_past(engine: Engine, name: str, python: str, most: int) -> bool:
    container = await engine.call("GET", f"/containers/{name}/json", size=1)
    if (container.get("SizeRw") or 0) <= most:
        return False
    # The daemon counts the holes of a sparse file, which take no room. So look from inside too.
    created = datetime.fromisoformat(container["Created"]).timestamp()
    program = source_of("contrib/docker/inside/usage.py")
    argv = [python, "-I", "-S", "-c", program, str(created), str(most)]
    look = (await engine.call("POST", f"/containers/{name}/exec", {"Cmd": argv}))["Id"]
    await engine.call("POST", f"/exec/{look}/start", {"Detach": True})
    async with asyncio.timeout(PATIENCE):
        while (code := (await engine.call("GET", f"/exec/{look}/json"))["ExitCode"]) is None:
            await asyncio.sleep(0.1)
    return bool(code == _PAST_THE_LIMIT)
