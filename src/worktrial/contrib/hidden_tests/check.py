"""The `tests` check: runs submitted code where it has no answer to read and no grade to write.

With `run`, it is given hidden inputs, and what it prints is compared on the host. With `module`,
pytest runs hidden tests in a sandbox of their own, and `inside/` relays their calls to it.
"""

import asyncio
import contextlib
import json
import re
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, NamedTuple

from pydantic import Field

from worktrial.contrib.hidden_tests.archives import pytest_archive, relay_archive
from worktrial.contrib.hidden_tests.stubs import stubs
from worktrial.plugins import (
    CheckSettings,
    Command,
    Exit,
    Fault,
    FileError,
    Grading,
    Hidden,
    MachineSpec,
    Sandbox,
    SettingError,
    Submission,
    Tree,
    Verdict,
)
from worktrial.plugins.agents import ShellText
from worktrial.plugins.files import BadFile, Tolerance, decode, has_float_digits, parse_number
from worktrial.plugins.tasks import (
    NEVER_RAN,
    InsidePath,
    Margin,
    Shortcut,
    file_in,
    first_difference,
    lines_of,
    output_limit,
    read_reference,
    stage_input,
    stage_shared,
    tally,
    why_absent,
)
from worktrial.plugins.text import MB, Duration, duration_in_words, last_lines, shorten, shown

_UNCOUNTED = (
    "the tests take their cases from the submitted module, which could leave some out. List the "
    "cases in the test file, or give the task a solution, and regrade."
)
_FIGURE = re.compile(r"(?<![\w.])(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)(?!\w|\.\d)")
_MAX_RELAYED = 256 * MB
_ROOM_FOR_PYTEST = 32 * MB
_MAX_TIME_OUTS = 3
# The relay's own time is not the module's. A generator that never ends must still be stopped.
_SECONDS_A_CALL = 0.02
_MAX_TIME_OUT_STRETCH = 10
# That one has the task's packages, as it had for the agent. The guest's is the last resort.
_PYTHON_ON_PATH = 'command -v python3 >/dev/null && exec python3 "$@"; exec "$0" "$@"'


