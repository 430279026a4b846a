"""`verify`: whether a run, an export or a card is whole, and its headline follows from its rows."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from math import isclose
from pathlib import Path

import numpy as np
import polars as pl

from worktrial.core import registry
from worktrial.core.errors import InputError
from worktrial.core.places import is_run_folder, own_version
from worktrial.core.plan import PlanRecord, TrialRecord
from worktrial.core.records import GradeRecord, Record, SealedSubmission, overall_score
from worktrial.core.text import shown
from worktrial.core.tree import digest_of
from worktrial.reports.card.card import LAYOUT, Card, card_file, read_card
from worktrial.reports.card.entries import Entry
from worktrial.reports.card.pages import as_html, as_markdown
from worktrial.reports.leaderboard import report_of
from worktrial.reports.reruns import frame_of_lock
from worktrial.reports.standings import Standing
from worktrial.store.labels import answers_in, damage_in, labels_path
from worktrial.store.run import RunFolder
from worktrial.store.trial import Grades, SealedFiles, TrialFolder

_OF_AN_ENTRY: tuple[str, ...] = ("trials", "missing", "score", "score_interval")
_OF_A_STANDING = (*_OF_AN_ENTRY, "tasks_graded", "pass_rate", "pass_rate_interval", "rank_interval")
_MAX_TWINS = 100
_SPENT = {"calls", "tokens", "cost_usd"}


class Problem(Record):
    file: str
    problem: str


class Verification(Record):
    ok: bool
    checked: dict[str, int]  # How many of each kind of thing.
    problems: list[Problem]
    not_checked: list[Problem]


class Findings:
    def __init__(self) -> None:
        self._checked: Counter[str] = Counter()
        self._problems: list[Problem] = []
        self._not_checked: list[Problem] = []

    def check(self, kind: str, holds: object, path: Path, otherwise: str) -> bool:
        self._checked[kind] += 1
        if not holds:
            self.fail(path, otherwise)
        return bool(holds)

    def fail(self, path: Path, problem: str) -> None:
        problem = problem.removeprefix(shown(path)).lstrip(":, ")
        self._problems.append(Problem(file=shown(path), problem=problem))

    def cannot_check(self, path: Path, why: str) -> None:
        self._not_checked.append(Problem(file=shown(path), problem=why))

    def result(self) -> Verification:
        return Verification(
            ok=not self._problems,
            checked=dict(self._checked),
            problems=self._problems,
            not_checked=self._not_checked,
        )


_Verify = Callable[[Path, Findings], None]


def verify(paths: Sequence[Path]) -> Verification:
    findings = Findings()
    for path in paths:
        if not path.exists():
            raise InputError(f"{shown(path)}: not found. Give a run, an export or a card.")
        if not (found := dict(_results_in(path))):
            raise InputError(
                f"{shown(path)}: is no run folder, export or card. For another tool's log, "
                "`worktrial report` sets its headline against its rows."
            )
        for place, verify_one in found.items():
            try:
                verify_one(place, findings)
            except InputError as error:
                findings.fail(place, str(error))
    return findings.result()


def _results_in(path: Path) -> Iterator[tuple[Path, _Verify]]:
    if not path.is_dir():
        yield from _result_at(path)
    for folder, inside, names in os.walk(path):
        inside[:] = sorted(name for name in inside if not name.startswith("."))
        if is_run_folder(Path(folder)):
            inside.clear()  # Agents wrote what lies there.
            yield Path(folder), verify_run
            continue
        for name in sorted(name for name in names if name.endswith((".json", ".jsonl"))):
            yield from _result_at(Path(folder, name))


def _result_at(file: Path) -> Iterator[tuple[Path, _Verify]]:
    if card := card_file(file):
        yield card, verify_card
        return
    for exporter in (kind() for kind in registry.load_all("exporter").values()):
        if record := exporter.record_at(file):
            yield record, exporter.verify


def verify_card(file: Path, findings: Findings) -> None:
    card = read_card(file)
    for suffix, page_of in ((".md", as_markdown), (".html", as_html)):
        if not (page := file.with_suffix(suffix)).is_file():
            continue
        if (card.worktrial, card.layout) != (own_version(), LAYOUT):
            findings.cannot_check(page, "another release of worktrial laid it out, in its own way.")
        else:
            same = page.read_text("utf-8", "replace") == page_of(card)
            findings.check("pages", same, page, f"it is not what {file.name} gives.")
    if len(card.locks) == 1 and all(entry.tool == "worktrial" for entry in card.results):
        _verify_figures(card, file, findings)
        findings.cannot_check(file, "its costs and its words rest on the run. Verify that too.")
    else:
        findings.cannot_check(file, "only the card of one of worktrial's own runs has its rows.")


def _verify_figures(card: Card, file: Path, findings: Findings) -> None:
    def standings(rows: pl.DataFrame) -> dict[str, Standing]:
        return {each.system: each for each in report_of(rows).systems} if rows.height else {}

    rows, labels = frame_of_lock(card.locks[0].trials), card.locks[0].labels
    due = as_graded = standings(rows)
    if labels and len(labels) == rows.height:
        given = pl.DataFrame(labels, {"label_order": float, "human_score": float}, orient="row")
        due = standings(rows.with_columns(*given, deterministic=given["label_order"].is_null()))
    shown = {each.system for each in card.report.systems if each.trials}
    findings.check("headlines", shown == set(due), file, "its systems are not those of its lock.")
    figures: list[Standing | Entry] = [*card.report.systems]
    figures += [entry for entry in card.results if entry.benchmark is None]
    for stated in (each for each in figures if each.system in due):
        names, own = (
            (_OF_AN_ENTRY, as_graded) if isinstance(stated, Entry) else (_OF_A_STANDING, due)
        )
        if isinstance(stated, Standing) and card.layout > 2:  # Earlier cards lack it.
            names = (*names, "agent_rank_interval")
        wrong = [n for n in names if not _same(getattr(stated, n), getattr(own[stated.system], n))]
        problem = f"{stated.system}: {', '.join(wrong)} is not what the trials in its lock give."
        findings.check("headlines", not wrong, file, problem)


def _same(a: float | tuple[float, float] | None, b: float | tuple[float, float] | None) -> bool:
    return a is b if a is None or b is None else bool(np.allclose(a, b))


def verify_run(path: Path, findings: Findings) -> None:
    """Against the folder's own digests."""
    run = RunFolder.open(path)
    plan = run.current_plan()
    _verify_plan(plan, run.path / "plans", findings)
    for damage in damage_in(run):
        findings.fail(labels_path(run), damage.partition(": ")[2])
    if answers_in(run):
        findings.cannot_check(labels_path(run), "people's labels have no digest to check them by.")
    unstarted = ungraded = 0
    for trial in plan.all_trials:
        folder = TrialFolder(run.trial(trial).path)  # With its costs as they were recorded.
        unstarted += not folder.tries()
        try:
            _verify_trial(folder, findings)
            task = plan.tasks_by_key.get(trial.task_key)
            state = folder.state(task.grading_digest if task else None)
            ungraded += state.tries > 0 and not state.is_graded and state.fault is None
        except InputError as error:
            findings.fail(folder.path, str(error))
    if unstarted:
        told = f"{unstarted:,} of {len(plan.all_trials):,} trials have no records"
        findings.cannot_check(run.path, f"{told}: they never started, or were deleted.")
    if ungraded:
        told = f"{ungraded:,} of {len(plan.all_trials):,} trials have neither a grade nor a fault"
        findings.cannot_check(run.path, f"{told}: they were interrupted, or a record was deleted.")


