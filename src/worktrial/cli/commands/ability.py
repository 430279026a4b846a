"""The analyses that estimate what systems can do."""

from typing import Annotated

from typer import Option, Typer

from worktrial.cli.commands.options import AsJson, Plot
from worktrial.cli.sources import Sources, reads_sources
from worktrial.core.errors import InputError

app = Typer()

_SLOW_TRIALS = 10_000


@app.command()
@reads_sources
def bayes(
    sources: Sources,
    factor: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A part that systems share, such as model or harness."),
    ] = None,
    group: Annotated[
        str | None,
        Option(metavar="COLUMN", help="What sorts tasks into groups (group, else benchmark)."),
    ] = None,
    additive: Annotated[
        bool, Option("--additive", help="Assume that no system has a knack for certain tasks.")
    ] = False,
    max_draws: Annotated[
        int | None, Option(metavar="N", min=1, help="Give up on converging after this many.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="For the random draws.")] = 0,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Fit a model of systems by tasks: how likely is A to beat B?"""
    from worktrial.cli.ability import print_bayes
    from worktrial.cli.analysis import present
    from worktrial.cli.terminal import say
    from worktrial.reports.analyses.ability_charts import plot_bayes
    from worktrial.reports.analyses.bayes import bayes_of
    from worktrial.reports.charts import check_chart_path

    check_chart_path(plot)
    frame = sources.trials()
    if frame.height > _SLOW_TRIALS:
        say("Fitting. With this many trials, that can take a minute.", "dim", stderr=True)
    found = bayes_of(
        frame,
        factors=factor or (),
        group=group,
        additive=additive,
        max_draws=max_draws,
        seed=seed,
    )
    present(found, print_bayes, plot_bayes, plot, as_json)


@app.command()
@reads_sources
def horizon(
    sources: Sources,
    since: Annotated[
        str | None, Option(metavar="DATE", help="Start the trend here: 2024, or 2024-06-30.")
    ] = None,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Find how long a task each system can do, and the doubling time."""
    from worktrial.cli.ability import print_horizons
    from worktrial.cli.analysis import present
    from worktrial.reports.analyses.ability_charts import plot_horizons
    from worktrial.reports.analyses.horizon import horizons_of
    from worktrial.reports.charts import check_chart_path

    check_chart_path(plot)
    found = horizons_of(sources.trials(), since=since)
    present(found, print_horizons, plot_horizons, plot, as_json)


@app.command()
@reads_sources
def index(
    sources: Sources,
    anchor: Annotated[
        list[str] | None,
        Option(metavar="SYSTEM=NUMBER", help="A system's index. Two of them fix the scale."),
    ] = None,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Put systems on one capability scale over many benchmarks."""
    from worktrial.cli.ability import print_index
    from worktrial.cli.analysis import present
    from worktrial.reports.analyses.ability_charts import plot_index
    from worktrial.reports.analyses.index import index_of
    from worktrial.reports.charts import check_chart_path

    anchors = dict(map(_parse_anchor, anchor or ()))
    check_chart_path(plot)
    found = index_of(sources.load().trials_and_totals(), anchors=anchors)
    present(found, print_index, plot_index, plot, as_json)


def _parse_anchor(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    try:
        return name.strip(), float(number)
    except ValueError:
        raise InputError(f"--anchor {text}: write SYSTEM=NUMBER, such as GPT-5=150.") from None


@app.command()
@reads_sources
def ratings(sources: Sources, plot: Plot = None, as_json: AsJson = False) -> None:
    """Rate systems from votes. They are a table's, or a run's from blind review."""
    from worktrial.cli.ability import print_ratings
    from worktrial.cli.analysis import present
    from worktrial.reports.analyses.ability_charts import plot_ratings
    from worktrial.reports.analyses.ratings import ratings_of
    from worktrial.reports.analyses.reviewed import votes_of
    from worktrial.reports.charts import check_chart_path

    check_chart_path(plot)
    found = ratings_of(votes_of(sources.load()))
    present(found, print_ratings, plot_ratings, plot, as_json)
