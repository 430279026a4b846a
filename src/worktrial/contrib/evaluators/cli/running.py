"""The command that puts an evaluator to systems."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from worktrial.cli.commands.options import AsJson, Concurrency, TaskData
from worktrial.cli.commands.running import (
    Agents,
    DryRun,
    JudgeModel,
    SandboxName,
    checked_threshold,
)
from worktrial.cli.sources import Sources, reads_sources
from worktrial.contrib.evaluators.cli.building import EvaluatorFolder
from worktrial.core.errors import InputError

app = Typer()


@app.command()
@reads_sources
def run(
    folder: EvaluatorFolder,
    sources: Annotated[
        Sources, Option("--replay", metavar="SOURCE", help="Recorded results, in place of agents.")
    ],
    experiment: Annotated[
        Path | None, Argument(metavar="[EXPERIMENT]", help="A YAML file with the agents.")
    ] = None,
    agent: Agents = None,
    only_agent: Annotated[
        list[str] | None, Option(metavar="NAME", help="Measure only this system.")
    ] = None,
    tasks: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="Where the tasks are, if the evaluator does not know."),
    ] = None,
    system_usd: Annotated[
        float | None, Option(metavar="X", help="What each agent may spend (the evaluator's own).")
    ] = None,
    sandbox: SandboxName = None,
    concurrency: Concurrency = None,
    out: Annotated[
        Path | None, Option(metavar="RUN", help="The run folder (runs/DIR-DIGEST).")
    ] = None,
    dry_run: DryRun = False,
    judge: JudgeModel = None,
    task_data: TaskData = None,
    fail_under: Annotated[
        float | None,
        Option(
            metavar="X",
            callback=checked_threshold,
            help="Exit 3 if a predicted score is below X, or there is none.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Predict systems' scores from the few tasks that it asks. The same command resumes."""
    from worktrial.contrib.evaluators.cli.printing import gate, present_replay
    from worktrial.contrib.evaluators.frozen import open_evaluator

    if bool(sources.paths) == bool(experiment or agent):
        raise InputError(
            "give either agents to run, by --agent or an experiment file, or --replay SOURCE."
        )
    if sources.paths:
        live = {
            "--tasks": tasks,
            "--system-usd": system_usd,
            "--sandbox": sandbox,
            "-j": concurrency,
            "--out": out,
            "--dry-run": dry_run or None,
            "--judge": judge,
            "--task-data": task_data,
        }
        if given := [flag for flag, value in live.items() if value is not None]:
            raise InputError(f"{given[0]}: is for live agents. Leave it out of a replay.")
        systems = present_replay(open_evaluator(folder), sources, only_agent or (), as_json)
        raise Exit(gate(systems, fail_under))
    from worktrial.contrib.evaluators.cli.printing_live import measure, present_outlook, with_budget
    from worktrial.runner.experiment import RunOptions

    options = RunOptions(
        experiment=experiment,
        tasks=tasks or (),
        agents=agent or (),
        sandbox=sandbox,
        concurrency=concurrency,
        out=out,
        only_agents=only_agent or (),
        task_data=task_data,
        judge=judge,
    )
    frozen = with_budget(open_evaluator(folder), system_usd)
    if dry_run:
        present_outlook(frozen, options, as_json)
        return
    systems, status = measure(frozen, options, as_json)
    raise Exit(gate(systems, fail_under) or status)
