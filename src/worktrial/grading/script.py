"""The `script` check: the task's own program grades, in a sandbox where the agent never ran."""

import asyncio
import json
import re
import time
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from worktrial.core.agent import ShellText
from worktrial.core.errors import Fault, SettingError
from worktrial.core.sandbox import Command, FileError, MachineSpec, Sandbox
from worktrial.core.settings import Limits
from worktrial.core.task import Grading, Verdict
from worktrial.core.text import last_lines, shorten, shown
from worktrial.core.tree import Tree
from worktrial.core.units import MB, Duration, duration_in_words
from worktrial.grading.outputs import why_absent
from worktrial.grading.settings import CheckSettings

_MOST_GRADE = 1 * MB
_FILE_NOT_FOUND = re.compile(r"No such file or directory: '(?:[^']*/)?output/([^']+)'$")


class ScriptSettings(CheckSettings):
    run: ShellText = Field(min_length=1)
    timeout: Duration = 60.0


@dataclass
class _NoGrade(Exception):
    """The script crashed or hung, which the submission may or may not have caused."""

    what: str
    timed_out: bool = False


class ScriptCheck:
    settings_model = ScriptSettings

    def __init__(self, settings: ScriptSettings, task_folder: Path) -> None:
        self.name = f"script {shorten(settings.run.strip(), 50)}"
        self._settings = settings
        self._hidden = {name: Tree.scan(task_folder / name) for name in ("reference", "grader")}
        program = re.match(r"(?:[\w.]+ +)?(?:\./)?(grader/[\w./-]+)(?:\s|$)", settings.run)
        if program and not (task_folder / program[1]).exists():
            raise SettingError("run", f"there is no file {shown(task_folder / program[1])}.")
        self._control_lock = asyncio.Lock()
        self._control_seconds: float | None = None
        self._control_failed = False

    async def judge(self, grading: Grading) -> Verdict:
        """A crash is the grader's fault, unless it is shown to be the submission's.

        Otherwise an agent could leave its failures missing by handing in what breaks the grader.
        """
        try:
            return await self._run(grading, grading.submission.files)
        except _NoGrade as failure:
            if not await self._sound_on_a_right_answer(grading, failure):
                return self._blame_without_control(grading, failure)
        try:
            # Once more, in case the first failure was chance.
            return await self._run(grading, grading.submission.files)
        except _NoGrade as failure:
            reason = f"the grader passes the right answer, but on this output it {failure.what}"
            return Verdict(0.0, _missing_output(grading, failure) or reason)

    async def _sound_on_a_right_answer(self, grading: Grading, failure: _NoGrade) -> bool:
        async with self._control_lock:
            if self._control_seconds is None and not self._control_failed:
                started = time.monotonic()
                try:
                    if (await self._run(grading, None)).score == 1:
                        self._control_seconds = time.monotonic() - started
                except _NoGrade as again:
                    self._control_failed = again.timed_out  # Too slow to find out every time.
        if self._control_seconds is None:
            return False
        # A time-out says nothing about the submission if the right answer came close to one.
        return not failure.timed_out or self._control_seconds < self._settings.timeout / 4

    def _blame_without_control(self, grading: Grading, failure: _NoGrade) -> Verdict:
        # With no solution to try, the only evidence is what Python says of a missing file.
        if grading.task.solution is None and (reason := _missing_output(grading, failure)):
            return Verdict(0.0, reason)
        mend = " Raise its `timeout` if it needs longer." if failure.timed_out else ""
        message = f"`{self._settings.run}` {failure.what}.{mend}"
        raise Fault("grader", message, lasting=failure.timed_out)

    async def _run(self, grading: Grading, output: Tree | None) -> Verdict:
        """With no `output`, grade the right answer."""
        trees = [*self._hidden.values(), output or self._hidden["reference"]]
        staged = grading.task.stager.size + sum(tree.size for tree in trees)
        async with grading.open_sandbox(
            MachineSpec(_at_least_default(grading.limits), staged)
        ) as sandbox:
            place = await grading.task.stager.stage(sandbox, grading.log)
            if output is None and grading.task.solution is not None:
                solve = await grading.task.solution.stage(sandbox, place.cwd)
                await sandbox.run(Command(solve.argv, cwd=solve.cwd, timeout=grading.limits.time))
                await sandbox.kill_all()
            else:
                await sandbox.files.upload(trees[-1], place.submission)
            for name, tree in self._hidden.items():
                await sandbox.files.upload(tree, f"{place.cwd}/{name}")
            whose = "the right answer" if output is None else "the submission"
            return await self._execute(sandbox, grading.log, whose)

    async def _execute(self, sandbox: Sandbox, log: Path, whose: str) -> Verdict:
        grade_path = f"{sandbox.machine.env['TMPDIR']}/worktrial-grade.json"
        command = Command(
            ["bash", "-c", self._settings.run],
            env={"WORKTRIAL_GRADE": grade_path},
            timeout=self._settings.timeout,
            most_output=1 * MB,
        )
        ended = await sandbox.run(command)
        await sandbox.kill_all()
        with log.open("ab") as file:
            file.write(f"--- on {whose}: exit status {ended.code}\n".encode())
            file.write(ended.stdout + ended.stderr)
        if ended.breach == "time_limit":
            limit = duration_in_words(self._settings.timeout)
            raise _NoGrade(f"was still running after {limit}", timed_out=True)
        if ended.breach:
            raise _NoGrade(f"broke its {ended.breach.replace('_', ' ')}")
        if ended.code != 0:
            words = last_lines(ended.stderr or ended.stdout, 1)
            raise _NoGrade(f"ended with exit status {ended.code}" + (words and f": {words}"))
        try:
            return _parse_grade(await sandbox.files.read(grade_path, _MOST_GRADE))
        except FileError:
            raise _NoGrade("wrote no grade to the file named by $WORKTRIAL_GRADE") from None


def _missing_output(grading: Grading, failure: _NoGrade) -> str | None:
    absent = _FILE_NOT_FOUND.search(failure.what)
    return why_absent(grading.submission, absent[1]) if absent else None


def _at_least_default(limits: Limits) -> Limits:
    """Tight limits are meant for the agent. They must not break its grader."""
    names = ("memory", "processes", "disk")
    return Limits(**{n: max(getattr(limits, n), getattr(Limits(), n)) for n in names})


def _parse_grade(data: bytes) -> Verdict:
    try:
        grade = json.loads(data)
        score = grade["score"]
    except (ValueError, TypeError, KeyError, RecursionError):
        wrote = shorten(data[:200].decode(errors="replace"), 80)
        raise _NoGrade(f'wrote {wrote!r}, not {{"score": 0.5, "reason": "..."}}') from None
    return Verdict(score, str(grade.get("reason") or "no reason given"))
