"""`run`: plan an experiment, and do whatever of it is not yet done."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import polars as pl

from worktrial.core.errors import InputError, first_few
from worktrial.core.places import is_run_folder, remove_abandoned_scratch
from worktrial.core.plan import PlanRecord
from worktrial.core.records import Spend
from worktrial.core.stopping import EarlyStop
from worktrial.core.text import shown
from worktrial.core.units import plural
from worktrial.reports.robustness import left_out_in_words
from worktrial.results.index import index_under
from worktrial.results.run_trials import RunTrials
from worktrial.runner.changes import displacement
from worktrial.runner.disturbing.plan import disturbed_trials, with_disturbances
from worktrial.runner.disturbing.preparing import prepare
from worktrial.runner.estimate import Estimate, estimate_of
from worktrial.runner.experiment import RunOptions
from worktrial.runner.machine import backends_used, remove_orphans
from worktrial.runner.measurements import of_earlier_measurements
from worktrial.runner.open_files import make_room_for
from worktrial.runner.order import in_order_of
from worktrial.runner.plan import Plan, Trial, make_plan
from worktrial.runner.progress import Progress
from worktrial.runner.resuming import Stored
from worktrial.runner.schedule import Scheduler
from worktrial.runner.services import Needs, obstacles, open_services
from worktrial.runner.stopping import Stopping
from worktrial.store.run import PlannedRun

NOT_ISOLATED = (
    "The process sandbox has no isolation: agents can read and change all that you can, "
    "references and keys included. The results will say so."
)


@dataclass(frozen=True)
class Outcome:
    run: Path
    trials: RunTrials
    halted: str | None = None
    stops: Sequence[EarlyStop] = ()
    plan: PlanRecord | None = None  # It has the disturbed trials, which `trials` does not.


@dataclass(frozen=True)
class Preview:
    """A plan, set against what its run folder already holds."""

    plan: Plan
    record: PlanRecord
    trials: list[Trial]
    to_run: list[Trial]
    to_grade: list[Trial]
    done: int
    spend: Spend
    known_usd: float  # One unknown cost leaves `spend` without a total.
    displacement: str | None
    on_other_machines: PlanRecord | None  # The plan before this one, if that ran elsewhere.
    stopping: Stopping
    disturbed: list[Trial]  # They are not in `trials`, but count in all the rest.
    stored: Stored

    @classmethod
    def of(cls, plan: Plan) -> "Preview":
        trials = plan.trials()
        previous, keeps_states = plan.run.plan(), plan.experiment.settings.stop_when is not None
        record = plan.record(trials, previous)
        disturbed = disturbed_trials(plan.disturbances, trials)
        record = with_disturbances(record, previous, plan.disturbances, trials, disturbed)
        plan.run.use_prices_of(record)
        displaced = displacement(previous, record, plan.run.stored_ids())
        moved = previous if previous and previous.machines != record.machines else None
        del previous  # This and the trials' states are most of what a large run would hold.
        unsealed: set[str] = set()
        to_grade: list[Trial] = []
        stored, states, known_usd, is_priced = Stored(plan.run, record), {}, 0.0, True
        for trial in (*trials, *disturbed):
            state = stored.reached(trial.record, trial.task)
            if not state.sealed:
                unsealed.add(trial.record.id)
            elif not state.is_graded:
                to_grade.append(trial)
            if keeps_states:
                states[trial.record.id] = state
            known_usd += state.cost_usd or 0.0
            is_priced &= state.cost_usd is not None
        done = len(trials) + len(disturbed) - len(unsealed) - len(to_grade)
        # A round's order depends on all its trials, and not only on those that are left.
        ordered = in_order_of(record, trials) if unsealed or keeps_states else []
        stopping = Stopping(plan, ordered, states)
        ordered += in_order_of(
            record, disturbed
        )  # Last, so that a budget goes to the scores first.
        # A changed grader must reach the systems that a filter leaves out, or they lose scores.
        tasks, chosen = {task.key: task for task in plan.tasks}, {t.record.id for t in trials}
        chosen |= {trial.record.id for trial in disturbed}
        for other in record.all_trials:
            if other.id not in chosen and (task := tasks.get(other.task_key)):
                state = stored.reached(other, task)
                if state.sealed and not state.has_grade:
                    made_by = next(s for s in record.systems if s.name == other.system)
                    limits, placement = plan.limits_of(task), plan.placements[task.key]
                    to_grade.append(Trial(other, task, limits, placement, None, made_by))
        return cls(
            plan,
            record,
            trials,
            to_run=[t for t in ordered if t.record.id in unsealed and not stopping.skips(t)],
            to_grade=in_order_of(record, to_grade),
            done=done,
            spend=Spend(cost_usd=known_usd if is_priced else None),
            known_usd=known_usd,
            displacement=displaced,
            on_other_machines=moved,
            stopping=stopping,
            disturbed=disturbed,
            stored=stored,
        )

    @property
    def needs(self) -> Needs:
        plan, waiting = self.plan, {t.disturbance for t in self.to_run if not t.is_ready}
        writers = [d.writer for d in plan.disturbances if d.writer and d.settings.name in waiting]
        controls = plan.experiment.settings.judge_controls
        return Needs(
            self.to_run, self.to_grade, plan.judges, plan.user, writers, plan.run, controls
        )

    @cached_property
    def estimate(self) -> Estimate:
        """It reads other run folders, so only a dry run asks for it."""
        trials, settings = [trial.record for trial in self.to_run], self.plan.experiment.settings
        return estimate_of(self.plan.run, self.record, trials, settings.concurrency)

    @property
    def unmetered(self) -> list[str]:
        """The systems with trials to run that could reach a model past the gateway."""
        trials = (trial.record for trial in self.to_run)
        return sorted({t.system for t in trials if self.plan.run.may_bypass_gateway(t)})

    def notices(self) -> list[str]:
        notices = [] if self.record.isolated else [NOT_ISOLATED]
        notices += [
            f"No task's id matches '{pattern}', so that sends none to the {backend.name} sandbox."
            for backend in self.plan.backends.all
            for pattern in backend.tasks
            if not any(fnmatchcase(task_id, pattern) for task_id in self.plan.task_ids)
        ]
        if any("desktop" in task.environment.needs for task in self.plan.tasks):
            notices += [
                f"{system.name} has no MCP, so it gets no desktop tools and sees no screenshots."
                for system in self.plan.systems
                if not system.harness.traits.speaks_mcp
            ]
        if any(task.environment.tool_servers for task in self.plan.tasks):
            notices += [
                f"{system.name} has no MCP, so it gets none of the tasks' own tools."
                for system in self.plan.systems
                if not system.harness.traits.speaks_mcp
            ]
        if self.plan.experiment.settings.budget_usd and (names := self.unmetered):
            counted = "calls through the gateway"
            if any(system.service for system in self.record.systems):
                counted += ", and what a service reports"
            notices.append(
                f"budget_usd counts only {counted}, and {first_few(names)} may "
                "call a model directly."
            )
        for one in self.record.disturbances:
            notices += left_out_in_words(one.name, one.left_out)
        return notices + ([self.displacement] if self.displacement else []) + self.stopping.notices


async def preview_experiment(options: RunOptions) -> tuple[Preview, list[str]]:
    """The plan, and what would keep it from starting on this machine."""
    preview = Preview.of(await make_plan(options))
    return preview, await obstacles(preview.needs)


async def run_experiment(options: RunOptions, progress: Progress) -> Outcome:
    return await run_plan(await make_plan(options, progress.on_notice), progress)


async def run_plan(plan: Plan, progress: Progress) -> Outcome:
    run, settings = plan.run, plan.experiment.settings
    halted = None
    async with contextlib.AsyncExitStack() as stack:
        # A new folder is made only once nothing can refuse the run any more.
        if resuming := is_run_folder(run.path):
            stack.enter_context(run.writing())
        preview = Preview.of(plan)
        if waiting := [trial for trial in preview.to_run if not trial.is_ready]:
            if problems := await obstacles(preview.needs):
                raise InputError(*problems)
            if not resuming:
                stack.enter_context(run.writing())
                resuming = True
            _count_spending(preview, progress)
            await prepare(plan, waiting, progress)
            preview = Preview.of(plan)
        work = preview.to_grade + [trial for trial in preview.to_run if trial.is_ready]
        for notice in preview.notices():
            progress.on_notice(notice)
        await tidy_up(preview, progress)
        if work:
            make_room_for(min(settings.concurrency, len(work)))
            opening = open_services(preview.needs, progress, settings.retries)
            services = await stack.enter_async_context(opening)
            services.keep = plan.experiment.options.keep
        if not resuming:
            stack.enter_context(run.writing())
        run.add_plan(preview.record)
        run.notes.queue(trial.record.id for trial in work)
        preview.stopping.save()
        _begin(preview, progress)
        if work:
            scheduler = Scheduler(run, services, preview.stopping)
            # A stop may rest on the new grades, so no agent starts before they are in.
            for batch in (preview.to_grade, preview.to_run) if settings.stop_when else (work,):
                await scheduler.complete(batch, settings.concurrency)
            halted = scheduler.halted
        if unmet := preview.stopping.unmet():
            progress.on_notice(f"stop_when was not met for {first_few(unmet, 10)}.")
        is_chosen = pl.col("trial").is_in([trial.record.id for trial in preview.trials])
        trials = index_under(PlannedRun(run, preview.record)).trials.where(is_chosen)
        return Outcome(run.path, trials, halted, preview.stopping.stops, preview.record)


async def tidy_up(preview: Preview, progress: Progress) -> None:
    """Also before a new run: one that was killed while it got ready has left no folder."""
    remove_abandoned_scratch()
    plan, notify = preview.plan, progress.on_notice
    used = [
        backend
        for placed in plan.placements.values()
        for backend in (placed.backend, placed.grader)
    ]
    backends = list(dict.fromkeys(used))
    if earlier := preview.on_other_machines:
        backends += backends_used(plan.run, [earlier], notify, notify)
    # If a new run's sandbox is out of order, it is about to be told so in better words.
    is_new = not is_run_folder(plan.run.path)
    if left := await remove_orphans(backends, (lambda _: None) if is_new else notify):
        notify(f"Removed what a killed run left: {first_few(left)}.")


def _count_spending(preview: Preview, progress: Progress) -> None:
    run, limit = preview.plan.run, preview.plan.experiment.settings.budget_usd
    if limit is None:
        spent = preview.known_usd + preview.stored.spent(on_agents=False)
    else:  # The budget is the folder's: displaced trials cost money too.
        is_measured = any(system.is_opaque for system in preview.record.systems)
        ended = of_earlier_measurements(run, preview.record) if is_measured else ()
        spent = preview.stored.spent(on_agents=True, but=ended)
    others = (run.paraphrasing(), run.trying_judges())
    progress.budget.limit_usd = limit
    progress.budget.spent_usd = spent + sum(spend.cost_usd or 0.0 for spend in others)


def _begin(preview: Preview, progress: Progress) -> None:
    run = preview.plan.run
    _count_spending(preview, progress)
    progress.has_unpriced |= preview.spend.cost_usd is None
    progress.run = run.path
    to_run, to_grade = len(preview.to_run), len(preview.to_grade)
    progress.begin(total := preview.done + to_run + to_grade, preview.done)
    counts = {"already graded": progress.done, "to grade": to_grade, "to run": to_run}
    parts = ", ".join(f"{count:,} {words}" for words, count in counts.items() if count)
    progress.on_notice(f"{plural(total, 'trial')} in {shown(run.path)}: {parts}.")
