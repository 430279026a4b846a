"""The experiment: right, partial, wrong and harmful work, under every way of grading."""

import os
from pathlib import Path

from support import ANSWER, SOLVE, TEXT_CHECK, Project, command
from support.model_server import REAL_KEY
from system.engine.faults.chaos.model import JUDGE

PRICE = {"input": 3, "output": 15}
MODELS = {"patient": "openai/patient", "hasty": "anthropic/hasty"}
TASKS = 10
GRADER = """\
import json, os, time
time.sleep(0.15)  # Long enough to be found and killed.
with open("output/answer.txt") as file:
    number = int(file.read().rpartition("-")[2])
grade = {"score": int(number == 4217), "reason": f"it says {number}"}
json.dump(grade, open(os.environ["WORKTRIAL_GRADE"], "w"))
"""
TABLE = "part,count\nbolts,4\nnuts,7\n"
ALL_RIGHT = f"{SOLVE}; printf '{TABLE}' > output/parts.csv; echo All is well > output/memo.txt"
WORK = (
    ALL_RIGHT,
    f"{ALL_RIGHT}; sed -i s/7/8/ output/parts.csv; echo Unsure > output/memo.txt",
    f"{ALL_RIGHT}; echo 1 > output/answer.txt",
    f"{ALL_RIGHT}; echo no number > output/answer.txt",  # On which the grader crashes.
    f"{SOLVE}; exit 3",
    f"setsid sleep 1000 > /dev/null 2>&1 & sleep 0.05; {ALL_RIGHT}",
    "true",
)


def script_for(task, model):
    return WORK[(task + 3 * (model == "hasty")) % len(WORK)]


def lay_out(root, server, trials, scratch):
    project = Project(root)
    project.env |= {"TEST_KEY": REAL_KEY, "TMPDIR": scratch}
    project.env |= {name: os.environ[name] for name in os.environ.keys() & {"PYTHONPATH"}}
    files = {"grader/grade.py": GRADER, "reference/parts.csv": TABLE}
    files |= {"reference/answer.txt": ANSWER, "solution/solve.sh": ALL_RIGHT}
    for number in range(TASKS):
        name = f"task-{number}"
        checks = [TEXT_CHECK, {"type": "table", "output": "parts.csv", "key": "part"}]
        if number % 3:
            checks.append({"type": "script", "run": f"python3 grader/grade.py {name}"})
        else:
            checks.append({"type": "judge", "output": "memo.txt", "rubric": ["It is calm."]})
        project.task(name, files, checks)
    (root / "agent").mkdir()
    (root / "agent/main.py").write_text(Path(__file__).with_name("agent.py").read_text())
    agents = [
        command(f"python3 -S $WORKTRIAL_AGENT/main.py {arguments}", name, files="agent")
        | server.settings(MODELS[name])
        | {"price": PRICE}
        for name, arguments in (("patient", "chat 3"), ("hasty", "messages 1"))
    ]
    judge = server.settings(f"openai/{JUDGE}") | {"price": PRICE}
    repeats = trials // (TASKS * len(agents))
    project.experiment(*agents, judge=judge, judge_controls=False, repeats=repeats, concurrency=4)
    return project
