"""Small made-up logs in the formats of other tools."""

import json
import shutil
import zipfile

from support import write

from worktrial.results.reading import Reading
from worktrial.results.sources import load_sources

try:
    from backports.zstd import zipfile as zstd_zipfile
except ImportError:  # Python 3.14 has it.
    zstd_zipfile = zipfile
from support import FIXTURES

RECORDED = FIXTURES / "logs"


def load(*paths, **reading):
    return load_sources(paths, Reading(**reading))


def column(loaded, name):
    return loaded.frame[name].to_list()


def told(loaded):
    return "\n".join(loaded.notices)


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1))
    return path


def sample(name, value="C", epoch=1, **more):
    usage = {"input_tokens": 60, "input_tokens_cache_read": 40, "output_tokens": 10}
    usage |= {"total_tokens": 110, "total_cost": 0.25}
    call = {"id": "c1", "function": "add", "arguments": {"x": "attachment://long"}}
    reply = {"id": "m2", "role": "assistant", "content": "Adding.", "tool_calls": [call]}
    output = {"choices": [{"message": reply, "stop_reason": "tool_calls"}], "usage": usage}
    return {
        "id": name,
        "epoch": epoch,
        "input": "Add them, s'il vous plaît.",
        "target": "5",
        "messages": [
            {"id": "m1", "role": "user", "content": [{"type": "text", "text": "Add them."}]},
            reply,
            {"id": "m3", "role": "tool", "tool_call_id": "c1", "content": "5"},
        ],
        "events": [
            {"event": "span_begin", "id": "s1", "type": "solver"},
            {"event": "model", "span_id": "s1", "model": "lab/toy", "output": output},
        ],
        "attachments": {"long": "2 + 3"},
        "scores": {} if value is None else {"match": {"value": value, "explanation": "Compared."}},
        "metadata": {"level": 2, "answer": "5"},
        "model_usage": {"lab/toy": usage},
        "working_time": 1.5,
    } | more


def inspect_log(samples, headline=0.5, config=None, status="success", total=None, **spec):
    metrics = {"accuracy": {"value": headline}, "stderr": {"value": 0.1}}
    result = {"name": "match", "scorer": "match", "metrics": metrics}
    return {
        "version": 2,
        "status": status,
        "eval": {"task": "sums", "task_id": "first", "model": "lab/toy"} | spec,
        "plan": {"steps": [{"solver": "generate"}], "config": config or {"temperature": 0}},
        "results": {"total_samples": total or len(samples), "scores": [result]},
        "samples": samples,
    }


def write_eval(path, log, method=93, header="header.json"):
    members = {f"samples/{s['id']}_epoch_{s['epoch']}.json": s for s in log["samples"]}
    members[header] = {key: value for key, value in log.items() if key != "samples"}
    return write_archive(path, members, method)


def write_archive(path, members, method=93):
    with zstd_zipfile.ZipFile(path, "w", method) as archive:
        for name, value in members.items():
            archive.writestr(name, value if isinstance(value, bytes) else json.dumps(value))
    return path


def harbor_trial(job, name, rewards, error=None, options=None, **more):
    task = name.partition("__")[0]
    agent = {"name": "coder", "model_name": "lab/toy", "kwargs": options or {}}
    config = {"task": {"path": f"tasks/{task}", "source": "chores"}, "trial_name": name}
    config |= {"agent": agent, "environment": {"type": "docker"}}
    result = {
        "id": f"{job.name}-{name}",
        "task_name": task,
        "trial_name": name,
        "source": "chores",
        "config": config,
        "agent_info": {"name": "coder", "version": "1.2", "model_info": {"name": "toy"}},
        "agent_result": {"n_input_tokens": 100, "n_output_tokens": 10, "cost_usd": 0.25},
        "verifier_result": rewards and {"rewards": rewards},
        "exception_info": error and {"exception_type": error, "exception_message": "It broke."},
        "agent_execution": {
            "started_at": "2026-01-01T10:00:00Z",
            "finished_at": "2026-01-01T10:00:30Z",
        },
    }
    write_json(job / name / "config.json", config)
    return write_json(job / name / "result.json", result | more).parent


def harbor_job(job, trials, mean):
    figures = {"coder__toy__chores": {"n_trials": trials, "metrics": [{"mean": mean}]}}
    result = {"id": job.name, "n_total_trials": trials, "stats": {"evals": figures}}
    return write_json(job / "result.json", result).parent


def atif(*steps, **more):
    numbered = [{"step_id": number, "message": ""} | step for number, step in enumerate(steps, 1)]
    agent = {"name": "coder", "version": "1.2"}
    return {"schema_version": "ATIF-v1.8", "agent": agent, "steps": numbered} | more


def calling(result, name="look"):
    return {
        "source": "agent",
        "tool_calls": [{"tool_call_id": "c1", "function_name": name, "arguments": {}}],
        "observation": {"results": [{"source_call_id": "c1"} | result]},
        "metrics": {"prompt_tokens": 100, "completion_tokens": 10, "cached_tokens": 40},
    }


def ale_try(root, task, minute, settings=None, **changes):
    """A copy of the recorded one."""
    folder = root / f"pilot/claude/toy/{task}/v0/20260101_10{minute:02}00"
    shutil.copytree(RECORDED / "ale", folder)
    run = json.loads((folder / "run.json").read_text())
    run["run_id"] = f"claude__toy__{task}__v0__{folder.name}"
    run["task"]["path"] = f"tasks/demo/{task}"
    run["agent"]["config_repr"] |= settings or {}
    return write_json(folder / "run.json", run | changes).parent


def helm_run(folder, scores, failed=(), temperature=0, groups=(), **more_metrics):
    """The last instance is of the validation split, and the first has a perturbed copy."""

    def stats(split, **values):
        return [{"name": {"name": n, "split": split}, "mean": v} for n, v in values.items()]

    adapter = {"method": "multiple_choice_joint", "model": "lab/toy", "temperature": temperature}
    name = "quiz:subject=sums,method=multiple_choice_joint,model=lab_toy"
    instances, requests = [], []
    for number, score in enumerate(scores):
        split = "valid" if number == len(scores) - 1 else "test"
        own = stats(split, num_prompt_tokens=9, num_completion_tokens=1, exact_match=score)
        own += stats(split, **more_metrics)
        instances.append({"instance_id": f"id{number}", "train_trial_index": 0, "stats": own})
        references = [
            {"output": {"text": "five"}, "tags": ["correct"]},
            {"output": {"text": "six"}},
        ]
        requests.append(
            {
                "instance": {"id": f"id{number}", "references": references},
                "request": {"prompt": f"Question {number}"},
                "result": {"success": number not in failed, "completions": [{"text": "A"}]},
            }
        )
    typos = {"perturbation": {"name": "typos"}, "stats": stats("test", exact_match=0)}
    mean = sum(scores[:-1]) / len(scores[:-1])
    files = {
        "run_spec.json": {
            "name": name,
            "scenario_spec": {},
            "adapter_spec": adapter,
            "groups": groups,
        },
        "stats.json": stats(
            "test", num_instances=len(scores) - 1, exact_match=mean, **more_metrics
        ),
        "per_instance_stats.json": [*instances, instances[0] | typos],
        "scenario_state.json": {"adapter_spec": adapter, "request_states": requests},
    }
    return write(folder, {name: json.dumps(value) for name, value in files.items()})
