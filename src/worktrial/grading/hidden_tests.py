"""The `tests` check: runs submitted code where it has no answer to read and no grade to write.

With `run`, it is given hidden inputs, and what it prints is compared on the host. With `module`,
hidden tests call it from a sandbox of their own.
"""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from worktrial.core.agent import ShellText
from worktrial.core.check import CheckSettings, InsidePath, Margin, file_in
from worktrial.core.errors import Fault, SettingError
from worktrial.core.sandbox import Command, Exit, FileError, MachineSpec, Sandbox
from worktrial.core.task import Grading, Hidden, Verdict, stage_shared
from worktrial.core.text import last_lines, shown
from worktrial.core.units import MB, Duration, duration_in_words
from worktrial.files.numbers import parse_number
from worktrial.files.text import decode
from worktrial.grading.matching import Cell, Tolerance
from worktrial.grading.outputs import read_reference, room_beside, tally, why_absent
from worktrial.grading.text import first_difference, lines_of

_RELAY = Path(__file__).parent / "inside/relay.py"
_MOST_TIME_OUTS = 3
# That one has the task's packages, as it had for the agent. The guest's is the last resort.
_PYTHON_ON_PATH = 'command -v python3 >/dev/null && exec python3 "$@"; exec "$0" "$@"'


class TestsSettings(CheckSettings):
    __test__ = False  # For pytest, which goes by the name.

    run: ShellText | None = Field(None, min_length=1)
    cases: InsidePath = "cases"
    tolerance: Margin = 0.0
    relative_tolerance: Margin = 0.0
    module: InsidePath | None = None
    tests: InsidePath = "tests.py"
    timeout: Duration | None = None

    def default_name(self) -> str:
        return f"tests of {self.module or self.run}"

    def outputs(self) -> tuple[str, ...]:
        return (self.module,) if self.module else ()


class TestsCheck:
    __test__ = False
    settings_model = TestsSettings

    def __init__(self, settings: TestsSettings, hidden: Hidden) -> None:
        if (settings.run is None) == (settings.module is None):
            raise SettingError("", "needs either `run`, for hidden inputs, or `module`, for tests.")
        self._settings, self._hidden = settings, hidden
        if settings.module:
            if not settings.module.endswith(".py"):
                raise SettingError("module", "should be a Python file in output/, such as fees.py.")
            file_in(hidden.grader, settings.tests.removeprefix("grader/"), "tests")
            return
        cases = hidden.reference.under(settings.cases)
        names = [e.path.removesuffix(".in") for e in cases.files() if e.path.endswith(".in")]
        if not names:
            raise SettingError("cases", f"{shown(cases.root)} should hold NAME.in and NAME.out.")
        self._cases = {
            name: (file_in(cases, f"{name}.in", "cases"), file_in(cases, f"{name}.out", "cases"))
            for name in names
        }

    async def judge(self, grading: Grading) -> Verdict:
        module, submission = self._settings.module, grading.submission
        if module and not submission.files.find(module):
            return Verdict(0.0, why_absent(submission, module))
        if not submission.files.files():
            return Verdict(0.0, "output/ is empty")
        async with _stage(grading) as (sandbox, _):
            return await (self._run_tests if module else self._run_cases)(sandbox, grading)

    async def _run_cases(self, sandbox: Sandbox, grading: Grading) -> Verdict:
        timeout = self._settings.timeout or 10.0
        mistakes, time_outs = [], 0
        for name, (given, right) in self._cases.items():
            if time_outs >= _MOST_TIME_OUTS:
                mistakes.append(f"case {name}: not run, after {time_outs} time-outs")
                continue
            expected = read_reference(right)
            argv = sandbox.platform.in_shell(self._settings.run or "")
            most = room_beside(len(expected))
            command = Command(argv, stdin=given.read_bytes(), timeout=timeout, most_output=most)
            try:
                ended = await sandbox.run(command)
            except FileError as error:  # An earlier case took the workspace away.
                mistakes.append(f"case {name}: could not be started ({error})")
                continue
            await sandbox.kill_all()
            time_outs += ended.breach == "time_limit"
            if mistake := _failure(ended, timeout) or self._difference(ended.stdout, expected):
                mistakes.append(f"case {name}: {mistake}")
        return tally(len(self._cases) - len(mistakes), len(self._cases), "case", mistakes)

    def _difference(self, printed: bytes, expected: str) -> str | None:
        settings = self._settings
        text = decode(printed.replace(b"\0", b"?"))
        wanted = expected.split()
        found = text.split(maxsplit=len(wanted))  # It may have printed millions of words.
        if (settings.tolerance or settings.relative_tolerance) and len(found) == len(wanted):
            tolerance = Tolerance.of(settings.tolerance, settings.relative_tolerance)
            cells = ((Cell(w, parse_number(w, ".")) for w in words) for words in (found, wanted))
            if all(map(tolerance.accepts, *cells)):
                return None
        return first_difference(
            lines_of(text.strip()[: 4 * len(expected) + 10_000]), lines_of(expected)
        )

    async def _run_tests(self, theirs: Sandbox, grading: Grading) -> Verdict:
        settings, hidden = self._settings, self._hidden
        module, timeout = Path(settings.module or ""), settings.timeout or 60.0
        size = hidden.reference.size + hidden.grader.size
        async with _stage(grading, size) as (ours, cwd):
            await ours.files.upload(hidden.reference, f"{cwd}/reference")
            await ours.files.upload(hidden.grader, f"{cwd}/grader")
            env = await stage_shared(hidden.shared, ours, cwd)
            results = f"{ours.machine.env['TMPDIR']}/results.jsonl"
            test_file = f"grader/{settings.tests.removeprefix('grader/')}"
            served = f"{theirs.machine.workspace}/output/{module.parent}"
            testing = replace(await _relay(ours, "test", results, test_file, module.stem), env=env)
            serving = await _relay(theirs, "serve", served)
            ended = await _converse(ours, replace(testing, timeout=timeout), theirs, serving)
            with grading.log.open("ab") as log:
                log.write(ended.stderr[-1 * MB :])
            try:
                lines = (await ours.files.read(results, 16 * MB)).splitlines()
            except FileError:
                raise Fault(
                    "grader", f"its tests did not start: {last_lines(ended.stderr)}"
                ) from None
        return _verdict_of([json.loads(line) for line in lines], _failure(ended, timeout))


