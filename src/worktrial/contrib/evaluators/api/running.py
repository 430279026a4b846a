"""`run` and `research`, which may start agents."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack, overload

from worktrial.contrib.evaluators import commands
from worktrial.contrib.evaluators.api.making import opened
from worktrial.contrib.evaluators.api.results import (
    PanelPlan,
    Scores,
    Study,
    StudyPlan,
    scores_result,
)
from worktrial.contrib.evaluators.cli.printing_live import (
    present_panel,
    present_prepared,
    print_study,
)
from worktrial.contrib.evaluators.frozen import Frozen
from worktrial.contrib.evaluators.research import episodes, live, plans
from worktrial.contrib.evaluators.research.study import Request
from worktrial.plugins.api import (
    Agents,
    Experiment,
    FilePath,
    Names,
    ReadingOptions,
    Sources,
    Tasks,
    attend,
    check_count,
    counted_trials,
    inform,
    number_of,
    on_disk,
    optional_path,
    optional_text,
    path_of,
    printed,
    reading_of,
    refuse_unknown,
    run_options,
    say_instead,
    several,
    sources_of,
    spelled_out,
    wait,
    warn,
)
from worktrial.plugins.cli import checked_threshold
from worktrial.plugins.runs import RunOptions

_LIVE = ("tasks", "sandbox", "concurrency", "out", "judge", "task_data")


class RunKeys(ReadingOptions, total=False):
    replay: Sources | None  # Recorded results, in place of agents.
    agents: Agents | None
    only_agents: Names | None
    tasks: Tasks | None
    system_usd: float | None
    sandbox: str | None
    concurrency: int | None
    out: FilePath | None
    judge: str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]] | None
    task_data: FilePath | None
    fail_under: float | None
    progress: bool | None


@overload
def run(
    folder: FilePath,
    experiment: Experiment | None = None,
    *,
    dry_run: Literal[False] = False,
    **keys: Unpack[RunKeys],
) -> Scores: ...
@overload
def run(
    folder: FilePath,
    experiment: Experiment | None = None,
    *,
    dry_run: Literal[True],
    **keys: Unpack[RunKeys],
) -> PanelPlan: ...
@spelled_out
def run(
    folder: FilePath,
    experiment: Experiment | None = None,
    *,
    dry_run: bool = False,
    **keys: Unpack[RunKeys],
) -> Scores | PanelPlan:
    """Predict systems' scores from the few tasks that it asks, of `agents` or of a `replay`.

    A low score raises nothing: see `Scores.passed`. With live agents, the same call resumes.
    """
    refuse_unknown(keys, RunKeys.__annotations__)
    given: dict[str, Any] = dict(keys)
    replay, fail_under = given.get("replay"), number_of(given.get("fail_under"), "fail_under")
    checked_threshold(fail_under)
    flags = {key: given.get(key) for key in (*_LIVE, "system_usd")} | {"dry_run": dry_run or None}
    has_agents = experiment is not None or given.get("agents") is not None
    commands.check_live_or_replay(replay is not None, has_agents, flags)
    frozen = commands.with_budget(opened(folder), number_of(given.get("system_usd"), "system_usd"))
    if replay is not None:
        reading = {key: given[key] for key in ReadingOptions.__annotations__ if key in given}
        trials = counted_trials(sources_of(replay), reading)
        scores = commands.replayed(frozen, trials, several(given.get("only_agents")))
        return scores_result(scores, commands.below_threshold(scores.systems, fail_under))

    options = run_options(experiment, {k: given.get(k) for k in (*_LIVE, "agents", "only_agents")})
    if given.get("tasks") is not None:  # As the flag, which overrides where the evaluator looks.
        options = replace(options, tasks=options.keys["tasks"])
    if dry_run:
        return wait(lambda: _planned(frozen, options))
    return _measured(frozen, options, fail_under, given.get("progress"))


async def _planned(frozen: Frozen, options: RunOptions) -> PanelPlan:

    panel = await live.panel_for(frozen, options, inform)
    planned = await panel.preview()
    text = printed(lambda: present_panel(frozen, panel, planned, as_json=False))
    return PanelPlan._of(plans.PanelPlan.of(frozen, planned), partial(say_instead, text))


def _measured(
    frozen: Frozen, options: RunOptions, fail_under: float | None, shows: bool | None
) -> Scores:

    outcome = attend(partial(live.measure, frozen, options), shows)
    failures = commands.below_threshold(outcome.systems, fail_under)
    if outcome.missing:
        failures += outcome.halted or ["Some trials are missing. The same call retries them."]
    return scores_result(live.scores_of_outcome(frozen, outcome), failures, outcome.run)


class ResearchKeys(ReadingOptions, total=False):
    results: Sources | None  # In place of the file's `references`.
    out: FilePath | None
    sandbox: str | None
    concurrency: int | None
    task_data: FilePath | None
    progress: bool | None


@overload
def research(
    study: FilePath, *, dry_run: Literal[False] = False, **keys: Unpack[ResearchKeys]
) -> Study: ...
@overload
def research(
    study: FilePath, *, dry_run: Literal[True], **keys: Unpack[ResearchKeys]
) -> StudyPlan: ...
@spelled_out
def research(
    study: FilePath, *, dry_run: bool = False, **keys: Unpack[ResearchKeys]
) -> Study | StudyPlan:
    """Have agents build evaluators, and assess what they freeze. The same call resumes."""

    refuse_unknown(keys, ResearchKeys.__annotations__)
    check_count("concurrency", keys.get("concurrency"))
    options = RunOptions(
        path_of(study, "study"),
        out=optional_path(keys.get("out"), "out"),
        sandbox=keys.get("sandbox"),
        concurrency=keys.get("concurrency"),
        task_data=optional_text(keys.get("task_data"), "task_data"),
    )
    results = keys.get("results")
    reading = reading_of({k: v for k, v in keys.items() if k in ReadingOptions.__annotations__})
    request = Request(options, [] if results is None else on_disk(results, "research"), reading)
    if dry_run:
        return wait(lambda: _planned_study(request))
    found = attend(partial(episodes.run_study, request), keys.get("progress"))
    for each in found.researchers:
        for problem in each.problems:
            warn(f"{each.researcher}: {problem}")
    return Study._of(found, print_study)


async def _planned_study(request: Request) -> StudyPlan:

    async with episodes.prepare(request, inform) as prepared:
        text = printed(lambda: present_prepared(prepared, as_json=False))
        return StudyPlan._of(plans.StudyPlan.of(prepared), partial(say_instead, text))
