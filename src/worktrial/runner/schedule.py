"""Takes trials to a grade, several at a time, retrying only faults."""

import asyncio
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from worktrial.core.app import UserUnserved
from worktrial.core.errors import Fault
from worktrial.core.places import own_version
from worktrial.core.plan import SystemRecord
from worktrial.core.records import PASS_MARK, SHORT_ID, SealedSubmission, TryRecord, now
from worktrial.core.sandbox import Kept
from worktrial.core.text import shown
from worktrial.core.units import format_usd
from worktrial.runner.attempt import Attempt
from worktrial.runner.grade import grade_trial
from worktrial.runner.plan import Trial
from worktrial.runner.progress import Activity
from worktrial.runner.resuming import Reached
from worktrial.runner.services import Services
from worktrial.runner.stopping import Stopping
from worktrial.runner.systems import System
from worktrial.runner.trajectories import write_trajectory
from worktrial.runner.user import needs_user
from worktrial.store.run import RunFolder
from worktrial.store.trial import TrialFolder, TryFolder

_Sealed = tuple[TryFolder, SealedSubmission]


@dataclass
class Scheduler:
    run: RunFolder
    services: Services
    stopping: Stopping | None = None
    halted: str | None = None  # Why no more agents are started.

    async def complete(self, trials: Sequence[Trial], concurrency: int) -> None:
        queue = iter(trials)
        await self._try_judges(trials)
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(concurrency, len(trials))):
                    group.create_task(self._work(queue))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            # Those of interrupted trials. A remote one costs money until it is removed.
            for trial in (t for t in trials if t.record.id in self.services.kept):
                self._announce(self.services.kept.pop(trial.record.id), trial)

    async def _try_judges(self, trials: Sequence[Trial]) -> None:
        """First, so that the user hears of a bad judge before any agent is paid."""
        try:
            if trials and self.services.try_judges:
                await self.services.try_judges()
        except Fault as fault:  # Each grade meets it again.
            told = (t.system.record.feedback for t in trials if t.system and t.task.needs_judge)
            if "oracle" in told:  # Their tries would end at the first `submit`, with nothing kept.
                self.halted = self.halted or f"agents could not be told their scores: {fault}"

    async def _work(self, queue: Iterator[Trial]) -> None:
        progress = self.services.progress
        for trial in queue:
            if self.stopping:
                if self.stopping.skips(trial):
                    continue
                self.stopping.note_start(trial)
            folder = self.run.trial(trial.record)
            progress.running[trial.record.id] = Activity(trial.record)
            try:
                worked = await self._complete(trial, folder)
            finally:
                del progress.running[trial.record.id]
                self.run.notes.mark(trial.record.id, "done")
            state = folder.state(trial.task.grading_digest)
            if worked and (state.is_graded or state.fault):
                progress.end_trial(trial.record, state)
                if self.stopping:
                    self.stopping.note_end(trial, Reached.of(state), progress)
            if kept := self.services.kept.pop(trial.record.id, None):
                await self._settle(kept, trial, state.score)

    async def _settle(self, kept: Kept, trial: Trial, score: float | None) -> None:
        if score is not None and score > PASS_MARK:
            await self.services.discard(kept)
        else:
            self._announce(kept, trial)

    def _announce(self, kept: Kept, trial: Trial) -> None:
        self.services.progress.on_notice(
            f"Kept the sandbox of {trial.record.id[:SHORT_ID]} ({trial.task.id}). "
            f"`worktrial clean {shlex.quote(shown(self.run.path))}` removes it, with all "
            f"that this run kept. To enter it:\n    {kept.enter}"
        )

    async def _complete(self, trial: Trial, folder: TrialFolder) -> bool:
        """False if it was passed over."""
        tries = folder.tries()
        if tries and trial.system is not None:
            await asyncio.to_thread(_tidy_earlier_tries, folder, trial.system.record)
        sealed = _sealed(tries[-1]) if tries else None
        if sealed is None and trial.system is not None:
            if self._must_halt(trial, trial.system):
                return False
            sealed = await self._run_until_sealed(trial, trial.system, folder)
        if sealed is not None:
            self.run.notes.mark(trial.record.id, "running")
            fault = await grade_trial(trial, folder, *sealed, self.services)
            if fault is not None and fault.kind == "model_api" and fault.lasting:
                self.halted = self.halted or f"no grade can be given: {fault}"
        return True

    async def _run_until_sealed(
        self, trial: Trial, system: System, folder: TrialFolder
    ) -> _Sealed | None:
        for tried in range(1, self.services.retries + 2):
            new = folder.new_try()
            fault = await Attempt(trial, system, new, self.services).run()
            if sealed := _sealed(new):
                return sealed
            if fault is not None and fault.kind == "model_api" and fault.lasting:
                self.halted = self.halted or f"{system.name} cannot use its model: {fault}"
            if fault is not None and fault.kind == "user" and fault.lasting:
                self.halted = self.halted or str(fault)
            if (
                self._must_halt(trial, system)
                or fault is None
                or fault.lasting
                or tried > self.services.retries
            ):
                break
            self.run.notes.mark(trial.record.id, "waiting")
            self.services.progress.on_notice(
                f"Trying {trial.task.id} again for {system.name} ({fault.kind} fault: {fault})"
            )
            if fault.kind in ("model_api", "service") or isinstance(fault, UserUnserved):
                await asyncio.sleep(2 ** (tried - 1))
        return None

    def _must_halt(self, trial: Trial, system: System) -> bool:
        budget = self.services.progress.budget
        if budget.is_spent and (system.may_spend or needs_user(trial.task, system)):
            self.halted = self.halted or (
                f"the budget of {format_usd(budget.limit_usd)} is spent. "
                "Raise budget_usd and run again to go on."
            )
        return self.halted is not None


def _sealed(last_try: TryFolder) -> _Sealed | None:
    record = last_try.record()
    return (last_try, record.submission) if record and record.submission else None


def _tidy_earlier_tries(folder: TrialFolder, system: SystemRecord) -> None:
    """Give the tries of a runner that was killed their records, with what they cost."""
    for earlier in folder.tries():
        if earlier.record() is None:
            record = TryRecord(
                number=earlier.number,
                ended=now(),
                worktrial=own_version(),
                stop="cancelled",
                spend=earlier.spend(),
            )
            earlier.finish(record)
        if not earlier.has_trajectory():
            write_trajectory(earlier, system, earlier.calls())
