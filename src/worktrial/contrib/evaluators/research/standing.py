"""Assesses what each researcher froze, on fresh trials of every candidate, and compares them."""

from dataclasses import replace
from math import inf

from worktrial.contrib.evaluators.assess import Assessment, assess
from worktrial.contrib.evaluators.format import Audit
from worktrial.contrib.evaluators.frozen import LOOKS, open_evaluator
from worktrial.contrib.evaluators.research.budgets import seconds_used, spend_of
from worktrial.contrib.evaluators.research.holdings import Holdings
from worktrial.contrib.evaluators.research.lab import EpisodeFolder, spent_in
from worktrial.contrib.evaluators.research.live import plan_panel, run_name
from worktrial.contrib.evaluators.session import SystemScore
from worktrial.core.errors import InputError
from worktrial.core.records import Record, Stop
from worktrial.core.text import shown
from worktrial.runner.plan import Plan, Trial
from worktrial.runner.progress import Progress
from worktrial.store.run import RunFolder


class Standing(Record):
    """A researcher's row of `evaluator research --json`."""

    researcher: str
    trial: str
    stop: Stop | None
    seconds: float
    research_usd: float | None
    pilots_usd: float
    scripted: bool  # Its model or a candidate's followed a script.
    problems: list[str]  # What left it unfinished, through no fault of the researcher's.
    evaluator: str | None = None  # The frozen folder.
    tasks: int | None = None
    coverage: float | None = None  # The share of all candidates' tasks that have a score.
    audit: Audit | None = None
    assessment_usd: float | None = None
    usd_per_system: float | None = None
    systems: list[SystemScore] = []  # noqa: RUF012 - pydantic copies it
    assessment: Assessment | None = None


class Comparison(Record):
    run: str
    researchers: list[Standing]
    looks: int  # At sealed data, by every evaluator that this run folder holds.


async def judge_episodes(holdings: Holdings, plan: Plan, progress: Progress) -> Comparison:
    standings = []
    for trial in plan.trials():
        standing = _built(trial, plan.run, holdings)
        if (episode := EpisodeFolder(plan.run.trial(trial.record).path)).is_frozen:
            progress.on_notice(f"Assessing what {standing.researcher} froze.")
            try:
                standing = await _assessed(standing, episode, holdings, progress)
            except InputError as error:  # The other researchers' work still counts.
                problems = [*standing.problems, *error.problems]
                standing = standing.model_copy(update={"problems": problems})
        standings.append(standing)
    ledgers = plan.run.path.glob(f"trials/*/*/evaluator/{LOOKS}")
    looks = sum(len(ledger.read_bytes().splitlines()) for ledger in ledgers)
    return Comparison(run=str(plan.run.path), researchers=sorted(standings, key=_rank), looks=looks)


def _built(trial: Trial, run: RunFolder, holdings: Holdings) -> Standing:
    folder, settings = run.trial(trial.record), holdings.study.settings
    state, spend, seconds = folder.state(None), spend_of([folder]), seconds_used(folder)
    episode = EpisodeFolder(folder.path)
    stop = state.last_try.stop if state.last_try else None
    problems = []
    if not state.sealed:  # The limits of all its tries together end it with no record of their own.
        if (spend.cost_usd or 0) >= settings.budgets.research_usd:
            stop = "cost_limit"
        elif settings.deadline - seconds < 1:
            stop = "time_limit"
        elif not episode.is_frozen:
            fault = state.fault
            problems.append(f"{fault.kind} fault: {fault.message}" if fault else "it did not end.")
    return Standing(
        researcher=trial.record.system,
        trial=trial.record.id,
        stop=stop,
        seconds=round(seconds, 3),
        research_usd=spend.cost_usd,
        pilots_usd=round(spent_in(episode.pilots), 10),
        scripted=spend.scripted,
        problems=problems,
        evaluator=str(episode.evaluator) if episode.is_frozen else None,
    )


async def _assessed(
    standing: Standing, episode: EpisodeFolder, holdings: Holdings, progress: Progress
) -> Standing:
    """From the frozen folder alone: neither the draft nor any pilot's result is used."""
    study, frozen = holdings.study, open_evaluator(episode.evaluator)
    # The permitted tasks are where the study now says, in case both were moved apart.
    own = [path for path in frozen.task_sources() if path.startswith(f"{frozen.path}/")]
    selects = len(own) < len(frozen.task_sources())
    experiment = study.assessing(own + study.task_sources * selects, episode.assessment)
    panel = await plan_panel(
        frozen.evaluator,
        replace(experiment, name=run_name(frozen)),
        progress.on_notice,
        study.private,
    )
    outcome = await panel.sit(progress)
    problems = list(outcome.halted)
    if faults := sum(result.fault is not None for result in outcome.results):
        problems.append(
            f"a fault left {faults:,} of {len(outcome.results):,} trials without a score. "
            f"See: worktrial trials {shown(outcome.run)}"
        )
    costs = [system.cost_usd for system in outcome.systems if system.cost_usd is not None]
    is_known = len(costs) == len(outcome.systems)
    found = {
        "tasks": len(frozen.evaluator.tasks),
        "coverage": sum(system.coverage for system in outcome.systems) / len(outcome.systems),
        "audit": frozen.audit,
        "assessment_usd": round(spent_in(outcome.run), 10),
        "usd_per_system": round(sum(costs) / len(costs), 10) if is_known else None,
        "systems": outcome.systems,
        "scripted": standing.scripted or outcome.scripted,
        "problems": problems,
        "assessment": assess(
            frozen, holdings.results, sessions=outcome.systems, sealed_systems=holdings.sealed_names
        ),
    }
    return standing.model_copy(update=found)


def _rank(standing: Standing) -> tuple[bool, float, float]:
    headline = standing.assessment and standing.assessment.headline
    agreement = headline.evaluator.agreement if headline and headline.evaluator else -1
    cost = inf if standing.usd_per_system is None else standing.usd_per_system
    return standing.evaluator is None, -agreement, cost
