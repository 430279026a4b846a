"""Runs one of a task's hooks in a process of its own, and does in the sandbox what it asks."""

import asyncio
import base64
import json
import re
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from worktrial.core.sandbox import Command, FileError, MachineSpec, Sandbox
from worktrial.core.settings import Limits
from worktrial.core.task import is_about_the_data
from worktrial.core.text import last_lines, shorten, shown
from worktrial.core.units import GB, MB, duration_in_words
from worktrial.sandbox.client import open_sandbox
from worktrial.sandbox.process import ProcessProvider

Hook = Literal["load", "start", "evaluate"]

TIME_LIMITS: dict[Hook, float] = {"load": 120, "start": 7200, "evaluate": 7200}  # ALE's, but load.
_COMMAND_TIME_LIMIT = 3300
_MOST_LOG = 8 * MB
_UNREADABLE = re.compile(r"RuntimeError: (FileNotFound|NotADirectory|OS)Error")
_WORKER = Path(__file__).parent / "worker/run_hook.py"


class HookFailed(Exception):
    def __init__(
        self, message: str, *, timed_out: bool = False, about_the_data: bool = False
    ) -> None:
        super().__init__(message)
        self.timed_out = timed_out
        self.about_the_data = about_the_data  # Not about its own code or its surroundings.


@dataclass(frozen=True)
class Hooks:
    folder: Path
    root: Path  # The folder that holds `tasks/`.

    async def call(
        self, hook: Hook, sandbox: Sandbox | None = None, log: Path | None = None
    ) -> dict[str, Any]:
        talk = _Conversation(sandbox)
        command = Command(
            [sys.executable, "-I", "-B", str(_WORKER), hook, str(self.folder), str(self.root)],
            stdin=talk.answers(),
            timeout=TIME_LIMITS[hook],
            most_output=None,
        )
        # Under a guest, so that it has none of the runner's keys and dies with the runner.
        async with open_sandbox(ProcessProvider(), MachineSpec(Limits(memory=16 * GB))) as host:
            ended = await host.run(command, talk.hear, talk.keep_log)
        if log is not None and talk.log:
            with log.open("ab") as file:
                file.write(talk.log)
        if talk.breakdown is not None:
            raise talk.breakdown
        if "result" in talk.ending:
            return {**talk.ending["result"], "asked_about": talk.subjects}
        where = shown(self.folder / "main.py")
        if ended.breach == "time_limit":
            limit = duration_in_words(TIME_LIMITS[hook])
            raise HookFailed(f"{where}: {hook}() was still running after {limit}", timed_out=True)
        where += "".join(f":{line}" for line in talk.ending.get("line", []))
        if absent := talk.ending.get("absent"):
            raise HookFailed(f"{where}: needs the module '{absent}'. Install it beside worktrial.")
        error = talk.ending.get("error") or f"exit status {ended.code} {last_lines(talk.log)}"
        # A file that the agent removed or replaced is its doing. A missing reference is not.
        unreadable = _UNREADABLE.match(error) is not None and "/reference" not in error
        raise HookFailed(
            f"{where}: {hook}() failed: {shorten(error, 500)}",
            about_the_data=unreadable or is_about_the_data(error),
        )


class _Conversation:
    def __init__(self, sandbox: Sandbox | None) -> None:
        self._sandbox = sandbox
        self._heard = bytearray()
        self._questions: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self.log = b""
        self.subjects: list[str] = []  # The paths and commands that it asked about.
        self.ending: dict[str, Any] = {}
        self.breakdown: Exception | None = None

    def keep_log(self, data: bytes) -> None:
        self.log = (self.log + data)[-_MOST_LOG:]

    def hear(self, data: bytes) -> None:
        self._heard += data
        if data.endswith(b"\n"):  # It says one line, and then waits.
            message = json.loads(self._heard)
            self._heard.clear()
            if "operation" in message:
                self._questions.put_nowait(message)
            else:
                self.ending = message

    async def answers(self) -> AsyncIterator[bytes]:
        while self._sandbox is not None:
            question = await self._questions.get()
            self.subjects.append(question["arguments"][0])
            try:
                value = await _perform(self._sandbox, question["operation"], *question["arguments"])
                answer = {"value": value}
            except FileError as error:
                answer = {"error": str(error)}
            except Exception as error:  # noqa: BLE001 - raised again by `Hooks.call`
                # Graders catch everything and return 0, so this must get past them.
                self.breakdown = error
                return
            yield json.dumps(answer).encode() + b"\n"


async def _perform(sandbox: Sandbox, operation: str, subject: str, *rest: Any) -> object:
    if operation == "run":
        return await _run_script(sandbox, subject)
    if operation == "read":
        offset, length = rest
        return base64.b64encode(await sandbox.files.read(subject, length, offset)).decode()
    if operation == "write":
        await sandbox.files.write(subject, base64.b64decode(rest[0]))
        return None
    if operation in ("is_file", "is_folder"):
        flag = "-f" if operation == "is_file" else "-d"
        return (await sandbox.run(Command(["test", flag, subject]))).code == 0
    argv = {
        "list": ["find", f"{subject}/", "-mindepth", "1", "-maxdepth", "1", "-printf", r"%f\0"],
        "make_folder": ["mkdir", "-p", "--", subject],
        "remove_folder": ["rmdir", "--", subject],
    }[operation]
    ended = await sandbox.run(Command(argv))
    if ended.code != 0:
        raise FileError(last_lines(ended.stderr))
    return ended.stdout.decode(errors="replace").split("\0")[:-1]


async def _run_script(sandbox: Sandbox, script: str) -> list[str]:
    # Through a file, as ALE does: some scripts are longer than an argument may be.
    path = f"{sandbox.machine.env['TMPDIR']}/.ale-command.sh"
    await sandbox.files.write(path, script.encode())
    argv = ["bash", "-c", 'exec 9< "$0" && rm "$0" && exec bash /dev/fd/9', path]
    ended = await sandbox.run(Command(argv, timeout=_COMMAND_TIME_LIMIT, most_output=32 * MB))
    return [ended.stdout.decode(errors="replace"), ended.stderr.decode(errors="replace")]