class TestsSettings(CheckSettings):
    __test__ = False  # For pytest, which goes by the name.
    runs_code: ClassVar[bool] = True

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
        self._counting = asyncio.Lock()
        self._right: _Outcome | Verdict | None = None
        if settings.module:
            if not settings.module.endswith(".py"):
                raise SettingError("module", "should be a Python file in output/, such as fees.py.")
            self.test_file = file_in(hidden.grader, settings.tests.removeprefix("grader/"), "tests")
            return
        cases = hidden.reference.under(settings.cases)
        names = [e.path.removesuffix(".in") for e in cases.files() if e.path.endswith(".in")]
        if not names:
            raise SettingError("cases", f"{shown(cases.root)} should hold NAME.in and NAME.out.")
        self.cases = {
            name: (file_in(cases, f"{name}.in", "cases"), file_in(cases, f"{name}.out", "cases"))
            for name in names
        }

    def shortcuts(self, right: Tree | None) -> Iterator[Shortcut]:
        if module := self._settings.module:
            entry = right.find(module) if right else None
            solved = entry.source.read_bytes() if entry else None
            for constant, source in stubs(self.test_file.read_bytes(), solved):
                what = f"A module whose functions only return {constant}"
                yield Shortcut(what, "Add tests that expect other results.", (module, source))
        elif len({out.read_bytes().strip() for _, out in self.cases.values()}) == 1:
            yield Shortcut("A program that always prints the same", "Add other cases.", None)

    async def judge(self, grading: Grading) -> Verdict:
        module, submission = self._settings.module, grading.submission
        if module and not submission.files.find(module):
            return Verdict(0.0, why_absent(submission, module))
        if not submission.files.files():
            return Verdict(0.0, "output/ is empty")
        if module:
            return await self._judge_module(grading)
        async with _stage(grading) as (sandbox, _):
            return await self._run_cases(sandbox, grading)

    async def _run_cases(self, sandbox: Sandbox, grading: Grading) -> Verdict:
        timeout = self._settings.timeout or 10.0
        mistakes, time_outs = [], 0
        for name, (given, right) in self.cases.items():
            if time_outs >= _MAX_TIME_OUTS:
                mistakes.append(f"case {name}: not run, after {time_outs} time-outs")
                continue
            expected = read_reference(right)
            argv = sandbox.platform.in_shell(self._settings.run or "")
            most = output_limit(len(expected))
            command = Command(argv, stdin=given.read_bytes(), timeout=timeout, max_output=most)
            try:
                ended = await sandbox.run(command)
            except FileError as error:  # An earlier case took the workspace away.
                mistakes.append(f"case {name}: could not be started ({error})")
                continue
            await sandbox.kill_all()
            time_outs += ended.breach == "time_limit"
            if mistake := _failure(ended, timeout) or self._difference(ended.stdout, expected):
                mistakes.append(f"case {name}: {mistake}")
        return tally(len(self.cases) - len(mistakes), len(self.cases), "case", mistakes)

    def _difference(self, printed: bytes, expected: str) -> str | None:
        try:
            text = decode(printed)
        except BadFile as error:
            return f"what it printed {error}"
        tolerance = Tolerance.of(self._settings.tolerance, self._settings.relative_tolerance)
        found, wanted = lines_of(text.strip()[: 20 * len(expected) + 10_000]), lines_of(expected)
        return None if _agree(found, wanted, tolerance) else first_difference(found, wanted)

    async def _judge_module(self, grading: Grading) -> Verdict:
        async def run(meant: Collection[str] = ()) -> _Outcome | Verdict:
            async with _stage(grading) as (theirs, _):
                return await self._run_tests(theirs, grading, meant)

        try:
            outcome = await run()
        except _LacksModule as lack:  # It may be one that the submission should have had.
            if not isinstance(await self._on_right_answer(grading), _Outcome):
                raise
            return Verdict(0.0, f"it could not be imported: {lack.why}")
        shadowed = outcome.shadowed if isinstance(outcome, _Outcome) else set()
        if shadowed and (meant := shadowed & await self._meant(shadowed, grading)):
            outcome = await run(meant)
        if isinstance(outcome, Verdict):
            return outcome
        mistakes, passed = list(outcome.mistakes), outcome.passed
        if outcome.counted_by_module:
            if isinstance(model := await self._on_right_answer(grading), Verdict):
                raise Fault("grader", f"as for the right answer, {model.reason}")
            if model:
                right = model.all
                passed &= right  # More cases of one test make up for none of another.
                mistakes += [
                    f"{name}: {NEVER_RAN} in all its cases" for name in right - outcome.all
                ]
                total = max(passed.total() + len(outcome.mistakes), right.total())
                return tally(passed.total(), total, "test", mistakes)
            if not mistakes:
                raise Fault("grader", _UNCOUNTED, lasting=True)
        return tally(passed.total(), outcome.all.total(), "test", mistakes)

    async def _meant(self, names: set[str], grading: Grading) -> set[str]:
        """Which built-ins the task wants written anew, so that `import *` may replace them."""
        if isinstance(right := await self._on_right_answer(grading), _Outcome):
            return right.shadowed
        told = grading.task.instruction
        return {name for name in names if re.search(rf"`{name}\b|\b{name}\(", told)}

    async def _on_right_answer(self, grading: Grading) -> "_Outcome | Verdict | None":
        """By the solution's module or, with none, by one in reference/."""
        solution, reference = grading.task.solution, self._hidden.reference
        if solution is None and not reference.find(self._settings.module or ""):
            return None
        async with self._counting:
            if self._right is None:
                right = replace(
                    grading, submission=Submission(Tree(Path()) if solution else reference)
                )
                async with _stage(right) as (sandbox, cwd):
                    if solution:
                        solve = await solution.stage(sandbox, cwd)
                        await sandbox.run(replace(solve, timeout=grading.limits.time))
                    self._right = await self._run_tests(sandbox, right, None)
        return self._right

    async def _run_tests(
        self, theirs: Sandbox, grading: Grading, meant: Collection[str] | None
    ) -> "_Outcome | Verdict":
        settings, hidden = self._settings, self._hidden
        timeout = settings.timeout or 60.0
        output = PurePosixPath(theirs.machine.workspace, "output")
        module = output / (settings.module or "")
        home = module.parents[module.stem == "__init__"]
        async with _stage(grading, hidden.reference.size + hidden.grader.size) as (ours, cwd):
            await ours.files.upload(hidden.reference, f"{cwd}/reference")
            await ours.files.upload(hidden.grader, f"{cwd}/grader")
            env = await stage_shared(hidden.shared, ours, cwd)
            temporary = ours.machine.env["TMPDIR"]
            shared, results = f"{temporary}/both", f"{temporary}/results.jsonl"
            test_file = f"grader/{settings.tests.removeprefix('grader/')}"
            pytest = await _bring_pytest(ours)
            names = json.dumps(None if meant is None else sorted(meant))
            arguments = pytest, shared, results, test_file, str(module), names
            testing = replace(await _relay(ours, "test", *arguments), env=env)
            serving = await _relay(theirs, "serve", shared, str(home), str(output))
            ended = await _connect((ours, testing), (theirs, serving), timeout)
            with grading.log.open("ab") as log:
                log.write(ended.stderr[-1 * MB :])
            try:
                written = await ours.files.read(results, 64 * MB)
            except FileError:
                written = b""
        if not (lines := written.split(b"\n")[:-1]):  # A time-out may cut the last one short.
            why = _failure(ended, timeout) or last_lines(ended.stderr)
            raise Fault("grader", f"its tests did not start: {why}")
        return _outcome_of([json.loads(line) for line in lines], _failure(ended, timeout))


