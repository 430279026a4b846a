"""Some tasks of each domain of the real checkouts. The benchmarks take all of them."""

import json
import os
from pathlib import Path

import pytest
from support.shop import conversation

from .helpers import STOP, call, talk

pytestmark = pytest.mark.real
ROAMING = "user_abroad_roaming_disabled_off"


def real(variable):
    if not os.environ.get(variable):
        pytest.skip(f"${variable} names no checkout")
    return Path(os.environ[variable]).resolve()


@pytest.mark.parametrize(
    ("variable", "task", "noop"),
    [
        ("TAU_CHECKOUT", "tau-airline/2", 0),  # It has something to say, too.
        ("TAU_CHECKOUT", "tau-airline/13", 1),  # Its one action is a hand-over.
        ("TAU_CHECKOUT", "tau-retail/0", 0),
        ("TAU2_CHECKOUT", "tau2-airline/7", 0),
        ("TAU2_CHECKOUT", "tau2-retail/0", 0),
        ("TAU2_CHECKOUT", "tau2-telecom/mms_issue-0d4021d3", 0),
    ],
)
def test_the_listed_actions_pass(project, variable, task, noop):
    rows = project.run("oracle", "noop", tasks=[str(real(variable))], flags=["--only-task", task])
    assert {row["system"]: row["score"] for row in rows} == {"oracle": 1, "noop": noop}
    assert all(path.stat().st_size < 50_000 for path in project.stored("**/state.json"))


@pytest.mark.parametrize("is_switched_on", [True, False])
def test_a_telecom_task_needs_both_the_agents_tools_and_the_users(project, is_switched_on):
    checkout = real("TAU2_CHECKOUT")
    listed = project.json("task", "list", checkout, "--tau-split", "small")
    (task,) = (one["task"] for one in listed if ROAMING in one["labels"]["tau_id"])
    agent = [call("enable_roaming", customer_id="C1001", line_id="L1002"), "Switch roaming on."]
    user = ["I have no data abroad.", *[call("toggle_roaming")] * is_switched_on, STOP]
    row = talk(project, agent, user, task, tasks=[str(checkout)], tau={"split": "small"})
    assert row["score"] == is_switched_on
    assert is_switched_on or "assert_mobile_data_status" in project.reasons(row)
    assert "<tech_support_policy>" in conversation(project, row).instruction
    told = project.stored("try-1/user/traffic.jsonl", row)[0].read_text()
    guidelines = checkout / "data/tau2/user_simulator/simulation_guidelines_tools.md"
    assert json.dumps(guidelines.read_text().strip())[1:-1] in told
    assert "toggle_roaming" in told and "enable_roaming" not in told
