"""The protocol of each system of a run, from what the run recorded."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from worktrial.core.conditions import LEFT_TO_PROVIDER, Conditions
from worktrial.core.errors import first_few
from worktrial.core.plan import SystemRecord, TaskRecord
from worktrial.core.records import GradeRecord, Requested, TryRecord
from worktrial.core.tree import digest_of
from worktrial.core.units import plural
from worktrial.results.origin import Origin
from worktrial.results.runs import RunTrial
from worktrial.store.results import StoredTrial

_MAX_LOOKED_AT = 40  # Trials, for what is the same in nearly all: settings, tools, versions.
_CONTEXT = {
    "builtin": "older turns are summarised as the window fills, and notes are kept",
    "model": "one request, so nothing is cut or summarised",
}
_OWN_CONTEXT = "the harness's own, at this version: worktrial cuts and summarises nothing"


def origins_of(trials: Sequence[RunTrial]) -> list[Origin]:
    return [origin for origin, _ in grouped_by_origin(trials)]


def grouped_by_origin(trials: Sequence[RunTrial]) -> list[tuple[Origin, list[RunTrial]]]:
    groups: dict[tuple[Path, str, str | None], list[RunTrial]] = {}
    for trial in trials:
        benchmark = str(trial.result.labels.get("benchmark", "")) or None
        groups.setdefault((trial.stored.run.path, trial.result.system, benchmark), []).append(trial)
    return [
        (Origin("worktrial", *key, _conditions([trial.stored for trial in own])), own)
        for key, own in groups.items()
    ]


def _conditions(trials: Sequence[StoredTrial]) -> Conditions:
    plan, results = trials[0].plan, [trial.result for trial in trials]
    system = next(each for each in plan.systems if each.name == trials[0].record.system)
    tasks = [plan.tasks_by_key[key] for key in dict.fromkeys(t.record.task_key for t in trials)]
    tries, grades, reasoned = _look_at([trial for trial in trials if trial.result.tries])
    requests = [attempt.requested for attempt in tries if attempt.requested]
    version = _one_of([each.worktrial for each in tries] + [each.worktrial for each in grades])
    task_count = len({task.id for task in tasks})
    seen = digest_of(sorted({(task.id, task.seen_digest) for task in tasks}))
    return Conditions(
        library="worktrial",
        library_version=version,
        harness=system.harness,
        harness_version=_harness_version(system, version),
        model=system.model,
        settings=_settings(system, requests, reasoned),
        limits=_limits(tasks),
        sandbox=_one_of(result.sandbox for result in results),
        image=_one_of(result.image_digest or result.image for result in results),
        network=_network(system, {result.network for result in results}),
        tools=sorted({tool for each in requests for tool in each.tools}) if requests else None,
        context=_CONTEXT.get(system.harness, _OWN_CONTEXT),
        repeats=max(result.repeat for result in results),
        submissions=system.submissions or 1,
        feedback=system.feedback or "none",
        split=f"{plural(task_count, 'task')}, with the digest {seen[:12]}",
        tasks=task_count,
        metric="the weighted mean of each task's checks",
        judge=_one_of(grade.judge for grade in grades),
        agentic=system.harness != "model",
        generates=system.model is not None,
        reasons=reasoned,
        source_type="evaluation_run",
        dataset=plan.name,
    )


def _look_at(ran: Sequence[StoredTrial]) -> tuple[list[TryRecord], list[GradeRecord], bool]:
    """The last tries and the grades of an even sample, and whether its model ever reasoned."""
    tries, grades, reasoned = [], [], False
    for trial in ran[:: len(ran) // _MAX_LOOKED_AT + 1]:
        folder = trial.run.trial(trial.record)
        state = folder.state(trial.plan.tasks_by_key[trial.record.task_key].grading_digest)
        tries += [state.last_try] if state.last_try else []
        grades += [state.grade] if state.grade else []
        reasoned = reasoned or any(call.usage.reasoning for call in folder.tries()[-1].calls())
    return tries, grades, reasoned


def _network(system: SystemRecord, networks: set[str]) -> str | None:
    """A vendor's own tools, such as web search, reach the internet from the vendor's side."""
    if networks == {"none"} and system.allow_features:
        return f"none, but its model may use {', '.join(system.allow_features)}"
    return _one_of(networks)


def _one_of(values: Iterable[str | None]) -> str | None:
    return first_few(sorted({value for value in values if value})) or None


def _harness_version(system: SystemRecord, own: str | None) -> str | None:
    if system.version:
        return system.version
    if system.command:
        return f"sha256:{digest_of([system.command, system.files_digest])[:12]}"
    return own  # It is part of worktrial.


def _settings(system: SystemRecord, requests: list[Requested], reasoned: bool) -> dict[str, Any]:
    """What was sent counts, and not what was asked of the harness."""
    settings = {f"harness.{name}": value for name, value in system.settings.items()}
    if not requests:
        return settings
    for name in sorted({name for request in requests for name in request.settings}):
        sent = {request.settings.get(name, LEFT_TO_PROVIDER) for request in requests}
        settings[name] = sent.pop() if len(sent) == 1 else f"varies: {_one_of(map(str, sent))}"
    unsent = ["temperature", "max_tokens"]
    if reasoned and not any(name.startswith("reasoning") for name in settings):
        unsent.append("reasoning_effort")
    return dict.fromkeys(unsent, LEFT_TO_PROVIDER) | settings


def _limits(tasks: Sequence[TaskRecord]) -> dict[str, float | str]:
    each = [task.limits.identity() for task in tasks]
    limits: dict[str, float | str] = {}
    for name in dict.fromkeys(name for own in each for name in own):
        values = sorted({own[name] for own in each if name in own})
        if len(values) == 1 and all(name in own for own in each):
            limits[name] = values[0]
        else:
            limits[name] = f"varies by task, up to {values[-1]:.15g}"
    return limits
