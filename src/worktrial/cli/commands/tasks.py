"""The `task` commands."""

from typing import Annotated

from typer import Argument, Typer

from worktrial.cli.commands.options import AsJson, TaskData

app = Typer()


@app.command("list")
def list_tasks(
    paths: Annotated[list[str], Argument(metavar="PATH", help="As for `run --tasks`.")],
    task_data: TaskData = None,
    as_json: AsJson = False,
) -> None:
    """List tasks, and say whether each loads."""
    import asyncio

    from worktrial.cli.tasks import print_tasks
    from worktrial.cli.terminal import print_json
    from worktrial.tasks.listing import list_tasks

    tasks = asyncio.run(list_tasks(paths, task_data))
    if as_json:
        print_json([task.model_dump() for task in tasks])
    else:
        print_tasks(tasks)
