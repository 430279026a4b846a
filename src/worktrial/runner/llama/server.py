"""Runs llama-server on loopback, for as long as it is needed."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from worktrial.core.errors import InputError
from worktrial.core.places import scratch_folder
from worktrial.core.text import last_lines
from worktrial.runner.llama.install import tethered

_HOST = "127.0.0.1"
_MAX_START_SECONDS = 120


@dataclass(frozen=True)
class Server:
    url: str  # Without /v1.
    log: Path


@contextlib.asynccontextmanager
async def serve(
    program: Path, weights: Path, port: int = 0, flags: Sequence[str | Path] = ()
) -> AsyncIterator[Server]:
    """Port 0 is any that is free. The model is named after its file."""
    port = _free(port)
    argv: list[str | Path] = [program, "--model", weights, "--alias", weights.stem, "--jinja"]
    argv += ["--host", _HOST, "--port", str(port), "--offline", "--no-ui"]
    # One request at a time: in a batch, a reply would depend on what else was asked.
    argv += ["--parallel", "1", "--cache-ram", "0", *flags]
    with scratch_folder() as scratch:
        server = Server(f"http://{_HOST}:{port}", scratch / "server.log")
        # It takes settings from variables too, such as LLAMA_API_KEY, so it gets none of ours.
        async with tethered(argv, server.log, {"HOME": str(scratch)}) as process:
            await _wait_until_ready(server, process)
            yield server


def _free(port: int) -> int:
    try:
        with socket.create_server((_HOST, port)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise InputError(
            f"cannot serve the model on port {port}: {os.strerror(error.errno or 0)}. A run "
            "resumes on the ports that it began with. Free this one, or start anew with --out."
        ) from None


async def _wait_until_ready(server: Server, process: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_MAX_START_SECONDS), aiohttp.ClientSession() as session:
            while process.returncode is None:
                with contextlib.suppress(aiohttp.ClientError):
                    async with session.get(f"{server.url}/health") as reply:
                        if reply.ok:  # It is 503 while the model loads.
                            return
                await asyncio.sleep(0.05)
    ending = "in time" if process.returncode is None else f"(exit status {process.returncode})"
    raise InputError(f"llama-server did not start {ending}: {last_lines(server.log.read_bytes())}")
