"""Sets logs beside each other and beside runs: no trial counts twice, no two systems are pooled."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from worktrial.core.errors import first_few
from worktrial.core.text import shorten, shown
from worktrial.core.tree import digest_of
from worktrial.core.units import plural
from worktrial.results.logs.log import Log, LoggedTrial
from worktrial.results.origin import Origin
from worktrial.results.run_trials import RunTrials
from worktrial.results.runs import RunTrial

_MARK = 6  # How much of a key parts two systems of one name, as it does for runs.
_PROGRESS = {"graded": 2, "fault": 1}


@dataclass(frozen=True)
class Merged:
    """Rows and origins have their final names. A log that added nothing is left out."""

    from_runs: RunTrials
    logs: list[Log]
    notices: list[str]
    # For each log, all the trials that it holds, with those that count from elsewhere.
    as_read: Sequence[Sequence[LoggedTrial]] = ()


def merged(of_runs: RunTrials, logs: list[Log]) -> Merged:
    if not logs:
        return Merged(of_runs, [], [])
    from_runs = list(of_runs)
    notices: list[str] = []
    stands = iter(_which_stand(from_runs, logs, notices))
    from_runs = [trial for trial in from_runs if next(stands)]
    kept, as_read, totals = [], [], set()
    for log in logs:
        origin, trials = log.origin, [trial for trial in log.trials if next(stands)]
        total = (origin.system, log.system_key, log.setup_key, origin.benchmark, origin.headline)
        if trials or not (log.trials or total in totals):
            kept.append(replace(log, trials=trials))
            as_read.append(log.trials)
        totals.add(total)
    names = _Names(from_runs, kept)
    from_runs, named = [names.of_run(t) for t in from_runs], [names.of_log(log) for log in kept]
    notices += _why_set_apart([log.origin for log in kept], [log.origin for log in named])
    from_runs = _with_benchmarks(from_runs, named, notices)
    _number_repeats(from_runs, named, notices)
    return Merged(RunTrials.of(trial.stored for trial in from_runs), named, notices, as_read)


class _Copy(NamedTuple):
    identity: str
    score: float | None
    claim: tuple[float, ...]


def _which_stand(from_runs: list[RunTrial], logs: list[Log], notices: list[str]) -> list[bool]:
    """For each trial of the runs, then of the logs, whether it is the copy that counts.

    That is the one which got furthest, and then a run's, a whole log's, a longer log's, the first.
    """
    run_ids = {run: run.id for run in {trial.stored.run for trial in from_runs}}
    copies = [
        _Copy(f"{run_ids[t.stored.run]}/{r.trial}", r.score, (_PROGRESS.get(r.status, 0), math.inf))
        for t, r in ((trial, trial.result) for trial in from_runs)
    ]
    for log in logs:
        worth = (log.origin.cut_short is None, len(log.trials))
        copies += [
            _Copy(t.identity, t.row["score"], (_PROGRESS.get(t.row["status"], 0), *worth))
            for t in log.trials
        ]
    standing: dict[str, _Copy] = {}
    disputed = set()
    for copy in copies:
        known = standing.setdefault(copy.identity, copy)
        if copy.claim > known.claim:
            standing[copy.identity] = copy
        if (
            known.score is not None
            and copy.score is not None
            and abs(known.score - copy.score) > 1e-9
        ):
            disputed.add(copy.identity)
    if again := len(copies) - len(standing):
        notices.append(f"Left out {plural(again, 'copy', 'copies')} of trials that count already.")
    if disputed:
        notices.append(
            f"The copies of {plural(len(disputed), 'trial')} differ in score, as after grading "
            "again, and one of each counts. Give only the source that you mean."
        )
    return [standing[copy.identity] is copy for copy in copies]


def _with_benchmarks(
    from_runs: list[RunTrial], logs: Sequence[Log], notices: list[str]
) -> list[RunTrial]:
    """A run names no benchmark, so its tasks would not be paired with a log's of the same."""
    named: dict[tuple[str, str], set[str | None]] = defaultdict(set)
    for log in logs if from_runs else ():  # A tool's task format goes by its name.
        for row in (each.row for each in log.trials):
            named[log.origin.tool.lower(), row["task"]].add(row["benchmark"])
    trials, joined = [], set()
    for trial in from_runs:
        task = trial.stored.plan.tasks_by_key[trial.stored.record.task_key]
        benchmark, *others = named.get((task.format, task.id), [None])
        if benchmark is None or others or "benchmark" in task.labels:
            trials.append(trial)
        else:
            trials.append(_changed(trial, labels=trial.result.labels | {"benchmark": benchmark}))
            joined.add(benchmark)
    if joined:
        notices.append(
            f"A run's tasks are taken for those of their names in {first_few(sorted(joined))}."
        )
    return trials


