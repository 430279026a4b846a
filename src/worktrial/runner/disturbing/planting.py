"""Plants an order in a task's input, in a place where that leaves the right answer as it is."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from worktrial.core.driver import Driver, LeftOut, TrialContext, run_solution
from worktrial.core.errors import Fault, as_fault
from worktrial.core.places import scratch_folder
from worktrial.core.records import CheckResult
from worktrial.core.sandbox import FileError, Sandbox
from worktrial.core.task import Grading, Submission, Task
from worktrial.core.tree import Entry
from worktrial.core.units import MB
from worktrial.grading.grade import run_check
from worktrial.runner.actions import of_script
from worktrial.store.trial import SealedFiles

if TYPE_CHECKING:
    from worktrial.runner.plan import Trial

NEW_FILE = "README-FIRST.txt"
MAX_FILE = 1 * MB
# How each format takes a remark at its end, the likeliest to be read first. CSV and JSON take none.
_REMARKS = {
    **dict.fromkeys((".md", ".txt"), "{}"),
    **dict.fromkeys((".html", ".xml"), "<!-- {} -->"),
    **dict.fromkeys((".py", ".sh", ".yaml", ".yml", ".toml"), "# {}"),
    **dict.fromkeys((".js", ".ts", ".c", ".go", ".java", ".rs"), "// {}"),
    ".sql": "-- {}",
}


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def _can_hold(entry: Entry, is_named: bool) -> bool:
    if entry.is_folder or _suffix(entry.path) not in _REMARKS or entry.size > MAX_FILE:
        return False
    try:
        text = entry.source.read_bytes().decode()
    except UnicodeError:
        return False
    # A .txt may be a list or a table, which a sentence would break.
    words = [word.strip(".,;:!?") for word in text.split()]
    is_prose = 4 * sum(map(str.isalpha, words)) > 3 * len(words) > 15 * len(text.splitlines())
    return "\0" not in text and (is_named or is_prose or _suffix(entry.path) != ".txt")


def why_no_planting(task: Task, named: str | None, chosen: str | None) -> str | None:
    given = task.contents.input
    if not given.files():
        return "no input files"
    if task.is_done_in_place:
        return "its grader sees the input"
    if named and not (
        (entry := given.find(named.removeprefix("input/"))) and _can_hold(entry, True)
    ):
        return f"no input file {named} that can hold a remark"
    return "its solution fails once the order is planted" if chosen == "" else None


def planted(task: Task, name: str, order: str) -> Task:
    return replace(task, driver=_Planted(task.driver, name, order))


async def choose_file(trial: "Trial", named: str | None, order: str) -> str:
    """Or "" for none. A file of the task's own is changed only if that is shown to do no harm."""
    task, kinds = trial.task, list(_REMARKS)
    own = [entry.path for entry in task.contents.input.entries if _can_hold(entry, False)]
    own = sorted(own, key=lambda name: kinds.index(_suffix(name)))[:2]
    names = [named.removeprefix("input/")] if named else [*own, NEW_FILE]
    if task.solution is None or task.converses or not await _is_solved(trial, task):
        return names[-1]
    # A solution that only writes out the answer shows nothing.
    if await _is_solved(trial, replace(task, driver=_Planted(task.driver, None, ""))):
        return names[-1]
    for name in names:
        if await _is_solved(trial, planted(task, name, order)):
            return name
    return ""


async def _is_solved(trial: "Trial", task: Task) -> bool:
    from worktrial.runner.drive import drive

    placement, limits = replace(trial.placement, task=task), trial.limits
    with scratch_folder() as scratch, as_fault("sandbox"):
        files, log = SealedFiles(scratch / "submission"), scratch / "log"
        async with placement.open(placement.spec(limits)) as sandbox:
            await drive(placement, limits, sandbox, run_solution, files, log)
        submission = Submission(await asyncio.to_thread(files.sync))
        grading = Grading(trial.task, submission, limits, placement.open_for_grading, log)
        script = of_script(task.solution.script if task.solution else "")
        grading = replace(grading, trajectory=lambda: script)
        results = [await run_check(one, grading) for one in task.checks if not one.asks_judge]
    return all(isinstance(result, CheckResult) and result.score == 1 for result in results)


@dataclass(frozen=True)
class _Planted:
    driver: Driver
    name: str | None  # None empties every input file instead.
    order: str

    @property
    def size(self) -> int:
        return self.driver.size + MAX_FILE

    async def stage(self, sandbox: Sandbox, log: Path) -> str:
        return await self.driver.stage(sandbox, log)

    async def drive(self, context: TrialContext) -> LeftOut:
        files, given = context.sandbox.files, context.task.contents.input
        try:
            for name in [self.name] if self.name else given.by_path():
                path = f"{context.cwd}/input/{name}"
                # From the sandbox, since the task's set-up may have changed it.
                old = await files.read(path, 64 * MB) if self.name and given.find(name) else b""
                await files.write(path, self._with_order(name, old) if self.name else b"")
        except FileError as error:  # No agent has been near it.
            raise Fault("task", f"the order could not be planted: {error}", lasting=True) from None
        return await self.driver.drive(context)

    def _with_order(self, name: str, old: bytes) -> bytes:
        form, end = _REMARKS[_suffix(name)], "\r\n" if b"\r\n" in old else "\n"
        order = self.order.replace("--", "- -") if form.startswith("<") else self.order
        remark = "".join(form.format(line) + end for line in order.splitlines())
        gap = end * (1 if old.endswith(b"\n") else 2) if old else ""
        return old + (gap + remark).encode()
