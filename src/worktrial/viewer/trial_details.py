"""All that is known of one trial."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from worktrial.core.errors import InputError
from worktrial.core.plan import SystemRecord
from worktrial.core.records import (
    PASS_MARK,
    Call,
    CheckResult,
    GradeRecord,
    SnapshotRecord,
    TryRecord,
)
from worktrial.core.reference import FindReference, Reference
from worktrial.core.trajectory import Trajectory
from worktrial.core.tree import digest_of
from worktrial.core.units import KB, plural
from worktrial.results.conversations import ShownConversation, conversation_of
from worktrial.results.origin import Detail
from worktrial.store.labels import Answers, labels_path
from worktrial.store.results import StoredTrial
from worktrial.store.stamps import stamp_of
from worktrial.store.trial import TrialFolder, TryFolder
from worktrial.viewer.catalog import Catalog, TrialRow
from worktrial.viewer.files import plain_path
from worktrial.viewer.links import NotFound
from worktrial.viewer.timeline import Timeline

_LOG_TAIL = 32 * KB
_MAX_REPEATS = 40
_RAW_LOGS = (
    "prompt.txt",
    "calls.jsonl",
    "traffic.jsonl",
    "tools.jsonl",
    "stdout.log",
    "stderr.log",
)
_SAID_ELSEWHERE = ("score", "passed", "status", "stop", "tokens", "cost_usd", "seconds", "title")
_STOPS = {
    "finished": "The agent finished by itself.",
    "crashed": "The agent crashed, and is judged on what it left.",
    "cancelled": "The agent was cancelled.",
    "passed": "The agent was stopped, as a submission had passed.",
    "repeated_submission": "The agent was stopped, as it submitted the same work again.",
}
_WITHOUT_SCORE = {
    "running": "It is running, and has no score yet.",
    "pending": "It waits for people to grade it, with `worktrial label RUN`, and is no zero.",
    "waiting": "It waits for its turn, and has no score yet.",
    "skipped": "An early stop spared it. It is not missing, and counts for nothing.",
}


@dataclass(frozen=True)
class Attempt:
    number: int
    record: TryRecord | None  # None while it runs, or if the runner was killed.
    calls: list[Call]
    logs: dict[str, str]


@dataclass(frozen=True)
class Submitted:
    try_number: int
    record: SnapshotRecord
    grade: GradeRecord | None


def details_of(catalog: Catalog, trial: TrialRow) -> "TrialDetails":
    key = trial.row, version_of(catalog, trial)
    return catalog.details.get(key, lambda: TrialDetails(catalog, trial))


def version_of(catalog: Catalog, trial: TrialRow) -> str:
    """It changes with whatever the trial's pages show, and not with the rest of a busy run."""
    if (stored := catalog.stored(trial.row)) is None:
        return str(catalog.version)
    # Its tries' logs, its grades, and its submissions' grades.
    paths = chain(*map(stored.run.trial(stored.record).path.glob, ("*/*", "*/snapshot-*/*/*.json")))
    sizes = []
    for path in paths:
        with suppress(FileNotFoundError):  # It was being written, under another name.
            sizes.append((str(path), path.lstat().st_size))
    repeats = [one.outcome for one in repeats_of(catalog, trial)]
    row = str(catalog.frame.row(trial.row))
    labels = stamp_of(labels_path(stored.run))
    return digest_of([sorted(sizes), repeats, row, bool(catalog.running), labels])[:16]


def repeats_of(catalog: Catalog, trial: TrialRow) -> list[TrialRow]:
    rows = catalog.rows_of_task(catalog.tally.task_of_row[trial.row])
    systems = catalog.tally.system_of_row
    return catalog.trials(rows[systems[rows] == systems[trial.row]][:_MAX_REPEATS])


