"""What a study's file and a researcher's draft may say. No agent runs."""

import asyncio
import json

import pytest
import yaml
from support import TEXT_CHECK, command, write
from support.manual import examples
from system.evaluators.studies import OPEN, SEALED_TARGET, sums, write_study

from worktrial.contrib.evaluators.research.drafts import read_draft
from worktrial.contrib.evaluators.research.episodes import prepare
from worktrial.contrib.evaluators.research.study import Request
from worktrial.core.errors import InputError
from worktrial.results.reading import Reading
from worktrial.runner.experiment import RunOptions

AGENTS = [command("true", name) for name in OPEN]


def prepared(project, then=None):
    """The digest of what a researcher is given, or what `then` makes of the study; and notices."""

    async def look():
        request = Request(RunOptions(project.root / "study.yaml"), (), Reading())
        async with prepare(request, notices.append) as found:
            return await then(found.inputs) if then else found.plan.trials()[0].record.id

    notices = []
    return asyncio.run(look()), " ".join(notices)


def test_nothing_sealed_changes_what_a_researcher_is_given(project, server):
    write_study(project, server, "noop")
    trial, notices = prepared(project)
    assert "something sealed" not in notices
    study = yaml.safe_load((project.root / "study.yaml").read_text())
    rows = [row.split(",") for row in (project.root / "references.csv").read_text().splitlines()]
    for row in rows:
        row[3] = "0.123" if "veiled" in row[0] + row[1] else row[3]
    changed = {
        "references.csv": "\n".join(map(",".join, rows)),
        "materials/s/about.md": "Other words.",
        "study.yaml": yaml.safe_dump(study | {"candidates": study["candidates"][:-1]}),
    }
    write(project.root, changed)
    assert prepared(project)[0] == trial

    write(project.root, {"materials/paper.md": "veiled-3 does best."})
    other, notices = prepared(project)
    assert other != trial and "'veiled-3' in input/targets/adding/paper.md" in notices


def test_a_sealed_name_in_a_researchers_own_files_draws_a_warning(project, server):
    write_study(project, server, command("true", files="."))
    assert "something sealed" not in prepared(project)[1]
    write(project.root, {"earlier.json": '{"system": "veiled-3", "score": 0.6}'})
    assert "'veiled-3' in earlier.json" in prepared(project)[1]


def test_references_that_a_flag_replaces_stay_hidden(project, server):
    async def shown_files():
        request = Request(RunOptions(project.root / "study.yaml"), [newer], Reading())
        async with prepare(request, lambda _: None) as found:
            return [entry.path for entry in found.plan.systems[0].files.entries]

    write_study(project, server, command("true", files="."), candidates=AGENTS)
    newer = project.root / "newer.csv"
    newer.write_text((project.root / "references.csv").read_text())
    files = asyncio.run(shown_files())
    assert "materials/about.md" in files and not {"references.csv", "newer.csv"} & set(files)


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"sandbox": "process"}, "no isolation"),
        ({"network": "public"}, "network: a researcher could look up"),
        ({"researchers": [command("true", runs_in="host")]}, r"researchers\[0\].runs_in"),
        ({"researchers": [{"harness": "python", "function": "a:b"}]}, r"\[0\].function: runs out"),
        ({"researchers": [{"harness": "http", "url": "http://127.0.0.1:9"}]}, r"\[0\].url: runs"),
        ({"candidates": [*AGENTS, command("true", runs_in="host")]}, r"candidates\[3\].runs_in"),
        ({"researchers": ["model:openai/gpt-5"]}, "no tools"),
        ({"researchers": ["builtin:openai/unheard-of"]}, r"yaml:\d+: researchers\[0\].*price"),
        ({"candidates": [*AGENTS, command("true", "ambr")]}, r"\[3\].name.*Did you mean 'amber'"),
        ({"candidates": AGENTS[:1]}, "a pilot needs two"),
        ({"targets": [{"name": "adding", "materials": "references.csv"}]}, "is sealed"),
        (
            {"targets": [{"name": "adding"}, {"name": SEALED_TARGET, "domain": "All."}]},
            r"targets\[1\].domain: would be another domain than 'all'",
        ),
        ({"tasks": f"{SEALED_TARGET}.jsonl"}, "belongs to a sealed target"),
        ({"budgets": {"research_usd": 1, "pilots_usd": 1}}, "'assessment_usd' is missing"),
    ],
)
def test_a_study_that_could_not_hold_is_refused(project, server, change, told):
    write_study(project, server, "noop", **change)
    write(project.root, {f"{SEALED_TARGET}.jsonl": sums([1])})
    with pytest.raises(InputError, match=told):
        prepared(project)


