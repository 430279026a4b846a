"""Looks for the flaws that spoil benchmarks, in one draw of one task."""

import asyncio
import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatch
from math import ceil
from pathlib import Path

from worktrial.authoring.briefing import inspect_briefing
from worktrial.authoring.conversing import passes_by_reciting, told_too_much
from worktrial.authoring.copies import Copy, damaged, resaved
from worktrial.authoring.shortcuts import find_shortcuts
from worktrial.authoring.tester import Flaw, Graded, Kind, TaskTester, names, outputs_of
from worktrial.core.errors import Fault, first_few
from worktrial.core.task import ANSWER_FILE, Solution
from worktrial.core.tree import Entry, Tree
from worktrial.core.units import MB
from worktrial.files.text import read_text

_MAX_FILES = 6  # Of a right answer, to be damaged and resaved.
_MAX_COPIED = 16 * MB


class Inspection:
    def __init__(self, tester: TaskTester) -> None:
        self.flaws: list[Flaw] = []
        self.notes: list[str] = []  # What could not be tried.
        self._tester = tester
        self._task = tester.task
        self._contents = tester.task.contents
        self._untouched = Tree(Path())  # What is sealed when the agent does nothing.

    async def run(self) -> None:
        if any(check.asks_people for check in self._task.checks):
            self.notes.append("Human checks were not tried, since only people can grade them.")
        right = None
        if self._task.converses:
            if flaw := told_too_much(self._task):
                self._flag(*flaw)
            try:
                self._untouched = (await self._tester.left_by("true"))[0]
            except Fault as fault:
                self._flag("load", "", f"It cannot be tried: {fault}", "")
                return
        if self._task.converses or any(check.weight for check in self._tester.checks):
            if self._task.question is not None:
                await self._try_question()
                return
            with self._grading("the solution's output"):
                right = await self._right_answer()
            if any(check.weight for check in self._tester.checks):
                await self._try_no_work()
            if self._task.environment.is_live:
                self.notes.append("Only its solution, and doing nothing, were tried.")
                return
            await self._try_wrong_answers()
            with self._grading("an answer that takes no work"):
                async for flaw in find_shortcuts(self._tester, right.files if right else None):
                    self._flag(*flaw)
        if right is not None:
            await self._try_again(right)
            await self._search_workspace(right)
            for entry in [] if self._task.workspace else self._deliverables(right.files):
                with self._grading(f"output/{entry.path} deleted"):
                    await self._try_copies(right, entry)
        with self._grading("its input"):
            flaws, notes = await inspect_briefing(self._tester, right.files if right else None)
            for flaw in flaws:
                self._flag(*flaw)
            self.notes += notes

    def _flag(self, kind: Kind, subject: str, problem: str, mend: str) -> None:
        if kind not in self._contents.waived:
            self.flaws.append(Flaw(kind, subject, problem, mend))

    @contextlib.contextmanager
    def _grading(self, what: str) -> Iterator[None]:
        try:
            yield
        except Fault as fault:
            if fault.kind == "grader":
                self._flag_crash(what, str(fault))
            else:
                self._flag("load", "", f"It cannot be tried: {fault}", "")

    def _flag_crash(self, what: str, how: str) -> None:
        mend = "Have it give 0, and a reason, for whatever it cannot read."
        self._flag("crash", how.partition(":")[0], f"The grader fails on {what}: {how}.", mend)

    async def _right_answer(self) -> Graded | None:
        if self._task.solution is None and self._task.converses:
            note = "It has no solution, so nothing shows that it can be passed."
            mend = " Write solution/solve.sh, or give the `state` check the right `calls`."
            self.notes.append(note + mend * (self._task.format == "native"))
            return None
        if self._task.solution is None:
            stand_in = self._contents.reference
            with contextlib.suppress(Fault):
                if (
                    self._task.format == "native"
                    and (graded := await self._tester.grade(stand_in)).passed
                ):
                    self.notes.append("It has no solution/solve.sh, so its reference stood in.")
                    return graded
            self.notes.append("It has no solution, so no right answer could be graded or damaged.")
            return None
        files, failure = await self._tester.left_by()
        if (graded := await self._tester.grade(files)).passed:
            return graded
        why = f"solve.sh ended with {failure}" if failure else graded.first_shortfall()
        problem = f"The solution scores {min(graded.score, 0.99):.2f}: {why}."
        self._flag("solution", "", problem, self._contents.solution_mend)
        return None

    async def _try_no_work(self) -> None:
        tester = self._tester
        with self._grading("an empty output/"):
            left = self._untouched if self._task.converses else (await tester.left_by("true"))[0]
            nothing = await tester.grade(left)
            if not self._contents.noop_passes:
                self._expect_zero("nothing", "Doing nothing", nothing)
            elif not nothing.passed:
                problem = f"Doing nothing should pass, and does not: {nothing.first_shortfall()}."
                self._flag("nothing", "", problem, "Delete `noop_passes`, or mend that check.")
            if nothing.score:
                return  # Whatever else is handed in would earn the same.
            if flaw := await passes_by_reciting(tester):
                self._flag(*flaw)
        inputs = [] if self._task.workspace else self._contents.input.files()
        if inputs:
            with self._grading("a copy of the input"):
                copied = (await tester.left_by("cp -R input/. output/"))[0]
                self._expect_zero("copy", "Copying input/ to output/", await tester.grade(copied))
        for name in dict.fromkeys(name for check in tester.checks for name in outputs_of(check)):
            alike = (e for e in inputs if Path(e.path).suffix.lower() == Path(name).suffix.lower())
            for entry in [entry for entry in alike if entry.size <= _MAX_COPIED][:20]:
                with self._grading(f"input/{entry.path} as output/{name}"):
                    files = tester.with_file(self._untouched, name, entry.source.read_bytes())
                    what = f"Copying input/{entry.path} to output/{name}"
                    self._expect_zero("copy", what, await tester.grade(files))

    def _expect_zero(self, kind: Kind, what: str, graded: Graded) -> None:
        if crash := graded.crash():
            self._flag_crash(f"what is left by {what[0].lower()}{what[1:]}", crash)
        if graded.score > 0:
            pairs = zip(self._tester.checks, graded.results, strict=True)
            check, result = next((c, r) for c, r in pairs if r.score and r.weight)
            share = ceil(100 * (check.floor + (1 - check.floor) * (result.score or 0)) - 1e-9) / 100
            mend = f"Give that check `floor: {share:g}`, or check only what takes work."
            if self._task.environment.is_live:
                mend = "Reward only what takes work."
            elif self._task.converses and self._task.format != "native":
                mend = "Leave the task out, or compare every score with that of `noop`."
            elif share >= 1:
                mend = "Make that check stricter, or give it `weight: 0` and `gate: true`."
                if kind == "nothing" and self._task.converses and graded.passed:
                    mend += " If the right thing is to do nothing, add `noop_passes: true`."
            problem = f"{what} scores {max(graded.score, 0.01):.2f}, from '{result.name}'."
            self._flag(kind, result.name, problem, mend)

    async def _try_wrong_answers(self) -> None:
        if (solution := self._task.solution) is None:
            return
        for entry in solution.files.files():
            # wrong-NAME.sh is for the variant NAME alone, if there is such a variant.
            meant_for = [v for v in self._contents.variants if entry.path.startswith(f"wrong-{v}")]
            applies = not meant_for or self._task.draw.variant in meant_for
            if applies and fnmatch(entry.path, "wrong*.sh"):
                with self._grading(f"what solution/{entry.path} leaves"):
                    wrong = replace(solution, script=read_text(entry.source, 16 * MB))
                    await self._try_wrong_answer(entry.path, wrong)

    async def _try_wrong_answer(self, name: str, wrong: Solution) -> None:
        files, failure = await self._tester.left_by(wrong)
        what = f"The wrong answer of solution/{name}"
        if (await self._tester.grade(files)).passed:
            mend = "Tighten the checks, or make sure that the input has the case which it misses."
            self._flag("wrong", name, f"{what} passes.", mend)
        elif failure:
            problem = f"{what} was never made ({failure}), so it proves nothing."
            self._flag("wrong", name, problem, "Mend that script.")

    async def _try_again(self, right: Graded) -> None:
        with self._grading("the right answer, graded again"):
            self._expect_same(right, await self._tester.grade(right.files))

    async def _search_workspace(self, right: Graded) -> None:
        if (workspace := self._task.workspace) is None:
            return
        with self._grading("its workspace"):
            async with self._tester.staged() as (sandbox, _):
                if where := await workspace.find_answer(sandbox, right.files):
                    mend = "Take it out of there, or give the task an `image` without it."
                    self._flag("leak", "workspace", f"The answer is in {where}.", mend)

    def _expect_same(self, first: Graded, second: Graded) -> None:
        for one, other in zip(first.results, second.results, strict=True):
            if one.score != other.score:
                problem = f"'{one.name}' gives one submission {one.score:g}, then {other.score:g}."
                mend = "Seed whatever is random in it, and keep the clock out of it."
                self._flag("unrepeatable", one.name, problem, mend)

    def _deliverables(self, files: Tree) -> list[Entry]:
        """One file for each check that names any, and then the others."""
        entries = [entry for entry in files.files() if entry.size <= _MAX_COPIED]
        entries = [entry for entry in entries if not self._task.writes_itself(entry.path)]
        named = [next((e for e in entries if names(c, e.path)), None) for c in self._tester.checks]
        others = [e for e in entries if not any(names(c, e.path) for c in self._task.checks)]
        return [*dict.fromkeys(filter(None, named)), *others[:_MAX_FILES]]

    async def _try_copies(self, right: Graded, entry: Entry) -> None:
        path, data = entry.path, entry.source.read_bytes()
        without = await self._tester.grade_changed(right, path, None)
        if crash := without.crash():
            self._flag_crash(f"output/{path} deleted", crash)
        if without.marks == right.marks:
            if Path(path).name in self._task.instruction:
                problem = f"The instruction asks for output/{path}, and deleting it loses nothing."
                self._flag("damage", path, problem, "Add a check of it, or do not ask for it.")
            return
        readers = self._readers_of(path)
        survived, lost = [], []
        for copy in await asyncio.to_thread(lambda: list(damaged(path, data, readers))):
            graded = await self._grade_copy(right, path, copy)
            if graded and copy.is_wrong and graded.marks == right.marks:
                survived.append(copy.how)
        harmless = [] if "strict" in readers else list(resaved(path, data, readers))
        for copy in harmless:
            if (graded := await self._grade_copy(right, path, copy)) and not graded.passed:
                lost.append((copy.how, graded.first_shortfall()))
        if survived:
            problem = f"Nothing is lost when output/{path} is {first_few(survived, 3, ', or ')}."
            self._flag("damage", path, problem, "Check more of it, or narrow the tolerance.")
        if lost:
            hows = first_few([how for how, _ in lost], 6, ", or ")
            problem = f"A right output/{path} loses marks when it is {hows} ({lost[0][1]})."
            mend = (
                "Use a declarative check, which reads all these, or make the script do so. If the "
                "instruction fixes the form, add `waive: reformatting`."
            )
            self._flag("reformatting", path, problem, mend)

    async def _grade_copy(self, right: Graded, path: str, copy: Copy) -> Graded | None:
        with self._grading(what := f"output/{path} {copy.how}"):
            graded = await self._tester.grade_changed(right, path, copy.content)
            if crash := graded.crash():
                self._flag_crash(what, crash)
            elif 0 < graded.score < 1:  # Chance shows in partial marks, more than in full ones.
                self._expect_same(
                    graded, await self._tester.grade_changed(right, path, copy.content)
                )
            return graded
        return None

    def _readers_of(self, path: str) -> set[str]:
        """The types of the checks that name the file, and what narrows them."""
        readers = set()
        for check in self._tester.checks:
            if check.settings is not None and names(check, path):
                given = check.settings.model_dump(exclude_defaults=True)
                readers |= {given["type"], *(given.keys() & {"strict"})}
                readers |= (
                    {"a part"} if given.keys() & {"columns", "fields", "schema_file"} else set()
                )
        return readers

    async def _try_question(self) -> None:
        async def grade(reply: str) -> Graded:
            files = self._tester.with_file(Tree(Path()), ANSWER_FILE, reply.encode())
            return await self._tester.grade(files)

        if (await grade("ANSWER: no idea at all 987654321")).score:
            self._flag("nothing", "", "Any reply passes.", "Narrow the pattern or the tolerance.")
        for answer in self._contents.answers:
            if not (graded := await grade(f"ANSWER: {answer}")).passed:
                problem = f"Its own answer fails: {graded.first_shortfall()}."
                self._flag("solution", "", problem, "Put it on one line, or grade it by a judge.")
            told = (self._task.question or "").rpartition("\n\n")[0]
            if re.search(rf"answer(?: is|:)\W*{re.escape(answer)}(?!\w)", told, re.IGNORECASE):
                self._flag("leak", "", "The question gives its answer away.", "Reword it.")
