"""The `evaluator` group of commands, and the flag that it gives `view`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from worktrial.plugins.cli import (
    Agents,
    AsJson,
    Concurrency,
    DocumentFormat,
    DryRun,
    Flag,
    JudgeModel,
    Plot,
    SandboxName,
    Sources,
    TaskData,
    checked_threshold,
    chosen_format,
    reads_sources,
)

app = Typer(help="Rank a new system with few tasks.", no_args_is_help=True)
view_flag = Flag(["view"], "DIR", "A frozen evaluator, to assess on these sources.")

EvaluatorFolder = Annotated[Path, Argument(metavar="DIR", help="A frozen evaluator.")]
DomainColumn = Annotated[
    str | None,
    Option(
        "--domain-column",
        metavar="COLUMN",
        help="What gives each task's domain (domain, if it is there), or none.",
    ),
]
SealedSystems = Annotated[
    list[str] | None, Option(metavar="NAME", help="Leave this system out. * matches any text.")
]
SealedTargets = Annotated[
    list[str] | None, Option(metavar="NAME", help="Leave this benchmark out. * matches any text.")
]
Tasks = Annotated[
    list[str] | None, Option(metavar="PATH", help="The tasks themselves, as for `run --tasks`.")
]
Sandbox = Annotated[str | None, Option(metavar="NAME", help="Where graders are checked (local).")]
PanelSize = Annotated[
    int | None,
    Option("--panel", metavar="N", min=1, help="Systems that --panel-usd is for (the sources')."),
]
PanelUsd = Annotated[
    float | None, Option(metavar="X", help="What measuring the whole panel may cost.")
]


@app.command()
@reads_sources
def build(
    sources: Sources,
    out: Annotated[Path, Option(metavar="DIR", help="The evaluator's folder, which is made.")],
    budget: Annotated[
        int | None, Option(metavar="TASKS", min=1, help="Tasks that one system is asked.")
    ] = None,
    system_usd: Annotated[
        float | None, Option(metavar="X", help="Dollars that one system may spend.")
    ] = None,
    method: Annotated[
        Literal["adaptive", "subset", "stratified"], Option(help="How tasks are chosen.")
    ] = "adaptive",
    by: DomainColumn = None,
    sealed_system: SealedSystems = None,
    sealed_target: SealedTargets = None,
    tasks: Tasks = None,
    limit: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="A limit of each live trial: time=10m.")
    ] = None,
    panel: PanelSize = None,
    panel_usd: PanelUsd = None,
    override: Annotated[
        str | None, Option(metavar="REASON", help="Freeze it in spite of its audit, and say why.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="From which samples are drawn.")] = 0,
    sandbox: Sandbox = None,
    task_data: TaskData = None,
    as_json: AsJson = False,
) -> None:
    """Build an evaluator from past results, audit it, and freeze it."""
    import asyncio

    from worktrial.contrib.evaluators.building import Recipe
    from worktrial.contrib.evaluators.cli.printing import notify, present_blocked, present_built
    from worktrial.contrib.evaluators.commands import budget_to_build, panel_of
    from worktrial.contrib.evaluators.frozen import Blocked
    from worktrial.contrib.evaluators.preparing import AuditOptions, BuildOptions, build_and_freeze
    from worktrial.contrib.evaluators.results import development_part

    amount = budget_to_build(out, budget, system_usd, override)
    results = development_part(sources.trials(), sealed_system, sealed_target)
    runs = sources.paths if all(path.is_dir() for path in sources.paths) else ()
    options = BuildOptions(Recipe(amount, method, seed), out, by, limit or (), runs, override)
    checking = AuditOptions(
        tasks or (), sandbox, task_data, panel_of(panel, panel_usd, results), notify
    )
    try:
        frozen = asyncio.run(build_and_freeze(results, options, checking))
    except Blocked as blocked:
        present_blocked(blocked.audit, as_json)
        raise Exit(1) from None
    present_built(frozen, results.warnings, as_json)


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
    import asyncio

    from worktrial.contrib.evaluators.cli.printing import gate, present_scores
    from worktrial.contrib.evaluators.commands import check_live_or_replay, replayed, with_budget
    from worktrial.contrib.evaluators.frozen import open_evaluator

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
    check_live_or_replay(bool(sources.paths), bool(experiment or agent), live)
    if sources.paths:
        scores = replayed(open_evaluator(folder), sources.trials(), only_agent or ())
        present_scores(scores, as_json)
        raise Exit(gate(scores.systems, fail_under))
    from worktrial.contrib.evaluators.cli.printing_live import present_live, preview_panel
    from worktrial.plugins.runs import RunOptions

    options = RunOptions(
        experiment=experiment,
        tasks=tasks or (),
        agents=agent or (),
        sandbox=sandbox,
        concurrency=concurrency,
        out=out,
        only_agents=only_agent or (),
        task_data=task_data,
        judge=judge or (),
    )
    frozen = with_budget(open_evaluator(folder), system_usd)
    if dry_run:
        asyncio.run(preview_panel(frozen, options, as_json))
        return
    systems, status = present_live(frozen, options, as_json)
    raise Exit(gate(systems, fail_under) or status)


@app.command()
@reads_sources
def audit(
    folder: EvaluatorFolder,
    sources: Annotated[
        Sources, Argument(metavar="SOURCE", help="Results to try it on, such as a pilot run.")
    ],
    tasks: Tasks = None,
    panel: PanelSize = None,
    panel_usd: PanelUsd = None,
    sandbox: Sandbox = None,
    task_data: TaskData = None,
    as_json: AsJson = False,
) -> None:
    """Look for the defects that spoil an evaluator."""
    import asyncio

    from worktrial.contrib.evaluators.cli.printing import notify, present_audit
    from worktrial.contrib.evaluators.commands import panel_of, results_to_audit
    from worktrial.contrib.evaluators.frozen import open_evaluator
    from worktrial.contrib.evaluators.preparing import AuditOptions, audit_frozen

    frozen = open_evaluator(folder)
    results = results_to_audit(sources.trials() if sources.paths else None, notify)
    checking = AuditOptions(
        tasks or (), sandbox, task_data, panel_of(panel, panel_usd, results), notify
    )
    found = asyncio.run(audit_frozen(frozen, results, checking))
    present_audit(found, as_json)
    raise Exit(1 if found.defects else 0)


@app.command()
@reads_sources
def assess(
    folder: EvaluatorFolder,
    sources: Sources,
    sealed_system: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A sealed system (each that it was not built from)."),
    ] = None,
    development_only: Annotated[
        bool, Option("--development-only", help="Take no look at sealed data.")
    ] = False,
    form: DocumentFormat = "table",
    as_json: AsJson = False,
) -> None:
    """Judge an evaluator, beside a stratified sample."""
    from worktrial.contrib.evaluators.commands import assessed
    from worktrial.contrib.evaluators.documents import assessment_document
    from worktrial.contrib.evaluators.frozen import open_evaluator
    from worktrial.plugins.cli import present

    chosen = chosen_format(form, as_json)
    found = assessed(
        open_evaluator(folder), sources.trials(), sealed_system or (), development_only
    )
    present(found, assessment_document(found), chosen, title="Assessment")


@app.command()
@reads_sources
def backtest(
    sources: Sources,
    budget: Annotated[
        list[int] | None, Option(metavar="TASKS", min=1, help="A budget to try (25, 50 and 100).")
    ] = None,
    system_usd: Annotated[
        list[float] | None, Option(metavar="X", help="A budget to try, in dollars.")
    ] = None,
    method: Annotated[
        list[str] | None, Option(metavar="NAME", help="adaptive or subset (both).")
    ] = None,
    split: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Who is held out: random, newest or strongest (each in turn)."),
    ] = None,
    seeds: Annotated[int, Option(metavar="N", min=1, max=1000, help="Splits of each kind.")] = 10,
    hold_out_targets: Annotated[
        int, Option(metavar="N", min=0, help="Benchmarks that each seed seals, and is judged on.")
    ] = 0,
    by: DomainColumn = None,
    sealed_system: SealedSystems = None,
    sealed_target: SealedTargets = None,
    form: DocumentFormat = "table",
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """See what each method and budget is worth, over many splits."""
    from worktrial.contrib.evaluators.backtest import backtest
    from worktrial.contrib.evaluators.cli.printing import counting_seeds
    from worktrial.contrib.evaluators.commands import BacktestFlags, budgets_of
    from worktrial.contrib.evaluators.documents import backtest_document
    from worktrial.contrib.evaluators.results import development_part
    from worktrial.plugins.cli import present
    from worktrial.plugins.results import check_chart_path

    chosen = chosen_format(form, as_json)
    check_chart_path(plot)
    budgets = budgets_of(budget or [], system_usd or [])
    flags = BacktestFlags(budgets, method or (), split or (), seeds, hold_out_targets, by)
    results = development_part(sources.trials(), sealed_system, sealed_target)
    with counting_seeds() as on_seed:
        found = backtest(results, flags.options_for(results), on_seed)
    present(found, backtest_document(found), chosen, plot, "Backtest")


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
    import asyncio

    from worktrial.contrib.evaluators.cli.printing_live import present_study, preview_study
    from worktrial.contrib.evaluators.research.study import Request
    from worktrial.plugins.runs import RunOptions

    options = RunOptions(
        study, out=out, sandbox=sandbox, concurrency=concurrency, task_data=task_data
    )
    request = Request(options, sources.paths, sources.reading)
    if dry_run:
        asyncio.run(preview_study(request, as_json))
        return
    raise Exit(present_study(request, as_json))