def test_a_draft_cannot_reach_beyond_its_own_files(project, server):
    def task(**keys):
        return {"tasks/t/task.yaml": json.dumps({"checks": [TEXT_CHECK]} | keys)}

    def draft(text):
        return {"evaluator.yaml": text}

    references = str(project.root / "references.csv")
    sound = task() | draft("domains: {sums: [t]}")
    sound |= {"tasks/t/instruction.md": "Say it.", "tasks/t/reference/answer.txt": "it"}
    cases = [
        ({}, None),
        (task(data={"input/r.csv": references}), "data: is not allowed"),
        (task(shared=str(project.root)), "shared: is not allowed"),
        (task(image="environment/Dockerfile"), "image: is not allowed"),
        (task(network="public"), "network: is not allowed"),
        (task(checks=[{"type": "sqlite", "output": "x.db"}]), "its type should be"),
        (task(checks=[{"type": "script", "run": "true", "timeout": "9h"}]), "10 minutes at most"),
        ({"tasks/t/main.py": "", "tasks/t/task_card.json": "{}"}, "a task holds only"),
        ({"tasks/t/input/.git/HEAD": ""}, "would not be frozen"),
        ({"tasks/list.txt": str(project.root)}, "is no task folder"),
        (draft("domains: {sums: [t]}\nlimits: {time: 3h}"), "may be 7200 at most"),
        (draft("domains: {sums: {t: -1}}"), "greater than or equal to 0"),
        (draft("domains: {sums: {t: 0}}"), "a weight above 0"),
        (draft("domains: {sum: [t]}"), "Did you mean 'sums'"),
        (draft("domains: {sums: ['../*']}"), "matches no task"),
    ]

    async def read_each(inputs):
        for number, (change, told) in enumerate(cases):
            folder = write(project.root / f"draft-{number}", sound | change)
            if told is None:
                assert (await read_draft(folder, inputs)).evaluator.untrusted
                continue
            with pytest.raises(InputError, match=told):
                await read_draft(folder, inputs)

    write_study(project, server, "noop", candidates=AGENTS)
    prepared(project, read_each)


@pytest.mark.suite("docs")
def test_the_manuals_study_and_draft(project):
    study, draft = examples("docs/guides/let-an-agent-build-an-evaluator.md", "yaml")
    rows = (f"{s},{t},0.5\n" for s in ("small", "large", "newest") for t in ("algebra", "olympiad"))
    files = {
        "study.yaml": study,
        "results.csv": "system,benchmark,score\n" + "".join(rows),
        "papers/algebra/about.md": "Algebra.",
        "output/evaluator.yaml": draft,
        "output/tasks/puzzles.jsonl": sums([1, 2]).replace("q2", "hardest"),
    }
    write(project.root, files)
    found = project.json("evaluator", "research", "study.yaml", "--dry-run")
    assert found["budget_usd"] == 640 and "input/targets/algebra/about.md" in found["files"]
    assert any("OPENAI_API_KEY" in why for why in found["obstacles"])
    proposal, _ = prepared(project, lambda inputs: read_draft(project.root / "output", inputs))
    assert [task.weight for task in proposal.evaluator.tasks] == [1, 2]
