"""The `project_tests` check: the named tests must pass, and those that passed before must still."""

import asyncio
from collections.abc import Collection
from typing import ClassVar

from pydantic import Field

from worktrial.contrib.projects.junit import Outcome, key_of
from worktrial.contrib.projects.protected import Protected
from worktrial.contrib.projects.running import Ran, TestRun
from worktrial.contrib.projects.workspace import CHANGES, MAX_CHANGED, Project
from worktrial.plugins import (
    CheckSettings,
    Fault,
    Grading,
    Hidden,
    SettingError,
    Submission,
    Tree,
    Verdict,
    output_file,
)
from worktrial.plugins.agents import ShellText
from worktrial.plugins.host import scratch_folder
from worktrial.plugins.tasks import NEVER_RAN, InsidePath, Offered, Words, file_in, read_reference
from worktrial.plugins.text import Duration, first_few, plural, printable, shorten

TESTS = "tests.diff"
DEFAULT_TIMEOUT = 1800.0


class ProjectTestsSettings(CheckSettings):
    runs_code: ClassVar[bool] = True

    run: ShellText = Field(min_length=1)
    # Each is a list of tests' names, or a file in reference/ with one on each line.
    fail_to_pass: list[str] | InsidePath
    pass_to_pass: list[str] | InsidePath | None = None  # By default, all that passed before.
    tests: InsidePath | None = None
    protect: Words = Field(default_factory=list)
    editable: Words = Field(default_factory=list)
    timeout: Duration = DEFAULT_TIMEOUT

    def default_name(self) -> str:
        return "the project's tests"

    def check_fit(self, offered: Offered) -> None:
        if not isinstance(offered.workspace, Project):
            raise SettingError(
                "type", "needs `workspace: {type: project, from: PATH}` in the task."
            )


class ProjectTestsCheck:
    settings_model = ProjectTestsSettings

    def __init__(self, settings: ProjectTestsSettings, hidden: Hidden) -> None:
        self.settings, reference = settings, hidden.reference
        self._tests: bytes | Tree = reference.under(settings.tests or "overlay")
        if not self._tests.entries and (settings.tests or reference.find(TESTS)):
            self._tests = file_in(reference, settings.tests or TESTS, "tests").read_bytes()
        self._named = _names("fail_to_pass", settings.fail_to_pass, reference)
        if not self._named:
            raise SettingError("fail_to_pass", "names no test, so doing nothing would pass.")
        self._before: list[str] | None = None
        if settings.pass_to_pass is not None:
            self._before = _names("pass_to_pass", settings.pass_to_pass, reference)
        self._if_there: list[str] = []
        self._counting = asyncio.Lock()

    async def judge(self, grading: Grading) -> Verdict:
        ran = await self.outcomes(grading)
        if not ran.outcomes:
            await self._require_working(grading)
            return Verdict(
                0.0, f"no test reported its result: the command {ran.ending}{_note(ran)}"
            )
        before = [
            *await self._passed_before(grading),
            *(n for n in self._if_there if n in ran.outcomes),
        ]
        before = [name for name in before if name not in self._named]
        unfixed, broken = self.mistakes(self._named, ran), self.mistakes(before, ran)
        named, earlier = (
            plural(len(self._named), "named test"),
            f"{len(before):,} that passed before",
        )
        if not (unfixed or broken):
            return Verdict(1.0, f"{named} and {earlier} all pass{_note(ran)}")
        parts = [
            f"{len(wrong):,} of {what} did not pass: {first_few(wrong, 5, '; ')}"
            for wrong, what in ((unfixed, named), (broken, earlier))
            if wrong
        ]
        return Verdict(0.0, ". ".join(parts) + _note(ran))

    async def outcomes(self, grading: Grading) -> Ran:
        return await self._run(grading, _diff_in(grading.submission))

    def mistakes(self, names: Collection[str], ran: Ran) -> list[str]:
        troubles = ((name, ran.outcomes.get(name, Outcome(NEVER_RAN)).trouble) for name in names)
        return [f"{shorten(name, 150)} ({printable(why)})" for name, why in troubles if why]

    async def _run(self, grading: Grading, diff: bytes, with_hidden: bool = True) -> Ran:
        settings, project = self.settings, grading.task.workspace
        assert isinstance(project, Project)
        commands = f"{settings.run}\n{project.settings.build or ''}"
        protected = Protected(commands, settings.protect, settings.editable)
        tests = self._tests if with_hidden else b""
        run = TestRun(project, settings.run, tests, protected, settings.timeout)
        return await run.on(diff, grading.open_sandbox, grading.limits, grading.log)

    async def _on_solution(self, grading: Grading) -> Ran | None:
        if not (grading.task.solution and grading.solve):
            return None
        with scratch_folder() as scratch:
            files, _ = await grading.solve(scratch / "solved", scratch / "log")
            return await self._run(grading, _diff_in(Submission(files)))

    async def _require_working(self, grading: Grading) -> None:
        """A command that reports nothing even on the right answer is no fault of the agent's."""
        control = await self._on_solution(grading)
        if control and not control.outcomes:
            why = f"no test reports its result, even on the solution: the command {control.ending}"
            raise Fault("grader", why, lasting=True)

    async def _passed_before(self, grading: Grading) -> list[str]:
        async with self._counting:
            if self._before is None:
                passed = (await self._run(grading, b"")).passed
                # Until the fix, a file of hidden tests may not load. They may also replace some.
                older = (await self._run(grading, b"", with_hidden=False)).passed - passed
                if right := await self._on_solution(grading):  # It may rightly break some.
                    passed, older = (passed | older) & right.passed, set()
                self._before, self._if_there = sorted(passed), sorted(older)
        return self._before


def _names(key: str, given: list[str] | str, reference: Tree) -> list[str]:
    if isinstance(given, str):
        if not reference.find(given) and not given.endswith(".txt"):
            raise SettingError(key, f"should be a list, such as ['{given}'], or a .txt file.")
        given = read_reference(file_in(reference, given, key)).split("\n")
    return list(dict.fromkeys(filter(None, map(key_of, given))))


def _diff_in(submission: Submission) -> bytes:
    if not submission.files.find(CHANGES):
        return b""
    return output_file(submission, CHANGES, 4 * MAX_CHANGED).read_bytes()


def _note(ran: Ran) -> str:
    files = first_few([printable(path) for path in ran.undone])
    return f". The changes to {files} were left out" if files else ""
