"""The `script` check: the task's own program grades, in a sandbox where the agent never ran."""

import asyncio
import json
import re
import time
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import Field

from worktrial.core.agent import ShellText
from worktrial.core.check import CheckSettings
from worktrial.core.conversation import CONVERSATION_FILE, STATE_FILE
from worktrial.core.errors import Fault, SettingError
from worktrial.core.places import scratch_folder
from worktrial.core.records import PASS_MARK
from worktrial.core.sandbox import Command, FileError, MachineSpec, Sandbox
from worktrial.core.task import (
    Grading,
    Hidden,
    Verdict,
    is_about_the_data,
    stage_input,
    stage_shared,
)
from worktrial.core.text import last_lines, shorten, shown
from worktrial.core.tree import Tree
from worktrial.core.units import MB, Duration, duration_in_words
from worktrial.grading.outputs import why_absent

_MAX_GRADE = 1 * MB
_SEALED = {"WORKTRIAL_STATE": STATE_FILE, "WORKTRIAL_CONVERSATION": CONVERSATION_FILE}
_KILLED = (-9, 137)  # As the guest reports it, and as a shell does.
_FILE_NOT_FOUND = re.compile(r"No such file or directory: '(?:[^']*/)?output/([^']+)'$")
# No data can cause these. Only code can: the grader's, unless it ran the agent's.
_BAD_CODE = re.compile(r"(Name|Import|ModuleNotFound)Error\b")
_IN_OUTPUT = re.compile(rb'File "(?:[^"]*/)?output/')


class ScriptSettings(CheckSettings):
    run: ShellText = Field(min_length=1)
    timeout: Duration = 60.0

    def default_name(self) -> str:
        return f"script {shorten(self.run.strip(), 50)}"


@dataclass
class _NoGrade:
    """The script gave no grade, which the submission may or may not have caused."""

    what: str
    last_words: str = ""
    timed_out: bool = False
    own_bug: bool = False
    killed: bool = False

    def absent_output(self) -> str | None:
        return absent[1] if (absent := _FILE_NOT_FOUND.search(self.last_words)) else None


@dataclass(frozen=True)
class _Control:
    """How the script fared on the right answer."""

    outcome: Verdict | _NoGrade
    seconds: float


