"""The first guides work as they are written."""

import yaml
from support import ANSWER, write
from support.manual import examples


def test_the_agent_of_the_guide_passes_with_its_scripted_model(project):
    page = "docs/guides/run-your-own-agent.md"
    (agent,), (experiment, replies) = examples(page, "python"), examples(page, "yaml")
    project.task()
    write(project.root, {"my-agent/main.py": agent, "replies.yaml": replies.replace("42", ANSWER)})
    (mine,) = yaml.safe_load(experiment)["agents"]
    (trial,) = project.run(mine | {"model": "scripted/test", "script": "replies.yaml"})
    assert trial["score"] == 1 and trial["tokens"] > 0


def test_the_experiment_of_the_guide_to_comparing_plans(project):
    project.task()
    write(project.root, {"pilot.yaml": examples("docs/guides/compare-agents.md", "yaml")[0]})
    assert len(project.json("run", "pilot.yaml", "--dry-run")["trials"]) == 6
