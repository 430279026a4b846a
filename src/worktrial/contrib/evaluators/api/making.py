"""`build`, `audit`, `assess` and `backtest`."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Literal, Unpack

from worktrial.contrib.evaluators import backtest as backtesting
from worktrial.contrib.evaluators import commands
from worktrial.contrib.evaluators.api.results import Assessment, Audit, Backtest, Built
from worktrial.contrib.evaluators.building import Recipe
from worktrial.contrib.evaluators.cli.printing import present_audit, present_built
from worktrial.contrib.evaluators.documents import assessment_document, backtest_document
from worktrial.contrib.evaluators.frozen import Blocked, Frozen, open_evaluator
from worktrial.contrib.evaluators.preparing import (
    AuditOptions,
    BuildOptions,
    audit_frozen,
    build_and_freeze,
)
from worktrial.contrib.evaluators.results import development_part
from worktrial.plugins import InputError
from worktrial.plugins.api import (
    FilePath,
    Names,
    ReadingOptions,
    Sources,
    Tasks,
    check_count,
    counted_trials,
    inform,
    optional_text,
    pairs_of,
    path_of,
    printed,
    reading_of,
    run_folders,
    say_instead,
    several,
    sources_of,
    spelled_out,
    task_sources,
    wait,
    warn,
)


def opened(folder: FilePath) -> Frozen:
    return open_evaluator(path_of(folder, "folder"))


@spelled_out
def build(
    sources: Sources,
    *,
    out: FilePath,
    budget: int | None = None,
    system_usd: float | None = None,
    method: Literal["adaptive", "subset", "stratified"] = "adaptive",
    domain_column: str | None = None,
    sealed_systems: Names | None = None,
    sealed_targets: Names | None = None,
    tasks: Tasks | None = None,
    limits: Mapping[str, Any] | None = None,
    panel: int | None = None,
    panel_usd: float | None = None,
    override: str | None = None,
    seed: int = 0,
    sandbox: str | None = None,
    task_data: FilePath | None = None,
    **reading: Unpack[ReadingOptions],
) -> Built:
    """Build an evaluator from past results, audit it, and freeze it in the folder `out`.

    Raises `InputError` if the audit finds a defect, unless `override` says why it may stand.
    """
    for name, count, least in (("budget", budget, 1), ("panel", panel, 1), ("seed", seed, 0)):
        check_count(name, count, least)
    commands.check_names([method])
    folder, given = path_of(out, "out"), sources_of(sources)
    recipe = Recipe(commands.budget_to_build(folder, budget, system_usd, override), method, seed)
    trials = counted_trials(given, reading)
    results = development_part(trials, several(sealed_systems), several(sealed_targets))
    runs = run_folders(given)
    options = BuildOptions(recipe, folder, domain_column, pairs_of(limits), runs, override)
    data, panels = (
        optional_text(task_data, "task_data"),
        commands.panel_of(panel, panel_usd, results),
    )
    checking = AuditOptions(task_sources(tasks), sandbox, data, panels, inform)
    try:
        frozen = wait(lambda: build_and_freeze(results, options, checking))
    except Blocked as blocked:
        raise InputError(
            *(f"{defect.check}: {defect.message}" for defect in blocked.audit.defects),
            "Nothing was frozen. To freeze it as it is, give override='REASON'.",
        ) from None
    text = printed(lambda: present_built(frozen, results.warnings, as_json=False))
    return Built._of(commands.built_of(frozen, results.warnings), partial(say_instead, text))


@spelled_out
def audit(
    folder: FilePath,
    sources: Sources | None = None,
    *,
    tasks: Tasks | None = None,
    panel: int | None = None,
    panel_usd: float | None = None,
    sandbox: str | None = None,
    task_data: FilePath | None = None,
    **reading: Unpack[ReadingOptions],
) -> Audit:
    """Look for the defects that spoil an evaluator. `sources` are results to try it on."""
    check_count("panel", panel)
    reading_of(reading)  # A slip in a name is told even where there is nothing to read.
    frozen = opened(folder)
    trials = None if sources is None else counted_trials(sources_of(sources), reading)
    results = commands.results_to_audit(trials, warn)
    data, panels = (
        optional_text(task_data, "task_data"),
        commands.panel_of(panel, panel_usd, results),
    )
    checking = AuditOptions(task_sources(tasks), sandbox, data, panels, inform)
    found = wait(lambda: audit_frozen(frozen, results, checking))
    return Audit._of(commands.Audited.of(found), partial(present_audit, as_json=False))


@spelled_out
def assess(
    folder: FilePath,
    sources: Sources,
    *,
    sealed_systems: Names | None = None,
    development_only: bool = False,
    **reading: Unpack[ReadingOptions],
) -> Assessment:
    """Judge an evaluator, beside a stratified sample. Each look at sealed data is counted."""
    frozen, trials = opened(folder), counted_trials(sources_of(sources), reading)
    found = commands.assessed(frozen, trials, several(sealed_systems), development_only)
    return Assessment._of(found, assessment_document)


@spelled_out
def backtest(
    sources: Sources,
    *,
    budgets: int | Iterable[int] | None = None,
    system_usd: float | Iterable[float] | None = None,
    methods: Names | None = None,
    splits: Names | None = None,
    seeds: int = 10,
    hold_out_targets: int = 0,
    domain_column: str | None = None,
    sealed_systems: Names | None = None,
    sealed_targets: Names | None = None,
    **reading: Unpack[ReadingOptions],
) -> Backtest:
    """See what each method and budget is worth, over many splits."""
    for each in (counts := several(budgets)):
        check_count("budgets", each)
    check_count("seeds", seeds, most=1000)
    check_count("hold_out_targets", hold_out_targets, least=0)
    amounts = commands.budgets_of(counts, several(system_usd))
    flags = commands.BacktestFlags(
        amounts, several(methods), several(splits), seeds, hold_out_targets, domain_column
    )
    trials = counted_trials(sources_of(sources), reading)
    results = development_part(trials, several(sealed_systems), several(sealed_targets))
    return Backtest._of(
        backtesting.backtest(results, flags.options_for(results)), backtest_document
    )
