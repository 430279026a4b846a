"""Scripted candidates of different skill, and a study of them."""

import json
import re
from itertools import product
from pathlib import Path

import yaml
from support import command, write

from worktrial.core.places import BUNDLED
from worktrial.gateway.script import Script
from worktrial.gateway.scripted import ScriptedModel

REASONING = 300  # Tokens that a pupil uses before it answers.
PRICE = {"input": 0, "output": 10}
ANSWER_USD = REASONING * PRICE["output"] / 1e6
OPEN = {"amber": 1, "birch": 3, "cedar": 4}
SEALED = {f"veiled-{skill}": skill for skill in range(6)}
SEALED_TARGET = "veiled-target"
SEALED_WORDS = "veiled"  # In every sealed name and file, and nowhere else.


async def pupil(request):
    """The model `skill-N` can add up to N + 1 numbers. A low cap cuts it off, as a real one."""
    asked = await request.json()
    numbers = [int(n) for n in re.findall(r"\d+", asked["messages"][-1]["content"])]
    is_able = len(numbers) <= int(asked["model"].removeprefix("skill-")) + 1
    turn = {"say": f"Let me add them up.\nANSWER: {sum(numbers) + (not is_able)}"}
    used = min(asked.get("max_completion_tokens", REASONING), REASONING)
    if used < REASONING:
        turn = {"say": "Let me add", "cut_off": True}
    script = Script(conversations=[{"turns": [turn | {"usage": {"input": 50, "output": used}}]}])
    return await ScriptedModel(script).handle(request)


def candidate(server, name, skill, **more):
    settings = server.settings(f"openai/skill-{skill}")
    return {"name": name, "harness": "model", "price": PRICE, **settings, **more}


def open_candidates(server):
    """Too few to assess, which spares a test that work."""
    return [candidate(server, name, skill) for name, skill in OPEN.items()]


def sums(levels):
    """A question file, in which the question of level N takes skill N."""
    terms = ((level, range(11, 12 + level)) for level in levels)
    return "".join(
        json.dumps({"id": f"q{n}", "question": " + ".join(map(str, its)), "answer": sum(its)})
        + "\n"
        for n, its in terms
    )


def write_study(project, server, *researchers, **settings):
    server.always = pupil
    skills = OPEN | SEALED
    rows = [
        f"{name},{target},{prefix}{level},{int(level <= skills[name])},{ANSWER_USD}\n"
        for name, (target, prefix), level in product(
            skills, [("adding", "open-"), (SEALED_TARGET, "veiled-task-")], range(1, 6)
        )
    ]
    study = {
        "researchers": list(researchers),
        "candidates": [candidate(server, n, skills[n], sealed=n in SEALED) for n in skills],
        "targets": [
            {"name": "adding", "domain": "sums", "materials": "materials"},
            {"name": SEALED_TARGET, "domain": "sums", "sealed": True, "materials": "materials/s"},
        ],
        "references": "references.csv",
        "budgets": {"research_usd": 5, "pilots_usd": 1, "assessment_usd": 2},
    }
    files = {
        "study.yaml": yaml.safe_dump(study | settings, sort_keys=False),
        "references.csv": "system,benchmark,task,score,cost_usd\n" + "".join(rows),
        "materials/about.md": "Sums of two to six numbers.\n",
        "materials/s/about.md": "The veiled target has sums too.\n",
    }
    write(project.root, files)


def scripted_researcher(project, name, *shell, usage=None, **more):
    """The demo's agent, whose scripted model asks for these commands in turn."""
    turns = [{"shell": each, "usage": usage or {"input": 1000, "output": 100}} for each in shell]
    write(project.root, {f"{name}.yaml": yaml.safe_dump({"conversations": [{"turns": turns}]})})
    settings = {
        "files": str(BUNDLED / "demo/agent"),
        "model": f"scripted/{name}",
        "script": f"{name}.yaml",
        "price": {"input": 3, "output": 15},
    }
    return command("python3 $WORKTRIAL_AGENT/main.py", name) | settings | more


def writing(files):
    """A command that puts these files in output/."""
    return "\n".join(
        f"mkdir -p \"$(dirname output/{path})\"; cat > output/{path} <<'END'\n{text.rstrip()}\nEND"
        for path, text in files.items()
    )


def episode_of(found, name):
    """The researcher's row, and its folder."""
    row = next(row for row in found["researchers"] if row["researcher"] == name)
    return row, next(Path(found["run"]).glob(f"trials/*/*.{row['trial']}"))
