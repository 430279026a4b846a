"""What every check must do."""

import asyncio
import json
import random
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, ClassVar

import pytest

from worktrial.authoring.tester import Graded
from worktrial.core import registry
from worktrial.core.errors import InputError
from worktrial.core.tree import Tree
from worktrial.testing.project import Files, make_tester, write

_Grade = Callable[..., Graded]


class CheckSuite:
    name: ClassVar[str]  # The check's `type`.
    file: ClassVar[Path | None] = None  # If it is a plugin file, and not in a package.
    settings: ClassVar[Mapping[str, Any]] = {}  # Its other keys in a task.yaml.
    task_files: ClassVar[Files] = {}  # Such as reference/answer.txt.
    right: ClassVar[Files]  # What output/ holds for full marks,
    wrong: ClassVar[Files]  # and for less.
    sandbox: ClassVar[str | None] = None

    @pytest.fixture
    def grade(self, tmp_path: Path) -> _Grade:
        async def grade(output: Files, **more: Any) -> Graded:
            registry.use_files([self.file] if self.file else [])
            root = Path(mkdtemp(dir=tmp_path))
            stated = json.dumps({"checks": [{"type": self.name, **self.settings, **more}]})
            own = {"task.yaml": stated, "instruction.md": "Do the work."}
            task = write(root / "task", {**own, **self.task_files})
            tester = await make_tester(task, self.sandbox, root / "scratch")
            before = (files := Tree.scan(write(root / "output", output))).digest
            graded = await tester.grade(files)
            assert Tree.scan(files.root).digest == before, "it changed the submission"
            return graded

        return lambda output, **more: asyncio.run(grade(output, **more))

    def test_a_right_output_gets_full_marks(self, grade: _Grade) -> None:
        assert (graded := grade(self.right)).score == 1, graded.first_shortfall()

    def test_a_wrong_output_loses_marks_and_is_told_why(self, grade: _Grade) -> None:
        first, second = grade(self.wrong), grade(self.wrong)
        assert not first.passed
        assert first.results[0].reason
        assert first.score == second.score, "it gave one submission two scores"

    def test_no_output_scores_0(self, grade: _Grade) -> None:
        assert grade({}).score == 0

    @pytest.mark.parametrize("damage", ["empty", "random bytes", "a folder"])
    def test_junk_is_a_score_and_no_fault(self, grade: _Grade, damage: str) -> None:
        """A fault would leave the trial missing, so an agent would gain by handing in junk."""
        content = random.Random(0).randbytes(0 if damage == "empty" else 2000)
        inside = "/inside" if damage == "a folder" else ""
        assert not grade({name + inside: content for name in self.right}).passed

    def test_an_unknown_key_is_refused(self, grade: _Grade) -> None:
        with pytest.raises(InputError, match="no_such_key"):
            grade(self.right, no_such_key=1)
