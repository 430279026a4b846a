"""A task's steps, how they are run, and what became of each. A task without steps has one."""

import asyncio
import contextlib
import posixpath
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from worktrial.contrib.harbor.environment import containers_of, with_proxy
from worktrial.contrib.harbor.rewards import NoReward, Rewards
from worktrial.contrib.harbor.verifier import LOGS, OUTPUT, Verifier, emptying
from worktrial.plugins import Fault, FileError, Step, Tree, TrialContext
from worktrial.plugins.host import scratch_folder
from worktrial.plugins.records import Record
from worktrial.plugins.sandboxes import (
    Executed,
    Execution,
    Health,
    Network,
    OpenSandbox,
    Source,
    SubmissionRefused,
    via_proxy,
)
from worktrial.plugins.text import end_of, last_lines, printable, shorten

OUTCOME, ARTIFACTS = "outcome.json", "artifacts"
OUTCOME_VERSION = 1
_SETUP_SECONDS = 3600


class StepOutcome(Record):
    name: str | None = None
    rewards: Rewards | None = None
    trouble: str | None = None  # Why it has no rewards.

    @property
    def is_untested(self) -> bool:
        return self.rewards is None and self.trouble is None


class Outcome(Record):
    """A stored format: see docs/guides/run-harbor-tasks.md. Nothing in a container can write it."""

    version: int = OUTCOME_VERSION
    steps: list[StepOutcome]


@dataclass(frozen=True)
class HarborStep:
    name: str | None
    work: Step
    verifier: Verifier
    artifacts: Sequence[Source]
    collect: Sequence[Execution]
    files: Tree  # For the working directory. A setup.sh among them is run.
    health: Health | None
    least: Mapping[str, float]  # The rewards below which no later step is taken.

    @property
    def folder(self) -> str:
        """Within the submission."""
        return "" if self.name is None else f"steps/{self.name}/"

    def falls_short(self, rewards: Rewards) -> bool:
        return any(name not in rewards or rewards[name] < n for name, n in self.least.items())

    async def test_apart(
        self, open_sandbox: OpenSandbox, submission: Tree, out: Path
    ) -> StepOutcome:
        artifacts = submission.under(self.folder + ARTIFACTS)
        testing = self.verifier.apart(open_sandbox, artifacts, self.artifacts, out)
        return await self.outcome_of(testing, out)

    async def outcome_of(self, testing: Awaitable[Rewards], out: Path) -> StepOutcome:
        try:
            return StepOutcome(name=self.name, rewards=await testing)
        except SubmissionRefused as refusal:
            return self.troubled(f"what the tests need or left was refused: {refusal}")
        except FileError as error:
            return self.troubled(f"the tests could not be run on what the agent left: {error}")
        except NoReward as why:
            said = last_words(out)
            return self.troubled(f"{why}. They printed: {said}" if said else str(why))

    def troubled(self, why: str) -> StepOutcome:
        hidden = self.verifier.variables.hidden_in(why.encode(errors="replace"))
        return StepOutcome(name=self.name, trouble=hidden.decode(errors="replace"))


def last_words(out: Path) -> str:
    """Of the tests that left their logs in this folder."""
    if not (log := out / LOGS / OUTPUT).is_file():
        return ""
    with log.open("rb") as file:
        return last_lines(end_of(file))


@dataclass(frozen=True)
class StepPlan:
    steps: Sequence[HarborStep]
    exposed: bool  # Shared tests run beside the agent's processes, as Harbor runs them.
    user: str | None  # The agent's.
    network: Network  # For the task's own commands.


