"""Prints what the `evaluator` commands find."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from worktrial.contrib.evaluators.commands import Audited, below_threshold, built_of
from worktrial.contrib.evaluators.documents import SHORT_DIGEST, scores_document
from worktrial.contrib.evaluators.format import Audit
from worktrial.contrib.evaluators.frozen import Frozen
from worktrial.contrib.evaluators.replay import Scores
from worktrial.contrib.evaluators.session import SystemScore
from worktrial.contrib.evaluators.stats.design import Budget
from worktrial.plugins import Document, Table, Text
from worktrial.plugins.cli import (
    BELOW_THRESHOLD,
    console,
    present,
    print_document,
    print_json,
    print_table,
    say,
)
from worktrial.plugins.text import format_usd, plural, shown

_STATUS = {
    "ok": Text("ok", "good"),
    "defect": Text("DEFECT", "bad"),
    "not_checked": Text("not checked", "dim"),
}


def notify(notice: str) -> None:
    say(notice, "dim", stderr=True)


def present_built(frozen: Frozen, warnings: Sequence[str], as_json: bool) -> None:
    evaluator, where = frozen.evaluator, shlex.quote(shown(frozen.path))
    designs = [(domain, domain.design) for domain in evaluator.domains if domain.design]
    built = built_of(frozen, warnings)
    if as_json:
        print_json(built)
    else:
        rows = (
            [
                Text(d.name, "strong"),
                plural(len(d.tasks), "task"),
                _budget(design.budget),
                _targets(d.targets),
            ]
            for d, design in designs
        )
        systems = plural(len(evaluator.built_from), "system")
        digest = frozen.digest[:SHORT_DIGEST]
        parts: list[Table | Text] = [
            Table(["Domain", ">Pool", ">Budget", "Predicts the mean of"], rows),
            _audit_table(frozen.audit, "Audit"),
            Text(f"Froze {where} ({evaluator.method}, from {systems}, digest {digest}).", "strong"),
            Text(f"Next: worktrial evaluator assess {where} SOURCE", "dim"),
        ]
        print_document(Document(parts))
    for warning in built.warnings:
        say(warning, "yellow", stderr=as_json)


def _budget(budget: Budget) -> str:
    return plural(budget.tasks, "task") if budget.tasks else format_usd(budget.usd)


def _targets(benchmarks: Sequence[str | None]) -> str:
    if len(benchmarks) > 5:
        return plural(len(benchmarks), "benchmark")
    return ", ".join(name or "its tasks" for name in benchmarks)


def present_blocked(audit: Audit, as_json: bool) -> None:
    if as_json:
        print_json({"path": None, "evaluator": None, **Audited.of(audit).model_dump()})
    else:
        print_table(_audit_table(audit))
        say("")
    say(
        f"Nothing was frozen: the audit found {plural(len(audit.defects), 'defect')}. "
        "To freeze it as it is, give --override REASON, which stays on its record.",
        "red",
        stderr=True,
    )


def present_audit(audit: Audit, as_json: bool) -> None:
    if as_json:
        print_json(Audited.of(audit))
        return
    print_table(_audit_table(audit))
    unchecked = len({f.check for f in audit.findings if f.status == "not_checked"})
    verdict = plural(len(audit.defects), "defect") if audit.defects else "No defect found"
    say(f"\n{verdict}{f', and {unchecked} of 5 checks not made' if unchecked else ''}.", "bold")
    if audit.override:
        say(f"It was frozen in spite of its audit, because: {audit.override}", "yellow")


def _audit_table(audit: Audit, title: str = "") -> Table:
    rows = [[f.check, _STATUS[f.status], f.message] for f in audit.findings]
    return Table(["=Check", "=Result", "Finding"], rows, title)


def gate(systems: Sequence[SystemScore], fail_under: float | None) -> int:
    """Returns the exit status."""
    for failure in (failures := below_threshold(systems, fail_under)):
        say(failure, "red", stderr=True)
    return BELOW_THRESHOLD if failures else 0


def present_scores(scores: Scores, as_json: bool) -> None:
    present(scores, scores_document(scores), "json" if as_json else "table")


@contextmanager
def counting_seeds() -> Iterator[Callable[[int, int], None]]:
    with console(stderr=True).status("Backtesting") as status:
        yield lambda done, count: status.update(f"Backtesting: {done:,} of {count:,} splits")
