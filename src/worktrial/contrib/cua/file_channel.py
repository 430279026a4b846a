"""A byte stream to a program on the machine, made of the server's commands for files.

The server's terminals would spare the polling, but on Windows they redraw what passes through them.
"""

import asyncio
import base64
import contextlib
import itertools
import json
import secrets
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Mapping
from dataclasses import dataclass
from pathlib import Path

from worktrial.contrib.cua.inside import relay
from worktrial.contrib.cua.server import Connection, Refused, connect
from worktrial.plugins import Fault
from worktrial.plugins.host import cancel_and_wait
from worktrial.plugins.text import MB, last_lines, printable

LEASE = 30.0  # Seconds without a word from the host, after which the machine ends the trial.
_PIECE = 1 * MB
_TIME_TO_END = 60.0

# Between double quotes, it means the same to sh and cmd.exe. Only Python knows what ~ is on both.
_RUN_RELAY = "import os,runpy;f=os.path.expanduser('{}');runpy.run_path(f+'/relay.py')['main'](f)"


@dataclass(frozen=True)
class FileChannel:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    ended: asyncio.Future[str]  # Why the stream did.

    async def last_words(self) -> str:
        await asyncio.wait([self.ended], timeout=5)
        why = self.ended.result() if self.ended.done() else "no reason was given"
        return f"the sandbox ended unexpectedly: {why}"


@contextlib.asynccontextmanager
async def open_file_channel(
    place: str, python: str, request: Mapping[str, object]
) -> AsyncIterator[FileChannel]:
    """`request` is for the relay. Leaving waits until the machine has tidied up."""
    folder = f"~/.worktrial-cua/{secrets.token_hex(8)}"
    async with contextlib.AsyncExitStack() as stack:
        # One each, since a command holds up those behind it.
        running, down, up = [await stack.enter_async_context(connect(place)) for _ in range(3)]
        await down.ask("create_dir", {"path": folder})
        for name, content in {
            "alive": b"",
            "relay.py": Path(relay.__file__).read_bytes(),
            "request": json.dumps({**request, "lease": LEASE}).encode(),
        }.items():
            await _write(down, f"{folder}/{name}", content)

        (reader, writer), (outgoing, incoming) = [
            await asyncio.open_connection(sock=end, limit=_PIECE) for end in socket.socketpair()
        ]
        stack.callback(writer.transport.abort)
        stack.callback(incoming.transport.abort)
        ended: asyncio.Future[str] = asyncio.Future()

        async def end_after(work: Awaitable[str]) -> None:
            try:
                why = await work
            except (Fault, OSError) as failure:
                why = str(failure)
                # A relay that has ended takes its folder along, and knows the reason better.
                await asyncio.wait([ended], timeout=2)
            if not ended.done():
                ended.set_result(why)
            incoming.close()

        program, *carriers = [
            asyncio.create_task(end_after(work))
            for work in (
                _run(running, f'{python} -I -S -c "{_RUN_RELAY.format(folder)}"'),
                _send(down, folder, outgoing),
                _receive(up, folder, incoming),
                _beat(down, folder),
            )
        ]
        try:
            yield FileChannel(reader, writer, ended)
        finally:
            await cancel_and_wait(*carriers)
            try:
                with contextlib.suppress(Fault, TimeoutError):  # The lease ends it all the same.
                    async with asyncio.timeout(_TIME_TO_END):
                        await _write(down, f"{folder}/alive", relay.OVER)
                        await program
                        await _remove(down, folder)
            finally:
                await cancel_and_wait(program)


async def _run(server: Connection, command: str) -> str:
    answer = await server.ask("run_command", {"command": command}, patience=None)
    said = last_lines(str(answer.get("stderr", ""))[-8000:].encode(errors="replace"))
    return printable(said or f"exit status {str(answer.get('return_code'))[:20]}")


async def _write(server: Connection, path: str, data: bytes, append: bool = False) -> None:
    content = base64.b64encode(data).decode()
    await server.ask("write_bytes", {"path": path, "content_b64": content, "append": append})


async def _remove(server: Connection, folder: str) -> None:
    """The relay does this itself, unless it never started or was killed."""
    names = (await server.ask("list_dir", {"path": folder})).get("files")
    for name in names if isinstance(names, list) else ():
        await server.ask("delete_file", {"path": f"{folder}/{name}"})
    await server.ask("delete_dir", {"path": folder})


async def _beat(server: Connection, folder: str) -> str:
    beats = itertools.count()
    while True:
        await _write(server, f"{folder}/alive", b"%d" % next(beats))
        await asyncio.sleep(LEASE / 15)


async def _send(server: Connection, folder: str, source: asyncio.StreamReader) -> str:
    sent = 0
    while data := await source.read(min(_PIECE, relay.SEGMENT - sent % relay.SEGMENT)):
        await _write(server, f"{folder}/down-{sent // relay.SEGMENT}", data, append=True)
        sent += len(data)
    return "the host closed the channel"


async def _receive(server: Connection, folder: str, sink: asyncio.StreamWriter) -> str:
    received, busy_at = 0, time.monotonic()
    while True:
        number, offset = divmod(received, relay.SEGMENT)
        path = f"{folder}/up-{number}"
        try:
            answer = await server.ask(
                "read_bytes", {"path": path, "offset": offset, "length": _PIECE}
            )
            data = base64.b64decode(str(answer.get("content_b64")), validate=True)
        except Refused:
            if offset:
                raise
            data = b""  # The relay has yet to begin this file.
        except ValueError:
            return "the cua server sent something that is not base64"
        if not data:
            await asyncio.sleep(relay.pause_after(time.monotonic() - busy_at))
            continue
        sink.write(data)
        await sink.drain()
        received, busy_at = received + len(data), time.monotonic()
        if received % relay.SEGMENT == 0:
            with contextlib.suppress(Refused):  # It goes with the folder, then.
                await server.ask("delete_file", {"path": path})
