"""Flaws are planted in hidden tests, and `task check` names them."""

import pytest
from support.flaws import TWO, ZERO, with_tests

# By the task's name, which starts with the kind of flaw: the task, and words in its problem.
PLANTED = {
    "shortcut-idle": (with_tests("def test_it(): fee(1)"), "only return None"),
    "shortcut-constant": (with_tests(TWO, solved=False), "only return 4"),
    "shortcut-parameters": (
        with_tests(
            "@pytest.mark.parametrize('a, b', [(2, 4)])\ndef test_it(a, b): assert fee(a) == b"
        ),
        "only return 4",
    ),
    "shortcut-empty": (
        with_tests("def test_it():\n    for x in fee([1]): assert x > 0"),
        "only return []",
    ),
    "unrun": (with_tests(ZERO + TWO + TWO, solved=False), "test_two: never ran"),
    "unrun-skipped": (with_tests(ZERO + "@pytest.mark.skip\n" + TWO, False), "it was skipped"),
}


@pytest.mark.parametrize("name", PLANTED)
def test_a_planted_flaw_is_named_with_its_mend(project, name):
    task, words = PLANTED[name]
    project.task(**task)
    [row] = project.json("task", "check", "tasks", status=1)
    assert (row["ok"], row["kinds"]) == (False, [name.partition("-")[0]]), row["problems"]
    assert words in row["problems"][0]
