"""The `gate` command, and the flags that it shares with `run`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option, Typer

from worktrial.cli.commands.options import AsJson, Plot
from worktrial.cli.sources import Sources, reads_sources

app = Typer()

Baseline = Annotated[
    list[Path] | None,
    Option(metavar="SOURCE", help="Exit 3 if worse than this baseline file, run, log or table."),
]
Margin = Annotated[
    float | None, Option(metavar="X", help="The fall in score that does not matter (0.05).")
]
Require = Annotated[Literal["not-worse"] | None, Option(help="Exit 3 if it is undecided, too.")]
CostMargin = Annotated[
    float | None, Option(metavar="X", help="Gate on cost too. 0.2 allows 20% more.")
]
TimeMargin = Annotated[
    float | None, Option(metavar="X", help="Gate on latency too. 0.2 allows 20% more.")
]
SeriousMargin = Annotated[
    float | None, Option(metavar="X", help="Gate on serious failures too. 0.02 allows 2 points.")
]
Markdown = Annotated[Path | None, Option(metavar="FILE", help="Write the verdict as Markdown.")]
Junit = Annotated[Path | None, Option(metavar="FILE", help="Write the verdict as JUnit XML.")]
SaveBaseline = Annotated[
    Path | None, Option(metavar="FILE", help="Save these results as a baseline to commit.")
]


@app.command()
@reads_sources
def gate(
    sources: Sources,
    baseline: Baseline = None,
    margin: Margin = None,
    require: Require = None,
    cost_margin: CostMargin = None,
    time_margin: TimeMargin = None,
    serious_margin: SeriousMargin = None,
    markdown: Markdown = None,
    junit: Junit = None,
    save_baseline: SaveBaseline = None,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Say whether results are worse than a baseline, and fail if so."""
    from worktrial.cli.gating import gate_sources
    from worktrial.reports.gate.options import DEFAULT_MARGIN, GateOptions

    options = GateOptions(
        margin=DEFAULT_MARGIN if margin is None else margin,
        require=require,
        cost_margin=cost_margin,
        time_margin=time_margin,
        serious_margin=serious_margin,
        markdown=markdown,
        junit=junit,
        save_baseline=save_baseline,
    )
    raise Exit(gate_sources(sources, baseline or [], options, plot, as_json=as_json))
