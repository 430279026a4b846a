"""The analyses of what results cost, and what they save."""

from typing import Annotated, Literal

from typer import Option, Typer

from worktrial.cli.commands.options import AsJson, Plot
from worktrial.cli.sources import Sources, reads_sources

app = Typer()


@app.command()
@reads_sources
def curves(
    sources: Sources,
    against: Annotated[
        Literal["tokens", "cost"] | None, Option(help="The budget (tokens, if they are known).")
    ] = None,
    cap: Annotated[
        float | None, Option(metavar="X", help="The largest budget (the limit, or the most spent).")
    ] = None,
    customary: Annotated[
        float | None, Option(metavar="X", help="The budget that uplift starts at (a tenth of it).")
    ] = None,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Show how the score grows with the tokens or the money spent."""
    from worktrial.cli.analysis import present
    from worktrial.cli.effort import print_curves
    from worktrial.reports.analyses.curves import curves_of
    from worktrial.reports.analyses.effort_charts import plot_curves
    from worktrial.reports.charts import check_chart_path

    check_chart_path(plot)
    found = curves_of(sources.trials(), against=against, cap=cap, customary=customary)
    present(found, print_curves, plot_curves, plot, as_json)


@app.command()
@reads_sources
def value(
    sources: Sources,
    review: Annotated[
        str | None,
        Option(metavar="TIME", help="To check one result: 5m, or a share (as timed, else 20%)."),
    ] = None,
    rate: Annotated[
        float | None, Option(metavar="USD", help="What an hour of a person's time costs (50).")
    ] = None,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Count the time and money saved. Review and redoing failures are taken off."""
    from worktrial.cli.analysis import present
    from worktrial.cli.effort import print_value
    from worktrial.reports.analyses.effort_charts import plot_value
    from worktrial.reports.analyses.reviewed import with_review_times
    from worktrial.reports.analyses.value import ASSISTED, value_of
    from worktrial.reports.charts import check_chart_path

    check_chart_path(plot)
    found = value_of(with_review_times(sources.load([ASSISTED])), review=review, rate=rate)
    present(found, print_value, plot_value, plot, as_json)