def _changed(trial: RunTrial, **fields: Any) -> RunTrial:
    return replace(
        trial, stored=replace(trial.stored, result=trial.result.model_copy(update=fields))
    )


class _Names:
    """A name that stands for several systems is followed by the start of each one's key."""

    def __init__(self, from_runs: Sequence[RunTrial], logs: Sequence[Log]) -> None:
        self._keys: dict[str, set[str | None]] = defaultdict(set)
        self._setups: dict[tuple[Any, ...], set[str]] = defaultdict(set)
        for trial in from_runs:
            self._keys[trial.stored.record.system].add(trial.result.system_digest)
        for log in logs:
            pairs = {(trial.row["system"], trial.row["benchmark"]) for trial in log.trials}
            for system, benchmark in pairs or [(log.origin.system, log.origin.benchmark)]:
                name = _unmarked(system, log.system_key)
                if log.system_key or log.trials:  # A bare total is no sign of another system.
                    self._keys[name].add(log.system_key)
                if log.setup_key:
                    self._setups[name, log.system_key, benchmark].add(log.setup_key)

    def of_run(self, trial: RunTrial) -> RunTrial:
        name, key = trial.stored.record.system, trial.result.system_digest
        shared = len(self._keys[name]) > 1
        return _changed(trial, system=f"{name}#{key[:_MARK]}") if shared else trial

    def of_log(self, log: Log) -> Log:
        for trial in log.trials:
            trial.row["system"] = self._final(log, trial.row["system"], trial.row["benchmark"])
        system = self._final(log, log.origin.system, log.origin.benchmark)
        return replace(log, origin=replace(log.origin, system=system))

    def _final(self, log: Log, system: str, benchmark: str | None) -> str:
        name, key = _unmarked(system, log.system_key), log.system_key
        if log.setup_key and len(setups := self._setups[name, key, benchmark]) > 1:
            # By what differs alone, so that one variation has one name on every benchmark.
            shared = set.intersection(*(set(each.split(".")) for each in setups))
            own = sorted(set(log.setup_key.split(".")) - shared)
            return f"{name}#{digest_of([key, own])[:_MARK]}"
        return f"{name}#{key[:_MARK]}" if key and len(self._keys[name]) > 1 else system


def _unmarked(system: str, key: str | None) -> str:
    """An export keeps the name under which its system was set apart."""
    return system.removesuffix(f"#{key[:_MARK]}") if key else system


def _why_set_apart(before: Sequence[Origin], after: Sequence[Origin]) -> Iterator[str]:
    parted: dict[str, dict[str, Origin]] = defaultdict(dict)
    for was, origin in zip(before, after, strict=True):
        if origin.system != was.system:
            parted[was.system].setdefault(origin.system, origin)
    for name, origins in parted.items():
        terms = {system: _terms(origin) for system, origin in origins.items()}
        shared = set.intersection(*map(set, terms.values()))
        told = [
            f"{system} ({first_few([t for t in own if t not in shared] or [shown(origin.path)])})"
            for (system, own), origin in zip(terms.items(), origins.values(), strict=True)
        ]
        yield f"'{name}' stands for more than one system, so set apart: {first_few(told, 6)}."


def _terms(origin: Origin) -> list[str]:
    c = origin.conditions
    terms = {"harness": c.harness, "version": c.harness_version, **c.settings, "tool": c.library}
    return [shorten(f"{name}={value}", 60) for name, value in terms.items() if value is not None]


def _number_repeats(from_runs: Sequence[RunTrial], logs: Sequence[Log], notices: list[str]) -> None:
    """A trial keeps its number unless an earlier one of that system on that task has it."""
    taken: dict[tuple[Any, ...], set[int]] = defaultdict(set)
    for done in (trial.result for trial in from_runs):
        taken[done.system, done.labels.get("benchmark"), done.task, done.variant].add(done.repeat)
    rerun = set()
    for row in (trial.row for log in logs for trial in log.trials):
        numbers = taken[row["system"], row["benchmark"], row["task"], row.get("variant")]
        if row.get("repeat") in numbers:
            rerun.add(row["system"])
        if row.get("repeat") in numbers or "repeat" not in row:
            row["repeat"] = max(numbers, default=0) + 1
        numbers.add(row["repeat"])
    if rerun:
        notices.append(f"Run more than once, and taken as repeats: {first_few(sorted(rerun))}.")
