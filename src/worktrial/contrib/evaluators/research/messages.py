"""Puts pilots and audits into words for a researcher, briefly: it pays for what it reads."""

from collections.abc import Iterator

from worktrial.contrib.evaluators.format import Audit
from worktrial.contrib.evaluators.research.panel import LiveOutcome
from worktrial.contrib.evaluators.session import DomainScore
from worktrial.core.errors import first_few
from worktrial.core.text import printable, shorten
from worktrial.core.tree import Tree
from worktrial.core.units import format_usd, plural
from worktrial.store.results import TrialResult
from worktrial.store.trial import TrialFolder

_MAX_TASKS, _MAX_FILES, _MAX_TEXT = 200, 5, 2000


def pilot_in_words(outcome: LiveOutcome) -> Iterator[str]:
    for system in outcome.systems:
        own = [result for result in outcome.results if result.system == system.system]
        yield (
            f"{system.system}: {'; '.join(map(_domain_in_words, system.domains))}. "
            f"It cost {format_usd(system.cost_usd)}, and {sum(r.cut_off > 0 for r in own)} of "
            f"{plural(len(own), 'answer')} were cut off."
        )
    cells = {(result.task, result.system): result for result in outcome.results}
    tasks = sorted({result.task for result in outcome.results})
    names = [system.system for system in outcome.systems]
    if tasks:
        yield "\n" + "\t".join(["task", *names])
    for task in tasks[:_MAX_TASKS]:
        yield "\t".join([task, *(_cell(cells.get((task, name))) for name in names)])
    if len(tasks) > _MAX_TASKS:
        yield f"And {len(tasks) - _MAX_TASKS:,} more. To see those, pilot them alone, at no cost."


def _domain_in_words(domain: DomainScore) -> str:
    done = f"{domain.tasks:,} of {plural(domain.tasks_planned, 'task')}"
    if domain.score is None or domain.score_interval is None:
        return f"{domain.domain} has no score, with {done}"
    low, high = domain.score_interval
    return f"{domain.domain} {domain.score:.3f} ({low:.2f} to {high:.2f}) on {done}"


def _cell(result: TrialResult | None) -> str:
    if result is None or result.score is None:
        return f"{result.fault} fault" if result and result.fault else "-"
    ending = "cut off" if result.cut_off else result.stop if result.stop != "finished" else None
    return f"{result.score:.2f}" + (f" ({ending})" if ending else "")


def answer_in_words(result: TrialResult, folder: TrialFolder, grading_digest: str) -> Iterator[str]:
    yield f"## {result.system}: {_cell(result)}, {result.output_tokens or 0:,} output tokens"
    state = folder.state(grading_digest)
    # Other faults are the operator's business, and their words may name a server or a key's place.
    if result.fault in ("task", "grader"):
        yield shorten(result.fault_message or "", _MAX_TEXT)
    for check in state.grade.checks if state.grade else ():
        yield f"{check.name}: {shorten(check.reason, _MAX_TEXT)}"
    if state.last_try and state.last_try.submission:
        files = Tree.scan(folder.tries()[-1].submission.path).files()
        for entry in files[:_MAX_FILES]:
            with entry.source.open("rb") as file:
                beginning = file.read(_MAX_TEXT // 2)
                file.seek(max(entry.size - _MAX_TEXT // 2, len(beginning)))
                gap = b" [...] " if file.tell() > len(beginning) else b""
                text = (beginning + gap + file.read()).decode(errors="replace")
            yield f"--- {entry.path}\n{printable(text)}"
        if rest := [entry.path for entry in files[_MAX_FILES:]]:
            yield f"--- It also left {first_few(rest, 20)}."


def audit_in_words(audit: Audit) -> Iterator[str]:
    for finding in audit.findings:
        yield f"{finding.check}: {finding.status.replace('_', ' ')}. {finding.message}"
