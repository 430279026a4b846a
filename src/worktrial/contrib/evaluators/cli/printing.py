"""Prints what the `evaluator` commands find."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.text import Text

from worktrial.cli import analysis
from worktrial.cli.analysis import Found, heading
from worktrial.cli.sources import Sources
from worktrial.cli.statuses import BELOW_THRESHOLD
from worktrial.cli.terminal import console, print_json, print_table, say, text
from worktrial.contrib.evaluators.assess import BASELINE_DRAWS, Assessment, Cell
from worktrial.contrib.evaluators.backtest import Backtest, Point
from worktrial.contrib.evaluators.format import ONE_DOMAIN, Audit
from worktrial.contrib.evaluators.frozen import Frozen
from worktrial.contrib.evaluators.measures import Measures, in_points
from worktrial.contrib.evaluators.replay import Scores, replay, scores_of
from worktrial.contrib.evaluators.results import Results, matching
from worktrial.contrib.evaluators.session import SystemScore
from worktrial.contrib.evaluators.stats import Budget
from worktrial.core.text import shown
from worktrial.core.units import format_usd, plural
from worktrial.reports.analyses.graded import Graded
from worktrial.reports.layout import format_interval, format_score, format_share
from worktrial.stats.scores import Interval

_SHORT_DIGEST = 12
_STATUS = {
    "ok": ("ok", "green"),
    "defect": ("DEFECT", "red"),
    "not_checked": ("not checked", "dim"),
}


def notify(notice: str) -> None:
    say(notice, "dim", stderr=True)


def present(found: Found, show: Callable[[Found], None], as_json: bool) -> None:
    analysis.present(found, show, lambda *_: None, None, as_json)


def present_built(frozen: Frozen, warnings: Sequence[str], as_json: bool) -> None:
    evaluator, where = frozen.evaluator, shlex.quote(shown(frozen.path))
    designs = [(domain, domain.design) for domain in evaluator.domains if domain.design]
    warnings = [*warnings, *frozen.cautions()]
    if any(design.budget.tasks == len(domain.tasks) for domain, design in designs):
        warnings.append("The budget covers every task of a domain, so nothing is saved there.")
    if as_json:
        domains = [
            {"domain": d.name, "pool": len(d.tasks), "budget": design.budget.model_dump()}
            for d, design in designs
        ]
        made = {"path": str(frozen.path), "evaluator": frozen.digest, "method": evaluator.method}
        print_json(made | {"domains": domains, **_as_json(frozen.audit), "warnings": warnings})
    else:
        print_table(
            ["Domain", ">Pool", ">Budget", "Predicts the mean of"],
            (
                [
                    text(domain.name, "bold"),
                    plural(len(domain.tasks), "task"),
                    _budget(design.budget),
                    _targets(domain.targets),
                ]
                for domain, design in designs
            ),
        )
        heading("Audit")
        print_audit(frozen.audit)
        systems = plural(len(evaluator.built_from), "system")
        digest = frozen.digest[:_SHORT_DIGEST]
        say(f"\nFroze {where} ({evaluator.method}, from {systems}, digest {digest}).", "bold")
        say(f"Next: worktrial evaluator assess {where} SOURCE", "dim")
    for warning in warnings:
        say(warning, "yellow", stderr=as_json)


def _budget(budget: Budget) -> str:
    return plural(budget.tasks, "task") if budget.tasks else format_usd(budget.usd)


def _targets(benchmarks: Sequence[str | None]) -> str:
    if len(benchmarks) > 5:
        return plural(len(benchmarks), "benchmark")
    return ", ".join(name or "its tasks" for name in benchmarks)


def present_blocked(audit: Audit, as_json: bool) -> None:
    if as_json:
        print_json({"path": None, "evaluator": None, **_as_json(audit)})
    else:
        print_audit(audit)
        say("")
    say(
        f"Nothing was frozen: the audit found {plural(len(audit.defects), 'defect')}. "
        "To freeze it as it is, give --override REASON, which stays on its record.",
        "red",
        stderr=True,
    )


def present_audit(audit: Audit, as_json: bool) -> None:
    if as_json:
        print_json(_as_json(audit))
        return
    print_audit(audit)
    unchecked = len({f.check for f in audit.findings if f.status == "not_checked"})
    verdict = plural(len(audit.defects), "defect") if audit.defects else "No defect found"
    say(f"\n{verdict}{f', and {unchecked} of 5 checks not made' if unchecked else ''}.", "bold")
    if audit.override:
        say(f"It was frozen in spite of its audit, because: {audit.override}", "yellow")


def _as_json(audit: Audit) -> dict[str, object]:
    return {"ok": not audit.defects, **audit.model_dump(mode="json")}


def print_audit(audit: Audit) -> None:
    rows = [[f.check, text(*_STATUS[f.status]), f.message] for f in audit.findings]
    print_table(["=Check", "=Result", "Finding"], rows)


def present_replay(
    frozen: Frozen, sources: Sources, only: Sequence[str], as_json: bool
) -> Sequence[SystemScore]:
    trials = sources.trials()
    if only:
        chosen = matching(only, trials["system"].unique().to_list(), "--only-agent")
        trials = trials.filter(trials["system"].is_in(list(chosen)))
    results = Results.of(trials)
    # A session tells of the missing results that it met, and the others are none of its business.
    told = Graded(trials.drop_nulls("score")).warnings
    scores = scores_of(frozen, replay(frozen.evaluator, results), told)
    present_scores(scores, as_json)
    return scores.systems


def gate(systems: Sequence[SystemScore], fail_under: float | None) -> int:
    """Returns the exit status. Nobody passes by answering fewer tasks."""
    status = 0
    for each in systems if fail_under else ():
        score, told = each.score or 0.0, "is predicted to score"
        if each.coverage < 1 and each.score_interval:
            score = each.score_interval[0]
            told = f"had {len(each.tasks_used):,} of {each.tasks_planned:,} tasks, so may score"
        if score < (fail_under or 0) - 1e-12:
            told = "has no score" if each.score is None else f"{told} {score:.4f}"
            say(f"{each.system} {told}, which fails --fail-under {fail_under}.", "red", stderr=True)
            status = BELOW_THRESHOLD
    return status


def present_scores(scores: Scores, as_json: bool) -> None:
    present(scores, _print_scores, as_json)


def _print_scores(scores: Scores) -> None:
    systems = scores.systems
    columns: dict[str, list[object]] = {
        "System": [text(s.system, "bold") for s in systems],
        ">Score": [format_score(s.score) for s in systems],
        "=95%": [text(format_interval(s.score_interval), "dim") for s in systems],
        ">Tasks": [f"{len(s.tasks_used):,} of {s.tasks_planned:,}" for s in systems],
        ">Coverage": [format_share(s.coverage) for s in systems],
        ">Cost": ["" if s.cost_usd is None else format_usd(s.cost_usd) for s in systems],
        "=Beyond": [text(s.beyond, "yellow") if s.beyond else "" for s in systems],
    }
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    print_table(list(filled), zip(*filled.values(), strict=True))
    if systems and [d.domain for d in systems[0].domains] != [ONE_DOMAIN]:
        heading("By domain")
        print_table(
            ["System", *(f"={domain.domain}" for domain in systems[0].domains)],
            (
                [text(s.system, "bold")]
                + [
                    f"{format_score(d.score)} {format_interval(d.score_interval)}"
                    for d in s.domains
                ]
                for s in systems
            ),
        )
    say(
        f"\nEach score is predicted for the whole of the targets, by evaluator "
        f"{scores.evaluator[:_SHORT_DIGEST]} ({scores.method}).",
        "dim",
    )


def points(ends: Interval, sign: str = "") -> Text:
    return text(in_points(ends, sign), "dim")


def _agreement(found: Measures) -> list[object]:
    return [f"{found.agreement:.1%}", points(found.agreement_interval)]


def _measures(found: Measures) -> list[object]:
    concordance = [f"{100 * found.concordance:.1f}", points(found.concordance_interval)]
    return [*_agreement(found), *concordance, *_use(found)]


def _use(found: Measures) -> list[object]:
    return [f"{found.tasks:,.0f}", "-" if found.cost_usd is None else format_usd(found.cost_usd)]


def _gain(found: Cell | Point) -> list[object]:
    if found.difference is None or found.difference_interval is None:
        return ["", ""]
    style = {"better": "green", "worse": "red"}.get(found.verdict or "", "")
    return [text(f"{100 * found.difference:+.1f}", style), points(found.difference_interval, "+")]


def print_assessment(found: Assessment) -> None:
    for cell in found.cells:
        systems = plural(cell.system_count, "system")
        if cell.evaluator is None or cell.ceiling is None:
            say(f"{cell.systems.capitalize()} systems, {cell.targets} targets: too few.\n", "dim")
            continue
        targets = plural(cell.target_count, f"{cell.targets} target")
        say(f"{cell.systems.capitalize()} systems: {systems} on {targets}", "bold")
        none = ["-", *[""] * 5]
        rows: list[list[object]] = [
            ["Evaluator", *_measures(cell.evaluator)],
            ["Stratified", *(_measures(cell.baseline) if cell.baseline else none)],
            ["Ceiling", f"{cell.ceiling:.1%}", *[""] * 5],
        ]
        if cell.baseline:
            rows.append(["Gain", *_gain(cell), *[""] * 4])
        print_table(["=", ">Agreement", "=95%", ">Concordance", "=95%", ">Tasks", ">Cost"], rows)
        say("")
    say(
        found.conclusion, "bold" if found.headline and found.headline.verdict == "better" else "red"
    )
    told = f"Looks at sealed data so far: {found.looks:,}."
    if found.looks > 1:
        told += " What is chosen by looking is no longer sealed."
    say(told, "yellow" if found.looks > 1 else "")
    say(
        f"Intervals are for systems like these. The sample is a mean of {BASELINE_DRAWS} draws, "
        "and tasks and cost are for one system.",
        "dim",
    )


@contextmanager
def counting_seeds() -> Iterator[Callable[[int, int], None]]:
    with console(stderr=True).status("Backtesting") as status:
        yield lambda done, count: status.update(f"Backtesting: {done:,} of {count:,} splits")


def _point_row(point: Point) -> list[object]:
    """Its own sample is shown, as the row `stratified` of the same budget may cost less or more."""
    budget = point.budget.tasks or format_usd(point.budget.usd)
    sample = f"{point.baseline.agreement:.1%}" if point.baseline else ""
    return [point.method, str(budget), *_use(point), *_agreement(point), sample, *_gain(point)]


def print_backtest(found: Backtest) -> None:
    for split in found.splits:
        total = split.development_systems + split.sealed_systems
        say(
            f"{split.split.capitalize()} {split.sealed_systems:,} of {total:,} systems held out, "
            f"on {found.targets} targets. The ceiling is {split.ceiling:.1%}.",
            "bold",
        )
        print_table(
            [
                *("Method", ">Budget", ">Tasks", ">Cost"),
                *(">Agreement", "=95%", ">Sample", ">Gain", "=95%"),
            ],
            map(_point_row, split.points),
        )
        say("")
    compared = [point for split in found.splits for point in split.points if point.verdict]
    for method in dict.fromkeys(point.method for point in compared):
        verdicts = [point.verdict for point in compared if point.method == method]
        better, worse = verdicts.count("better"), verdicts.count("worse")
        cases = plural(len(verdicts), "case")
        sample = "the stratified sample by more than chance"
        told = f"beats {sample} in {better} of" if better else f"does not beat {sample} in any of"
        say(f"{method} {told} {cases}{f', and is worse in {worse}' if worse else ''}.")
    seeds = plural(max(p.seeds for split in found.splits for p in split.points), "seed")
    say(
        f"Means of {seeds}, with intervals for systems like these. Gain is in agreement, over "
        "Sample: a stratified one of the same cost, in dollars if they are known or else in tasks.",
        "dim",
    )
