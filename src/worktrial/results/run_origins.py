"""How each system of a run was run on each benchmark."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl

from worktrial.core.conditions import LEFT_TO_PROVIDER, Conditions
from worktrial.core.errors import first_few
from worktrial.core.plan import SystemRecord, TaskRecord
from worktrial.core.records import GradeRecord, Requested, TryRecord
from worktrial.core.tree import digest_of
from worktrial.core.units import plural
from worktrial.results.origin import Origin
from worktrial.results.run_trials import RunTrials

_MAX_LOOKED_AT = 40  # Trials, for what is the same in nearly all: settings, tools, versions.
_CONTEXT = {
    "builtin": "older turns are summarised as the window fills, and notes are kept",
    "model": "one request, so nothing is cut or summarised",
}
_OWN_CONTEXT = "the harness's own, at this version: worktrial cuts and summarises nothing"


def grouped_by_origin(trials: RunTrials) -> Iterator[tuple[Origin, list[int]]]:
    """Each with its rows."""
    benchmark = pl.col("benchmark").replace("", None)
    keys = trials.frame().select(trials.run_numbers, "system", benchmark).with_row_index()
    groups = keys.group_by("run", "system", "benchmark", maintain_order=True).agg("index")
    for run, system, name, rows in groups.iter_rows():
        conditions = _conditions(trials.at(rows))
        yield Origin("worktrial", trials.runs[run].path, system, name, conditions), rows


def _conditions(trials: RunTrials) -> Conditions:
    first, rows = trials[0].stored, trials.rows
    plan, images = first.plan, rows.select("image_digest", "image").unique().rows()
    system = next(each for each in plan.systems if each.name == first.record.system)
    keys = rows.select("planned", "task", "variant", "seed").unique(maintain_order=True).rows()
    tasks = list(
        {key[1:]: trials.planned[key[0]].plan.tasks_by_key[key[1:]] for key in keys}.values()
    )
    tries, grades, reasoned = _look_at(trials.where(pl.col("tries") > 0))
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
        sandbox=_one_of(rows["sandbox"].unique()),
        image=_one_of(digest or image for digest, image in images),
        network=_network(system, set(rows["network"].unique())),
        tools=sorted({tool for each in requests for tool in each.tools}) if requests else None,
        context=_context(system, tasks),
        repeats=rows.select(pl.max("repeat")).item(),
        submissions=system.submissions or 1,
        feedback=system.feedback or "none",
        split=f"{plural(task_count, 'task')}, with the digest {seen[:12]}",
        tasks=task_count,
        metric="the weighted mean of each task's checks",
        judge=_one_of(grade.judge for grade in grades),
        user=_one_of(rows["user_model"].unique()),
        agentic=system.harness != "model" or any(task.converses for task in tasks),
        generates=system.model is not None,
        reasons=reasoned,
        source_type="evaluation_run",
        dataset=plan.name,
    )


def _context(system: SystemRecord, tasks: Sequence[TaskRecord]) -> str:
    if system.harness == "model" and any(task.converses for task in tasks):
        return "the whole history is sent, so nothing is cut or summarised"
    return _CONTEXT.get(system.harness, _OWN_CONTEXT)


def _look_at(ran: RunTrials) -> tuple[list[TryRecord], list[GradeRecord], bool]:
    """The last tries and the grades of an even sample, and whether its model ever reasoned."""
    tries, grades, reasoned = [], [], False
    for trial in (each.stored for each in ran[:: len(ran) // _MAX_LOOKED_AT + 1]):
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
    if system.harness_digest:
        return f"{system.version or ''} sha256:{system.harness_digest[:12]}".strip()
    if system.source_digest:
        return f"{system.version or ''} sha256:{system.source_digest[:12]}".strip()
    if system.version or system.service:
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
    each = [limits.identity() for limits in dict.fromkeys(task.limits for task in tasks)]
    limits: dict[str, float | str] = {}
    for name in dict.fromkeys(name for own in each for name in own):
        values = sorted({own[name] for own in each if name in own})
        if len(values) == 1 and all(name in own for own in each):
            limits[name] = values[0]
        else:
            limits[name] = f"varies by task, up to {values[-1]:.15g}"
    return limits
