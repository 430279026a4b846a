"""The `swe_bench_tests` check: `project_tests`, for tests named as in SWE-bench's logs."""

import re
from collections import defaultdict
from collections.abc import Iterator

from worktrial.contrib.projects.check import ProjectTestsCheck, ProjectTestsSettings
from worktrial.contrib.projects.junit import SKIPPED, XFAILED, Outcome
from worktrial.contrib.projects.running import Ran
from worktrial.plugins import Fault, Grading, Hidden
from worktrial.plugins.host import Once
from worktrial.plugins.tasks import NEVER_RAN
from worktrial.plugins.text import first_few


class SweBenchCheck(ProjectTestsCheck):
    def __init__(self, settings: ProjectTestsSettings, hidden: Hidden) -> None:
        super().__init__(settings, hidden)
        self._once = Once()

    async def outcomes(self, grading: Grading) -> Ran:
        """The lists were made on other machines, so a failure is held against the row's patch."""
        if not (ran := await super().outcomes(grading)).outcomes:
            return ran
        ran = self._as_listed(ran)
        if all(outcome.trouble is None for outcome in ran.outcomes.values()):
            return ran
        excused = await self._once("excused", lambda: self._excused(grading))
        passed = {n: Outcome(None) for n in excused if self._may_be_excused(n, ran.outcomes[n])}
        return ran._replace(outcomes={**ran.outcomes, **passed})

    async def _excused(self, grading: Grading) -> list[str]:
        """Only what the patch leaves so. Otherwise code could pass any test by skipping it."""
        if (control := await self._on_solution(grading)) is None:
            return [*self._named, *(self._before or ())]
        right = self._as_listed(control)
        excused = [name for name, its in right.outcomes.items() if self._may_be_excused(name, its)]
        if wrong := self.mistakes([n for n in right.outcomes if n not in excused], right):
            raise Fault(
                "grader",
                "its own patch does not pass here, so give it a set-up or an image that fits, with "
                f"--swe-bench-repos: {first_few(wrong, 3, '; ')}. The command {control.ending}",
                lasting=True,
            )
        return excused

    def _may_be_excused(self, name: str, outcome: Outcome) -> bool:
        return outcome.trouble == XFAILED or (
            outcome.trouble == SKIPPED and name not in self._named
        )

    def _as_listed(self, ran: Ran) -> Ran:
        """Where one name fits several tests, the worst of those that were not skipped stands."""
        fitting = defaultdict(list)
        for name, outcome in ran.outcomes.items():
            for spelling in _spellings(name, outcome):
                fitting[spelling].append(outcome)
        order = {SKIPPED: 0, None: 1, XFAILED: 2}
        listed = {
            name: max(fitting[name] or [Outcome(NEVER_RAN)], key=lambda o: order.get(o.trouble, 3))
            for name in (*self._named, *(self._before or ()))
        }
        return ran._replace(outcomes=listed)


def _spellings(name: str, outcome: Outcome) -> Iterator[str]:
    yield name
    yield (cut := name.partition(" ")[0])  # Most of its readers of pytest's logs end at a space.
    yield re.sub(r"\[/[^/*][^*]*(/[^/*]*\])$", r"[\1", cut)  # Some keep only a path's last part.
    group, _, test = cut.rpartition(".")
    yield test  # sympy's runner prints no more.
    yield from (f"{test} ({group})", f"{test} ({cut})")  # unittest, before Python 3.11 and since.
    yield outcome.title  # And the line on which it prints "ok" may be the docstring's.
