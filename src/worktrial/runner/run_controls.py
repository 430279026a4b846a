"""Tries a run's judge on the controls of a few tasks, before its grades count."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from worktrial.core.errors import Fault, as_fault, first_few
from worktrial.core.once import Once
from worktrial.core.records import now
from worktrial.core.revisions import revision_of
from worktrial.core.tree import digest_of
from worktrial.core.units import format_usd, plural
from worktrial.runner.judge import Judge, names_of, sessions_of
from worktrial.runner.judge_controls import IN_WORDS, Controls, JudgedCheck, described, subjects_of
from worktrial.runner.plan import Trial
from worktrial.store.controls import ControlsRecord, add_controls, controls_in
from worktrial.store.run import RunFolder
from worktrial.store.trial import GradeFolder

if TYPE_CHECKING:
    from worktrial.runner.services import Services

TASKS = 3
FAILURES = 2  # Tasks. A sound judge may slip once.


class RunControls:
    def __init__(self, run: RunFolder, trials: Sequence[Trial], services: "Services") -> None:
        self._run = run
        self._trials = {trial.task.id: trial for trial in trials if trial.task.needs_judge}
        self._services = services
        self._once = Once()

    async def __call__(self) -> bool:
        """False if no task has controls. Raises `Fault` if the judge's grades are not to count."""
        return await self._once(None, self._hold)

    async def _hold(self) -> bool:
        records = self._standing()
        subjects = [
            subject
            for trial in sorted(self._trials.values(), key=lambda trial: trial.task.seen_digest)
            if (subject := next(subjects_of(trial.task, trial.placement), None))
        ]
        fresh = [each for each in subjects if each.task.id not in records]
        fresh.sort(key=lambda s: not (s.task.solution or s.task.contents.reference.entries))
        tried = (self._try(each, subjects) for each in fresh[: TASKS - len(records)])
        unknown = []
        for outcome in await asyncio.gather(*tried, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            if outcome.was_graded:
                records[outcome.task] = outcome
            else:
                unknown.append(outcome)
        if records:
            self._conclude(list(records.values()))
        elif unknown:
            why = unknown[0].controls[-1].reason
            raise Fault("grader", f"the judge graded none of its controls: {why}")
        return bool(records)

    def _standing(self) -> dict[str, ControlsRecord]:
        """Those of this judge, on tasks that have not changed since."""
        plan, judge = self._run.plan(), (revision_of("judge"), _digest_of(self._services.judges))
        digests = {(t.seen_digest, t.grading_digest) for t in (plan.tasks if plan else ())}
        digests |= {(t.task.seen_digest, t.task.grading_digest) for t in self._trials.values()}
        standing = [
            record
            for record in controls_in(self._run)
            if (record.seen_digest, record.grading_digest) in digests
            and (record.revision, record.judge_digest) == judge
        ]
        return {record.task: record for record in standing[:TASKS]}

    async def _try(self, subject: JudgedCheck, others: Sequence[JudgedCheck]) -> ControlsRecord:
        self._run.controls.path.mkdir(exist_ok=True)
        record = await try_judge(
            subject, others, self._services, folder := self._run.controls.new()
        )
        if record.was_graded:
            add_controls(folder, record)
        return record

    def _conclude(self, records: Sequence[ControlsRecord]) -> None:
        notify = self._services.progress.on_notice
        results = [(record.task, result) for record in records for result in record.controls]
        # A waiver changes no digest, so it may be newer than the record.
        waived = {name for name, t in self._trials.items() if "rubric" in t.task.contents.waived}
        lax = {record.task for record in records if record.passes_anything} - waived
        failed = [
            (task, r)
            for task, r in results
            if r.outcome == "failed" or (task in lax and r.outcome == "excused")
        ]
        count, tasks = len({task for task, _ in failed}), plural(len(records), "task")
        spend = self._run.trying_judges()
        calls = plural(spend.calls, "call")
        cost = f"Spent on controls in this folder: {calls}, {format_usd(spend.cost_usd)}."
        if count >= min(FAILURES, len(records)):
            which = ", ".join(dict.fromkeys(IN_WORDS[result.control] for _, result in failed))
            why = (
                f"the judge {records[0].judge} failed its controls on {count} of {tasks} "
                f"({which}), so its grades do not count. Name another with `worktrial regrade RUN "
                "--judge MODEL`, or mend the rubric and regrade. "
                f"On {failed[0][0]} it {described(failed[0][1])}."
            )
            why += " If any work is meant to pass, give the task `waive: rubric`." * all(
                r.outcome == "excused" for _, r in failed
            )
            notify(f"T{why[1:]} Any work that agents do is kept. {cost}")
            raise Fault("grader", why, lasting=True)
        graded = {result.control for _, result in results if result.outcome != "untried"}
        untried = [words for c, words in IN_WORDS.items() if c not in {*graded, "nonsense"}]
        notify(
            f"The judge passed its controls on {len(records) - count} of {tasks}. "
            + f"Not tried: {first_few(untried, 4)}. " * bool(untried)
            + cost
        )
        odd = [(task, r) for task, r in results if r.outcome in ("failed", "excused")]
        for task, result in dict(reversed(odd)).items():
            notify(f"Look at the rubric of {task}: the judge {described(result)}.")


async def try_judge(
    subject: JudgedCheck, others: Sequence[JudgedCheck], services: "Services", folder: GradeFolder
) -> ControlsRecord:
    assert services.gateway is not None
    budget, task = services.progress.budget, subject.task
    judges = sessions_of(services.judges, services.gateway, budget, folder)
    with as_fault("grader"):
        results = await Controls(subject, judges, budget).run(others)
    return ControlsRecord(
        controls=results,
        time=now(),
        judge=" + ".join(names_of(services.judges)),
        judge_digest=_digest_of(services.judges),
        task=task.id,
        check=subject.check.name,
        revision=revision_of("judge"),
        seen_digest=task.seen_digest,
        grading_digest=task.grading_digest,
        spend=folder.spend(),
        passes_anything=subject.passes_anything(results),
    )


def _digest_of(judges: Sequence[Judge]) -> str:
    return digest_of([judge.digest() for judge in judges])
