import json

import pytest
from support.results_tables import saved_as

from worktrial import InputError


def test_terminal_bench_1s_results(tmp_path):
    endings = [
        (True, "agent_timeout", 1),
        (False, "unset", 0),
        (None, "agent_timeout", 0),
        (None, "parse_error", None),
        (None, "unknown_agent_error", None),
        (False, "agent_installation_failed", None),
    ]
    results = [
        {"trial_name": "t", "task_id": f"t{n}", "is_resolved": resolved, "failure_mode": mode}
        for n, (resolved, mode, _) in enumerate(endings)
    ]
    text = json.dumps({"id": "r", "results": results, "accuracy": 1 / 6}, indent=4)
    with pytest.raises(InputError, match="--system NAME"):
        saved_as(tmp_path, text)
    run = {"agent_name": "terminus", "model_name": "lab/toy", "dataset_name": "core"}
    (tmp_path / "run_metadata.json").write_text(json.dumps(run))
    loaded = saved_as(tmp_path, text)
    assert loaded.frame["score"].to_list() == [score for *_, score in endings]
    assert loaded.frame.select("system", "benchmark").row(0) == ("terminus:lab/toy", "core")
    assert "counts 3 errors as 0" in " ".join(loaded.notices)
