"""Harbor's jobs, read as results."""

import json

from support import write
from support.logs import (
    RECORDED,
    atif,
    calling,
    column,
    harbor_job,
    harbor_trial,
    load,
    told,
    write_json,
)

import worktrial


def test_harbors_errors_are_missing_and_both_figures_are_shown(files):
    job = files.root / "job"
    harbor_trial(job, "a__1", {"reward": 1})
    harbor_trial(job, "b__1", {"reward": 1}, "AgentTimeoutError")
    harbor_trial(job, "c__1", {"reward": 0}, "NonZeroAgentExitCodeError")
    harbor_trial(job, "d__1", {"reward": 0}, "ApiRateLimitError")
    harbor_trial(job, "e__1", None, "VerifierTimeoutError")
    harbor_trial(job, "f__1", None, "RuntimeError")
    loaded = load(harbor_job(job, 6, 2 / 6))
    assert loaded.frame.select("score", "stop", "fault").rows() == [
        (1, "finished", None),
        (1, "time_limit", None),
        (0, "crashed", None),
        (None, None, "model_api"),
        (None, None, "grader"),
        (None, None, "sandbox"),
    ]
    spend = loaded.frame.select("system", "benchmark", "tokens", "cost_usd", "seconds").row(0)
    assert spend == ("coder:lab/toy", "chores", 110, 0.25, 30)
    why = "own reward is 0.3333, and ours is 0.6667: it counts as 0 the 3 trials"
    report = files.cli("report", "job")
    assert why in report.stdout and "0.3333  0.6667  3 of 6  differs" in report.stdout
    assert not report.stderr
    assert why in files.cli("trials", "job").stderr
    shown = files.cli("show", "job", "d").stdout
    assert "missing: model_api fault" in shown and "ApiRateLimitError: It broke." in shown


def test_a_harbor_job_that_was_interrupted(tmp_path):
    done = harbor_trial(tmp_path, "a__1", {"reward": 1})
    (harbor_trial(tmp_path, "b__1", None) / "result.json").unlink()
    config = json.loads((done / "config.json").read_text())
    planned = [config | {"task": {"name": name, "source": "chores"}} for name in "abc"]
    planned += [config | {"task": {"name": "d", "source": "errands"}}]
    write_json(tmp_path / "lock.json", {"harbor": {"version": "0.26.0"}, "trials": planned})
    loaded = load(harbor_job(tmp_path, 4, 1))
    assert loaded.frame.select("task", "status").rows() == [
        ("a", "graded"),
        ("b", "pending"),
        ("c", "pending"),
        ("d", "pending"),
    ]
    origin, unstarted = loaded.from_logs
    assert origin.cut_short == "holds 1 of its 3 trials"
    assert (unstarted.system, unstarted.cut_short) == ("coder:lab/toy", "has finished no trial")
    assert (origin.conditions.library_version, origin.conditions.harness_version) == (
        "0.26.0",
        "1.2",
    )


def test_harbors_rewards_settings_and_copies(tmp_path):
    job, again = tmp_path / "job", tmp_path / "regraded"
    trial = harbor_trial(job, "a__1", {"tidy": 1, "fast": 0})
    harbor_trial(job, "a__2", {"tidy": 1, "fast": 1}, options={"effort": "high", "api_key": "x"})
    harbor_job(job, 2, 1)
    assert column(load(job), "score") == [0.5, 1]
    assert column(load(job, metric="fast"), "score") == [0, 1]
    assert len(set(column(load(job), "system"))) == 2
    assert "effort=high" in told(load(job)) and "api_key" not in told(load(job))
    assert load(trial, job, job / "result.json").frame.height == 2
    result = json.loads((harbor_trial(again, "a__9", {"tidy": 0}) / "result.json").read_text())
    result["config"]["source_trial"] = {"trial_id": "job-a__1"}
    write_json(again / "a__9/result.json", result)
    assert load(job, again).frame.height == 2
    assert "differ in score" in told(load(job, again))


def test_harbors_steps_subagents_and_images(tmp_path):
    def image(path):
        return {"type": "image", "source": {"media_type": "image/png", "path": path}}

    spend = {"n_input_tokens": 100, "n_output_tokens": 10}
    steps = [
        {"step_name": name, "agent_result": spend, "verifier_result": {"rewards": {"reward": 0.5}}}
        for name in ("first", "second")
    ]
    trial = harbor_trial(tmp_path / "job", "a__1", {"reward": 0.5}, step_results=steps)
    secret = write(
        tmp_path, {"secret.png": "", "secret.json": json.dumps(atif({"source": "user"}))}
    )
    agent = write(
        trial / "steps/first", {"agent/s.png": "", "verifier/test-stdout.txt": "1 failed"}
    )
    (agent := agent / "agent").joinpath("link.png").symlink_to(secret / "secret.png")
    paths = ["s.png", "link.png", str(secret / "secret.png"), "../../../../../secret.png"]
    references = [{"trajectory_id": "in"}, {"trajectory_path": "sub.json"}]
    references += [{"trajectory_path": str(secret / "secret.json")}]
    first = atif(
        {"source": "user", "message": "Look."},
        calling({"content": list(map(image, paths))}),
        calling({"subagent_trajectory_ref": references}, "delegate"),
        subagent_trajectories=[atif({"source": "agent", "message": "Inner."}, trajectory_id="in")],
        continued_trajectory_ref="more.json",
    )
    copied = {"source": "user", "message": "Look.", "is_copied_context": True}
    more = atif(copied, {"source": "agent", "message": "On."}, continued_trajectory_ref="more.json")
    write_json(agent / "trajectory.json", first)
    write_json(agent / "sub.json", atif({"source": "agent", "message": "Filed."}))
    write_json(agent / "more.json", more)
    write_json(
        trial / "steps/second/agent/trajectory.json", atif({"source": "user", "message": "2"})
    )
    loaded = load(trial)
    detail = loaded.detail(0)
    steps = detail.trajectory.steps
    assert (column(loaded, "tokens"), detail.instruction) == ([220], "Look.")
    assert [step.message for step in steps] == ["Look.", "", "", "On.", "2"]
    assert steps[1].observations[0].images == ["steps/first/agent/s.png"]
    assert [step.message for step in steps[2].subagents["c1"]] == ["Inner.", "Filed."]
    assert [check.name for check in detail.checks] == ["first/reward", "second/reward"]
    assert "1 failed" in detail.checks[0].reason


def test_a_run_of_harbors_tasks_is_paired_with_its_job(tmp_path):
    write_json(tmp_path / "config.json", {"n_concurrent_trials": 4})
    for task in ("steps", "separate"):
        harbor_trial(tmp_path / "jobs/job", f"{task}__1", {"reward": 0.25})
    sources = [RECORDED.parent / "harbor-1/runs/experiment", tmp_path]
    comparison = worktrial.compare(sources, "oracle", "coder:lab/toy")
    assert (comparison["tasks"], comparison["difference"]) == (2, 0.75)
