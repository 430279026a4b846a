"""Tries one past change in sandboxes, to learn whether it makes a task."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from worktrial.contrib.projects.junit import SKIPPED, XFAILED, key_of
from worktrial.contrib.projects.running import Ran, TestRun
from worktrial.contrib.projects.workspace import CHANGES
from worktrial.plugins import Limits
from worktrial.plugins.runs import Placement, left_by
from worktrial.plugins.text import first_few

_REPORT_MEND = "Mend the command or the set-up, or have it write JUnit XML to $WORKTRIAL_JUNIT."


class Unfit(Exception):
    """The message says why the change makes no task."""


class Failing(Unfit):
    """Tests fail even with the fix. A set-up that was made for another commit may be why."""


class NoReport(Failing):
    """The user's commands may be to blame, and not the change."""


class Proof(NamedTuple):
    fail_to_pass: list[str]
    pass_to_pass: list[str]
    doubts: list[str]
    timeout: int  # Seconds that leave room for a slower answer on a busier machine.


@dataclass(frozen=True)
class Prover:
    placement: Placement
    tests: TestRun
    scratch: Path

    async def prove(self, repeats: int) -> Proof:
        """The fix takes the path of any agent's work, so the oracle is known to pass."""
        right, failure = await left_by(
            self.placement, self.scratch / "solved", self.scratch / "log"
        )
        if failure or not (diff := right.find(CHANGES)):
            raise Unfit(f"Its fix cannot be handed in: {failure}.")
        fix = diff.source.read_bytes()
        after = [await self._run(fix, self.tests.timeout)]
        if not after[0].passed:
            what = "passed" if after[0].outcomes else "reported its result"
            raise NoReport(
                f"No test {what}, even with the fix: it {after[0].ending}. {_REPORT_MEND}"
            )
        timeout = 60 * round(2 + 10 * after[0].seconds / 60)
        # It must have longer than any agent's work will, or doing nothing could pass a speed-up.
        before = [await self._run(b"", 1.5 * timeout)]
        is_cut_short = before[0].seconds >= 1.5 * timeout
        while self._fixed(before, after) and len(after) < repeats:
            after.append(await self._run(fix, self.tests.timeout))
            before += [] if is_cut_short else [await self._run(b"", 1.5 * timeout)]
        flaky = _unsteady(after) | _unsteady(before)
        if not (fixed := self._fixed(before, after)):
            passing = (None, SKIPPED, XFAILED)
            has_failures = any(one.trouble not in passing for one in after[0].outcomes.values())
            raise (Failing if has_failures else Unfit)(_why_nothing_is_fixed(after[0], flaky))
        async with self.placement.open(self.placement.spec(Limits())) as sandbox:
            await self.tests.project.stage(sandbox, self.scratch / "log")
            if where := await self.tests.project.find_answer(sandbox, right):
                raise Unfit(f"An agent could copy the fix from {where}.")
        kept = self._required(after) - fixed - flaky
        doubts = [f"These flaky tests are left out: {first_few(sorted(flaky))}."] * bool(flaky)
        doubts += [
            "Without the fix, its tests do not end in time. They may only be slow."
        ] * is_cut_short
        return Proof(sorted(fixed), sorted(kept), doubts, timeout)

    async def _run(self, diff: bytes, timeout: float) -> Ran:
        tests, opener = replace(self.tests, timeout=timeout), self.placement.open_for_grading
        return await tests.on(diff, opener, Limits(), self.scratch / "log")

    def _required(self, after: list[Ran]) -> set[str]:
        """Those that always pass, but for doctests and the like: they come with the fix itself."""
        outcomes, protected = after[0].outcomes, self.tests.protected

        def is_in_source(name: str) -> bool:
            file = outcomes[name].file
            return bool(file) and file not in protected and name.startswith(key_of(f"{file}::"))

        always = set.intersection(*(ran.passed for ran in after))
        return {name for name in always if not is_in_source(name)}

    def _fixed(self, before: list[Ran], after: list[Ran]) -> set[str]:
        return self._required(after).difference(*(ran.passed for ran in before))


def _unsteady(runs: list[Ran]) -> set[str]:
    passed = [ran.passed for ran in runs]
    return set.union(*passed) - set.intersection(*passed)


def _why_nothing_is_fixed(after: Ran, flaky: set[str]) -> str:
    why = "No test fails before it and passes after"
    if flaky:
        return f"{why} every time. These are flaky: {first_few(sorted(flaky))}."
    troubles = ((name, outcome.trouble) for name, outcome in after.outcomes.items())
    failing = [f"{name} ({why})" for name, why in troubles if why not in (None, XFAILED)]
    failing.sort(key=lambda told: told.endswith(f"({SKIPPED})"))
    return f"{why}." + f" With it, these do not pass: {first_few(failing, 2, '; ')}." * bool(
        failing
    )
