"""The commands that read results."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from worktrial.cli.commands.options import AsJson, DocumentFormat, KeepKeys, Plot, chosen_format
from worktrial.cli.commands.viewing import Html, References, html_report, write_html
from worktrial.cli.sources import Sources, reads_sources

app = Typer()

By = Annotated[
    str | None,
    Option(metavar="FIELD", help="Also for each tier, industry, variant, or any column."),
]
Cluster = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Treat tasks that share a value, such as a group, as related."),
]


@app.command()
@reads_sources
def report(
    sources: Sources,
    by: By = None,
    cluster: Cluster = None,
    released: Annotated[
        list[str] | None,
        Option(
            metavar="[SYSTEM=]DATE",
            help="Set tasks from before a model's release against later ones. Repeatable.",
        ),
    ] = None,
    form: Annotated[
        Literal["table", "markdown", "csv", "json"], Option("--format", help="What to write.")
    ] = "table",
    plot: Plot = None,
    html: Html = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="With --html: its title.")] = None,
    about: Annotated[
        Path | None,
        Option(metavar="FILE", help="With --html: who made it and why, in YAML, as for export."),
    ] = None,
    references: References = False,
    keep_keys: KeepKeys = False,
    as_json: AsJson = False,
) -> None:
    """Print the leaderboard: scores, intervals, missing trials, cost."""
    from worktrial.cli.results import present, write_out
    from worktrial.cli.terminal import say
    from worktrial.reports.charts import save_chart
    from worktrial.reports.formats import csv_of, flat_standings
    from worktrial.reports.layout import leaderboard_document
    from worktrial.reports.leaderboard import report_from

    chosen = chosen_format(form, as_json)
    page = html_report(html, references, keep_keys, title, about)
    loaded = sources.load(caveats=chosen == "json")
    if html or plot:
        loaded.some_trials()  # Neither has anything to show of totals.
    board = report_from(loaded, by, cluster, released or ())
    if page:
        write_html(page, sources.paths, loaded, board)
    document = leaderboard_document(board)
    if chosen != "csv":
        present(board, document, chosen, plot, warn=False)
        return
    if plot:
        save_chart(document.chart, plot)
    write_out(csv_of(flat_standings(board)))
    for warning in board.warnings:
        say(warning, "yellow", stderr=True)


@app.command()
@reads_sources
def compare(
    sources: Sources,
    a: Annotated[str, Argument(metavar="SYSTEM_A")],
    b: Annotated[str, Argument(metavar="SYSTEM_B")],
    by: By = None,
    cluster: Cluster = None,
    form: DocumentFormat = "table",
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Say which of two systems is better, task by task."""
    from worktrial.cli.results import present
    from worktrial.reports.comparison import comparison_of
    from worktrial.reports.layout import comparison_document

    chosen = chosen_format(form, as_json)
    found = comparison_of(sources.load().some_trials(), a, b, cluster, by)
    title = f"{found.system_a} against {found.system_b}"
    present(found, comparison_document(found), chosen, plot, title, warn=False)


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

    chosen = chosen_format(form, as_json)
    loaded = sources.load()
    frame = loaded.trials()
    if chosen == "json":
        for piece in json_of_trials(loaded):
            write_out(piece)
    elif chosen == "csv":
        write_out(csv_of(flat_trials(frame)))
    else:
        print_trials(loaded.some_trials())


@app.command()
@reads_sources
def show(
    sources: Sources,
    trial: Annotated[
        str, Argument(metavar="TRIAL", help="The start of its id, or TASK[/SYSTEM[/REPEAT]].")
    ],
    full: Annotated[bool, Option("--full", help="Shorten nothing but a huge diff.")] = False,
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
        print_json(account)
    elif isinstance(account, Account):
        print_account(account, full=full)
    else:
        print_logged_account(account, full=full)