def _verify_plan(plan: PlanRecord, path: Path, findings: Findings) -> None:
    for system in plan.systems:
        if system.env:
            findings.cannot_check(path, f"the digest of {system.name} covers its secret `env`.")
            continue
        own = system.digest_with({})
        # One system under several names has a number, and a filter may have left the first out.
        known = [own, *(digest_of([own, n]) for n in range(2, len(plan.systems) + _MAX_TWINS))]
        if system.measurement:
            known = [digest_of([digest, system.measurement]) for digest in known]
        problem = f"the settings of {system.name} are not those that its digest was made from."
        findings.check("system digests", system.digest in known, path, problem)
    systems = {system.name: system for system in plan.systems}
    for trial in plan.trials:
        task, owner = plan.tasks_by_key.get(trial.task_key), systems.get(trial.system)
        expected = task and owner and TrialRecord.of(task, owner, trial.repeat)
        # A regrade changes a grader's digest, which is part of such a trial's id.
        if not (task and owner and owner.feedback == "oracle" and expected != trial):
            problem = (
                f"trial {trial.id} is not of the task, system and limits that the plan states."
            )
            findings.check("trial ids", expected == trial, path, problem)


def _verify_trial(folder: TrialFolder, findings: Findings) -> None:
    sealed = set()
    for attempt in folder.tries():
        for snapshot, made in attempt.snapshots():
            _verify_files(snapshot.submission, made.submission, findings)
            _verify_grades(snapshot.grades, {made.submission.digest}, findings)
        if (record := attempt.record()) is None:
            continue
        problem = "its tokens and cost are not those of its calls in calls.jsonl."
        stated, due = (each.model_dump(include=_SPENT) for each in (record.spend, attempt.spend()))
        findings.check("spends", stated == due, attempt.path, problem)
        if record.submission:
            sealed.add(record.submission.digest)
            _verify_files(attempt.submission, record.submission, findings)
    _verify_grades(folder.grades, sealed, findings)


def _verify_files(files: SealedFiles, sealed: SealedSubmission, findings: Findings) -> None:
    if not sealed.refused:
        problem = "these are not the files that were sealed."
        findings.check("submissions", files.verified(sealed.digest), files.path, problem)


def _verify_grades(grades: Grades, sealed: set[str], findings: Findings) -> None:
    for grade in grades.all():
        path = grades.path / f"grade-{grade.number}"
        problem = _what_is_wrong(grade, sealed)
        findings.check("grades", problem is None, path, problem or "")


def _what_is_wrong(grade: GradeRecord, sealed: set[str]) -> str | None:
    if grade.submission_digest not in sealed:
        return "it is of a submission that this trial did not make."
    if grade.score is None:
        return None
    weighed = any(check.weight for check in grade.checks)
    if not isclose(grade.score, due := overall_score(grade.checks) if weighed else 0, abs_tol=1e-9):
        return f"its score is {grade.score:g}, and its checks give {due:g}."
    return None
