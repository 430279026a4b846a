"""`reproduce`: names what differs before anything is paid for, runs, and compares."""

from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import Field

from worktrial.core.errors import InputError
from worktrial.core.lock import Lock
from worktrial.core.places import is_run_folder
from worktrial.core.records import Record
from worktrial.core.text import Notify, shown, slug
from worktrial.core.units import plural
from worktrial.reports.card.card import card_file, read_card
from worktrial.reports.differences import Difference, all_differences
from worktrial.reports.reruns import Agreement, agreements
from worktrial.runner.disturbing.plan import disturbed_trials
from worktrial.runner.experiment import Experiment
from worktrial.runner.plan import plan_experiment
from worktrial.runner.progress import Progress
from worktrial.runner.reproduce import Rerun, experiment_from, lock_of_plan
from worktrial.runner.run import run_plan
from worktrial.store.lock import lock_of
from worktrial.store.run import RunFolder


class Reproduction(Record):
    run: str | None  # None for a dry run.
    differences: list[Difference]
    systems: list[Agreement]
    agrees: bool | None  # None if that cannot be told.
    # These are no part of the JSON.
    trials: int = Field(exclude=True)
    has_missing: bool = Field(False, exclude=True)
    halted: str | None = Field(None, exclude=True)


@dataclass(frozen=True)
class Rerunning:
    before: Lock
    experiment: Experiment

    @classmethod
    def of(cls, rerun: Rerun) -> "Rerunning":
        before, run = _lock_in(rerun.source)
        if run and rerun.out and rerun.out.resolve() == run.path:
            raise InputError("--out: is the run that is to be made again. Give a new folder.")
        rerun = replace(rerun, out=rerun.out or _fresh_folder(before))
        return cls(before, experiment_from(before, rerun, run))

    async def preview(self, notify: Notify) -> Reproduction:
        plan = await plan_experiment(self.experiment, notify)
        differences = all_differences(self.before, lock_of_plan(plan, self.before))
        count = len(trials := plan.trials()) + len(disturbed_trials(plan.disturbances, trials))
        return Reproduction(
            run=None, differences=differences, systems=[], agrees=None, trials=count
        )

    async def run(self, progress: Progress) -> Reproduction:
        plan = await plan_experiment(self.experiment, progress.on_notice)
        for each in all_differences(self.before, lock_of_plan(plan, self.before))[:10]:
            progress.on_notice(f"Differs: {each.file or f'{each.subject}: {each.item}'}")
        outcome = await run_plan(plan, progress)
        after = lock_of(RunFolder.open(outcome.run))
        found = agreements(self.before, after)
        verdicts = {each.verdict for each in found}
        undecided = "differs" not in verdicts and ("unknown" in verdicts or not found)
        return Reproduction(
            run=str(outcome.run),
            differences=all_differences(self.before, after),
            systems=found,
            agrees=None if undecided else "differs" not in verdicts,
            trials=len(after.trials),
            has_missing=any(t.score is None for t in after.trials) or any(e.lost for e in found),
            halted=outcome.halted,
        )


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