class ScriptCheck:
    settings_model = ScriptSettings

    def __init__(self, settings: ScriptSettings, hidden: Hidden) -> None:
        self._settings = settings
        self._hidden = {"reference": hidden.reference, "grader": hidden.grader}
        self._shared = hidden.shared
        program = re.match(r"(?:[\w.]+ +)?(?:\./)?grader/([\w./-]+)(?:\s|$)", settings.run)
        if program and not any(entry.path == program[1] for entry in hidden.grader.entries):
            raise SettingError("run", f"there is no file {shown(hidden.grader.root / program[1])}.")
        self._control_lock = asyncio.Lock()
        self._control: _Control | None = None

    async def judge(self, grading: Grading) -> Verdict:
        """A crash is the grader's fault, unless it is shown to be the submission's.

        Otherwise an agent could leave its failures missing by handing in what breaks the grader.
        """
        outcome = await self._run(grading, grading.submission.files)
        if isinstance(outcome, _NoGrade) and await self._blames_submission(grading, outcome):
            # Once more, in case the first failure was chance.
            again = await self._run(grading, grading.submission.files)
            # A kill from outside says less about the submission than the first failure did.
            outcome = outcome if isinstance(again, _NoGrade) and again.killed else again
            if isinstance(outcome, _NoGrade):
                absent = outcome.absent_output()
                if absent and grading.task.solution:  # So the grader has the file's name right.
                    return Verdict(0.0, why_absent(grading.submission, absent))
                reason = f"on this output, the grader {outcome.what}"
                reason = why_absent(grading.submission, absent) if absent else reason
                return Verdict(0.0, reason, broke_grader=True)
        if isinstance(outcome, Verdict):
            return outcome
        mend = " Raise its `timeout` if it needs longer." if outcome.timed_out else ""
        message = f"`{self._settings.run}` {outcome.what}.{mend}"
        raise Fault("grader", message, lasting=outcome.timed_out)

    async def _blames_submission(self, grading: Grading, failure: _NoGrade) -> bool:
        if failure.own_bug:
            return False
        control = await self._try_right_answer(grading)
        if isinstance(control.outcome, Verdict) and _passes(control.outcome):
            # A time-out says nothing about the submission if the right answer came close to one.
            return not failure.timed_out or control.seconds < self._settings.timeout / 4
        crashed = isinstance(control.outcome, _NoGrade) and not control.outcome.absent_output()
        if grading.task.solution is not None or crashed:
            return False
        # The reference is no sample output, so the only evidence is the kind of error.
        return failure.absent_output() is not None or is_about_the_data(failure.last_words)

    async def _try_right_answer(self, grading: Grading) -> _Control:
        async with self._control_lock:
            if self._control is not None:
                return self._control
            started = time.monotonic()
            control = _Control(await self._run(grading, None), time.monotonic() - started)
            # A crash may have been chance, and is quick to try again.
            if isinstance(control.outcome, Verdict) or control.outcome.timed_out:
                self._control = control
            return control

    async def _run(self, grading: Grading, output: Tree | None) -> Verdict | _NoGrade:
        """With no `output`, grade the right answer."""
        if output is None and grading.task.converses and grading.task.solution and grading.solve:
            with scratch_folder() as scratch:  # Only a whole trial leaves a conversation.
                solved, _ = await grading.solve(scratch / "output", scratch / "log")
                return await self._run_on(grading, solved, "the right answer")
        whose = "the right answer" if output is None else "the submission"
        return await self._run_on(grading, output, whose)

    async def _run_on(
        self, grading: Grading, output: Tree | None, whose: str
    ) -> Verdict | _NoGrade:
        trees = [*self._hidden.values(), output or self._hidden["reference"]]
        staged = grading.task.contents.input.size + sum(tree.size for tree in trees)
        async with grading.open_sandbox(
            MachineSpec(grading.limits.for_grading(), staged)
        ) as sandbox:
            cwd = await stage_input(grading.task.contents.input, sandbox)
            if output is None and grading.task.solution is not None:
                solve = await grading.task.solution.stage(sandbox, cwd)
                await sandbox.run(replace(solve, timeout=grading.limits.time))
                await sandbox.kill_all()
            else:
                await sandbox.files.upload(trees[-1], f"{cwd}/output")
            for name, tree in self._hidden.items():
                await sandbox.files.upload(tree, f"{cwd}/{name}")
            if grading.task.converses:  # In any other task, such files would be the agent's own.
                sandbox.add_variables({name: f"{cwd}/output/{at}" for name, at in _SEALED.items()})
            return await self._execute(sandbox, grading.log, whose)

    async def _execute(self, sandbox: Sandbox, log: Path, whose: str) -> Verdict | _NoGrade:
        env = await stage_shared(self._shared, sandbox, sandbox.machine.workspace)
        grade_path = f"{sandbox.machine.env['TMPDIR']}/worktrial-grade.json"
        command = Command(
            sandbox.platform.in_shell(self._settings.run),
            env=env | {"WORKTRIAL_GRADE": grade_path},
            timeout=self._settings.timeout,
            max_output=1 * MB,
        )
        ended = await sandbox.run(command)
        await sandbox.kill_all()
        with log.open("ab") as file:
            file.write(f"--- on {whose}: exit status {ended.code}\n".encode())
            file.write(ended.stdout + ended.stderr)
        if ended.breach == "time_limit":
            limit = duration_in_words(self._settings.timeout)
            return _NoGrade(f"was still running after {limit}", timed_out=True)
        if ended.breach:
            return _NoGrade(f"broke its {ended.breach.replace('_', ' ')}")
        if ended.code != 0:
            words = last_lines(ended.stderr or ended.stdout, 1)
            what = f"ended with exit status {ended.code}" + (words and f": {words}")
            own_bug = bool(_BAD_CODE.match(words)) and not _IN_OUTPUT.search(ended.stderr)
            return _NoGrade(what, words, own_bug=own_bug, killed=ended.code in _KILLED)
        try:
            return _parse_grade(await sandbox.files.read(grade_path, _MAX_GRADE))
        except FileError:
            return _NoGrade("wrote no grade to the file named by $WORKTRIAL_GRADE")


def _passes(verdict: Verdict) -> bool:
    return isinstance(verdict.score, int | float) and verdict.score > PASS_MARK


def _parse_grade(data: bytes) -> Verdict | _NoGrade:
    try:
        grade = json.loads(data)
        score = grade["score"]
    except (ValueError, TypeError, KeyError, RecursionError):
        wrote = shorten(data[:200].decode(errors="replace"), 80)
        return _NoGrade(f'wrote {wrote!r}, not {{"score": 0.5, "reason": "..."}}')
    # An answer of "nan", or a wild one, can cause these. A score above 1 is always a fault.
    if isinstance(score, int | float) and not score > -1e-9:
        return _NoGrade(f"gave the score {score}, not one from 0 to 1")
    return Verdict(score, str(grade.get("reason") or "no reason given"))
