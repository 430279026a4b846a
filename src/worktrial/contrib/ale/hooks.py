"""Runs one of a task's hooks in a process of its own, and answers what it asks."""

import asyncio
import base64
import json
import os
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from worktrial.contrib.ale.confinement import PYTHON_VARIABLE, WORKER, HookHost
from worktrial.contrib.ale.needs import UnmetNeeds
from worktrial.contrib.ale.session import perform
from worktrial.contrib.ale.worker.packages import PACKAGES
from worktrial.plugins import Command, Exit, FileError, Limits, MachineSpec, Sandbox
from worktrial.plugins.sandboxes import open_sandbox
from worktrial.plugins.tasks import JudgeAccess
from worktrial.plugins.text import (
    GB,
    MB,
    duration_in_words,
    how_to_install,
    last_lines,
    shorten,
    shown,
)

Hook = Literal["load", "start", "evaluate"]

TIME_LIMITS: dict[Hook, float] = {"load": 120, "start": 7200, "evaluate": 7200}  # ALE's, but load.
_LIMITS = Limits(memory=16 * GB, disk=16 * GB)
_MAX_LOG = 8 * MB
_MAX_MESSAGE = 1 * GB
_UNREADABLE = re.compile(r"RuntimeError: (FileNotFound|NotADirectory|OS)Error")
# No output can cause these: a bug, or a variable or a network that the hook lacks.
_OWN_TROUBLE = re.compile(r"(Name|Import|\w*Connect\w*|URL)Error\b|gaierror|KeyError")
_ENVIRONMENT = re.compile(rb'File "<frozen os>"|os\.py", line')


@dataclass(eq=False)
class HookFailed(Exception):
    message: str
    lasting: bool = False
    may_be_the_agents: bool = False  # It is not plainly about its own code or its surroundings.
    lacks_output: bool = False  # It got as far as looking for a deliverable.
    timed_out: bool = False

    def __str__(self) -> str:
        return self.message


class _Message(BaseModel):
    """A question, or the hook's last word. Some graders run the agent's code, so it is checked."""

    operation: (
        Literal[
            "run", "read", "write", "is_file", "is_folder", "list", "make_folder", "remove_folder"
        ]
        | None
    ) = None
    arguments: tuple[str] | tuple[str, str] | tuple[str, int, int] = ("",)
    result: dict[str, Any] | None = None
    error: str | None = None
    line: int | None = None
    in_other_code: bool = False  # Than the task's and Python's.
    absent: str | None = None  # A module.
    unsupported: str | None = None  # A method of the session.


@dataclass(frozen=True)
class Hooks:
    folder: Path
    root: Path  # The folder that holds `tasks/`.
    host: HookHost
    true_exit_codes: bool
    position: int = 0  # Of the variant.

    async def call(
        self, hook: Hook, talk: "Conversation", judge: JudgeAccess | None = None
    ) -> dict[str, Any]:
        request = {
            "hook": hook,
            "folder": str(self.folder),
            "root": str(self.root),
            "position": self.position,
            "true_exit_codes": self.true_exit_codes,
        }
        argv = [self.host.python, "-I", "-B", str(WORKER / "run_hook.py"), json.dumps(request)]
        # Under a guest, so that it has none of the runner's keys and dies with the runner.
        async with open_sandbox(self.host.provider, MachineSpec(_LIMITS)) as host:
            env = await self._variables(host, judge)
            command = Command(argv, env, talk.answers(), None, TIME_LIMITS[hook], max_output=None)
            ended = await host.run(command, talk.hear, talk.keep_log)
        talk.finish()
        ending = talk.ending
        if ending.result is None or ending.absent or ending.unsupported:
            raise self._failure(hook, talk, ended)
        return ending.result

    async def _variables(self, host: Sandbox, judge: JudgeAccess | None) -> dict[str, str]:
        env = {
            "PATH": f"{Path(self.host.python).parent}:{host.machine.env['PATH']}",
            "AGENTHLE_EVAL_CREDENTIALS_DIR": os.devnull,  # Or ALE would read the real keys.
        }
        if judge:
            url = f"http://127.0.0.1:{await host.forward(judge.port)}"
            env |= dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{url}/v1")
            env |= dict.fromkeys(("OPENAI_API_KEY", "GEMINI_API_KEY"), judge.key)
            env |= {"GOOGLE_GEMINI_BASE_URL": url, "LLM_JUDGE_MODEL": judge.model}
        return env

    def _failure(self, hook: Hook, talk: "Conversation", ended: Exit) -> HookFailed:
        ending, where = talk.ending, shown(self.folder / "main.py")
        if ended.breach == "time_limit":
            limit = duration_in_words(TIME_LIMITS[hook])
            message = f"{where}: {hook}() was still running after {limit}"
            return HookFailed(message, lasting=True, may_be_the_agents=True, timed_out=True)
        where += f":{ending.line}" if ending.line else ""
        if ending.absent:
            return HookFailed(f"{where}: {_how_to_get(ending.absent)}", lasting=True)
        if ending.unsupported:
            message = f"{where}: {hook}() uses session.{ending.unsupported}, which worktrial lacks."
            return HookFailed(message, lasting=True)
        error = (
            ending.error or f"{ended.breach or 'exit status'} {ended.code} {last_lines(talk.log)}"
        )
        # A file that the agent removed or replaced is its doing. A missing reference is not.
        unreadable = bool(_UNREADABLE.match(error))
        is_own = unreadable and bool(re.search(r"[/\\]reference", error))
        if _OWN_TROUBLE.match(error) and not ending.in_other_code:
            is_own = not error.startswith("KeyError") or bool(_ENVIRONMENT.search(talk.log))
        return HookFailed(
            f"{where}: {hook}() failed: {shorten(error, 500)}",
            may_be_the_agents=not is_own,
            lacks_output=unreadable and bool(re.search(r"[/\\]output", error)),
        )


