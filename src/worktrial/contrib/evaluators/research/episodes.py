"""`evaluator research`: each researcher's episode, and then the assessment of what it froze."""

import contextlib
import shutil
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path

from worktrial.contrib.evaluators.assess import Assessment, assess
from worktrial.contrib.evaluators.format import Audit
from worktrial.contrib.evaluators.frozen import LOOKS, open_evaluator
from worktrial.contrib.evaluators.measures import FEWEST_MATCHED
from worktrial.contrib.evaluators.research.brief import warn_of_mentions, write_brief
from worktrial.contrib.evaluators.research.inputs import StudyInputs, gather
from worktrial.contrib.evaluators.research.live import plan_panel, run_name
from worktrial.contrib.evaluators.research.panel import priced, seconds_used, spend_of, spent_in
from worktrial.contrib.evaluators.research.study import Request, Study
from worktrial.contrib.evaluators.research.workspace import EpisodeFolder, Workspace
from worktrial.contrib.evaluators.session import SystemScore
from worktrial.plugins import Driver, InputError, Sandbox, Tree, TrialContext
from worktrial.plugins.host import scratch_folder
from worktrial.plugins.records import Record, RunFolder, Stop
from worktrial.plugins.runs import (
    Budget,
    ExtraBridge,
    Plan,
    Preview,
    Progress,
    Scheduler,
    Services,
    Trial,
    obstacles,
    open_services,
    plan_experiment,
    real_keys,
    scan_agent_files,
    tidy_up,
)
from worktrial.plugins.tasks import LeftOut
from worktrial.plugins.text import plural, shown


class ResearcherResult(Record):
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


class StudyResult(Record):
    run: str
    researchers: list[ResearcherResult]
    looks: int  # At sealed data, by every evaluator that this run folder holds.


@dataclass(frozen=True)
class Prepared:
    inputs: StudyInputs
    plan: Plan  # One trial for each researcher.
    brief: Path
    obstacles: list[str]  # What this machine lacks.


@contextlib.asynccontextmanager
async def prepare(request: Request, notify: Callable[[str], None]) -> AsyncIterator[Prepared]:
    """Checks the whole study. It starts no agent, and writes only to a temporary folder."""
    study = Study.read(request)
    with scratch_folder() as scratch:
        inputs = await gather(study, scratch, notify)
        experiment = study.researching(brief := scratch / "brief")
        keys = real_keys(experiment) | real_keys(study.assessing([], study.out))
        write_brief(inputs, brief, keys, notify)
        hidden = study.sealed_places | {
            p for t in inputs.permitted.values() for p in t.private_paths
        }
        plan = await plan_experiment(experiment, notify, hidden)
        systems = []
        for system, agent in zip(plan.systems, study.settings.researchers, strict=True):
            if agent.files:  # Planning has looked only for the researchers' own keys.
                with experiment.document.blaming(system.place):
                    files = scan_agent_files(study.locate(agent.files), hidden, keys)
                # Such as the saved output of an earlier study, which has every sealed score.
                warn_of_mentions(inputs, files, Path(agent.files), notify)
            bridges = (*system.record.bridges, "research")
            systems.append(
                replace(system, record=system.record.model_copy(update={"bridges": bridges}))
            )
        # The run's record points to the copy that outlasts this command.
        kept = study.out / "briefs" / plan.tasks[0].seen_digest[:12]
        plan = replace(plan, systems=systems, tasks=[replace(plan.tasks[0], path=kept)])
        if (count := len(inputs.names)) < FEWEST_MATCHED:
            notify(
                f"With {plural(count, 'candidate')}, no evaluator can be assessed: "
                f"that takes {FEWEST_MATCHED}."
            )
        lacking = [*await obstacles(Preview.of(plan).needs), *inputs.obstacles]
        yield Prepared(inputs, plan, brief, list(dict.fromkeys(lacking)))


async def run_study(request: Request, progress: Progress) -> StudyResult:
    async with prepare(request, progress.on_notice) as prepared:
        plan = prepared.plan
        if prepared.obstacles:
            raise InputError(*prepared.obstacles)
        with plan.run.writing():
            progress.run = plan.run.path
            await _research(prepared, progress)
            # Only now does any sealed system run, so no researcher can meet a trace of one.
            return await _assess_all(prepared.inputs, plan, progress)


