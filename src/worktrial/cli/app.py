"""The commands and their flags."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from worktrial.core.errors import InputError

BAD_INPUT = 2
_MOST_PROBLEMS = 30

app = typer.Typer(
    help="Find out which AI agent can do your work, how sure that is, and what it costs.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # They would print local variables, keys among them.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
task_app = typer.Typer(help="Work with tasks.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(task_app, name="task")

AsJson = Annotated[bool, Option("--json", help="Write JSON alone to standard output.")]
Sources = Annotated[list[Path], Argument(metavar="SOURCE", help="Run folders.")]
Run = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
Concurrency = Annotated[
    int | None, Option("-j", "--concurrency", metavar="N", min=1, help="Trials at a time (4).")
]
TaskData = Annotated[
    Path | None, Option(metavar="DIR", help="The input and reference data of ALE tasks.")
]


def _print_version(asked: bool) -> None:
    if asked:
        from worktrial.core.places import own_version

        print(f"worktrial {own_version()}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    experiment: Annotated[
        Path | None, Argument(metavar="[EXPERIMENT]", help="A YAML file. Flags override it.")
    ] = None,
    tasks: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="A task, a folder or .txt list of tasks, or builtin:demo."),
    ] = None,
    agent: Annotated[
        list[str] | None,
        Option(metavar="HARNESS[:MODEL]", help="Such as oracle, or codex:openai/gpt-5.5."),
    ] = None,
    repeats: Annotated[
        int | None, Option(metavar="N", help="Trials of each agent on each task (1).")
    ] = None,
    sandbox: Annotated[
        str | None, Option(metavar="NAME", help="local (the default), or process: no isolation.")
    ] = None,
    concurrency: Concurrency = None,
    out: Annotated[Path | None, Option(metavar="RUN", help="The run folder (runs/NAME).")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check it, and print the plan.")] = False,
    fail_under: Annotated[
        float | None,
        Option(metavar="X", help="Exit 3 if a score, with missing trials as 0, is below X."),
    ] = None,
    only_task: Annotated[list[str] | None, Option(metavar="ID", help="Run only this task.")] = None,
    only_agent: Annotated[
        list[str] | None, Option(metavar="NAME", help="Run only this agent.")
    ] = None,
    task_data: TaskData = None,
    as_json: AsJson = False,
) -> None:
    """Run agents on tasks and grade them. The same command resumes."""
    import asyncio

    from worktrial.cli.plan import plan_as_json, print_plan
    from worktrial.cli.running import drive
    from worktrial.cli.terminal import print_json, say
    from worktrial.runner.experiment import RunOptions
    from worktrial.runner.run import preview_experiment, run_experiment

    if fail_under is not None and not 0 <= fail_under <= 1:
        raise InputError("--fail-under: should be a score from 0 to 1, such as 0.8.")
    options = RunOptions(
        experiment=experiment,
        tasks=tasks or (),
        agents=agent or (),
        repeats=repeats,
        sandbox=sandbox,
        concurrency=concurrency,
        out=out,
        only_tasks=only_task or (),
        only_agents=only_agent or (),
        task_data=task_data,
    )
    if not dry_run:
        raise typer.Exit(
            drive(lambda p: run_experiment(options, p), as_json=as_json, fail_under=fail_under)
        )
    preview, obstacles = asyncio.run(preview_experiment(options))
    if as_json:
        print_json(plan_as_json(preview) | {"obstacles": obstacles})
    else:
        print_plan(preview)
    for warning in preview.notices() + [f"It cannot start yet: {why}" for why in obstacles]:
        say(warning, "yellow", stderr=True)


@app.command()
def regrade(
    run: Run,
    everything: Annotated[
        bool, Option("--all", help="Also those whose grader has not changed.")
    ] = False,
    tasks: Annotated[
        list[str] | None, Option(metavar="PATH", help="Where the tasks are, if they have moved.")
    ] = None,
    task_data: TaskData = None,
    concurrency: Concurrency = None,
    as_json: AsJson = False,
) -> None:
    """Grade a run's submissions again. No agent runs."""
    from worktrial.cli.running import drive
    from worktrial.runner.regrade import RegradeOptions, regrade

    options = RegradeOptions(run, tasks or (), task_data, everything, concurrency)
    raise typer.Exit(drive(lambda progress: regrade(options, progress), as_json=as_json))


