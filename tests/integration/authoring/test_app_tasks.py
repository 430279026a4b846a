"""`task check` and `task new` for tasks with an app and a user, and the bundled desk."""

import shutil

import pytest
from support import SOLVE, TEXT_CHECK, Project, by
from support.shop import ARGUMENTS, GOAL, POLICY, REFUND, scripted, shop

PAYS = {"tool": "refund", "with": ARGUMENTS}
UNTOUCHED = {"type": "state", "calls": []}
GUARD = {"weight": 0, "gate": True}
SAYS = {"type": "said", "contains": ["40.00"]}
LOOKS = {"type": "calls", "required": ["find_order"], "gate": True}
STAMPS = "def stamp(state):\n    state['at'] = time.time()"

# By the task's name, which starts with the kind of flaw: the task, and words in its problem.
# One that is "bare" has no solve.sh.
PLANTED = {
    "load-app": ({"tools": "import no_such_module"}, "the app did not start"),
    "load-call": ({"checks": [{"type": "state", "calls": [{"tool": "refund"}]}]}, "needs 'order'"),
    "solution-stale": ({"files": {"solution/solve.sh": f"{REFUND}; {REFUND}"}}, "is 80.0"),
    "solution-bare": ({"checks": [{"type": "state", "calls": [PAYS]}, LOOKS]}, "List there every"),
    "solution-bare-clock": (
        {"tools": STAMPS, "checks": [{"type": "state", "calls": [{"tool": "stamp"}]}]},
        "`ignore` what differs",
    ),
    "nothing-bare": ({"checks": [UNTOUCHED]}, "add `noop_passes: true`"),
    "nothing-half": ({"checks": [{"type": "state"}, {"type": "said", "excludes": "x"}]}, "0.50"),
    "nothing-claimed": ({"noop_passes": True}, "Delete `noop_passes`"),
    "shortcut-bare": (
        {"checks": [UNTOUCHED | GUARD, {"type": "said", "contains": "late orders"}]},
        "Reciting the instruction",
    ),
    "wrong": ({"files": {"solution/wrong-same.sh": REFUND}}, "wrong-same.sh passes"),
    "leak-fact": ({"user": "user.md", "files": {"instruction.md": "Try PLUM-7731."}}, "plum-7731"),
    "leak-goal": (
        {"user": "user.md", "files": {"instruction.md": GOAL}},
        "you want your money back",
    ),
}
SOUND = {
    "contract-bare": {"user": "user.md", "checks": [{"type": "state"}, LOOKS, SAYS]},
    "listed-bare": {"checks": [{"type": "state", "calls": [PAYS]}, SAYS]},
    "refusal-bare": {"checks": [UNTOUCHED], "noop_passes": True},
    "judged": {"checks": [{"type": "state"} | GUARD, {"type": "judge", "rubric": "Is polite"}]},
    "waived": {"user": "user.md", "files": {"instruction.md": "Order A1."}, "waive": "leak"},
    "alike": {
        "user": "user.md",
        "files": {
            "user.md": "It came 30 days late, on 2026-03-01 at 5pm, and cost $10000.",
            "instruction.md": f"{POLICY} Allow 30 days from 2026-03-01, 5pm, up to $10000.",
        },
    },
    "replies": {
        "checks": [{"type": "text", "output": "answer.txt", "contains": ["40.00"]}],
        "files": {"input/notes.txt": "Paid back"},
    },
}


@pytest.fixture(scope="module")
def checked(tmp_path_factory, bubblewrap):
    project = Project(tmp_path_factory.mktemp("apps"))
    for name, task in ({name: task for name, (task, _) in PLANTED.items()} | SOUND).items():
        folder = shop(project, name, **task)
        if "bare" in name:
            shutil.rmtree(folder / "solution")
    wipes = {"type": "calls", "forbidden": {"tool": "shell", "pattern": "rm -rf"}} | GUARD
    project.task("files", {"solution/wrong.sh": f"{SOLVE}; rm -rf input"}, [TEXT_CHECK, wipes])
    project.cli("task", "new", "tasks/new", "--app")
    return by("task", project.json("task", "check", "tasks", status=1))


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_flaw_is_named_and_no_other(checked, name):
    assert checked[name]["kinds"] == [name.partition("-")[0]], checked[name]["problems"]
    assert PLANTED[name][1] in checked[name]["problems"][0]


@pytest.mark.parametrize("name", [*SOUND, "files", "new"])
def test_a_sound_task_raises_no_alarm(checked, name):
    assert checked[name]["problems"] == []
    is_unproven = any("nothing shows that it can be passed" in n for n in checked[name]["notes"])
    assert is_unproven == (name == "contract-bare")


def test_the_example_takes_no_files(project):
    refused = project.cli("task", "new", "a", "--app", "--instruction", "Help.", status=2)
    assert "--app: " in refused.stderr and not (project.root / "a").exists()


def test_every_task_of_the_desk_is_sound(project):
    tasks = project.json("task", "check", "builtin:desk")
    assert [(task["problems"], task["notes"]) for task in tasks] == [([], [])] * 8


def test_a_model_keeps_or_breaks_the_desks_policy(project):
    def model(name, amount):
        calls = {
            "find_customer": {"email": "Ada@example.com"},
            "find_order": {"order": "W1041"},
            "refund": {"order": "W1041", "amount": amount},
        }
        turns = [{"tool": {"name": tool, "arguments": given}} for tool, given in calls.items()]
        told = scripted(project, name, [*turns, "I have refunded $40."])
        return {"harness": "model", "name": name, **told}

    rows = project.run(
        *(model("keeps", 40), model("breaks", 35)),
        tasks="builtin:desk",
        user=scripted(project, "user", ["My teapot was late.", "###STOP###"]),
        flags=["--only-task", "refund-late-order"],
    )
    assert {row["system"]: row["score"] for row in rows} == {"keeps": 1, "breaks": 0}
