"""What every reader of another tool's logs must do."""

import contextlib
import shutil
from pathlib import Path
from typing import ClassVar

import pytest

import worktrial
from worktrial.core import registry
from worktrial.core.errors import InputError
from worktrial.results.reading import Reading
from worktrial.results.sources import load_sources
from worktrial.testing.project import Files, write


class ReaderSuite:
    name: ClassVar[str]
    example: ClassVar[Path]  # A log as the tool wrote it: a file, or a folder.
    benchmark: ClassVar[str | None] = None  # Which to read, if it holds several.

    @pytest.fixture
    def copy(self, tmp_path: Path) -> Path:
        copy = shutil.copytree if self.example.is_dir() else shutil.copy
        return Path(copy(self.example, write(tmp_path / "copy", {}) / self.example.name))

    def test_its_log_gives_a_leaderboard(self) -> None:
        reader = registry.load("reader", self.name)(Reading())
        assert any(map(reader.recognises, [self.example, *self.example.rglob("*")]))
        systems = worktrial.report(worktrial.load(self.example, benchmark=self.benchmark))[
            "systems"
        ]
        assert any(system["score"] is not None for system in systems)

    def test_each_trial_has_an_id_of_its_own_wherever_the_log_lies(self, copy: Path) -> None:
        one, other = (worktrial.load(at, benchmark=self.benchmark) for at in (self.example, copy))
        assert one["trial"].is_unique().all()
        assert one["trial"].to_list() == other["trial"].to_list()

    def test_each_trials_evidence_can_be_read(self) -> None:
        loaded = load_sources([self.example], Reading(benchmark=self.benchmark))
        assert [evidence.detail() for evidence in loaded.evidence]

    def test_it_claims_no_other_file(self, tmp_path: Path) -> None:
        reader = registry.load("reader", self.name)(Reading())
        others: Files = {
            "a.json": '{"a": 1}',
            "b.jsonl": '{"a": 1}\n',
            "c/d.txt": "",
            "e": b"\xff\x00",
        }
        write(tmp_path, others)
        assert not any(map(reader.recognises, [tmp_path, *tmp_path.rglob("*")]))

    @pytest.mark.parametrize("share", [0, 0.5])
    def test_a_log_that_is_cut_short_gets_no_traceback(self, copy: Path, share: float) -> None:
        for file in filter(Path.is_file, [copy, *copy.rglob("*")]):
            whole = file.read_bytes()
            file.write_bytes(whole[: int(share * len(whole))])
            with contextlib.suppress(InputError):
                worktrial.load(copy, benchmark=self.benchmark)
            file.write_bytes(whole)
