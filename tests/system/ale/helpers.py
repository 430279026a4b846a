"""Our own task in ALE's format, and ways to change a copy of it."""

import shutil

from support import FIXTURES

DOUBLE = "echo $(( $(cat input/number.txt) * 2 )) > output/answer.txt"
_VARIANTS = """
def load():
    computer = {"setup_config": {"os_type": "linux"}}
    metadata = [METADATA | {"variant_name": n, "worth": i / 4} for i, n in enumerate("abc", 1)]
    return [cb.Task(f"Variant {m['variant_name']}.", None, m, computer) for m in metadata]
"""


def copy_tasks(project):
    shutil.copytree(FIXTURES / "ale/tasks", project.root / "tasks")
    return project.root / "tasks/office/double_it"


def append(task, source):
    with (task / "main.py").open("a") as file:
        file.write(source)


def set_hook(task, name, body):
    """A later definition replaces the earlier one."""
    indented = "".join(f"    {line}\n" for line in body.splitlines())
    append(task, f"\nasync def {name}(task, session):\n{indented}")


def vary(task):
    """Gives it the variants a, b and c, which score 0.25, 0.5 and 0.75."""
    append(task, _VARIANTS)
    set_hook(task, "evaluate", "return [task.metadata['worth']]")
