"""`run --baseline`: run an experiment, gate it, and if asked add repeats until that is settled."""

from collections.abc import Container
from dataclasses import dataclass, replace

import polars as pl

from worktrial.core.errors import InputError
from worktrial.core.places import is_run_folder
from worktrial.core.plan import PlanRecord
from worktrial.core.text import shown
from worktrial.core.units import format_usd, plural
from worktrial.reports.gate import (
    GateOptions,
    GateReport,
    check_gate_files,
    gate_of,
    write_gate_files,
)
from worktrial.reports.gate.files import NotSaved
from worktrial.reports.gate.options import MAX_REPEATS
from worktrial.reports.gate.sides import digests_of, trials_of
from worktrial.reports.gate.verdicts import paired
from worktrial.results.baseline import DIGESTS
from worktrial.results.index import index_of
from worktrial.results.run_trials import RunTrials, joined
from worktrial.results.sources import Loaded
from worktrial.runner.experiment import RunOptions
from worktrial.runner.plan import Plan, make_plan, plan_experiment
from worktrial.runner.progress import Progress
from worktrial.runner.run import Outcome, run_plan
from worktrial.stats.gate import looks_up_to
from worktrial.store.falls import fallen, record_falls
from worktrial.store.looks import Looks, looks_at, record_looks
from worktrial.store.results import StoredTrial, results_of
from worktrial.store.run import RunFolder


@dataclass(frozen=True)
class Gated:
    outcome: Outcome
    report: GateReport | None  # None without a baseline.
    refused_to_save: bool = False  # A baseline was asked for, and trials are missing.


async def run_gated(
    options: RunOptions, progress: Progress, baseline: Loaded | None, gate: GateOptions
) -> Gated:
    """It also writes the files that `gate` names. With no baseline, it can only save one."""
    plan = await make_plan(options, progress.on_notice)
    baseline = checked_gate(plan, baseline, gate, progress)
    looks = _looks(plan, gate)
    for repeats in looks[looks.index(_reached(plan, looks)) :]:
        plan = await _with_repeats(plan, repeats)
        outcome = await run_plan(plan, progress)
        if len(looks) > 1:
            with plan.run.writing():
                record_looks(plan.run, Looks(systems=_digests(plan), repeats=looks))
        is_ours = pl.col("system").is_in([system.name for system in plan.systems])
        current = _loaded(index_of(plan.run.path).trials.where(is_ours))
        report = gate_of(current, baseline, gate) if baseline else None
        if outcome.halted or not (report and gate.until_settled and _could_settle(report)):
            break
        if halted := _why_not_go_on(current, looks, repeats, progress):
            outcome = replace(outcome, halted=halted)
            break
    worse = {each.system for each in report.systems if each.verdict == "worse"} if report else ()
    record_falls(plan.run, (each.record.digest for each in plan.systems if each.name in worse))
    gated = Gated(outcome, report)
    try:
        notice = write_gate_files(current, report, gate)
    except NotSaved as refusal:
        notice, gated = str(refusal), replace(gated, refused_to_save=True)
    if notice:
        progress.on_notice(notice)
    return gated


def checked_gate(
    plan: Plan, baseline: Loaded | None, gate: GateOptions, progress: Progress
) -> Loaded | None:
    """Refuses, before anything is spent, what could not be gated. Returns the baseline to use."""
    check_gate_files(gate)
    _looks(plan, gate)
    if plan.experiment.settings.stop_when:
        problem = "skips trials, and a gate or a baseline needs them all. Leave it out."
        raise InputError(plan.experiment.document.problem(("stop_when",), problem))
    if baseline is None:
        gate.refuse_without_baseline()
        return None
    record = plan.record(plan.trials(), plan.run.plan())
    if earlier := _before_this_run(plan, record, baseline):
        progress.on_notice(
            f"The latest results in {shown(plan.run.path)} are unfinished, failed a gate or are "
            "this run's own, so the baseline is the last good run before them."
        )
        baseline = earlier
    planned = _planned(record, {system.name for system in plan.systems})
    pairs = paired(planned, trials_of(baseline, "baseline"), gate).values()
    if gate.until_settled and any(pair.baseline.height == len(pair.tasks) for pair in pairs):
        progress.on_notice(
            "The baseline has one trial of each task, so unless results are steady, going on will "
            "settle little. A baseline that is saved with --repeats 5 does better."
        )
    return baseline


def _planned(record: PlanRecord, systems: Container[str]) -> pl.DataFrame:
    """One row for each system on each task, with the columns by which they are paired."""
    rows = [
        (system.name, system.harness, task.id, task.variant, benchmark, *digests_of(record, task))
        for system in record.systems
        if system.name in systems
        for task in record.tasks
        for benchmark in [str(task.labels.get("benchmark", "")) or None]
    ]
    columns = ("system", "harness", "task", "variant", "benchmark", *DIGESTS)
    return pl.DataFrame(rows, schema=dict.fromkeys(columns, pl.String), orient="row")


