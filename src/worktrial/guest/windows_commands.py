"""Runs one command on Windows, where a program gets one line of text and splits it itself."""

# ruff: noqa: E402 - the assertion must come before what mypy cannot import elsewhere
from __future__ import annotations

import _winapi
import contextlib
import msvcrt
import os
import re
import subprocess
import sys
import threading
from typing import Any, Iterator

assert sys.platform == "win32"  # mypy reads on only with --platform win32.

from worktrial.guest import wire
from worktrial.guest.channel import Stream, start_thread
from worktrial.guest.pipes import Output, feed
from worktrial.guest.windows_jobs import KILLED
from worktrial.guest.windows_processes import Supervisor

# Without these, programs fail in strange ways: with no SystemRoot, none can open a socket.
_FROM_THE_MACHINE = re.compile(
    r"PATH|PATHEXT|COMSPEC|OS|WINDIR|SYSTEM(ROOT|DRIVE)|COMPUTERNAME|NUMBER_OF_PROCESSORS"
    r"|PROCESSOR_\w+|(COMMON)?PROGRAM(FILES|FILES\(X86\)|W6432)|PROGRAMDATA|PSMODULEPATH|PUBLIC"
    r"|(LOCAL)?APPDATA|ALLUSERSPROFILE|USER(PROFILE|NAME|DOMAIN)|HOME(DRIVE|PATH)|TEMP|TMP"
)
_PROGRAMS = (".com", ".exe", ".bat", ".cmd")
_MAX_SCRIPT = 8000  # cmd.exe takes a line of 8,191 characters.


def run(request: dict[str, Any], stream: Stream, supervisor: Supervisor) -> dict[str, Any]:
    env, cwd = _environment(request["env"]), os.path.abspath(request["cwd"])
    earlier_breaches = len(supervisor.breaches)
    exited, sent = threading.Event(), threading.Event()
    with _command_line(request["argv"], cwd, env) as line:
        stdin, stdout, stderr = _pipe(), _pipe(), _pipe()
        outputs = {
            stdout[0]: Output(stream, wire.STDOUT, request["max_output"]),
            stderr[0]: Output(stream, wire.STDERR, request["max_output"]),
        }
        start_thread(feed, stream, stdin[1])
        start_thread(_pump, outputs, exited, sent)
        try:
            try:
                child, job = supervisor.start(line, cwd, env, (stdin[0], stdout[1], stderr[1]))
            finally:
                for end in (stdin[0], stdout[1], stderr[1]):
                    os.close(end)
            stream.on_stop = job.kill
            if stream.stopped:
                job.kill()
            code = child.wait()
            stream.on_stop = lambda: None
        finally:
            exited.set()
    sent.wait()
    breaches = supervisor.breaches[earlier_breaches:]
    return {"code": code, "breach": breaches[-1] if breaches and code == KILLED else None}


def _environment(given: dict[str, str]) -> dict[str, str]:
    """Names are the same in any case, so a later `Path` replaces an earlier `PATH`."""
    env = {name: value for name, value in os.environ.items() if _FROM_THE_MACHINE.fullmatch(name)}
    if "TMPDIR" in given:
        env["TEMP"] = env["TMP"] = os.path.normpath(given["TMPDIR"])
    env.update((name.upper(), value) for name, value in given.items())
    return dict(sorted(env.items()))


@contextlib.contextmanager
def _command_line(argv: list[str], cwd: str, env: dict[str, str]) -> Iterator[str]:
    cmd = os.path.join(os.environ["SYSTEMROOT"], "System32", "cmd.exe")
    shell = f'"{cmd}" /d /s /c'  # With /s it drops the outer quotes, and keeps all between.
    if argv[:-1] == ["cmd.exe", "/d", "/s", "/c"]:
        script = argv[-1].strip("\r\n")
        if "\n" in script or len(script) > _MAX_SCRIPT:
            # It would run the first line, and drop the others without a word.
            with _batch_file(script, env["TEMP"]) as path:
                yield f'{shell} ""{path}""'
        else:
            yield f'{shell} "{script}"'
        return
    program = _find(argv[0], cwd, env)
    if program.lower().endswith((".bat", ".cmd")):
        yield f'{shell} "{" ".join(map(_quote_for_batch, [program, *argv[1:]]))}"'
    else:
        yield f'"{program}" {subprocess.list2cmdline(argv[1:])}'.rstrip(" ")


@contextlib.contextmanager
def _batch_file(script: str, folder: str) -> Iterator[str]:
    path = os.path.join(folder, f"script-{os.urandom(8).hex()}.cmd")
    # cmd.exe reads each line in the console's code page, and 65001 is UTF-8.
    start = "@echo off\n" + ("" if script.isascii() else "chcp 65001 >nul\n")
    with open(path, "w", encoding="utf-8", newline="\r\n") as file:
        file.write(start + script.replace("\r\n", "\n") + "\n")
    try:
        yield path
    finally:
        with contextlib.suppress(OSError):
            os.remove(path)


def _quote_for_batch(argument: str) -> str:
    if re.search(r'["%\r\n]', argument):
        raise OSError(f"a batch file would take part of {argument!r} for a command")
    return f'"{argument}"'


def _find(name: str, cwd: str, env: dict[str, str]) -> str:
    """Windows itself would search the guest's folder and the guest's PATH."""
    folders = [""] if os.path.dirname(name) else filter(None, env.get("PATH", "").split(";"))
    endings = ("",) if name.lower().endswith(_PROGRAMS) else _PROGRAMS
    for folder in folders:
        for ending in endings:
            path = os.path.normpath(os.path.join(cwd, folder.strip('"'), name + ending))
            # The Store's programs are links that cannot be followed, only run.
            if os.path.lexists(path) and not os.path.isdir(path):
                return path
    raise FileNotFoundError(f"there is no program {name!r}")


def _pipe() -> tuple[int, int]:
    """`os.pipe` holds 4 KB, which is too little for one that is polled."""
    reading, writing = _winapi.CreatePipe(None, wire.CHUNK)
    return (
        msvcrt.open_osfhandle(reading, os.O_RDONLY | os.O_NOINHERIT),
        msvcrt.open_osfhandle(writing, os.O_WRONLY | os.O_NOINHERIT),
    )


def _pump(outputs: dict[int, Output], exited: threading.Event, sent: threading.Event) -> None:
    """Windows cannot wait for a pipe and an exit at once, so this looks at both in turn."""
    pause = 0.0
    while not exited.wait(pause):
        moved = [_take(pipe, output, wire.CHUNK) for pipe, output in outputs.items()]
        pause = 0 if any(moved) else min(pause + 0.001, 0.02)
    for pipe, output in outputs.items():
        _take(pipe, output, wire.MAX_FRAME)
        output.finish()
    sent.set()
    for pipe in outputs:
        start_thread(_discard, pipe)


def _take(pipe: int, output: Output, most: int) -> bool:
    """Move what is waiting, up to `most` bytes. False if nothing was."""
    left = most
    with contextlib.suppress(OSError):  # The pipe has no writer.
        while left > 0 and _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe))[0]:
            data = os.read(pipe, wire.CHUNK)
            output.add(data)
            left -= len(data)
    return left < most


def _discard(pipe: int) -> None:
    """What the command left running would otherwise die of a broken pipe."""
    with contextlib.suppress(OSError):
        while os.read(pipe, wire.CHUNK):
            pass
    os.close(pipe)
