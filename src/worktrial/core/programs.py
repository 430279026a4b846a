"""Runs programs on the host."""

import asyncio
import contextlib
import os
import re
import signal
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from worktrial.core.errors import Fault
from worktrial.core.text import last_lines


class ProgramFailed(Exception):
    """The message is the end of what it printed."""


async def start_program(argv: Sequence[str | Path], called: str = "", **options: Any) -> Process:
    """By default in a session of its own, so that Ctrl-C reaches the runner alone."""
    options.setdefault("start_new_session", True)
    try:
        return await asyncio.create_subprocess_exec(*argv, **options)
    except OSError as error:
        raise Fault("sandbox", f"cannot start {called or argv[0]}: {error.strerror}") from None


async def ends_within(process: Process, seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await process.wait()
    return process.returncode is not None


async def kill_group(process: Process) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    await process.wait()


async def output_of(argv: Sequence[str | Path], **options: Any) -> str:
    try:
        process = await start_program(argv, stdin=DEVNULL, stdout=PIPE, stderr=PIPE, **options)
    except Fault as fault:
        raise ProgramFailed(str(fault)) from None
    try:
        stdout, stderr = await process.communicate()
    finally:
        if process.returncode is None:
            await kill_group(process)
    if process.returncode:
        raise ProgramFailed(why_failed(stderr or stdout) or f"exit status {process.returncode}")
    return stdout.decode(errors="replace")


def why_failed(output: bytes) -> str:
    """Its last lines. The address of an index or a proxy may hold a password, which is left out."""
    return last_lines(re.sub(rb"//[^/\s]*@", b"//", output), 5)
