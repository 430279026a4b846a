"""ALE's own tasks and files. These run only where $ALE_CHECKOUT names a copy of its repository.

Set $WORKTRIAL_ALE_PYTHON too, to a Python that has the packages of the extra `ale`.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import FIXTURES, by, command, scores, write

from worktrial.core.errors import InputError
from worktrial.tasks.discover import find_tasks, load_tasks
from worktrial.tasks.format import LoadOptions

pytestmark = [
    pytest.mark.real,
    pytest.mark.skipif("ALE_CHECKOUT" not in os.environ, reason="set ALE_CHECKOUT to ALE's folder"),
]
CHECKOUT = Path(os.environ.get("ALE_CHECKOUT", "."))
PYTHON = os.environ.get("WORKTRIAL_ALE_PYTHON", sys.executable)

# Made up, so that a careless agent earns a part of the marks.
TRIALS = {
    "engineering/chisel_verilog_alignment_seq_1": {
        "reference/answer.json": '{"chisel_sources": ["Fifo.scala:1:1"]}',
        "output/answer.json": '{"chisel_sources": ["Fifo.scala:1:1"], "target_signal": "x", '
        '"target_location_in_optimized_sv": "y"}',
    },
    "life_sciences/pseudotime_de": {
        "reference/degs.csv": "x\nA\nB\nC\nD\nE\n",
        "output/de_genes.csv": "gene\nA\nB\nC\nD\n",
    },
    "physical_sciences/molecular_structure_plausibility": {
        **{f"input/xyz_files/{name}.xyz": "0\n" for name in "abc"},
        "reference/answer_key.txt": "a.xyz\nb.xyz\n",
        "output/problematic_structures.txt": "b.xyz\nc.xyz\n",
    },
    "health_medicine/wsi_tumor_localization_1@bounding_box": {
        "reference/ground_truth.json": '{"bbox": {"min_x": 0, "min_y": 0, "max_x": 9, "max_y": 5}}',
        "reference/tumor_001.xml": "<a/>",
        "output/prediction.json": '{"min_x": 0, "min_y": 0, "max_x": 9, "max_y": 2}',
    },
    "legal/legal_dr_fees_01": {
        "reference/answer_key.json": "{}",
        "output/arbitration_fee_results.json": json.dumps([{"inst": 5000}] * 5),
    },
}


@pytest.fixture
def project(project):
    project.env["WORKTRIAL_ALE_PYTHON"] = PYTHON
    return project


def call_directly(folder, *arguments, **env):
    argv = [PYTHON, "-B", FIXTURES / "ale/call_directly.py", folder, *arguments]
    ended = subprocess.run(argv, env=env, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout.splitlines()[-1])


def test_its_tasks_load_with_their_own_prompts(bubblewrap):
    found = find_tasks([CHECKOUT / "tasks"])
    loaded = asyncio.run(load_tasks(found, LoadOptions()))
    failures = [str(result) for result in loaded if isinstance(result, InputError)]
    assert len(failures) <= 4 < len(found)
    (refused,) = [failure for failure in failures if "needs the module" not in failure]
    assert refused.startswith("business_finance/odoo: evaluate() asks a running program")
    for task, variants in zip(found, loaded, strict=True):
        if not isinstance(variants, InputError):
            assert [variant.instruction for variant in variants] == call_directly(task.folder)


def test_its_example_experiment_plans(project):
    plan = project.json("run", CHECKOUT / "example_exp.yaml", "--dry-run")
    assert (plan["tasks"], len(plan["trials"])) == (["demo/hello"], 1)


def test_its_demos(project):
    solver = command(
        """cp input/secret.txt output/answer.txt
        echo '{"total": 4, "passed": 3}' > output/tool_report.json"""
    )
    tasks = [str(CHECKOUT / "tasks/demo" / name) for name in ("readfile_secret", "tool_smoke")]
    rows = project.run(solver, "noop", tasks=tasks)
    solved = by("task", [row for row in rows if row["system"] == "agent"])
    assert [solved[f"demo/{Path(task).name}"]["score"] for task in tasks] == [1, 0.75]
    assert [row["score"] for row in rows if row["system"] == "noop"] == [0, 0]


@pytest.mark.parametrize("name", TRIALS)
def test_a_real_task_scores_as_its_evaluate_does(project, name):
    task_id, _, variant = name.partition("@")
    folder, place = CHECKOUT / "tasks" / task_id, f"{task_id}/{variant or 'base'}"
    base = write(project.root / "data" / place, {"input/brief.md": "Made up."} | TRIALS[name])
    theirs = call_directly(folder, variant or "base", REMOTE_ROOT_DIR=str(project.root / "data"))
    (base / "output").rename(project.root / "work")
    agent = command("cp $WORKTRIAL_AGENT/* output", files="work")
    flags = ["--task-data", "data", *(["--variant", variant] if variant else [])]
    assert scores(project.run(agent, tasks=[str(folder)], flags=flags)) == {"agent": theirs}
    assert theirs > 0


def test_without_data_no_linux_task_gets_a_0(project, server):
    listed = [row for row in project.json("task", "list", CHECKOUT / "tasks") if row["ok"]]
    tasks = [row["path"] for row in listed if row["labels"]["os"] == "linux"]
    project.experiment("noop", tasks=tasks, judge=server.settings(), retries=0)
    with project.start("run", "experiment.yaml") as runner:
        runner.communicate()
    rows = project.trials()
    assert len({row["task"] for row in rows}) == len(tasks) > 50
    needing = [row for row in rows if not re.match("demo/(readfile|tool_|seecheck)", row["task"])]
    assert {(row["score"], row["fault"]) for row in needing} == {(None, "task")}
    assert all("--task-data" in row["fault_message"] for row in needing)
