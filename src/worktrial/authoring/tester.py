"""Tries things on one task: makes submissions in sandboxes, and grades them with no run folder."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from worktrial.core.check import CheckSettings
from worktrial.core.driver import Step, TrialContext, run_solution
from worktrial.core.errors import Fault, as_fault
from worktrial.core.records import PASS_MARK, CheckResult, overall_score
from worktrial.core.sandbox import Command, Exit, Sandbox
from worktrial.core.task import Grading, Solution, Submission, WeightedCheck
from worktrial.core.text import last_lines, shorten
from worktrial.core.tree import Entry, Tree
from worktrial.grading.grade import run_check
from worktrial.runner.conversing import app_variables, serve_app
from worktrial.runner.drive import drive
from worktrial.runner.placement import Placement
from worktrial.sandbox.client import open_sandbox
from worktrial.store.trial import SealedFiles

Kind = Literal[
    "load",
    "solution",
    "nothing",
    "copy",
    "shortcut",
    "unrun",
    "wrong",
    "damage",
    "crash",
    "reformatting",
    "unrepeatable",
    "leak",
    "unstated",
    "seeds",
]


class Flaw(NamedTuple):
    """Something that `task check` finds wrong with a task."""

    kind: Kind
    subject: str  # With the kind, what makes it the same flaw under another seed.
    problem: str
    mend: str = ""


@dataclass(frozen=True)
class Graded:
    files: Tree
    results: Sequence[CheckResult]

    @property
    def score(self) -> float:
        return overall_score(self.results)

    @property
    def passed(self) -> bool:
        return self.score > PASS_MARK

    @property
    def marks(self) -> list[float | None]:
        return [result.score for result in self.results]

    def first_shortfall(self) -> str:
        return next((_told(result) for result in self.results if result.score != 1), "")

    def crash(self) -> str | None:
        return next((_told(result) for result in self.results if result.broke_grader), None)


def _told(result: CheckResult) -> str:
    return f"{result.name}: {shorten(result.reason, 300)}"


def outputs_of(check: WeightedCheck) -> tuple[str, ...]:
    return check.settings.outputs() if isinstance(check.settings, CheckSettings) else ()


def names(check: WeightedCheck, path: str) -> bool:
    """Whether the check is declared to read this file."""
    return any(path == name or path.startswith(name + "/") for name in outputs_of(check))


class TaskTester:
    """Any method may raise a `Fault`."""

    def __init__(self, placement: Placement, scratch: Path) -> None:
        self.task = task = placement.task
        self.checks = [check for check in task.checks if not check.asks_judge]  # They cost money.
        self._placement = placement
        self._scratch = scratch
        self._numbers = itertools.count()
        self._log = scratch / "log"

    @contextlib.asynccontextmanager
    async def staged(self) -> AsyncIterator[tuple[Sandbox, str]]:
        """A sandbox as the agent finds it, and the folder in which it starts."""
        async with self._open() as sandbox:
            with as_fault("task"):
                cwd = await self.task.driver.stage(sandbox, self._log)
            yield sandbox, cwd

    def _open(self) -> contextlib.AbstractAsyncContextManager[Sandbox]:
        placement = self._placement
        return open_sandbox(placement.backend.provider, placement.spec(self.task.limits))

    async def left_by(self, work: Solution | str | None = None) -> tuple[Tree, str | None]:
        """What a solution or a shell command leaves (else the task's own), and any failure."""
        limits, files, failures = self.task.limits, SealedFiles(self._fresh_path()), []

        async def agent(context: TrialContext, step: Step) -> None:
            ended: Exit | None
            async with _with_app(context, step):
                if isinstance(work, str):
                    argv = context.sandbox.platform.in_shell(work)
                    command = Command(argv, cwd=context.cwd, timeout=limits.time)
                    ended = await context.sandbox.run(command)
                else:
                    solving = replace(step, solution=work or step.solution)
                    ended = await run_solution(context, solving)
            if step.dialogue:
                await step.dialogue.answer(ended.stdout.decode(errors="replace") if ended else "")
            failures.append(_failure(ended) if ended else None)

        async with self._open() as sandbox:
            sealed = await drive(self._placement, limits, sandbox, agent, files, self._log)
        if sealed.refused and self.task.environment.is_live:  # There is then nothing to grade.
            raise Fault("task", f"its artifacts were refused: {sealed.refused}")
        return Tree.scan(files.path), sealed.refused or next(filter(None, failures), None)

    async def grade(self, files: Tree) -> Graded:
        return Graded(files, [await self.run(check, files) for check in self.checks])

    async def grade_changed(self, known: Graded, path: str, content: bytes | None) -> Graded:
        """With one file replaced or deleted. Only checks that can read it are run again."""
        files = await asyncio.to_thread(self.with_file, known.files, path, content)
        results = [
            await self.run(check, files) if _may_read(check, path) else result
            for check, result in zip(self.checks, known.results, strict=True)
        ]
        return Graded(files, results)

    def with_file(self, files: Tree, path: str, content: bytes | None) -> Tree:
        if content is None:
            return replace(files, entries=tuple(e for e in files.entries if e.path != path))
        (source := self._fresh_path()).write_bytes(content)
        executable = (old := files.find(path)) is not None and old.executable
        folders = [Entry(str(p), self._scratch, True) for p in Path(path).parents if p.name]
        entry = Entry(path, source, False, len(content), executable, source.stat().st_mtime_ns)
        return files.overlaid(Tree(files.root, (*folders, entry)))

    async def run(self, check: WeightedCheck, files: Tree) -> CheckResult:
        grading = Grading(
            self.task,
            Submission(files),
            self.task.limits,
            self._placement.open_for_grading,
            self._log,
        )
        if isinstance(outcome := await run_check(check, grading), Fault):
            raise Fault(outcome.kind, f"{check.name}: {outcome}")
        return outcome

    def _fresh_path(self) -> Path:
        return self._scratch / str(next(self._numbers))


@contextlib.asynccontextmanager
async def _with_app(context: TrialContext, step: Step) -> AsyncIterator[None]:
    """Within it, commands in the sandbox can call the task's app."""
    if step.dialogue is None or context.task.app is None:
        yield
        return
    from worktrial.bridges.host import open_bridge_host

    sandbox, dialogue = context.sandbox, step.dialogue
    async with open_bridge_host() as host, serve_app(host, dialogue, dialogue.call) as path:
        address = f"http://127.0.0.1:{await sandbox.forward(host.port)}"
        sandbox.add_variables(await app_variables(sandbox, address, path))
        yield


def _failure(ended: Exit) -> str | None:
    status = f"exit status {ended.code}: {last_lines(ended.stderr, 2)}" if ended.code else None
    return ended.breach or status


def _may_read(check: WeightedCheck, path: str) -> bool:
    runs_code = isinstance(check.settings, CheckSettings) and check.settings.runs_code
    return runs_code or not outputs_of(check) or names(check, path)