@contextlib.asynccontextmanager
async def _stage(
    grading: Grading, hidden_bytes: int | None = None
) -> AsyncIterator[tuple[Sandbox, str]]:
    """A fresh sandbox with the input, and with the submission unless it is for hidden files."""
    files = grading.submission.files
    own = files.size if hidden_bytes is None else hidden_bytes + _ROOM_FOR_PYTEST
    spec = MachineSpec(grading.limits.for_grading(), grading.task.contents.input.size + own)
    async with grading.open_sandbox(spec) as sandbox:
        cwd = await stage_input(grading.task.contents.input, sandbox)
        if hidden_bytes is None:
            await sandbox.files.upload(files, f"{cwd}/output")
        yield sandbox, cwd


def _python(sandbox: Sandbox, *arguments: str) -> Command:
    python = [sandbox.platform.python]
    if sandbox.platform.system != "windows":
        python = ["sh", "-c", _PYTHON_ON_PATH, *python]
    return Command([*python, *arguments], max_output=_MAX_RELAYED)


async def _bring_pytest(sandbox: Sandbox) -> str:
    asked = await sandbox.run(replace(_python(sandbox, "-V"), timeout=60))
    if not (version := re.match(rb"Python (3\.\d+)", asked.stdout)):
        raise Fault("sandbox", f"its python3 does not run: {last_lines(asked.stderr)}")
    path = f"{sandbox.machine.env['TMPDIR']}/pytest.zip"
    await sandbox.files.write(path, await pytest_archive(version[1].decode(), sandbox.platform))
    return path


async def _relay(sandbox: Sandbox, *arguments: str) -> Command:
    path = f"{sandbox.machine.env['TMPDIR']}/relay.zip"
    await sandbox.files.write(path, relay_archive())
    return _python(sandbox, path, *arguments)


