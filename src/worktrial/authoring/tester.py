"""Tries things on one task: makes submissions in sandboxes, and grades them with no run folder."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from worktrial.core.check import CheckSettings
from worktrial.core.errors import Fault, as_fault
from worktrial.core.records import PASS_MARK, CheckResult, overall_score
from worktrial.core.sandbox import Sandbox
from worktrial.core.task import Grading, Solution, Submission, WeightedCheck
from worktrial.core.text import shorten
from worktrial.core.tree import Entry, Tree
from worktrial.grading.grade import run_check
from worktrial.runner.actions import of_script
from worktrial.runner.placement import Placement
from worktrial.runner.stand_in import left_by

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
    "judge",
    "rubric",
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
        if not any(result.weight for result in self.results):  # Only a judge gives marks.
            return float(all(result.score == 1 for result in self.results if result.gate))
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
        # A judge costs money, and people are not at hand.
        self.checks = [c for c in task.checks if not (c.asks_judge or c.asks_people)]
        self._placement = placement
        self._scratch = scratch
        self._numbers = itertools.count()
        self._log = scratch / "log"
        self._scripts: dict[Path, str] = {}  # What made each submission, by its folder.

    @contextlib.asynccontextmanager
    async def staged(self) -> AsyncIterator[tuple[Sandbox, str]]:
        """A sandbox as the agent finds it, and the folder in which it starts."""
        placement = self._placement
        async with placement.open(placement.spec(self.task.limits)) as sandbox:
            with as_fault("task"):
                cwd = await self.task.driver.stage(sandbox, self._log)
            yield sandbox, cwd

    async def left_by(self, work: Solution | str | None = None) -> tuple[Tree, str | None]:
        """What a solution or a shell command leaves (else the task's own), and any failure."""
        files, failure = await left_by(self._placement, self._fresh_path(), self._log, work)
        ran = work or self.task.solution or ""
        self._scripts[files.root] = ran if isinstance(ran, str) else ran.script
        return files, failure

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
            trajectory=partial(of_script, self._scripts.get(files.root, "")),
            solve=partial(left_by, self._placement),
        )
        if isinstance(outcome := await run_check(check, grading), Fault):
            raise Fault(outcome.kind, f"{check.name}: {outcome}")
        return outcome

    def _fresh_path(self) -> Path:
        return self._scratch / str(next(self._numbers))


def _may_read(check: WeightedCheck, path: str) -> bool:
    runs_code = isinstance(check.settings, CheckSettings) and check.settings.runs_code
    return runs_code or not outputs_of(check) or names(check, path)
