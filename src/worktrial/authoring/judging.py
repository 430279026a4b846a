"""`task check --judge`: puts the judge through the controls of every task."""

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from worktrial.authoring.tester import Flaw
from worktrial.core.errors import Fault, InputError
from worktrial.core.records import Spend
from worktrial.runner.judge import judges_from
from worktrial.runner.judge_controls import IN_WORDS, JudgedCheck, described, subjects_of
from worktrial.runner.placement import Backends
from worktrial.runner.progress import Progress
from worktrial.runner.run_controls import try_judge
from worktrial.runner.services import Needs, Services, open_services
from worktrial.store.controls import ControlResult
from worktrial.store.trial import Grades
from worktrial.tasks.format import FoundTask, LoadOptions


@dataclass
class Judged:
    flaws: list[Flaw] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    controls: dict[str, tuple[ControlResult, ...]] = field(default_factory=dict)  # By check.
    spend: Spend = field(default_factory=Spend)

    def add(self, subject: JudgedCheck, result: ControlResult) -> None:
        name, control = subject.check.name, result.control
        if result.outcome == "untried":
            self.notes.append(f"{name}: {IN_WORDS[control]} was not tried: {result.reason}.")
        elif result.outcome != "passed":
            said = f"{name}: the judge {described(result)}."
            if result.outcome == "failed":
                mend = "Try another judge, or make the rubric plainer."
                self.flaws.append(Flaw("judge", f"{name} {control}", said, mend))
            elif control != "right" and subject.decides:
                mend = "Add a criterion that only real work meets, or add `waive: rubric`."
                self.flaws.append(Flaw("rubric", name, said, mend))
            else:
                self.notes.append(f"{said} That is the rubric's doing, or the reference's.")


@dataclass(frozen=True)
class JudgeTester:
    services: Services
    subjects: Mapping[tuple[Path, str], Sequence[JudgedCheck]]  # By the task's folder and id.
    lenders: Sequence[JudgedCheck]

    async def test(self, found: FoundTask, scratch: Path) -> Judged:
        judged, grades = Judged(), Grades(scratch)
        for subject in self.subjects.get((found.folder, found.id), ()):
            try:
                record = await try_judge(subject, self.lenders, self.services, grades.new())
            except Fault as fault:
                judged.flaws.append(Flaw("load", "judge", f"The judge cannot be tried: {fault}"))
                break
            judged.controls[record.check] = record.controls
            if not record.was_graded:
                problem = f"{record.check}: the judge grades nothing: {record.controls[-1].reason}"
                judged.flaws.append(Flaw("judge", record.check, problem))
            for result in record.controls if record.was_graded else ():
                judged.add(subject, result)
        judged.spend = Spend.total(grades.spends(lambda call: call))
        return judged


@contextlib.asynccontextmanager
async def open_judge_tester(
    named: Sequence[Any], found: Sequence[FoundTask], options: LoadOptions, backends: Backends
) -> AsyncIterator[JudgeTester | None]:
    """All tasks are loaded first, since each needs another's answer. One draw stands for each."""
    if not named:
        yield None
        return
    needs = Needs([], [], judges_from(named), asks_judges=True)
    async with open_services(needs, Progress(), retries=0) as services:
        subjects = {}
        for each in found:
            with contextlib.suppress(InputError):  # The check of the task says so.
                for task in (await each.format.load(each.folder, options))[:1]:
                    subjects[each.folder, each.id] = list(subjects_of(task, backends.place(task)))
        yield JudgeTester(services, subjects, [own[0] for own in subjects.values() if own])
