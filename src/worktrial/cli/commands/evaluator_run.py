"""The command that puts an evaluator to systems."""

from typing import Annotated

from typer import Option, Typer

from worktrial.cli.commands.options import AsJson, EvaluatorFolder
from worktrial.cli.sources import Sources, reads_sources
from worktrial.core.errors import InputError

app = Typer()


@app.command()
@reads_sources
def run(
    folder: EvaluatorFolder,
    sources: Annotated[
        Sources, Option("--replay", metavar="SOURCE", help="Recorded results, in place of agents.")
    ],
    only_agent: Annotated[
        list[str] | None, Option(metavar="NAME", help="Measure only this system.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Predict systems' scores from the few tasks that an evaluator asks."""
    from worktrial.cli.evaluators import present_replay
    from worktrial.evaluators.frozen import open_evaluator

    if not sources.paths:
        raise InputError("Give --replay SOURCE.")
    present_replay(open_evaluator(folder), sources, only_agent or (), as_json)
