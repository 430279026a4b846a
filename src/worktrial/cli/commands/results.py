"""The commands that read results."""

from typing import Annotated

from typer import Argument, Option, Typer

from worktrial.cli.commands.options import AsJson, Run
from worktrial.cli.sources import Sources, reads_sources

app = Typer()


@app.command()
@reads_sources
def report(sources: Sources, as_json: AsJson = False) -> None:
    """Print the leaderboard: scores, intervals, missing trials, cost."""
    from worktrial.cli.results import print_leaderboard
    from worktrial.cli.terminal import print_json
    from worktrial.reports.leaderboard import leaderboard
    from worktrial.store.results import load_results

    board = leaderboard(load_results(sources.paths))
    if as_json:
        print_json(board.model_dump(mode="json"))
    else:
        print_leaderboard(board)


@app.command()
@reads_sources
def trials(sources: Sources, as_json: AsJson = False) -> None:
    """Print one row a trial."""
    from worktrial.cli.results import print_trials
    from worktrial.cli.terminal import print_json
    from worktrial.store.results import load_results

    results = load_results(sources.paths)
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
