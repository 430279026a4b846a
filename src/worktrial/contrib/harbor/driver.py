"""A task's trial and its grade, and whose fault it is when the tests give no reward."""

import asyncio
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from worktrial.contrib.harbor import rewards
from worktrial.contrib.harbor.environment import Container
from worktrial.contrib.harbor.steps import (
    OUTCOME,
    OUTCOME_VERSION,
    Outcome,
    StepOutcome,
    StepPlan,
    StepRunner,
    last_words,
)
from worktrial.contrib.harbor.verifier import LOGS, OUTPUT
from worktrial.plugins import Fault, Grading, Sandbox, Tree, TrialContext, Verdict
from worktrial.plugins.host import scratch_folder
from worktrial.plugins.sandboxes import SubmissionRefused
from worktrial.plugins.tasks import LeftOut, run_solution
from worktrial.plugins.text import plural

_Caller = TrialContext | Grading  # Either may need a control.


@dataclass
class HarborDriver:
    """It is the task's one check too."""

    environment: Container
    plan: StepPlan
    strategy: str  # How the steps' rewards are combined.
    reward: str | None  # The one that is the score.
    scale: Sequence[float] | None = None  # The worst reward and the best, if not 0 and 1.
    live_state: str | None = None  # A sign that the tests need what a snapshot lacks.
    _control: list[StepOutcome] | None = None
    _exposed_control: list[StepOutcome] | None = None
    _controlling: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def size(self) -> int:
        return self.environment.size

    async def stage(self, sandbox: Sandbox, log: Path) -> str:
        return await self.environment.stage(sandbox, log)

    async def drive(self, context: TrialContext) -> LeftOut:
        if self.live_state and self._has_solution:
            await self._check_snapshot_suffices(context)
        runner = StepRunner(self.plan, context)
        try:
            outcomes = await runner.run()
        except SubmissionRefused:
            await self._controlled(context)
            raise
        # Now, and not in grading: what kept the tests from working may have passed by then.
        await self._clear_the_task(outcomes, context)
        (context.submission / OUTCOME).write_text(Outcome(steps=outcomes).model_dump_json(indent=2))
        return runner.left_out

    async def judge(self, grading: Grading) -> Verdict:
        files = grading.submission.files
        outcome = Outcome(steps=[StepOutcome() for _ in self.plan.steps])  # A control's.
        if files.entries:
            outcome = Outcome.model_validate_json((files.root / OUTCOME).read_bytes())
        if outcome.version > OUTCOME_VERSION:
            raise Fault("grader", "a newer worktrial made this trial. Upgrade.", lasting=True)
        outcomes, step = outcome.steps, self.plan.steps[len(outcome.steps) - 1]
        if not outcomes[-1].is_untested:
            return self._verdict(outcomes, files.root / step.folder)
        if grading.task.unmet:
            raise Fault("task", f"it {grading.task.unmet[0]}", lasting=True)
        with scratch_folder() as out:
            outcomes[-1] = await step.test_apart(grading.open_sandbox, files, out)
            if (output := out / LOGS / OUTPUT).is_file():
                await asyncio.to_thread(shutil.copyfile, output, grading.log)
            await self._clear_the_task(outcomes, grading)
            return self._verdict(outcomes, out)

    def _verdict(self, outcomes: Sequence[StepOutcome], logs: Path) -> Verdict:
        # Harbor leaves a step without rewards out of the mean, so an agent would gain by one.
        steps, last = [each.rewards or {} for each in outcomes], outcomes[-1]
        given = rewards.combined(steps, self.strategy)
        score = self._score(outcomes)
        told = [
            (f"{each.name}: " if each.name else "")
            + (each.trouble or rewards.in_words(each.rewards or {}))
            for each in outcomes
        ]
        if untaken := len(self.plan.steps) - len(outcomes):
            told.append(f"{plural(untaken, 'later step')} not taken")
        if score < 1 and not last.trouble and (said := last_words(logs)):
            told.append(f"the tests printed: {said}")
        return Verdict(score, "; ".join(told), bool(last.trouble), given)

    def _score(self, outcomes: Sequence[StepOutcome]) -> float:
        steps = [each.rewards or {} for each in outcomes]
        return rewards.score_of(steps, self.strategy, self.reward, self.scale)

    async def _check_snapshot_suffices(self, caller: _Caller) -> None:
        """Before an agent is paid for work that the tests could not see."""
        if (score := self._score(await self._controlled(caller))) == 1:
            return
        async with self._controlling:
            self._exposed_control = self._exposed_control or await self._run_control(
                replace(self.plan, exposed=True), caller
            )
        if (exposed := self._score(self._exposed_control)) > score:
            message = (
                f"its own solution scores {score:g} in a snapshot, and {exposed:g} beside its "
                f"processes: {self.live_state}. Run it with `harbor: {{verifier: exposed}}`."
            )
            raise Fault("task", message, lasting=True)

    async def _clear_the_task(self, outcomes: list[StepOutcome], caller: _Caller) -> None:
        """A step without rewards is held against an agent only if it can be shown to give some."""
        if not outcomes[-1].trouble:
            return
        control = (await self._controlled(caller))[: len(outcomes)]
        if len(control) < len(outcomes) or control[-1].trouble:
            where = f" in step {outcomes[-1].name}" if outcomes[-1].name else ""
            message = f"no reward{where}, as for {self._controls_name}: {outcomes[-1].trouble}"
            raise Fault("grader", message, lasting=True)

    @property
    def _has_solution(self) -> bool:
        return self.plan.steps[0].work.solution is not None

    @property
    def _controls_name(self) -> str:
        return "the task's own solution" if self._has_solution else "an agent that does nothing"

    async def _controlled(self, caller: _Caller) -> list[StepOutcome]:
        """A limit on what is collected is no agent's failure if the control meets it too."""
        async with self._controlling:
            try:
                self._control = self._control or await self._run_control(self.plan, caller)
            except SubmissionRefused as refusal:
                message = (
                    f"even what {self._controls_name} leaves is refused: {refusal}. "
                    "Raise `limits.output`, or `exclude` some of the task's artifacts."
                )
                raise Fault("task", message, lasting=True) from None
            return self._control

    async def _run_control(self, plan: StepPlan, caller: _Caller) -> list[StepOutcome]:
        limits = self.environment.limits.model_copy(update={"output": caller.limits.output})
        open_sandbox = caller.open_sandbox
        with scratch_folder() as scratch:
            (files := scratch / "submission").mkdir()
            async with open_sandbox(self.environment.spec(limits)) as sandbox:
                cwd = await self.stage(sandbox, log := scratch / "log")
                context = TrialContext(
                    caller.task, sandbox, cwd, limits, run_solution, open_sandbox, files, log
                )
                outcomes = await StepRunner(plan, context).run()
            if outcomes[-1].is_untested:
                left = await asyncio.to_thread(Tree.scan, files, lambda _: False)
                outcomes[-1] = await self.plan.steps[-1].test_apart(open_sandbox, left, scratch)
        return outcomes
