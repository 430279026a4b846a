"""A run folder's disk fills up, turns read-only, tears a record or moves. The run resumes."""

import pytest
from support import FIXTURES

from worktrial.core.errors import InputError
from worktrial.core.trajectory import Step
from worktrial.gateway.traffic import TrafficLog, read_traffic
from worktrial.store.trial import TryFolder

RUN = ("run", "experiment.yaml")


def test_what_is_appended_after_a_torn_line_is_whole(tmp_path):
    folder = TryFolder(tmp_path, 1)
    folder.path.mkdir()
    (call, *_) = TryFolder(next(FIXTURES.glob("format-1/run/trials/sum/scripted.*")), 1).calls()
    step = Step(source="agent", message="naïve")
    logs = {
        "calls.jsonl": (lambda: folder.add_call(call), folder.calls),
        "tools.jsonl": (lambda: folder.add_tool_step(step), folder.tool_steps),
        "traffic.jsonl": (
            lambda: TrafficLog(folder.traffic).add_reply(1, {"id": "a"}),
            lambda: list(read_traffic(folder.traffic)),
        ),
    }
    for name, (append, read) in logs.items():
        append()
        line, expected = (folder.path / name).read_bytes(), read()
        assert len(expected) == 1
        for kept in range(len(line) - 1):
            # A power cut may leave zeros in place of what was not yet written.
            (folder.path / name).write_bytes(line[:kept] + bytes(kept % 2))
            assert read() == []
            append()
            assert read() == expected


def test_a_torn_marker_is_not_to_be_moved_away(old_run):
    (old_run.out / "worktrial-run.json").write_text('{"vers')
    with pytest.raises(InputError, match=r"worktrial-run.json: damaged .* another run's"):
        old_run.trials()


@pytest.mark.parametrize(
    "arguments",
    [
        (*RUN, "--out", "run"),
        ("regrade", "run"),
        ("report", "run"),
        ("show", "run", "sum/oracle"),
        ("export", "run", "--to", "csv", "--out", "rows.csv"),
        ("reproduce", "run", "--dry-run"),
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_newer_format_is_refused_by_name_and_left_alone(old_run, arguments):
    (old_run.out / "worktrial-run.json").write_text('{"version": 2, "id": {"new": "shape"}}')
    before = sorted(old_run.out.rglob("*"))
    said = old_run.cli(*arguments, status=2).stderr
    assert "run: written in run format 2, and this worktrial reads up to 1" in said
    assert sorted(old_run.out.rglob("*")) == before
