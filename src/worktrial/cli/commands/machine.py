"""The commands that get someone started, try out this machine, and tidy it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from worktrial.cli.commands.options import AsJson

if TYPE_CHECKING:
    from worktrial.runner.machine import Finding

app = Typer()


@app.command()
def init(
    folder: Annotated[
        Path, Argument(metavar="[FOLDER]", help="Your project.", show_default=False)
    ] = Path(),
    function: Annotated[
        str | None,
        Option(
            metavar="MODULE:NAME", help="Your function. If there is none, an example is written."
        ),
    ] = None,
    url: Annotated[str | None, Option("--url", metavar="URL", help="Your service.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write an experiment, example tasks and a CI file for your own agent."""
    import shlex

    from worktrial.authoring.starter import start_project
    from worktrial.cli.terminal import print_json, say

    started = start_project(folder, function, url)
    if as_json:
        print_json(started)
        return
    for verb, paths in (("Wrote", started.written), ("Kept ", started.kept)):
        for path in paths:
            say(f"{verb} {path}")
    baseline = shlex.quote(str(folder / "baseline.json"))
    run = f"worktrial run {shlex.quote(started.experiment)}"
    say(f"\nMeasure the agent, and keep the result:\n    {run} --save-baseline {baseline}")
    say(f"After a change, fail if it got worse:\n    {run} --baseline {baseline}")
    for note in started.notes:
        say(note, "yellow")


@app.command()
def demo(
    real: Annotated[
        bool,
        Option("--real", help="Compare two small real models on this machine. Downloads 1.2 GB."),
    ] = False,
    out: Annotated[
        Path | None, Option(metavar="RUN", help="The run folder (runs/demo, or runs/demo-real).")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run 30 office tasks with scripted agents. It needs no key."""
    from worktrial.cli.running import drive
    from worktrial.runner.demo import run_demo, run_real_demo

    run = run_real_demo if real else run_demo
    raise Exit(drive(lambda progress: run(out, progress), as_json=as_json))


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check that this machine can run trials, and say how to mend it."""
    import asyncio
    from dataclasses import asdict

    from worktrial.cli.terminal import print_json
    from worktrial.runner.machine import examine

    findings = asyncio.run(examine())
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        print_findings(findings)
    raise Exit(any(finding.status == "problem" for finding in findings))


def print_findings(findings: "Sequence[Finding]") -> None:
    from worktrial.cli.terminal import say

    for finding in findings:
        style = {"ok": "", "note": "dim", "problem": "red"}[finding.status]
        say(f"{finding.status:<9}{finding.subject}: {finding.detail}", style)


@app.command()
def clean(
    runs: Annotated[
        list[Path] | None,
        Argument(metavar="[RUN]...", help="Also remove what these runs kept, or left remotely."),
    ] = None,
    kept: Annotated[
        bool, Option("--kept", help="Also remove the sandboxes that any run kept.")
    ] = False,
    cache: Annotated[
        bool, Option("--cache", help="Also remove installed agents, images and task data.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Remove what killed runs left, and what a run kept. Results are never touched."""
    import asyncio

    from worktrial.cli.terminal import print_json, say
    from worktrial.runner.machine import clean

    problems: list[str] = []
    notify = partial(say, stderr=True)
    removed = asyncio.run(clean(runs or (), notify, problems.append, cache=cache, kept=kept))
    if not (runs or kept):
        say(
            "Any kept sandboxes stay. To remove them, name their run or add --kept.",
            "dim",
            stderr=True,
        )
    for problem in problems:
        say(problem, "yellow", stderr=True)
    if as_json:
        print_json({"removed": removed})
    else:
        say("\n".join(f"Removed {path}" for path in removed) or "Nothing to remove.")
    raise Exit(bool(problems))