@app.command()
def report(sources: Sources, as_json: AsJson = False) -> None:
    """Print the leaderboard: scores, intervals, missing trials, cost."""
    from worktrial.cli.results import print_leaderboard
    from worktrial.cli.terminal import print_json
    from worktrial.reports.leaderboard import leaderboard
    from worktrial.store.results import load_results

    board = leaderboard(load_results(sources))
    if as_json:
        print_json(board.model_dump(mode="json"))
    else:
        print_leaderboard(board)


@app.command()
def trials(sources: Sources, as_json: AsJson = False) -> None:
    """Print one row a trial."""
    from worktrial.cli.results import print_trials
    from worktrial.cli.terminal import print_json
    from worktrial.store.results import load_results

    results = load_results(sources)
    if as_json:
        print_json([row.model_dump() for row in results])
    else:
        print_trials(results)


@app.command()
def show(
    run: Run,
    trial: Annotated[
        str, Argument(metavar="TRIAL", help="The start of its id, or TASK[/SYSTEM[/REPEAT]].")
    ],
    full: Annotated[bool, Option("--full", help="Shorten nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Tell what happened in a trial, and why it got its score."""
    from worktrial.cli.account import print_account
    from worktrial.cli.terminal import print_json
    from worktrial.reports.account import account_of

    account = account_of(run, trial)
    if as_json:
        print_json(account.model_dump(mode="json"))
    else:
        print_account(account, full=full)


@task_app.command("list")
def list_tasks(
    paths: Annotated[list[str], Argument(metavar="PATH", help="As for `run --tasks`.")],
    task_data: TaskData = None,
    as_json: AsJson = False,
) -> None:
    """List tasks, and say whether each loads."""
    import asyncio

    from worktrial.cli.results import print_tasks
    from worktrial.cli.terminal import print_json
    from worktrial.tasks.listing import list_tasks

    tasks = asyncio.run(list_tasks(paths, task_data))
    if as_json:
        print_json([task.model_dump() for task in tasks])
    else:
        print_tasks(tasks)


@app.command()
def demo(
    out: Annotated[Path | None, Option(metavar="RUN", help="The run folder (runs/demo).")] = None,
    as_json: AsJson = False,
) -> None:
    """Run three office tasks with scripted agents. It needs no key."""
    from worktrial.cli.running import drive
    from worktrial.runner.demo import run_demo

    raise typer.Exit(drive(lambda progress: run_demo(out, progress), as_json=as_json))


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check that this machine can run trials, and say how to mend it."""
    import asyncio
    from dataclasses import asdict

    from worktrial.cli.terminal import print_json, say
    from worktrial.runner.machine import examine

    findings = asyncio.run(examine())
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        for finding in findings:
            style = {"ok": "", "note": "dim", "problem": "red"}[finding.status]
            say(f"{finding.status:<9}{finding.subject}: {finding.detail}", style)
    raise typer.Exit(any(finding.status == "problem" for finding in findings))


@app.command()
def clean(
    cache: Annotated[bool, Option("--cache", help="Also remove installed agents.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove what killed runs left behind. Results are never touched."""
    from worktrial.cli.terminal import print_json, say
    from worktrial.runner.machine import clean

    removed = [str(path) for path in clean(cache)]
    if as_json:
        print_json({"removed": removed})
    else:
        say("\n".join(f"Removed {path}" for path in removed) or "Nothing to remove.")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="worktrial")
    except InputError as error:
        _fail(error.problems)
    except OSError as error:
        _fail((f"{error.filename}: {error.strerror}." if error.filename else str(error),))


def _fail(problems: tuple[str, ...]) -> None:
    from worktrial.cli.terminal import say

    for problem in problems[:_MOST_PROBLEMS]:
        say(f"error: {problem}", "red", stderr=True)
    if len(problems) > _MOST_PROBLEMS:
        say(f"and {len(problems) - _MOST_PROBLEMS:,} more.", "red", stderr=True)
    sys.exit(BAD_INPUT)
