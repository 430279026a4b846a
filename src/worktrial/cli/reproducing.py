"""Drives `reproduce`: names what differs before anything is paid for, runs, and compares."""

import asyncio
from dataclasses import replace
from pathlib import Path

from worktrial.cli.running import attend
from worktrial.cli.sharing import print_differences
from worktrial.cli.statuses import MISSING
from worktrial.cli.terminal import print_json, print_table, say
from worktrial.core.errors import InputError
from worktrial.core.lock import Lock
from worktrial.core.places import is_run_folder
from worktrial.core.text import shown, slug
from worktrial.core.units import plural
from worktrial.reports.card.card import card_file, read_card
from worktrial.reports.differences import Difference, all_differences
from worktrial.reports.document import Table
from worktrial.reports.figures import format_score
from worktrial.reports.reruns import Agreement, agreements
from worktrial.runner.plan import Plan, plan_experiment
from worktrial.runner.progress import Progress
from worktrial.runner.reproduce import Rerun, experiment_from, lock_of_plan
from worktrial.runner.run import Outcome, run_plan
from worktrial.store.lock import lock_of
from worktrial.store.run import RunFolder


def reproduce(rerun: Rerun, *, dry_run: bool, as_json: bool) -> int:
    """Returns the exit status."""
    before, run = _lock_in(rerun.source)
    chosen = rerun.out
    rerun = replace(rerun, out=chosen or _fresh_folder(before))
    if run and chosen and chosen.resolve() == run.path:
        raise InputError("--out: is the run that is to be made again. Give a new folder.")
    experiment = experiment_from(before, rerun, run)
    if dry_run:
        plan = asyncio.run(plan_experiment(experiment, lambda told: say(told, stderr=True)))
        _tell(all_differences(before, lock_of_plan(plan)), None, plan, as_json)
        return 0
    plans: list[Plan] = []

    async def work(progress: Progress) -> Outcome:
        plans.append(plan := await plan_experiment(experiment, progress.on_notice))
        for each in all_differences(before, lock_of_plan(plan))[:10]:
            progress.on_notice(f"Differs: {each.file or f'{each.subject}: {each.item}'}")
        return await run_plan(plan, progress)

    outcome = attend(work, [] if chosen else ["--out", str(experiment.out)])
    if outcome.halted:
        say(f"Stopped early: {outcome.halted}", "yellow", stderr=True)
    after = lock_of(RunFolder.open(outcome.run))
    found = agreements(before, after)
    _tell(all_differences(before, after), found, plans[0], as_json)
    missing = any(trial.score is None for trial in after.trials) or any(e.lost for e in found)
    return MISSING if missing else 0


def _lock_in(source: Path) -> tuple[Lock, RunFolder | None]:
    if is_run_folder(source):
        run = RunFolder.open(source)
        return lock_of(run), run
    if (file := card_file(source)) is None:
        what = "is no run folder and no card" if source.exists() else "not found"
        raise InputError(f"{shown(source)}: {what}. Give one of worktrial's runs, or its card.")
    if len(locks := read_card(file).locks) != 1:
        raise InputError(
            f"{shown(file)}: has the locks of {plural(len(locks), 'run')}. Only the card of one of "
            "worktrial's own runs can be run again."
        )
    return locks[0], None


def _fresh_folder(lock: Lock) -> Path:
    """Never one that has trials already, which would be taken for the new ones."""
    folder = first = Path("runs", f"{slug(lock.name)}-again")
    number = 1
    while folder.exists():
        folder = first.with_name(f"{first.name}-{(number := number + 1)}")
    return folder


def _tell(
    differences: list[Difference], found: list[Agreement] | None, plan: Plan, as_json: bool
) -> None:
    verdicts = {each.verdict for each in found or ()}
    undecided = "differs" not in verdicts and ("unknown" in verdicts or not found)
    agrees = None if undecided else "differs" not in verdicts
    if as_json:
        print_json(
            {
                "run": None if found is None else str(plan.run.path),
                "differences": differences,
                "systems": [each.model_dump() for each in found or ()],
                "agrees": agrees,
            }
        )
        return
    if differences:
        print_differences(differences, "Then", "Now")
    else:
        say("Nothing in the lock differs.")
    if found is None:
        say(f"It would run {plural(len(plan.trials()), 'trial')}.")
        return
    print()
    rows = [
        (e.system, format_score(e.before), format_score(e.after), e.verdict, e.summary)
        for e in found
    ]
    print_table(Table(["=System", ">Then", ">Now", "=Verdict", "Why"], rows))
    words = {
        True: "Every grade is the same"
        if verdicts == {"identical"}
        else "It agrees within the noise",
        False: "It does not agree",
        None: "Some trials were not graded again, so it cannot be told whether it agrees",
    }
    say(f"\n{words[agrees]}. The new run is in {shown(plan.run.path)}.", "bold")
