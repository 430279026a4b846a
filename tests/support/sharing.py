"""A run with all that makes an export hard, made once for the tests that only read it."""

import hashlib
import json
import shutil

from support import ANSWER, GRADER, SOLVE, Project, command, write

from worktrial.core.places import BUNDLED
from worktrial.core.trajectory import Observation, Step, ToolCall, Trajectory
from worktrial.reports.export import export
from worktrial.results.about import About
from worktrial.results.publishing import Publication
from worktrial.results.sources import load_sources

HIDDEN = "only-the-reference-says-9931"
LEAKED_KEY = "sk-proj-made-up-0123456789abcdefghij"
ODD_MODELS = ["scripted/qwen2.5:0.5b", "scripted/data/CON", "scripted/naïve <model>?."]
SCRIPT = {
    "conversations": [
        {
            "turns": [
                {
                    "say": "A line\u2028and a paragraph\u2029break.",
                    "shell": f"echo {LEAKED_KEY} $OPENAI_API_KEY; {SOLVE}",
                },
                {"say": "Done."},
            ]
        }
    ]
}


def awkward_run(root):
    """Three tasks: one that agents pass, one that they fail, and one whose grader is broken."""
    project = Project(root)
    project.task("sum", tier="near-term", human_minutes=5)
    solve = f"echo {HIDDEN} | tee output/answer.txt"
    project.task("=other", {"reference/answer.txt": HIDDEN, "solution/solve.sh": solve})
    project.script_task(f"raise SystemError({HIDDEN!r})\n" + GRADER, "broken")
    write(root, {"script.json": json.dumps(SCRIPT)})
    looping = {"files": str(BUNDLED / "demo/agent"), "script": "script.json"}
    agents = [
        command("python3 $WORKTRIAL_AGENT/main.py", f"agent {n}", model=model) | looping
        for n, model in enumerate(ODD_MODELS)
    ]
    agents[0]["price"] = {"input": 3, "output": 15}
    submitter = command(f"submit; echo {ANSWER} > output/answer.txt", "-submits", feedback="none")
    project.run(*agents, submitter, "oracle", repeats=2, retries=0, status=1)
    return project


def exported(sources, to, out, about=None, **include):
    sources = sources if isinstance(sources, list) else [sources]
    return export(Publication(load_sources(sources), **include), to, out, about or About())


def all_text(folder):
    files = [folder] if folder.is_file() else filter(lambda p: p.is_file(), folder.rglob("*"))
    return "\n".join(path.read_text(errors="replace") for path in files)


def copy_of(folder, root):
    return shutil.copytree(folder, root / folder.name)


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


UUID = "f3a1c0de-0000-4000-8000-{:012}"


def foreign_record(folder, scores, headline=None, *, number=1, result=None, rows=None, **top):
    """As another tool would write one. `scores` maps each sample's id to its repeats' scores."""
    path = folder / "data/quiz/acme/m-1" / f"{UUID.format(number)}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    common = {"schema_version": "0.3.0", "evaluation_id": f"quiz/acme/{number}"}
    lines = [
        common
        | {"model_id": "acme/m-1", "evaluation_name": "quiz", "sample_id": sample}
        | {"interaction_type": "single_turn", "output": {"raw": ["B"]}, "answer_attribution": []}
        | {"input": {"raw": "Which?", "reference": [HIDDEN]}, "metadata": {"epoch": str(epoch)}}
        | {"evaluation": {"score": score, "is_correct": score == 1}}
        | (rows or {}).get(sample, {})
        for sample, own in scores.items()
        for epoch, score in enumerate(own, 1)
    ]
    if headline is None:
        headline = sum(line["evaluation"]["score"] for line in lines) / len(lines)
    record = common | {
        "retrieved_timestamp": "1",
        "source_metadata": {
            "source_type": "evaluation_run",
            "source_organization_name": f"Lab {number}",
            "evaluator_relationship": "third_party",
        },
        "eval_library": {"name": "other-tool", "version": "unknown"},
        "model_info": {"name": "m-1", "id": "acme/m-1"},
        "evaluation_results": [
            {
                "evaluation_name": "quiz",
                "source_data": {"dataset_name": "quiz", "source_type": "other"},
                "metric_config": {"metric_id": "accuracy", "min_score": 0, "max_score": 1},
                "score_details": {"score": headline},
            }
            | (result or {})
        ],
    }
    if lines:
        text = "".join(json.dumps(line) + "\n" for line in lines)
        path.with_name(f"{path.stem}_samples.jsonl").write_text(text)
        record["detailed_evaluation_results"] = {
            "hash_algorithm": "sha256",
            "checksum": hashlib.sha256(text.encode()).hexdigest(),
            "total_rows": len(lines),
        }
    path.write_text(json.dumps(record | top))
    return path


PLACES = {"eee": "eee", "card": "card", "atif": "atif", "csv": "t.csv", "parquet": "t.parquet"}


def exported_awkward_run(root):
    project = awkward_run(root)
    # What no scripted agent does: a sub-agent, a screenshot, and values that JSON cannot hold.
    (path,) = project.out.glob("trials/sum/agent-2.1.*/try-1/trajectory.json")
    steps = Trajectory.model_validate_json(path.read_text()).steps
    seen = Observation(call_id="s", content="", images=["images/a.png", "../../../../plans/x.png"])
    call = ToolCall(id="s", name="delegate", arguments={"depth": float("nan"), "list": [1]})
    inner = [Step(source="user", message="Look."), Step(source="agent", message="Seen.")]
    steps.append(
        Step(source="agent", tool_calls=[call], observations=[seen], subagents={"s": inner})
    )
    path.write_text(json.dumps(Trajectory(steps=steps).model_dump(), default=str))
    write(project.out, {"plans/x.png": "outside", f"{path.parent}/images/a.png": "inside"})
    for to, place in PLACES.items():
        exported(project.out, to, project.root / place)
    return project