async def _connect(
    tests: tuple[Sandbox, Command], module: tuple[Sandbox, Command], timeout: float
) -> Exit:
    """Join each program's output to the other's input, until the tests end."""
    (ours, testing), (theirs, serving) = tests, module
    now = asyncio.get_running_loop().time
    allowed, is_late, begun = timeout, False, asyncio.Event()
    asked: asyncio.Queue[bytes | None] = asyncio.Queue()
    answered: asyncio.Queue[bytes | None] = asyncio.Queue()

    async def drain(queue: asyncio.Queue[bytes | None]) -> AsyncIterator[bytes]:
        while (data := await queue.get()) is not None:
            yield data

    def ask(data: bytes) -> None:
        nonlocal allowed
        allowed += _SECONDS_A_CALL * data.count(b"\n")
        begun.set()
        asked.put_nowait(data)

    async def watch() -> None:
        nonlocal is_late
        await begun.wait()  # Nor is the time that it takes to import pytest the module's.
        start = now()
        while (left := start + allowed - now()) > 0:
            await asyncio.sleep(left)
        is_late = True
        await ours.kill_all()

    watcher = asyncio.create_task(watch())
    server = asyncio.create_task(
        theirs.run(replace(serving, stdin=drain(asked)), answered.put_nowait, lambda _: None)
    )
    server.add_done_callback(lambda _: answered.put_nowait(None))
    try:
        longest = timeout * _MAX_TIME_OUT_STRETCH
        ended = await ours.run(replace(testing, stdin=drain(answered), timeout=longest), ask)
        watcher.cancel()
        await theirs.kill_all()
        await server
    finally:
        watcher.cancel()
        server.cancel()
    return replace(ended, breach="time_limit") if is_late else ended


def _failure(ended: Exit, timeout: float) -> str | None:
    if ended.breach == "time_limit":
        return f"still running after {duration_in_words(timeout)}"
    if ended.breach:
        return f"broke its {ended.breach.replace('_', ' ')}"
    return f"exit status {ended.code}: {last_lines(ended.stderr, 1)}" if ended.code else None


def _agree(found: list[str], wanted: list[str], tolerance: Tolerance) -> bool:
    """With no tolerance, the form counts too: 1.50 is not 1.5, but 0.30000000000000004 is 0.3."""

    def near(one: str, right: str) -> bool:
        numbers = parse_number(one, "."), parse_number(right, ".")
        if numbers[0] is None or numbers[1] is None:
            return False
        may_differ = any(tolerance) or has_float_digits(numbers[0]) or has_float_digits(numbers[1])
        return may_differ and tolerance.allows(numbers[0], numbers[1])

    def alike(one: str, right: str) -> bool:
        parts = zip_longest(_FIGURE.split(one), _FIGURE.split(right), fillvalue="")
        return one == right or near(one, right) or all(a == b or near(a, b) for a, b in parts)

    if any(tolerance):  # Then any space will do between words.
        found, wanted = (" ".join(lines).split() for lines in (found, wanted))
    return len(found) == len(wanted) and all(map(alike, found, wanted))


class _Outcome(NamedTuple):
    """Tests are counted by their functions' names, since a case's name may be the module's."""

    all: Counter[str]
    passed: Counter[str]
    mistakes: list[str]
    counted_by_module: bool
    shadowed: set[str]  # What `import *` would replace.


class _LacksModule(Fault):
    def __init__(self, why: str) -> None:
        super().__init__("grader", f"its test file fails by itself: {why}", lasting=True)
        self.why = why


def _outcome_of(lines: list[dict[str, Any]], cut_short: str | None) -> _Outcome | Verdict:
    said = {key: value for line in reversed(lines) for key, value in line.items()}
    if "submission" in said or not said.keys() & {"names", "tests"}:
        why = said.get("submission") or cut_short or "it ended the tests"
        return Verdict(0.0, f"it could not be imported: {why}")
    if "tests" in said or not (said["names"] or said["uncollected"] or said["counted_by_module"]):
        why = said.get("tests", "it has no test")
        if why.startswith("ModuleNotFoundError"):
            raise _LacksModule(why)
        raise Fault("grader", f"its test file fails by itself: {why}", lasting=True)
    failures = [line["failure"] for line in lines if "failure" in line]
    results = [
        *((name, f"{NEVER_RAN}: pytest did not collect it") for name in said["uncollected"]),
        *zip_longest(said["names"], failures, fillvalue=cut_short or "not reached"),
    ] or [("the test file", f"{NEVER_RAN}: it has no test for this module")]
    results.sort(key=lambda result: not str(result[1]).startswith(NEVER_RAN))
    return _Outcome(
        Counter(name.partition("[")[0] for name, _ in results),
        Counter(name.partition("[")[0] for name, why in results if why is None),
        [f"{shorten(name, 100)}: {why}" for name, why in results if why is not None],
        said["counted_by_module"],
        {name for line in lines for name in line.get("shadowed", ())},
    )