async def _research(prepared: Prepared, progress: Progress) -> None:
    plan, run = prepared.plan, prepared.plan.run
    preview = Preview.of(plan)
    for notice in preview.notices():
        progress.on_notice(notice)
    await tidy_up(preview, progress)
    shutil.copytree(prepared.brief, plan.tasks[0].path, dirs_exist_ok=True)
    run.add_plan(preview.record)
    # One that froze is done, even if it was interrupted before it could end.
    to_run = [t for t in preview.to_run if not EpisodeFolder(run.trial(t.record).path).is_frozen]
    if work := [*preview.to_grade, *to_run]:
        async with open_services(preview.needs, progress, retries=0) as services:
            progress.begin(len(preview.trials), len(preview.trials) - len(work))
            for trial in work:  # One at a time, so that none loses time to another's pilots.
                await _episode(trial, prepared, services)


async def _episode(trial: Trial, prepared: Prepared, services: Services) -> None:
    """A try that follows an interruption gets what the earlier ones left of the money and time."""
    # The MCP SDK is slow to import.
    from worktrial.contrib.evaluators.research.tools import Tools, research_command

    run, settings, progress = prepared.plan.run, prepared.inputs.study.settings, services.progress
    folder, name = run.trial(trial.record), trial.record.system
    episode = EpisodeFolder(folder.path)
    progress.budget = Budget(settings.budgets.research_usd, priced([folder]))
    seconds = settings.deadline
    if folder.tries() and not folder.state(None).sealed:
        if progress.budget.is_spent or (seconds := int(seconds - seconds_used(folder))) <= 0:
            return
        task = trial.task
        if draft := episode.latest_draft():
            told = f"{task.instruction}\n\nYou were interrupted. Your last draft is in output/."
            task = replace(task, instruction=told, driver=_WithDraft(task.driver, Tree.scan(draft)))
        trial = replace(trial, task=task, limits=trial.limits.model_copy(update={"time": seconds}))
    workspace = Workspace(
        prepared.inputs, episode, lambda news: progress.on_notice(f"{name} {news}")
    )
    tools = Tools(workspace, progress.budget, seconds)
    bridges = {"research": ExtraBridge(tools.open, research_command)}
    await Scheduler(run, replace(services, extra_bridges=bridges)).complete([trial], 1)
    if tools.breakdown:
        raise tools.breakdown


@dataclass(frozen=True)
class _WithDraft:
    inner: Driver
    draft: Tree

    @property
    def size(self) -> int:
        return self.inner.size + self.draft.size

    async def stage(self, sandbox: Sandbox, log: Path) -> str:
        cwd = await self.inner.stage(sandbox, log)
        await sandbox.files.upload(self.draft, f"{cwd}/output")
        return cwd

    async def drive(self, context: TrialContext) -> LeftOut:
        return await self.inner.drive(context)


async def _assess_all(inputs: StudyInputs, plan: Plan, progress: Progress) -> StudyResult:
    results = []
    for trial in plan.trials():
        result = _built(trial, plan.run, inputs)
        if (episode := EpisodeFolder(plan.run.trial(trial.record).path)).is_frozen:
            progress.on_notice(f"Assessing what {result.researcher} froze.")
            try:
                result = await _assessed(result, episode, inputs, progress)
            except InputError as error:  # The other researchers' work still counts.
                problems = [*result.problems, *error.problems]
                result = result.model_copy(update={"problems": problems})
        results.append(result)
    ledgers = plan.run.path.glob(f"trials/*/*/evaluator/{LOOKS}")
    looks = sum(len(ledger.read_bytes().splitlines()) for ledger in ledgers)
    return StudyResult(run=str(plan.run.path), researchers=sorted(results, key=_rank), looks=looks)


def _built(trial: Trial, run: RunFolder, inputs: StudyInputs) -> ResearcherResult:
    folder, settings = run.trial(trial.record), inputs.study.settings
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
    return ResearcherResult(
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
    result: ResearcherResult, episode: EpisodeFolder, inputs: StudyInputs, progress: Progress
) -> ResearcherResult:
    """From the frozen folder alone: neither the draft nor any pilot's result is used."""
    study, frozen = inputs.study, open_evaluator(episode.evaluator)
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
    outcome = await panel.run(progress)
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
        "scripted": result.scripted or outcome.scripted,
        "problems": problems,
        "assessment": assess(
            frozen, inputs.results, sessions=outcome.systems, sealed_systems=inputs.sealed_names
        ),
    }
    return result.model_copy(update=found)


def _rank(result: ResearcherResult) -> tuple[bool, float, float]:
    headline = result.assessment and result.assessment.headline
    agreement = headline.evaluator.agreement if headline and headline.evaluator else -1
    cost = inf if result.usd_per_system is None else result.usd_per_system
    return result.evaluator is None, -agreement, cost