@dataclass
class StepRunner:
    """Goes through a task's steps once, on one machine: set up, work, collect, test."""

    plan: StepPlan
    context: TrialContext
    left_out: dict[str, str] = field(default_factory=dict)

    async def run(self) -> list[StepOutcome]:
        """A separate verifier of the last step is left to grading, which can then be repeated."""
        with scratch_folder() as scratch:
            if not self.plan.exposed:  # A snapshot loses /tests, and an image may have its own.
                containers = containers_of(self.context.sandbox)
                await containers.copy_out(Source("/tests"), scratch, self.context.limits.disk)
            return await self._take_steps(await asyncio.to_thread(Tree.scan, scratch / "tests"))

    async def _take_steps(self, images_tests: Tree) -> list[StepOutcome]:
        outcomes: list[StepOutcome] = []
        for step in self.plan.steps:
            if failure := await self._set_up(step):
                outcome = step.troubled(failure)
                if not outcomes:  # No agent has had a hand in it.
                    raise Fault("task", f"step {step.name}: {outcome.trouble}")
            else:
                await self.context.act(step.work)
                await self._collect(step)
                outcome = await self._test(step, images_tests)
            outcomes.append(outcome)
            if outcome.rewards is None or step.falls_short(outcome.rewards):
                break
        return outcomes

    async def _set_up(self, step: HarborStep) -> str | None:
        """Says what failed."""
        sandbox = self.context.sandbox
        containers, has_script = containers_of(sandbox), step.files.find("setup.sh")
        try:
            await containers.copy_in(step.files, sandbox.machine.workspace)
        except FileError as error:
            return f"workdir/ could not be copied in: {error}"
        if not (has_script or step.health):
            return None
        async with via_proxy(sandbox, self.plan.network) as proxy:
            script = Execution(["bash", "setup.sh"], self.plan.user, proxy, _SETUP_SECONDS)
            if has_script and (failure := (await self._execute(step, script)).failure):
                return f"setup.sh {failure}"
            if step.health and (why := await with_proxy(step.health, proxy).failure(containers)):
                return f"its health check {why}"
        return None

    async def _execute(self, step: HarborStep, execution: Execution) -> Executed:
        ended = await containers_of(self.context.sandbox).execute(execution)
        said = f"$ {execution.argv[-1]}\n".encode() + ended.output
        said += f"[status {ended.code}]\n".encode() if ended.code != 0 else b""
        with self.context.log.open("ab") as log:
            log.write(step.verifier.variables.hidden_in(said))
        return ended

    async def _collect(self, step: HarborStep) -> None:
        """The agent's container first, so that it can be ended before the others are read."""
        sandbox = self.context.sandbox
        for is_side in (False, True):
            hooks = [hook for hook in step.collect if bool(hook.service) == is_side]
            async with via_proxy(sandbox, self.plan.network if hooks else Network()) as proxy:
                for hook in hooks:  # As in Harbor, one that fails stops nothing.
                    await self._execute(step, hook if is_side else replace(hook, env=proxy))
            async with sandbox.frozen():
                for source in step.artifacts:
                    if bool(source.service) == is_side:
                        await self._take(step, source)
            if not is_side and self._is_deferred(step):
                await sandbox.kill_all()
        with contextlib.suppress(OSError):  # Every task has this one, and few use it.
            for unused in ("logs/artifacts", "logs", ""):
                (self.context.submission / step.folder / ARTIFACTS / unused).rmdir()

    async def _take(self, step: HarborStep, source: Source) -> None:
        submission, parent = self.context.submission, posixpath.dirname(source.path)
        folder = step.folder + ARTIFACTS + parent.rstrip("/")
        if (submission / folder / posixpath.basename(source.path)).exists():
            return  # It came with an earlier one.
        used = (await asyncio.to_thread(Tree.scan, submission, lambda _: False)).size
        room = max(self.context.limits.output - used, 0)
        containers = containers_of(self.context.sandbox)
        try:
            left_out = await containers.copy_out(source, submission / folder, room)
        except FileError as error:
            why = printable(shorten(f"could not be read ({error})", 200))
            left_out = {posixpath.basename(source.path): why}
        self.left_out |= {f"{folder}/{path}": why for path, why in left_out.items()}

    def _is_deferred(self, step: HarborStep) -> bool:
        return step is self.plan.steps[-1] and step.verifier.environment is not None

    async def _test(self, step: HarborStep, images_tests: Tree) -> StepOutcome:
        context, verifier = self.context, step.verifier
        out = context.submission / step.folder
        if self._is_deferred(step):
            return StepOutcome(name=step.name)
        if verifier.environment:
            so_far = await asyncio.to_thread(Tree.scan, context.submission, lambda _: False)
            return await step.test_apart(context.open_sandbox, so_far, out)
        verifier = replace(verifier, tests=images_tests.overlaid(verifier.tests))
        way = verifier.beside_the_agent if self.plan.exposed else verifier.in_a_snapshot
        outcome = await step.outcome_of(way(context.sandbox, context.limits, out), out)
        if self.plan.exposed and step is not self.plan.steps[-1]:
            await containers_of(context.sandbox).execute(emptying("/tests", "/logs/verifier"))
        return outcome