@contextlib.asynccontextmanager
async def _stage(
    grading: Grading, hidden_bytes: int | None = None
) -> AsyncIterator[tuple[Sandbox, str]]:
    """A fresh sandbox with the input, and with the submission unless it is for hidden files."""
    files = grading.submission.files
    room = grading.task.stager.size + (files.size if hidden_bytes is None else hidden_bytes)
    async with grading.open_sandbox(MachineSpec(grading.limits.for_grading(), room)) as sandbox:
        place = await grading.task.stager.stage(sandbox, grading.log)
        if hidden_bytes is None:
            await sandbox.files.upload(files, place.submission)
        yield sandbox, place.cwd


async def _relay(sandbox: Sandbox, *arguments: str) -> Command:
    path = f"{sandbox.machine.env['TMPDIR']}/relay.py"
    await sandbox.files.write(path, _RELAY.read_bytes())
    python = [sandbox.platform.python]
    if sandbox.platform.system != "windows":
        python = ["sh", "-c", _PYTHON_ON_PATH, *python]
    return Command([*python, path, *arguments], most_output=64 * MB)


async def _converse(ours: Sandbox, testing: Command, theirs: Sandbox, serving: Command) -> Exit:
    """Join each program's output to the other's input, until the tests end."""
    asked: asyncio.Queue[bytes | None] = asyncio.Queue()
    answered: asyncio.Queue[bytes | None] = asyncio.Queue()

    async def drain(queue: asyncio.Queue[bytes | None]) -> AsyncIterator[bytes]:
        while (data := await queue.get()) is not None:
            yield data

    server = asyncio.create_task(
        theirs.run(replace(serving, stdin=drain(asked)), answered.put_nowait, lambda _: None)
    )
    server.add_done_callback(lambda _: answered.put_nowait(None))
    try:
        ended = await ours.run(replace(testing, stdin=drain(answered)), asked.put_nowait)
        await theirs.kill_all()
        await server
    finally:
        server.cancel()
    return ended


def _failure(ended: Exit, timeout: float) -> str | None:
    if ended.breach == "time_limit":
        return f"still running after {duration_in_words(timeout)}"
    if ended.breach:
        return f"broke its {ended.breach.replace('_', ' ')}"
    return f"exit status {ended.code}: {last_lines(ended.stderr, 1)}" if ended.code else None


def _verdict_of(lines: list[dict[str, Any]], cut_short: str | None) -> Verdict:
    first, *results = lines or [{"submission": cut_short}]
    if "tests" in first or first.get("names") == []:
        why = first.get("tests", "it has no test")
        raise Fault("grader", f"its test file fails by itself: {why}", lasting=True)
    if "submission" in first:
        return Verdict(0.0, f"it could not be imported: {first['submission']}")
    failures = [result["failure"] for result in results]
    failures += [cut_short or "not run"] * (len(first["names"]) - len(results))
    mistakes = [f"{n}: {why}" for n, why in zip(first["names"], failures, strict=True) if why]
    return tally(len(failures) - len(mistakes), len(failures), "test", mistakes)
