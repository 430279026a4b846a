"""A step of a task, and the record of what became of it. A task without steps has one."""

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from worktrial.contrib.harbor.rewards import NoReward, Rewards
from worktrial.contrib.harbor.verifier import LOGS, OUTPUT, Verifier
from worktrial.core.containers import Execution, Health, Source
from worktrial.core.driver import Step
from worktrial.core.programs import end_of
from worktrial.core.records import Record
from worktrial.core.sandbox import FileError, OpenSandbox, SubmissionRefused
from worktrial.core.text import last_lines
from worktrial.core.tree import Tree

OUTCOME, ARTIFACTS = "outcome.json", "artifacts"
OUTCOME_VERSION = 1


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
