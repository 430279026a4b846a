"""The commands that read results."""

from typing import Annotated, Literal

from typer import Argument, Option, Typer

from worktrial.cli.commands.options import AsJson, KeepKeys, Plot
from worktrial.cli.commands.viewing import Html, References, check_html, write_html
from worktrial.cli.sources import Sources, reads_sources
from worktrial.core.errors import InputError

app = Typer()
analyses = Typer()

Cluster = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Treat tasks that share a value, such as a group, as related."),
]


def _check_format(form: str, as_json: bool) -> None:
    if as_json and form not in ("table", "json"):
        raise InputError(f"--json: cannot go with --format {form}. Give one of them.")


@app.command()
@reads_sources
def report(
    sources: Sources,
    by: Annotated[
        str | None,
        Option(metavar="FIELD", help="Also for each tier, industry, variant, or any column."),
    ] = None,
    cluster: Cluster = None,
    form: Annotated[
        Literal["table", "markdown", "csv", "json"], Option("--format", help="What to write.")
    ] = "table",
    plot: Plot = None,
    html: Html = None,
    references: References = False,
    keep_keys: KeepKeys = False,
    as_json: AsJson = False,
) -> None:
    """Print the leaderboard: scores, intervals, missing trials, cost."""
    from worktrial.cli.results import print_leaderboard, write_out
    from worktrial.cli.terminal import print_json, say
    from worktrial.reports.formats import csv_of, flat_standings, markdown_of
    from worktrial.reports.layout import sections_of
    from worktrial.reports.leaderboard import report_from
    from worktrial.reports.score_charts import plot_leaderboard

    _check_format(form, as_json)
    check_html(html, references)
    loaded = sources.load(caveats=as_json or form == "json")
    if html or plot:
        loaded.some_trials()  # Neither has anything to show of totals.
    board = report_from(loaded, by, cluster)
    if html:
        write_html(html, sources, loaded, board, references, keep_keys)
    if plot:
        plot_leaderboard(board, plot)
    if as_json or form == "json":
        print_json(board.model_dump(mode="json"))
    elif form == "markdown":
        write_out(markdown_of(sections_of(board), board.warnings, board.summary))
    elif form == "csv":
        write_out(csv_of(flat_standings(board)))
        for warning in board.warnings:
            say(warning, "yellow", stderr=True)
    else:
        print_leaderboard(board, in_full=True)


@app.command()
@reads_sources
def compare(
    sources: Sources,
    a: Annotated[str, Argument(metavar="SYSTEM_A")],
    b: Annotated[str, Argument(metavar="SYSTEM_B")],
    cluster: Cluster = None,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Say which of two systems is better, task by task."""
    from worktrial.cli.results import print_comparison
    from worktrial.cli.terminal import print_json
    from worktrial.reports.comparison import comparison_of
    from worktrial.reports.score_charts import plot_comparison

    comparison = comparison_of(sources.load().some_trials(), a, b, cluster)
    if plot:
        plot_comparison(comparison, plot)
    if as_json:
        print_json(comparison.model_dump(mode="json"))
    else:
        print_comparison(comparison)


@app.command()
@reads_sources
def trials(
    sources: Sources,
    form: Annotated[
        Literal["table", "csv", "json"], Option("--format", help="What to write.")
    ] = "table",
    as_json: AsJson = False,
) -> None:
    """Print one row a trial."""
    from worktrial.cli.results import print_trials, write_out
    from worktrial.reports.formats import csv_of, flat_trials, json_of_trials

    _check_format(form, as_json)
    loaded = sources.load()
    frame = loaded.trials()
    if as_json or form == "json":
        for piece in json_of_trials(loaded):
            write_out(piece)
    elif form == "csv":
        write_out(csv_of(flat_trials(frame)))
    else:
        print_trials(loaded.some_trials())


@analyses.command()
@reads_sources
def stopping(
    sources: Sources,
    half_width: Annotated[
        float | None, Option(metavar="H", help="Stop once a score is known to within this.")
    ] = None,
    interval_for: Annotated[
        Literal["exactly-these", "like-these"], Option(help="The tasks that H is for.")
    ] = "exactly-these",
    compare: Annotated[
        tuple[str, str] | None, Option(metavar="A B", help="Stop once A against B is decided.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="For the order of the trials.")] = 0,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """See what stopping early would have saved."""
    from worktrial.cli.results import print_replay
    from worktrial.cli.terminal import print_json
    from worktrial.reports.replay import replay_of
    from worktrial.reports.score_charts import plot_replay

    replay = replay_of(sources.trials(), half_width, compare, interval_for, seed)
    if plot:
        plot_replay(replay, plot)
    if as_json:
        print_json(replay.model_dump(mode="json"))
    else:
        print_replay(replay)


@app.command()
@reads_sources
def show(
    sources: Sources,
    trial: Annotated[
        str, Argument(metavar="TRIAL", help="The start of its id, or TASK[/SYSTEM[/REPEAT]].")
    ],
    full: Annotated[bool, Option("--full", help="Shorten nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Tell what happened in a trial, and why it got its score."""
    from worktrial.cli.account import print_account, print_logged_account
    from worktrial.cli.terminal import print_json
    from worktrial.core.places import is_run_folder
    from worktrial.reports.account import Account, account_of, logged_account_of

    run, *others = sources.paths
    one_run = is_run_folder(run) and not others
    account = account_of(run, trial) if one_run else logged_account_of(sources.load(), trial)
    if as_json:
        print_json(account.model_dump(mode="json"))
    elif isinstance(account, Account):
        print_account(account, full=full)
    else:
        print_logged_account(account, full=full)
