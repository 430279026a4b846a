"""Every task of the bundled suite passes `task check`."""

import pytest
from support.bundled_suite import TASKS


@pytest.mark.real
def test_every_task_is_sound(project):
    rows = project.json("task", "check", "builtin:suite", "--seeds", 1)
    found = {row["task"]: (row["problems"], row["draws"]) for row in rows}
    assert found == {name: ([], len(task["variants"])) for name, task in TASKS.items()}
