"""`evaluator research`: each researcher's episode, and then the assessment of what it froze."""

import contextlib
import shutil
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from pathlib import Path

from worktrial.contrib.evaluators.measures import FEWEST_MATCHED
from worktrial.contrib.evaluators.research.brief import warn_of_mentions, write_brief
from worktrial.contrib.evaluators.research.budgets import priced, seconds_used
from worktrial.contrib.evaluators.research.command import research_command
from worktrial.contrib.evaluators.research.holdings import Holdings, gather
from worktrial.contrib.evaluators.research.lab import EpisodeFolder, Lab
from worktrial.contrib.evaluators.research.standing import Comparison, judge_episodes
from worktrial.contrib.evaluators.research.study import Request, Study
from worktrial.core.driver import Driver, LeftOut, TrialContext
from worktrial.core.errors import InputError
from worktrial.core.places import scratch_folder
from worktrial.core.sandbox import Sandbox
from worktrial.core.tree import Tree
from worktrial.core.units import plural
from worktrial.gateway.budget import Budget
from worktrial.runner.agent_files import scan_agent_files
from worktrial.runner.plan import Plan, Trial, plan_experiment
from worktrial.runner.progress import Progress
from worktrial.runner.run import Preview, tidy_up
from worktrial.runner.schedule import Scheduler
from worktrial.runner.services import ExtraBridge, Services, obstacles, open_services
from worktrial.runner.systems import real_keys


@dataclass(frozen=True)
class Prepared:
    holdings: Holdings
    plan: Plan  # One trial for each researcher.
    brief: Path
    obstacles: list[str]  # What this machine lacks.


@contextlib.asynccontextmanager
async def prepare(request: Request, notify: Callable[[str], None]) -> AsyncIterator[Prepared]:
    """Checks the whole study. It starts no agent, and writes only to a temporary folder."""
    study = Study.read(request)
    with scratch_folder() as scratch:
        holdings = await gather(study, scratch, notify)
        experiment = study.researching(brief := scratch / "brief")
        keys = real_keys(experiment) | real_keys(study.assessing([], study.out))
        write_brief(holdings, brief, keys, notify)
        hidden = study.sealed_places | {
            p for t in holdings.permitted.values() for p in t.private_paths
        }
        plan = await plan_experiment(experiment, notify, hidden)
        systems = []
        for system, agent in zip(plan.systems, study.settings.researchers, strict=True):
            if agent.files:  # Planning has looked only for the researchers' own keys.
                with experiment.document.blaming(system.place):
                    files = scan_agent_files(study.locate(agent.files), hidden, keys)
                # Such as the saved output of an earlier study, which has every sealed score.
                warn_of_mentions(holdings, files, Path(agent.files), notify)
            bridges = (*system.record.bridges, "research")
            systems.append(
                replace(system, record=system.record.model_copy(update={"bridges": bridges}))
            )
        # The run's record points to the copy that outlasts this command.
        kept = study.out / "briefs" / plan.tasks[0].seen_digest[:12]
        plan = replace(plan, systems=systems, tasks=[replace(plan.tasks[0], path=kept)])
        if (count := len(holdings.names)) < FEWEST_MATCHED:
            notify(
                f"With {plural(count, 'candidate')}, no evaluator can be assessed: "
                f"that takes {FEWEST_MATCHED}."
            )
        lacking = [*await obstacles(Preview.of(plan).needs), *holdings.obstacles]
        yield Prepared(holdings, plan, brief, list(dict.fromkeys(lacking)))


async def run_study(request: Request, progress: Progress) -> Comparison:
    async with prepare(request, progress.on_notice) as prepared:
        plan = prepared.plan
        if prepared.obstacles:
            raise InputError(*prepared.obstacles)
        with plan.run.writing():
            progress.run = plan.run.path
            await _research(prepared, progress)
            # Only now does any sealed system run, so no researcher can meet a trace of one.
            return await judge_episodes(prepared.holdings, plan, progress)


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
    from worktrial.contrib.evaluators.research.tools import Tools  # The MCP SDK is slow to import.

    run, settings, progress = prepared.plan.run, prepared.holdings.study.settings, services.progress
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
    lab = Lab(prepared.holdings, episode, lambda news: progress.on_notice(f"{name} {news}"))
    tools = Tools(lab, progress.budget, seconds)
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
