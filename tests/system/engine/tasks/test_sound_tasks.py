"""`task check` finds no flaw in tasks that have none."""

import pytest
from support import TEXT_CHECK
from support.flaws import GRADER, SEEDED, TABLE, ZERO, script, searched, table, with_tests

IN_CLASS = "class TestFee:\n    def test_two(self): assert fee(2) == 4\n"
SOUND = {
    "text": {},
    "tested": with_tests(ZERO + IN_CLASS),
    "excludes": searched("text", "INV-3", excludes=["INV-4"]),
    "worked-out": searched("text", "1334.75"),
    "sorts": table(
        {
            "instruction.md": "Sort id and net, rounded, into output/open.csv.",
            "input/a.txt": "id,net\n" + "".join(TABLE.splitlines(True)[:0:-1]),
        },
        ordered=True,
    ),
    "drops-repeats": table({"input/a.txt": TABLE + "INV-1,37.25\n"}),
    "stated": {
        "checks": [{"type": "number", "output": "answer.txt", "equals": 4217}],
        "files": {"solution/solve.sh": "echo 4217 > output/answer.txt"},
    },
    "script": script(GRADER),
    "table": table(),
    "floor": table({"input/old.csv": TABLE[:40]}, floor=0.5),
    "strict": table({"instruction.md": "Exactly id,net, in output/open.csv."}, strict=True),
    "waived": SEEDED | {"waive": "seeds"},
    "unsolved": {"files": {"solution/solve.sh": None}},
    "judged": {"checks": [TEXT_CHECK, {"type": "judge", "output": "answer.txt", "rubric": "Good"}]},
    "picks-rows": table({"input/all.txt": TABLE.replace("\n", "\nINV-0,1\nX,2\nY,3\n")}),
}


@pytest.mark.real
def test_sound_tasks_are_left_alone(project):
    for name, task in SOUND.items():
        project.task(name, **task)
    rows = project.json("task", "check", "tasks", "builtin:demo")
    assert [row["problems"] for row in rows] == [[]] * (len(SOUND) + 3)
    assert {row["task"] for row in rows if row["notes"]} == {"unsolved", "judged"}
