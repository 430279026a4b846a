"""Starts the launcher on a remote machine, whatever its login shell, and hears its first words."""

import asyncio
import contextlib
import re
import tarfile
import tempfile
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import IO, Any

from pydantic import ValidationError

from worktrial.contrib.ssh.openssh import SSH_FAILED, Session, Target
from worktrial.plugins import Fault
from worktrial.plugins.sandboxes import (
    MARK,
    PATIENCE,
    Answer,
    Unreachable,
    broken,
    launcher_line,
    wire,
)
from worktrial.plugins.text import Notify, printable, shorten

_OUR_PYTHON = '"$HOME"/.cache/worktrial/python'

# sh, csh, fish, cmd and PowerShell all read this alike. The program comes as one line of input,
# and nothing follows until it has answered, so the buffer of `input` swallows nothing.
_ARGUMENTS = '-I -S -c "exec(input())"'
_ON_WINDOWS = (f"python {_ARGUMENTS}", f"py -3 {_ARGUMENTS}")
_IS_RECENT = "import ctypes, json, sys; sys.exit(sys.version_info < (3, 8))"
_ON_LINUX = (
    f"exec sh -c 'for python in python3 {_OUR_PYTHON}/bin/python3; do "
    f'"$python" -I -S -c "{_IS_RECENT}" </dev/null && exec "$python" {_ARGUMENTS}; '
    "done; echo worktrial needs a Python for $(uname -s -m) >&2; exit 127'"
)
_UNPACK = (
    f'exec sh -c \'place={_OUR_PYTHON}; new="$place.$$"; mkdir -p "$new" && tar -xof - -C "$new" '
    '&& rm -rf "$place" && mv "$new" "$place" && exit; rm -rf "$new"; exit 1\''
)


class _NoPython(Exception):
    """The machine answered, but the launcher did not."""


@contextlib.asynccontextmanager
async def launcher(
    target: Target, request: Mapping[str, Any], notify: Notify
) -> AsyncIterator[tuple[Session, Answer]]:
    on_linux = request["os"] == "linux"
    async with contextlib.AsyncExitStack() as stack:
        try:
            command = _ON_LINUX if on_linux else _ON_WINDOWS[0]
            started = await stack.enter_async_context(_start(target, command, request))
        except _NoPython as first:
            if on_linux:
                await _copy_python(target, str(first), notify)
            try:
                command = _ON_LINUX if on_linux else _ON_WINDOWS[1]
                started = await stack.enter_async_context(_start(target, command, request))
            except _NoPython as second:
                raise Fault(
                    "sandbox",
                    f"no Python runs there ({second if on_linux else first}). "
                    "Install Python 3.8 or later, on the PATH that ssh logins get.",
                    lasting=True,
                ) from None
        yield started


@contextlib.asynccontextmanager
async def _start(
    target: Target, command: str, request: Mapping[str, Any]
) -> AsyncIterator[tuple[Session, Answer]]:
    async with target.run(command) as session:
        session.writer.write(launcher_line(request).encode())
        try:
            async with asyncio.timeout(PATIENCE):
                answer = await _hear(session.reader)
        except TimeoutError:
            raise Unreachable(f"it does not answer: {session.said or 'no word'}") from None
        if answer is None:
            if await session.status(10) in (SSH_FAILED, None):
                raise target.why_not_connected(session)
            raise _NoPython(session.said or "it printed no error")
        if answer.error is not None:
            raise Fault("sandbox", printable(shorten(answer.error, 600)), lasting=True)
        yield session, answer


async def _hear(reader: asyncio.StreamReader) -> Answer | None:
    try:
        await reader.readuntil(MARK.encode())
        return Answer.model_validate_json(await reader.readuntil(b"\n"))
    except (asyncio.IncompleteReadError, OSError):
        return None
    except asyncio.LimitOverrunError:
        raise Fault("sandbox", "its login prints over a megabyte. Quieten it.") from None
    except ValidationError:
        broken("a malformed greeting")


async def _copy_python(target: Target, said: str, notify: Notify) -> None:
    from worktrial.plugins.sandboxes import portable_python

    if not (wanted := re.search(r"worktrial needs a Python for Linux (\w{1,20})$", said)):
        raise Fault(
            "sandbox",
            f"it does not answer as Linux does ({said}). For Windows, set `os: windows`.",
            lasting=True,
        )
    folder = await portable_python(wanted[1], notify)
    with tempfile.TemporaryFile() as archive:
        await asyncio.to_thread(_pack, folder, archive)
        async with target.run(_UNPACK) as session:
            with contextlib.suppress(OSError):  # Its exit status says why. A time-out is one too.
                while data := archive.read(wire.CHUNK):
                    session.writer.write(data)
                    await asyncio.wait_for(session.writer.drain(), PATIENCE)
                session.writer.write_eof()
            if await session.status(PATIENCE) != 0:
                raise Fault(
                    "sandbox",
                    f"it has no Python 3.8 or later, and copying one failed: {session.said}",
                )


def _pack(folder: Path, archive: IO[bytes]) -> None:
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
        tar.add(folder, ".")
    archive.seek(0)
