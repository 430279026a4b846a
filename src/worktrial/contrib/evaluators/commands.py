"""What the `evaluator` commands do with their flags, for the command line and for Python alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path

import polars as pl

from worktrial.contrib.evaluators.assess import Assessment, assess
from worktrial.contrib.evaluators.audit import Panel
from worktrial.contrib.evaluators.backtest import SPLITS, BacktestOptions, usual_budgets
from worktrial.contrib.evaluators.building import domain_column
from worktrial.contrib.evaluators.format import Audit
from worktrial.contrib.evaluators.frozen import Frozen, check_destination
from worktrial.contrib.evaluators.replay import Scores, replay, scores_of
from worktrial.contrib.evaluators.results import Results, matching
from worktrial.contrib.evaluators.session import SystemScore
from worktrial.contrib.evaluators.stats.design import MAX_BUDGET, METHODS, Budget
from worktrial.plugins import Graded, InputError
from worktrial.plugins.records import Record
from worktrial.plugins.text import suggest


class Audited(Audit):
    """What `evaluator audit --json` prints."""

    ok: bool

    @classmethod
    def of(cls, audit: Audit) -> "Audited":
        return cls(ok=not audit.defects, findings=audit.findings, override=audit.override)


class BuiltDomain(Record):
    domain: str
    pool: int
    budget: Budget


class Built(Audited):
    """What `evaluator build --json` prints."""

    path: str
    evaluator: str  # Its digest.
    method: str
    domains: list[BuiltDomain]
    warnings: list[str]


def built_of(frozen: Frozen, warnings: Sequence[str]) -> Built:
    designs = [(domain, domain.design) for domain in frozen.evaluator.domains if domain.design]
    warnings = [*warnings, *frozen.cautions()]
    if any(design.budget.tasks == len(domain.tasks) for domain, design in designs):
        warnings.append("The budget covers every task of a domain, so nothing is saved there.")
    return Built(
        **dict(Audited.of(frozen.audit)),
        path=str(frozen.path),
        evaluator=frozen.digest,
        method=frozen.evaluator.method,
        domains=[
            BuiltDomain(domain=d.name, pool=len(d.tasks), budget=design.budget)
            for d, design in designs
        ],
        warnings=warnings,
    )


def budget_to_build(
    out: Path, budget: int | None, system_usd: float | None, override: str | None
) -> Budget:
    """Also checks the other flags that need no source, so that a slip in one costs nothing."""
    budgets = budgets_of([budget] if budget else [], [] if system_usd is None else [system_usd])
    if not budgets:
        raise InputError("Give --budget TASKS or --system-usd X, for one system.")
    if override is not None and not override.strip():
        raise InputError("--override: give the reason, which is frozen with the evaluator.")
    check_destination(out)
    return budgets[0]


def budgets_of(tasks: Sequence[int], dollars: Sequence[float]) -> list[Budget]:
    if tasks and dollars:
        raise InputError("Give --budget or --system-usd, and not both.")
    in_dollars = [Budget(usd=_dollars("--system-usd", each)) for each in sorted(set(dollars))]
    return in_dollars or [Budget(tasks=min(each, MAX_BUDGET)) for each in sorted(set(tasks))]


def _dollars(flag: str, amount: float) -> float:
    if not 0 < amount < inf:
        raise InputError(f"{flag} {amount:g}: should be a number of dollars above 0.")
    return amount


def panel_of(size: int | None, usd: float | None, results: Results | None) -> Panel | None:
    if usd is None:
        if size:
            raise InputError("--panel: also give --panel-usd X, which that panel may cost.")
        return None
    if results is None:
        raise InputError("--panel-usd: also give a SOURCE, whose costs it is checked against.")
    return Panel(size or len(results.systems), _dollars("--panel-usd", usd))


def check_live_or_replay(replays: bool, has_agents: bool, live: Mapping[str, object]) -> None:
    """`live` has the values of the flags that only live agents take."""
    if replays == has_agents:
        raise InputError(
            "give either agents to run, by --agent or an experiment file, or --replay SOURCE."
        )
    if replays and (given := [flag for flag, value in live.items() if value is not None]):
        raise InputError(f"{given[0]}: is for live agents. Leave it out of a replay.")


def with_budget(frozen: Frozen, budget_usd: float | None) -> Frozen:
    """`budget_usd` replaces the evaluator's own."""
    if budget_usd is None:
        return frozen
    if not 0 < budget_usd < inf:
        raise InputError("--system-usd: should be an amount above 0, such as 20.")
    return replace(frozen, evaluator=frozen.evaluator.model_copy(update={"budget_usd": budget_usd}))


def replayed(frozen: Frozen, trials: pl.DataFrame, only: Sequence[str]) -> Scores:
    if only:
        chosen = matching(only, trials["system"].unique().to_list(), "--only-agent")
        trials = trials.filter(trials["system"].is_in(list(chosen)))
    results = Results.of(trials)
    # A session tells of the missing results that it met, and the others are none of its business.
    told = Graded(trials.drop_nulls("score")).warnings
    return scores_of(frozen, replay(frozen.evaluator, results), told)


def below_threshold(systems: Sequence[SystemScore], fail_under: float | None) -> list[str]:
    """A sentence for each that fails. Nobody passes by answering fewer tasks."""
    failures = []
    for each in systems if fail_under else ():
        score, told = each.score or 0.0, "is predicted to score"
        if each.coverage < 1 and each.score_interval:
            score = each.score_interval[0]
            told = f"had {len(each.tasks_used):,} of {each.tasks_planned:,} tasks, so may score"
        if score < (fail_under or 0) - 1e-12:
            told = "has no score" if each.score is None else f"{told} {score:.4f}"
            failures.append(f"{each.system} {told}, which fails --fail-under {fail_under}.")
    return failures


def results_to_audit(trials: pl.DataFrame | None, notify: Callable[[str], None]) -> Results | None:
    if trials is None:
        notify("No results were given, so all but the graders is as it was found at the freeze.")
    return None if trials is None else Results.of(trials)


def assessed(
    frozen: Frozen, trials: pl.DataFrame, sealed: Sequence[str], development_only: bool
) -> Assessment:
    results = Results.of(trials)
    names = matching(sealed, results.systems, "--sealed-system") if sealed else None
    return assess(frozen, results, sealed_systems=names, development_only=development_only)


def check_names(methods: Sequence[str], splits: Sequence[str] = ()) -> None:
    for flag, given, known in (("--method", methods, METHODS), ("--split", splits, SPLITS)):
        for name in (name for name in given if name not in known):
            raise InputError(f"{flag} {name}: unknown. {suggest(name, known)}")


@dataclass(frozen=True)
class BacktestFlags:
    """They are checked at once, before any source is read."""

    budgets: Sequence[Budget]
    methods: Sequence[str]
    splits: Sequence[str]
    seeds: int
    held_targets: int
    by: str | None

    def __post_init__(self) -> None:
        check_names(self.methods, self.splits)

    def options_for(self, results: Results) -> BacktestOptions:
        by = domain_column(results, self.by)
        return BacktestOptions(
            budgets=self.budgets or usual_budgets(results, by),
            methods=[m for m in METHODS if m in (*(self.methods or METHODS), "stratified")],
            splits=[each for each in SPLITS if each in self.splits],
            seeds=self.seeds,
            by=by,
            held_targets=self.held_targets,
        )
