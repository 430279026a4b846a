"""ALE's logs, read as results."""

from support.logs import RECORDED, ale_try, load, told


def test_ales_own_log():
    loaded = load(RECORDED / "ale")
    row = loaded.frame.select("system", "task", "score", "tokens", "cost_usd", "seconds").row(0)
    assert row == ("claude:anthropic/toy-1", "demo/hello", 0.75, 110, 0.25, 2)
    assert loaded.from_logs[0].conditions.settings == {"max_turns": 30}
    detail = loaded.detail(0)
    (seen,) = detail.trajectory.steps[1].observations
    assert seen.content == "A desktop." and (detail.folder / seen.images[0]).is_file()


def test_ales_tries_repeats_and_faults(tmp_path):
    def failed(phase, score=None, category=None):
        ending = {"phase": phase, "category": category}
        return {"status": "failed", "score": score, "termination": ending}

    ale_try(tmp_path, "resumed", 1, **failed("env_start"))
    ale_try(tmp_path, "resumed", 2)
    ale_try(tmp_path, "resumed", 3, score=1)
    ale_try(tmp_path, "slow", 4, status="timeout", termination={"category": "rpc_timeout"})
    ale_try(tmp_path, "crashed", 5, **failed("evaluation", 0))
    ale_try(tmp_path, "refused", 6, **failed("evaluation", 0, "rate_limited"))
    ale_try(tmp_path, "ungraded", 7, status="timeout", score=None)
    (ale_try(tmp_path, "hello", 8) / "run.json").unlink()
    loaded = load(tmp_path)
    assert loaded.frame.select("task", "repeat", "tries", "score", "stop", "fault").rows() == [
        ("demo/resumed", 1, 2, 0.75, "finished", None),
        ("demo/resumed", 2, 1, 1, "finished", None),
        ("demo/slow", 1, 1, 0.75, "time_limit", None),
        ("demo/crashed", 1, 1, 0, "crashed", None),
        ("demo/refused", 1, 1, None, None, "model_api"),
        ("demo/ungraded", 1, 1, None, None, "grader"),
        ("demo/hello", 1, 1, None, "cancelled", None),
    ]
    assert [origin.cut_short for origin in loaded.from_logs] == ["has 1 trial that never ended"]
    ale_try(tmp_path, "slow", 9, settings={"max_turns": 5})
    assert "(max_turns=5)" in told(load(tmp_path))
