"""Prints what the `task` commands find."""

from collections.abc import Sequence

from worktrial.cli.terminal import print_table, say, text
from worktrial.core.units import plural
from worktrial.tasks.listing import ListedTask


def print_tasks(tasks: Sequence[ListedTask]) -> None:
    rows = [
        [
            task.task,
            task.format,
            text("yes") if task.ok else text("no", "red"),
            ", ".join(task.variants),
            str(task.labels.get("title", "")),
        ]
        for task in tasks
    ]
    print_table(["Task", "=Format", "=Loads", "=Variants", "Title"], rows)
    broken = [task for task in tasks if not task.ok]
    say(f"\n{plural(len(tasks), 'task')}, of which {len(tasks) - len(broken):,} load.", "dim")
    for problem in (problem for task in broken for problem in task.problems):
        say(problem, "red")