def _how_to_get(module: str) -> str:
    needs = f"needs the module '{shorten(module, 80)}'."
    package = PACKAGES.get(module.partition(".")[0])
    if python := os.environ.get(PYTHON_VARIABLE):
        return f"{needs} Install {package or 'it'} for {python}."
    if package == "torch":
        return f"{needs} It is too large for the extra: pip install torch"
    if package:
        return f"{needs} It is in the package {package}. {how_to_install('ale')}"
    return (
        f"{needs} Install it beside worktrial, or set ${PYTHON_VARIABLE} to a Python that has it."
    )


class Conversation:
    """One call of a hook, from the runner's side."""

    def __init__(
        self,
        sandbox: Sandbox | None = None,
        log_file: Path | None = None,
        needs: UnmetNeeds | None = None,
    ) -> None:
        self._sandbox, self._log_file = sandbox, log_file
        self._needs = needs or UnmetNeeds()
        self._heard = bytearray()
        self._questions: asyncio.Queue[_Message] = asyncio.Queue()
        self._breakdown: Exception | None = None
        self.log = b""
        self.ending = _Message()

    def keep_log(self, data: bytes) -> None:
        self.log = (self.log + data)[-_MAX_LOG:]

    def hear(self, data: bytes) -> None:
        self._heard += data
        if not data.endswith(b"\n") and len(self._heard) < _MAX_MESSAGE:
            return  # It says one line, and then waits.
        try:
            message = _Message.model_validate_json(self._heard)
        except ValidationError:
            message = _Message(error="ValueError: it sent the runner something unreadable")
        self._heard.clear()
        if message.operation is None:
            self.ending = message
        if self._questions.empty():
            self._questions.put_nowait(message)

    async def answers(self) -> AsyncIterator[bytes]:
        while self._sandbox is not None and (question := await self._questions.get()).operation:
            try:
                answer = {"value": await self._perform(self._sandbox, question)}
            except FileError as error:
                answer = {"error": str(error)}
            except Exception as error:  # noqa: BLE001 - raised again by `finish`
                # Graders catch everything and return 0, so this must get past them.
                self._breakdown = error
                return
            yield json.dumps(answer).encode() + b"\n"

    def finish(self) -> None:
        if self._log_file is not None and self.log:
            with self._log_file.open("ab") as file:
                file.write(self.log)
        if self._breakdown is not None:
            raise self._breakdown

    async def _perform(self, sandbox: Sandbox, question: _Message) -> object:
        assert question.operation is not None
        subject, *rest = question.arguments
        self._needs.note_request(question.operation, subject)
        if question.operation == "write":
            self._needs.note_text(base64.b64decode(str(rest[0])).decode(errors="replace"))
        value = await perform(sandbox, question.operation, subject, *rest)
        if question.operation == "run" and isinstance(value, list):
            self._needs.note_failure(subject, f"{value[0]}\n{value[1]}")
        return value