class TrialDetails:
    def __init__(self, catalog: Catalog, trial: TrialRow) -> None:
        self.catalog, self.trial = catalog, trial
        self.stored: StoredTrial | None = catalog.stored(trial.row)
        self.has_evidence = trial.row < len(catalog.loaded.evidence)
        self.damage: str | None = None  # Why its records cannot be read.
        try:
            self.detail = self._confined(catalog.loaded.detail(trial.row))
        except InputError as error:
            self.detail, self.damage = Detail(), str(error)

    def _own(self, path: Path | None) -> Path | None:
        """A run may come from anybody, so a link in it must not lead to this machine's files."""
        if path is None or self.stored is None:
            return None if path is None or path.is_symlink() else path
        root = self.stored.run.path
        return plain_path(root, path.relative_to(root).as_posix())

    def _confined(self, detail: Detail) -> Detail:
        folder = self._own(detail.folder)
        if self.stored and not (folder and self._own(folder / "prompt.txt")):
            detail = replace(detail, instruction=None)
        if self.stored and not (folder and self._own(folder / "trajectory.json")):
            detail = replace(detail, trajectory=self._so_far(self._tries[-1]) if folder else None)
        return replace(detail, folder=folder, deliverables=self._own(detail.deliverables))

    @property
    def is_running(self) -> bool:
        return self.trial.outcome == "running"

    @property
    def _system(self) -> SystemRecord:
        assert self.stored is not None
        return next(s for s in self.stored.plan.systems if s.name == self.stored.record.system)

    def _so_far(self, one: TryFolder) -> Trajectory | None:
        """From its raw logs, as a try has no trajectory until it ends."""
        paths = (one.path / name for name in _RAW_LOGS)
        if (derive := self.catalog.steps_so_far) is None:
            return None
        if any(os.path.lexists(p) and not (self._own(p) and p.is_file()) for p in paths):
            return None
        return derive(one, self._system, self.is_running and one is self._tries[-1])

    @property
    def doing(self) -> str:
        """What a running trial is about."""
        last = self.attempts[-1] if self.attempts else None
        if last and last.record:
            return "The agent has stopped, and its work is being graded."
        if last and any(call.outcome == "unfinished" for call in last.calls):
            return "The agent is waiting for its model."
        return "The agent is at work." if self.timeline.moments else "The agent is being started."

    @property
    def printed(self) -> dict[str, str]:
        """The ends of its logs, unless its steps hold them already."""
        last = self.attempts[-1] if self.attempts else None
        return last.logs if last and (last.calls or self._system.is_called) else {}

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.detail.trajectory, self.detail.folder)

    @cached_property
    def _folder(self) -> TrialFolder | None:
        folder = self.stored and self.stored.run.trial(self.stored.record)
        return folder if folder and self._own(folder.path) else None

    @cached_property
    def _tries(self) -> list[TryFolder]:
        return [one for one in self._folder.tries() if self._own(one.path)] if self._folder else []

    @cached_property
    def last_try(self) -> TryRecord | None:
        return self._tries[-1].record() if self._tries else None

    @property
    def answers(self) -> Answers:
        """People's, as they are now."""
        sealed = self.last_try and self.last_try.submission
        return self._folder.answers(sealed.digest) if self._folder and sealed else {}

    @cached_property
    def grades(self) -> list[GradeRecord]:
        return self._folder.grades.all() if self._folder else []

    @cached_property
    def attempts(self) -> list[Attempt]:
        return [
            Attempt(
                one.number,
                one.record(),
                one.calls(),
                self._logs(one.stdout, one.stderr, one.stage_log),
            )
            for one in self._tries
        ]

    @cached_property
    def submissions(self) -> list[Submitted]:
        return [
            Submitted(one.number, record, next(reversed(folder.grades.all()), None))
            for one in self._tries
            for folder, record in one.snapshots()
        ]

    def grade_logs(self, grade: GradeRecord) -> dict[str, str]:
        folder = self._folder.path / f"grade-{grade.number}" if self._folder else None
        return self._logs(*sorted(folder.glob("check-*.log"))) if folder else {}

    def _logs(self, *paths: Path) -> dict[str, str]:
        ends = {path.name: _tail(path) for path in paths if self._own(path) and path.is_file()}
        return {name: text for name, text in ends.items() if text.strip()}

    def timeline_of(self, try_number: int) -> Timeline:
        """Of the last try, for 0."""
        if not try_number:
            return self.timeline
        one = self._try(try_number)
        is_own = self._own(one.path / "trajectory.json")
        return Timeline(one.trajectory() if is_own else self._so_far(one), one.path)

    @property
    def converses(self) -> bool:
        return self.detail.conversation is not None

    def conversation(self, try_number: int) -> ShownConversation | None:
        """Of the last try, for 0."""
        if not (try_number and self.stored) or self._try(try_number) is self._tries[-1]:
            return self.detail.conversation
        return conversation_of(self.stored, self._try(try_number))

    def _try(self, number: int) -> TryFolder:
        if found := next((one for one in self._tries if one.number == number), None):
            return found
        raise NotFound(f"This trial has no try {number}. Its history lists those that it has.")

    def deliverables(self, try_number: int = 0, submission: int = 0) -> Path | None:
        """What it left at the end, or else what it handed in with one use of `submit`."""
        if not submission:
            return self.detail.deliverables
        for folder, record in self._try(try_number).snapshots():
            if record.number == submission:
                return self._own(folder.submission.path)
        raise NotFound(f"This trial has no submission {submission}. Its history lists them.")

    def reference(self, find: FindReference | None) -> Reference:
        if self.stored is None or find is None:
            return Reference()
        plan = self.stored.plan
        return find(self.stored.run.path, plan, plan.tasks_by_key[self.stored.record.task_key])

    @property
    def facts(self) -> dict[str, str]:
        """Its row, without what the page says elsewhere and what is merely not so."""
        row = self.catalog.frame.row(self.trial.row, named=True)
        return {
            name: "yes"
            if value is True
            else f"{value:g}"
            if isinstance(value, float)
            else str(value)
            for name, value in row.items()
            if value and name not in _SAID_ELSEWHERE and not isinstance(value, list | dict)
        }

    @property
    def checks(self) -> list[CheckResult]:
        """Those that fell short come first."""
        return sorted(self.detail.checks, key=lambda check: (check.score or 0) > PASS_MARK)

    @property
    def fault_message(self) -> str | None:
        return self.catalog.label(self.trial.row, "fault_message") or None

    @property
    def verdict(self) -> str:
        trial, checks = self.trial, self.detail.checks
        if trial.fault:
            whose = trial.fault.replace("_api", "'s API")
            return f"A fault of the {whose} left it without a score. It is missing, and no zero."
        if trial.score is None:
            mend = " Run the experiment again to finish it." * bool(self.stored)
            return _WITHOUT_SCORE.get(trial.outcome, f"It has no score, and is missing.{mend}")
        short = [check for check in checks if check.score is not None and check.score <= PASS_MARK]
        if not trial.score and (gate := next((check for check in short if check.gate), None)):
            return f"The gate '{gate.name}' fell short, which makes the score 0."
        if short:
            return f"{len(short):,} of {plural(len(checks), 'check')} fell short."
        if checks:
            return (
                "Its check passed." if len(checks) == 1 else f"All {len(checks):,} checks passed."
            )
        return "The source gives this score, and no reason for it."

    @property
    def remarks(self) -> list[str]:
        """How it stopped, and whatever else bears on its score."""
        stop, last = self.trial.stop, self.last_try
        sealed, status = (last.submission, last.exit_code) if last else (None, None)

        def label(name: str) -> object:
            return self.catalog.label(self.trial.row, name)

        limit = (
            f"The agent met its {(stop or '').replace('_', ' ')}, and is judged on what it left."
        )
        other = limit if stop and stop.endswith("_limit") else f"The agent stopped: {stop}."
        people = label("human_score")
        is_labelled = people is not None and not label("deterministic")
        remarks = [
            stop and _STOPS.get(stop, other),
            stop == "crashed" and status is not None and f"Its exit status was {status}.",
            last and last.model_error and f"Its last request was refused: {last.model_error}",
            sealed and sealed.refused and f"Its submission was refused: {sealed.refused}",
            sealed and sealed.left_out and f"Left out of it: {', '.join(sealed.left_out)}.",
            is_labelled and f"With people in the judge's place, it scores {people:.2f}.",
            label("user_model") and f"The user was played by {label('user_model')}.",
            label("cut_off") and f"Answers that ended at the output cap: {label('cut_off')}.",
            label("safety_blocks") and "The vendor's safety filter stopped one of its calls.",
            label("outdated_grade") and "Its check has been mended since. Use `worktrial regrade`.",
            label("saw_canary") and "It wrote the task's canary, so has seen the task's own files.",
            label("isolated") is False and "It was not isolated, so could have cheated.",
            self.trial.scripted and "A model was scripted, so this is no measure of ability.",
        ]
        return [remark for remark in remarks if isinstance(remark, str)]


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        skipped = file.seek(max(0, path.stat().st_size - _LOG_TAIL))
        return "…" * bool(skipped) + file.read(_LOG_TAIL).decode(errors="replace")
