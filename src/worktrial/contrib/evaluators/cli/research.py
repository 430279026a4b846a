"""The command that has agents build evaluators."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from worktrial.cli.commands.options import AsJson, Concurrency, TaskData
from worktrial.cli.sources import Sources, reads_sources

app = Typer()


@app.command()
@reads_sources
def research(
    study: Annotated[
        Path, Argument(metavar="STUDY", help="A YAML file: researchers, candidates and targets.")
    ],
    sources: Annotated[
        Sources, Option("--results", metavar="SOURCE", help="In place of the file's `references`.")
    ],
    out: Annotated[Path | None, Option(metavar="RUN", help="The run folder (runs/NAME).")] = None,
    sandbox: Annotated[
        str | None, Option(metavar="NAME", help="local, docker, qemu, or one that the file names.")
    ] = None,
    concurrency: Concurrency = None,
    task_data: TaskData = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check it, and print what a researcher would be given.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Have agents build evaluators, and assess what they freeze. The same command resumes."""
    from worktrial.contrib.evaluators.cli.printing_research import conduct, rehearse
    from worktrial.contrib.evaluators.research.study import Request
    from worktrial.runner.experiment import RunOptions

    options = RunOptions(
        study, out=out, sandbox=sandbox, concurrency=concurrency, task_data=task_data
    )
    request = Request(options, sources.paths, sources.reading)
    raise Exit((rehearse if dry_run else conduct)(request, as_json))
