"""What was checked, and what was found."""

from collections import Counter
from pathlib import Path

from worktrial.core.records import Record
from worktrial.core.text import shown


class Problem(Record):
    file: str
    problem: str


class Verification(Record):
    ok: bool
    checked: dict[str, int]  # How many of each kind of thing.
    problems: list[Problem]
    not_checked: list[Problem]


class Findings:
    def __init__(self) -> None:
        self._checked: Counter[str] = Counter()
        self._problems: list[Problem] = []
        self._not_checked: list[Problem] = []

    def check(self, kind: str, holds: object, path: Path, otherwise: str) -> bool:
        self._checked[kind] += 1
        if not holds:
            self.fail(path, otherwise)
        return bool(holds)

    def fail(self, path: Path, problem: str) -> None:
        problem = problem.removeprefix(shown(path)).lstrip(":, ")
        self._problems.append(Problem(file=shown(path), problem=problem))

    def cannot_check(self, path: Path, why: str) -> None:
        self._not_checked.append(Problem(file=shown(path), problem=why))

    def result(self) -> Verification:
        return Verification(
            ok=not self._problems,
            checked=dict(self._checked),
            problems=self._problems,
            not_checked=self._not_checked,
        )
