"""What every format of task folders must do."""

import asyncio
import contextlib
import shutil
from pathlib import Path
from typing import ClassVar

import pytest

from worktrial.core import registry
from worktrial.core.errors import InputError
from worktrial.testing.project import load_task, make_tester, write


class TaskFormatSuite:
    name: ClassVar[str]
    example: ClassVar[Path]  # A folder that is a task, or that holds one.
    sandbox: ClassVar[str | None] = None

    @pytest.fixture
    def copy(self, tmp_path: Path) -> Path:
        return Path(shutil.copytree(self.example, tmp_path / "copy" / self.example.name))

    def test_a_task_is_the_same_wherever_it_lies(self, copy: Path) -> None:
        """Otherwise a moved project would pay for every trial again."""
        one, other = (asyncio.run(load_task(at, self.sandbox)) for at in (self.example, copy))
        assert one.format == self.name
        assert one.instruction
        for name in ("id", "seen_digest", "grading_digest"):
            assert getattr(one, name) == getattr(other, name), name

    def test_it_claims_no_other_folder(self, tmp_path: Path) -> None:
        with pytest.raises(InputError, match="holds no task"):
            asyncio.run(load_task(write(tmp_path, {"notes.md": "No task."}), self.sandbox))

    @pytest.mark.parametrize("junk", [b"", b"\xff\x00{[", b"[1]"])
    def test_a_damaged_task_gets_a_message_and_no_traceback(self, copy: Path, junk: bytes) -> None:
        task_file = registry.load("task format", self.name).task_file
        next(copy.rglob(task_file)).write_bytes(junk)
        with pytest.raises(InputError) if junk else contextlib.suppress(InputError):
            asyncio.run(load_task(copy, self.sandbox))

    def test_doing_nothing_fails_and_the_solution_passes(self, copy: Path, tmp_path: Path) -> None:
        async def attempt() -> None:
            tester = await make_tester(copy, self.sandbox, tmp_path / "scratch")
            assert (await tester.grade((await tester.left_by("exit 0"))[0])).score == 0
            if tester.task.solution:
                graded = await tester.grade((await tester.left_by())[0])
                assert graded.passed, graded.first_shortfall()

        asyncio.run(attempt())
