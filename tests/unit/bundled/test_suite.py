"""The bundled suite is what its page says, and is sound."""

import re

import pytest
from support import ROOT
from support.bundled_suite import FOLDERS, TASKS

PAGE = (ROOT / "docs/reference/suite.md").read_text()
CLUSTERS = """engineering physical_sciences life_sciences health_medicine psychology_neuro
business_finance legal visual_media computing_math transport_safety education_info agriculture_env
social_sciences"""


def test_one_task_for_each_cluster():
    assert sorted(task["industry"] for task in TASKS.values()) == sorted(CLUSTERS.split())
    assert len({task["canary"] for task in TASKS.values()}) == len(TASKS)
    assert sum(task.get("desktop", False) for task in TASKS.values()) >= 2
    assert sum("misleading" in task["variants"] for task in TASKS.values()) >= 3


@pytest.mark.parametrize("name", TASKS)
def test_a_task_has_its_labels_variants_and_wrong_answers(name):
    task = TASKS[name]
    assert task["title"] and task["generator"] and task["limits"]["time"]
    assert task["tier"] in ("near-term", "full-spectrum", "last-exam")
    assert re.fullmatch(r"\d\d-\d{4}", task["occupation"])
    assert task["human_minutes"] >= 30
    assert (task["variants"]["public"], task["variants"]["fresh"]) == ({"seed": 1}, {})
    wrong = {path.stem for path in FOLDERS[name].glob("solution/wrong*.sh")}
    assert wrong - {"wrong-misleading"}
    assert ("wrong-misleading" in wrong) == ("misleading" in task["variants"])


@pytest.mark.parametrize("name", TASKS)
def test_the_page_describes_a_task_as_it_is(name):
    task = TASKS[name]
    row, *leads = re.findall(rf"^\| `{name}` \| (.*) \|$", PAGE, re.MULTILINE)
    *labels, _, checks = row.replace("`", "").split(" | ")
    assert labels == [str(task[key]) for key in ("industry", "occupation", "tier", "human_minutes")]
    assert set(checks.split(", ")) == {check["type"] for check in task["checks"]}
    assert len(leads) == ("misleading" in task["variants"])
