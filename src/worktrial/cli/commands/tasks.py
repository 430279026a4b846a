"""The `task` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from worktrial.cli.commands.options import AsJson, PluginFiles, TaskData
from worktrial.core.flag import NO_FLAGS, Flags

app = Typer()

Paths = Annotated[list[str], Argument(metavar="PATH", help="As for `run --tasks`.")]


@app.command()
def new(
    path: Annotated[Path, Argument(metavar="PATH", help="The task's folder, which is made.")],
    given: Annotated[
        Path | None, Option("--input", metavar="DIR", help="What the agent is given.")
    ] = None,
    deliverable: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A known good result, for which checks are proposed."),
    ] = None,
    instruction: Annotated[
        str | None, Option(metavar="TEXT", help="What the agent must do.")
    ] = None,
    with_app: Annotated[
        bool, Option("--app", help="Write an example with an app and a user.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write a new task: from your files, or a small example to edit."""
    import asyncio

    from worktrial.authoring.scaffold import Materials, new_task
    from worktrial.cli.tasks import print_new_task
    from worktrial.cli.terminal import print_json

    materials = Materials(given, deliverable or (), instruction, with_app)
    proposals = asyncio.run(new_task(path, materials))
    if as_json:
        print_json({"path": str(path), "checks": [proposal.check for proposal in proposals]})
    else:
        print_new_task(path, materials, proposals)


@app.command("list")
def list_tasks(
    paths: Paths,
    plugin: PluginFiles = None,
    flags: Flags = NO_FLAGS,
    task_data: TaskData = None,
    as_json: AsJson = False,
) -> None:
    """List tasks, and say whether each loads."""
    import asyncio

    from worktrial.cli.tasks import print_tasks
    from worktrial.cli.terminal import print_result, say
    from worktrial.tasks.listing import list_tasks

    tasks = asyncio.run(
        list_tasks(paths, task_data, lambda w: say(w, "yellow", stderr=True), plugin or (), flags)
    )
    print_result(tasks, as_json, print_tasks)


@app.command()
def check(
    paths: Paths,
    seeds: Annotated[
        int, Option(metavar="N", min=1, max=1000, help="Seeds to try in each fresh variant.")
    ] = 3,
    sandbox: Annotated[
        str | None, Option(metavar="NAME", help="local, docker, qemu or process.")
    ] = None,
    judge: Annotated[
        list[str] | None,
        Option(metavar="MODEL", help="Try this judge on each task's controls. It costs money."),
    ] = None,
    task_data: TaskData = None,
    plugin: PluginFiles = None,
    flags: Flags = NO_FLAGS,
    as_json: AsJson = False,
) -> None:
    """Look for the flaws that spoil a task, and say how to mend each."""
    import asyncio

    from worktrial.authoring.soundness import CheckOptions, check_tasks
    from worktrial.cli.tasks import print_checked, print_verdict
    from worktrial.cli.terminal import print_result

    options = CheckOptions(paths, seeds, sandbox, task_data, plugin or (), flags, judge or ())
    tasks = asyncio.run(check_tasks(options, (lambda _: None) if as_json else print_checked))
    print_result(tasks, as_json, print_verdict)
    raise Exit(0 if all(task.ok for task in tasks) else 1)


@app.command()
def lock(paths: Paths) -> None:
    """Encrypt tasks' references. The password is in $WORKTRIAL_PASSWORD."""
    from worktrial.authoring.locking import lock_tasks, with_listed_calls
    from worktrial.cli.tasks import print_locked

    print_locked(lock_tasks(paths), with_listed_calls(paths))


@app.command()
def unlock(paths: Paths) -> None:
    """Put locked references back in the clear."""
    from worktrial.authoring.locking import unlock_tasks
    from worktrial.cli.terminal import say
    from worktrial.core.units import plural

    say(f"Unlocked {plural(len(unlock_tasks(paths)), 'task')}.")
