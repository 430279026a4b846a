"""The commands that make trials and grades."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from worktrial.cli.commands import gating
from worktrial.cli.commands.options import AsJson, Concurrency, PluginFiles, Run, TaskData
from worktrial.core.errors import InputError
from worktrial.core.flag import NO_FLAGS, Flags

app = Typer()

Agents = Annotated[
    list[str] | None,
    Option(metavar="HARNESS[:MODEL]", help="Such as oracle, or codex:openai/gpt-5.5."),
]
SandboxName = Annotated[
    str | None,
    Option(metavar="NAME", help="local, docker, qemu, process, or one that the file names."),
]
DryRun = Annotated[bool, Option("--dry-run", help="Check it, and print the plan.")]
JudgeModel = Annotated[
    list[str] | None,
    Option(metavar="MODEL", help="The model for judge checks. Repeat it for a panel."),
]
JudgeControls = Annotated[
    bool | None,
    Option(
        "--judge-controls/--no-judge-controls",
        help="Try the judge on controls before its grades count (yes, unless it is a script).",
    ),
]


def checked_threshold(score: float | None) -> float | None:
    if score is not None and not 0 <= score <= 1:
        raise InputError("--fail-under: should be a score from 0 to 1, such as 0.8.")
    return score


@app.command()
def run(
    experiment: Annotated[
        Path | None, Argument(metavar="[EXPERIMENT]", help="A YAML file. Flags override it.")
    ] = None,
    tasks: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="A task, a folder, questions or their URL, or builtin:suite."),
    ] = None,
    agent: Agents = None,
    repeats: Annotated[
        int | None, Option(metavar="N", help="Trials of each agent on each task (1).")
    ] = None,
    sandbox: SandboxName = None,
    concurrency: Concurrency = None,
    out: Annotated[Path | None, Option(metavar="RUN", help="The run folder (runs/NAME).")] = None,
    dry_run: DryRun = False,
    fail_under: Annotated[
        float | None,
        Option(
            metavar="X",
            callback=checked_threshold,
            help="Exit 3 if a score, with missing trials as 0, is below X.",
        ),
    ] = None,
    baseline: gating.Baseline = None,
    margin: gating.Margin = None,
    require: gating.Require = None,
    cost_margin: gating.CostMargin = None,
    time_margin: gating.TimeMargin = None,
    serious_margin: gating.SeriousMargin = None,
    until_settled: Annotated[
        bool, Option("--until-settled", help="Add repeats while the gate is undecided.")
    ] = False,
    max_repeats: Annotated[
        int | None, Option(metavar="N", help="The cap of --until-settled (4 x repeats, or 8).")
    ] = None,
    markdown: gating.Markdown = None,
    junit: gating.Junit = None,
    save_baseline: gating.SaveBaseline = None,
    budget_usd: Annotated[
        float | None, Option(metavar="X", help="Dollars that the whole run may spend.")
    ] = None,
    only_task: Annotated[
        list[str] | None, Option(metavar="ID", help="Run only this task. * matches any text.")
    ] = None,
    only_agent: Annotated[
        list[str] | None, Option(metavar="NAME", help="Run only this agent. * matches any text.")
    ] = None,
    variant: Annotated[
        list[str] | None, Option(metavar="NAME", help="Run only this variant of tasks that vary.")
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="For fresh variants, and every shuffle.")
    ] = None,
    judge: JudgeModel = None,
    judge_controls: JudgeControls = None,
    user: Annotated[
        str | None, Option(metavar="MODEL", help="The model that plays the tasks' users.")
    ] = None,
    disturbance: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Also run under tool-errors, tool-stalls, paraphrase, order-in-tool or "
            "order-in-file.",
        ),
    ] = None,
    task_data: TaskData = None,
    keep: Annotated[
        bool, Option("--keep", help="Leave the sandbox of each trial that does not pass.")
    ] = False,
    executor: Annotated[
        str | None, Option(metavar="NAME", help="local, or ray: sandboxes on a cluster's nodes.")
    ] = None,
    plugin: PluginFiles = None,
    flags: Flags = NO_FLAGS,
    as_json: AsJson = False,
) -> None:
    """Run agents on tasks and grade them. The same command resumes."""
    from worktrial.cli.running import preview, run_and_conclude
    from worktrial.reports.gate.options import DEFAULT_MARGIN, GateOptions
    from worktrial.runner.experiment import RunOptions

    options = RunOptions(
        experiment=experiment,
        tasks=tasks or (),
        agents=agent or (),
        plugins=plugin or (),
        flags=flags,
        repeats=repeats,
        sandbox=sandbox,
        concurrency=concurrency,
        out=out,
        budget_usd=budget_usd,
        only_tasks=only_task or (),
        only_agents=only_agent or (),
        task_data=task_data,
        variants=variant or (),
        seed=seed,
        judge=judge or (),
        judge_controls=judge_controls,
        user=user,
        disturbances=disturbance or (),
        executor=executor,
        keep=keep,
    )
    gate = GateOptions(
        margin=DEFAULT_MARGIN if margin is None else margin,
        require=require,
        cost_margin=cost_margin,
        time_margin=time_margin,
        serious_margin=serious_margin,
        markdown=markdown,
        junit=junit,
        save_baseline=save_baseline,
        until_settled=until_settled,
        max_repeats=max_repeats,
    )
    if dry_run:
        preview(options, baseline or [], gate, as_json=as_json)
    else:
        raise Exit(run_and_conclude(options, baseline or [], gate, fail_under, as_json=as_json))


@app.command()
def regrade(
    run: Run,
    everything: Annotated[
        bool, Option("--all", help="Also those whose grader has not changed.")
    ] = False,
    tasks: Annotated[
        list[str] | None, Option(metavar="PATH", help="Where the tasks are, if they have moved.")
    ] = None,
    plugin: PluginFiles = None,
    flags: Flags = NO_FLAGS,
    judge: JudgeModel = None,
    judge_controls: JudgeControls = None,
    task_data: TaskData = None,
    concurrency: Concurrency = None,
    as_json: AsJson = False,
) -> None:
    """Grade a run's submissions again. No agent runs."""
    from worktrial.cli.running import drive
    from worktrial.runner.regrade import RegradeOptions, regrade

    options = RegradeOptions(
        run,
        tasks or (),
        task_data,
        everything,
        concurrency,
        judge or (),
        plugin or (),
        flags,
        judge_controls,
    )
    raise Exit(drive(lambda progress: regrade(options, progress), as_json=as_json))


@app.command()
def vote(
    run: Run,
    judge: Annotated[
        str | None, Option(metavar="MODEL", help="The model that votes (the run's judge).")
    ] = None,
    sample: Annotated[int, Option(metavar="N", min=1, help="Pairs, with those done.")] = 100,
    budget_usd: Annotated[
        float | None, Option(metavar="X", help="Dollars that all votes on the run may cost.")
    ] = None,
    concurrency: Concurrency = None,
    as_json: AsJson = False,
) -> None:
    """Have a model vote between two systems' work, for `analyze ratings`. It resumes."""
    from worktrial.cli.running import attend
    from worktrial.cli.statuses import MISSING
    from worktrial.cli.terminal import print_result, say
    from worktrial.runner.voting import VoteOptions, vote

    options = VoteOptions(run, judge, sample, budget_usd, concurrency)
    voted = attend(lambda progress: vote(options, progress))
    print_result(voted, as_json, lambda found: say(found.in_words()))
    raise Exit(MISSING if voted.missing else 0)