def _before_this_run(plan: Plan, record: PlanRecord, baseline: Loaded) -> Loaded | None:
    """If the baseline is the run's own folder, a job that is tried again must not meet itself."""
    own = baseline.from_runs
    is_own = [run.path for run in own.runs] == [plan.run.path]
    if baseline.is_held or not is_own or len(own) < baseline.frame.height:
        return None
    unfit = {system.digest for system in record.systems} | fallen(plan.run)
    names = own.rows["system"].unique(maintain_order=True)
    latest = {name: own.where(pl.col("system") == name) for name in names}
    trials = joined(
        _last_fit(plan.run, name if len(names) > 1 else None, unfit) or its
        for name, its in latest.items()
    )
    is_same = trials.rows["trial"].equals(joined(latest.values()).rows["trial"])
    return None if is_same else _loaded(trials)


def _last_fit(folder: RunFolder, name: str | None, unfit: Container[str]) -> RunTrials | None:
    """The latest trials of the system `name`. A folder's only system may have had another name."""
    for earlier in folder.all_plans(latest_first=True):
        for system in earlier.systems:
            is_it = system.name == name or (name is None and len(earlier.systems) == 1)
            if is_it and system.digest not in unfit:
                (run := RunFolder(folder.path)).use_prices_of(earlier)
                if _was_measured(trials := _trials_of(run, earlier, system.name)):
                    return trials
    return None


def _was_measured(trials: RunTrials) -> bool:
    """It was not interrupted, and faults took less than half of it."""
    rows = trials.rows
    return "pending" not in rows["status"] and 2 * rows["score"].count() > rows.height


def _trials_of(run: RunFolder, plan: PlanRecord, system: str) -> RunTrials:
    records = [trial for trial in plan.trials if trial.system == system]
    pairs = zip(records, results_of(run, plan, records), strict=True)
    return RunTrials.of(StoredTrial(run, plan, *pair) for pair in pairs)


def _loaded(trials: RunTrials) -> Loaded:
    return Loaded(trials.frame(), [], trials)


def _digests(plan: Plan) -> list[str]:
    return [system.record.digest for system in plan.systems]


def _looks(plan: Plan, gate: GateOptions) -> list[int]:
    """They are fixed beforehand, since the risk of a false alarm is shared out among them."""
    first = plan.experiment.settings.repeats
    if not gate.until_settled:
        return [first]
    cap = gate.max_repeats or min(max(4 * first, 8), MAX_REPEATS)
    if cap < first:
        raise InputError(f"--max-repeats {cap}: is below the {first} that the run starts with.")
    looks = looks_up_to(first, cap)
    for earlier in filter(None, (looks_at(plan.run, digest) for digest in _digests(plan))):
        if earlier != looks and any(t.record.id in plan.run.stored_ids() for t in plan.trials()):
            raise InputError(
                f"{shown(plan.run.path)}: went on from {plural(earlier[0], 'repeat')} with a cap "
                f"of {earlier[-1]}, and more looks at those trials would raise false alarms. Give "
                f"--repeats {earlier[0]} --max-repeats {earlier[-1]}, or --out another folder."
            )
    return looks


def _reached(plan: Plan, looks: list[int]) -> int:
    """The round at which to resume."""
    if len(looks) == 1 or not is_run_folder(plan.run.path) or not (last := plan.run.plan()):
        return looks[0]
    ours = {trial.record.id for trial in plan.trials()}
    if not ours <= {trial.id for trial in last.trials}:
        return looks[0]
    repeats = max(trial.repeat for trial in last.trials)
    return repeats if repeats in looks else looks[0]


async def _with_repeats(plan: Plan, repeats: int) -> Plan:
    """The systems stay the very same, since a service that is planned anew is measured anew."""
    settings = plan.experiment.settings
    if repeats == settings.repeats:
        return plan
    experiment = replace(plan.experiment, settings=settings.model_copy(update={"repeats": repeats}))
    if not any(task.draw.repeat for task in plan.tasks):
        return replace(plan, experiment=experiment)
    drawn = await plan_experiment(experiment, lambda _: None)  # Each repeat has data of its own.
    return replace(drawn, systems=plan.systems, all_systems=plan.all_systems)


def _could_settle(report: GateReport) -> bool:
    """More repeats make up for nothing that is missing."""
    changes = [change for system in report.systems for change in system.measures]
    return report.verdict == "undecided" and not any(change.unknown for change in changes)


def _why_not_go_on(
    current: Loaded, looks: list[int], repeats: int, progress: Progress
) -> str | None:
    """A round that the budget cut short could settle nothing, so it is not begun."""
    if repeats == looks[-1]:
        progress.on_notice(f"Still undecided at the cap of {plural(repeats, 'repeat')}.")
        return None
    following, budget = looks[looks.index(repeats) + 1], progress.budget
    costs = pl.sum_horizontal("cost_usd", "judge_cost_usd", "user_cost_usd")
    spent = current.frame.select(costs.sum()).item()
    needed = spent / repeats * (following - repeats)
    if budget.limit_usd is not None and budget.spent_usd + needed > budget.limit_usd + 1e-9:
        return (
            f"going on to {following} repeats would cost about {format_usd(needed)} more, which "
            f"the budget of {format_usd(budget.limit_usd)} does not leave. Raise budget_usd and "
            "run again to go on."
        )
    progress.on_notice(f"Undecided after {plural(repeats, 'repeat')}, so going on to {following}.")
    return None
