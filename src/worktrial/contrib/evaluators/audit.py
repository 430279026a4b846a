"""Looks for the defects that spoil an evaluator, by trying it on the systems that are at hand.

Findings are frozen with the evaluator, so they count systems and never name or score one.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from worktrial.contrib.evaluators.format import (
    ONE_DOMAIN,
    Audit,
    Defect,
    Domain,
    Evaluator,
    Finding,
    task_in_words,
)
from worktrial.contrib.evaluators.replay import ReplayedDomain, replay_all
from worktrial.contrib.evaluators.results import Results, mean_of_known
from worktrial.contrib.evaluators.stats.estimating import weight_shares
from worktrial.plugins.results import Floats
from worktrial.plugins.text import first_few, format_usd, plural

MAX_CUT_OFF = 0.05  # Of one system's trials.
MIN_WORTH = {"weight": 0.4, "variance": 0.25}  # In equal tasks, for each that is asked.
ENOUGH_WORTH = 15  # So many equal tasks are not "a few", however many more are asked.
MAX_VARIANCE = 0.8  # Of a domain's, that a few tasks may carry.
NEAR, VERY_NEAR = 0.1, 0.05  # To the floor or the ceiling.
_SYSTEMS_WEIGHED = 7  # Weighing an adaptive session is slow, so only some systems' are.

Problems = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Panel:
    """The systems that the evaluator is to measure, and what they may cost together."""

    systems: int
    usd: float


def audit(
    evaluator: Evaluator,
    results: Results | None,
    graders: Problems | None = None,
    panel: Panel | None = None,
) -> Audit:
    """`graders` has the problems of each task that fails `task check`. None is not checked."""
    if results is None or not (pilot := _Pilot(evaluator, results)).sessions:
        checks: tuple[Defect, ...] = ("cut_off", "budget", "dominance", "bunching")
        findings = [_not_checked(check, "There are no results to try it on.") for check in checks]
    else:
        findings = [_cut_off(pilot), *_budget(pilot, panel)]
        for check in (_dominance, _bunching):
            findings += _worst([check(pilot, place) for place in range(len(evaluator.domains))])
    return Audit(findings=(*findings, check_graders(graders)))


class _Pilot:
    """The evaluator as it goes for each system that has a result on any of its tasks."""

    def __init__(self, evaluator: Evaluator, results: Results) -> None:
        sessions = replay_all(evaluator, results)
        rows = [row for row, its in enumerate(sessions) if any(session.order for session in its)]
        results = results.of_rows(rows)
        self.evaluator = evaluator
        self.sessions = [sessions[row] for row in rows]
        self.results = [results.aligned([t.name for t in d.tasks]) for d in evaluator.domains]

    def planned(self, what: str) -> list[Floats]:
        """For each system, these values on the tasks that it is asked if the money lasts."""
        return [
            np.concatenate(
                [getattr(its, what)[row, p.order] for its, p in zip(self.results, ps, strict=True)]
            )
            for row, ps in enumerate(self.sessions)
        ]

    def scored(self, place: int) -> list[tuple[float, ReplayedDomain]]:
        """The sessions of one domain that have a score, worst first."""
        found = ((sessions[place].estimate(), sessions[place]) for sessions in self.sessions)
        return sorted(((e.score, session) for e, session in found if e), key=lambda pair: pair[0])


def _finding(check: Defect, is_defect: bool, facts: str, mend: str) -> Finding:
    if is_defect:
        return Finding(check=check, status="defect", message=f"{facts} {mend}")
    return Finding(check=check, status="ok", message=facts)


def _not_checked(check: Defect, why: str) -> Finding:
    return Finding(check=check, status="not_checked", message=why)


def _worst(findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.status == "defect"] or findings


def _where(domain: Domain) -> str:
    return "" if domain.name == ONE_DOMAIN else f"In '{domain.name}': "


def _cut_off(pilot: _Pilot) -> Finding:
    known = [its[~np.isnan(its)] for its in pilot.planned("cut_off") if not np.isnan(its).all()]
    if not known:
        return _not_checked("cut_off", "These results do not say which answers were cut off.")
    cut, asked = sum(np.count_nonzero(its) for its in known), sum(map(len, known))
    hit = sum(its.mean() >= MAX_CUT_OFF - 1e-9 for its in known)
    facts = f"{cut:,} of {plural(asked, 'answer')} {'was' if cut == 1 else 'were'} cut off"
    if hit:
        facts += f", and {MAX_CUT_OFF:.0%} or more for {hit} of {plural(len(known), 'system')}"
    mend = "Raise the cap on output tokens, or ask for shorter answers."
    return _finding("cut_off", hit > 0, f"{facts}.", mend)


def _budget(pilot: _Pilot, panel: Panel | None) -> Iterator[Finding]:
    costs = [float(mean_of_known(its, 0)) * len(its) for its in pilot.planned("costs")]
    if not (costs := [cost for cost in costs if not np.isnan(cost)]):
        yield _not_checked("budget", "These results have no costs.")
        return
    if cap := pilot.evaluator.budget_usd:
        yield _lasts_each(pilot, cap)
    usual = float(np.minimum(costs, cap or np.inf).mean())
    each = f"A system costs {format_usd(usual)}, as a mean of {len(costs):,}"
    if panel:
        needed = usual * panel.systems
        facts = (
            f"{each}, so a panel of {panel.systems:,} needs {format_usd(needed)} "
            f"and has {format_usd(panel.usd)}."
        )
        mend = "Ask fewer or cheaper tasks, or raise the panel's budget."
        yield _finding("budget", needed > panel.usd + 1e-9, facts, mend)
    elif not cap:
        yield _not_checked("budget", f"{each}. No budget in dollars was given.")


def _lasts_each(pilot: _Pilot, cap: float) -> Finding:
    """A fitted design still gives a score if it ends early. Fixed weights need every task."""
    done = np.array(
        [sum(len(p.answered) for p in ps) / sum(len(p.order) for p in ps) for ps in pilot.sessions]
    )
    unscored = sum(any(p.order and not p.answered for p in ps) for ps in pilot.sessions)
    if pilot.evaluator.method == "weighted":
        short, what, allowed = int((done < 1).sum()), "the last task", 0
    else:
        short, what, allowed = int((done < 0.5).sum()), "half of the tasks", len(done) // 4
    facts = f"{format_usd(cap)} ends before {what} for {short} of {plural(len(done), 'system')}"
    facts += f", and leaves {unscored} without a score." if unscored else "."
    mend = "Raise the budget, or ask cheaper tasks."
    return _finding("budget", short > allowed or unscored > 0, facts, mend)


def _dominance(pilot: _Pilot, place: int) -> Finding:
    domain, results = pilot.evaluator.domains[place], pilot.results[place]
    if not (sessions := [session for _, session in pilot.scored(place)]):
        return _not_checked("dominance", f"{_where(domain)}No system has a result.")
    chosen = np.unique(np.linspace(0, len(sessions) - 1, _SYSTEMS_WEIGHED).round().astype(int))
    weights = [_weights(sessions[index]) for index in chosen]
    variances = mean_of_known((results.scores - mean_of_known(results.scores, 0)) ** 2, 0)
    varied = (~np.isnan(results.scores)).sum(axis=0) > 1  # One result shows no variance.
    kinds = {
        "weight": weights,
        "variance": [
            {task: weight**2 * variances[task] for task, weight in its.items() if varied[task]}
            for its in weights
        ],
    }
    told = []
    for kind, all_parts in kinds.items():
        if not (usable := [parts for parts in all_parts if sum(parts.values()) > 1e-18]):
            continue
        # Each system may be asked other tasks, so the middle case stands for them.
        parts = sorted(usable, key=lambda parts: _worth(parts) / len(parts))[len(usable) // 2]
        worth = _worth(parts)
        few = sorted(parts, key=parts.__getitem__, reverse=True)[: round(worth)]
        shares = np.cumsum([parts[task] for task in few]) / sum(parts.values())
        # Variance goes by the square of a weight, so it is lopsided even in a sound evaluator.
        is_most = kind == "weight" or shares[-1] >= MAX_VARIANCE or shares[0] >= 0.5
        if is_most and worth < min(MIN_WORTH[kind] * len(parts), ENOUGH_WORTH):
            return _dominated(domain, kind, few, len(parts), shares[-1])
        told.append(f"{worth:.0f} of {len(parts):,} by {kind}")
    facts = f"{_where(domain)}The tasks count as {', and '.join(told) or 'none'}."
    return _finding("dominance", False, facts, "")


def _weights(session: ReplayedDomain) -> dict[int, float]:
    if design := session.domain.design:
        return weight_shares(design, session.answered)
    return {task: session.domain.tasks[task].weight for task in session.domain.askable()}


def _worth(parts: Mapping[int, float]) -> float:
    """How many equal parts would be spread as widely."""
    shares = np.array(list(parts.values())) / sum(parts.values())
    return float(1 / (shares @ shares))


def _dominated(domain: Domain, kind: str, few: list[int], asked: int, share: float) -> Finding:
    names = first_few([task_in_words(domain.tasks[task].name) for task in few])
    facts = (
        f"{_where(domain)}{len(few)} of {asked:,} tasks "
        f"{'carries' if len(few) == 1 else 'carry'} {share:.0%} of the {kind}: {names}."
    )
    mend = "Even out the weights." if kind == "weight" else "Add tasks that tell systems apart."
    return _finding("dominance", True, facts, mend)


def _bunching(pilot: _Pilot, place: int) -> Finding:
    where = _where(pilot.evaluator.domains[place])
    scores = np.array([score for score, _ in pilot.scored(place)])
    if len(scores) < 2:
        return _not_checked("bunching", f"{where}Fewer than two systems have a score.")
    systems = plural(len(scores), "system")
    for end, gaps, kind in (("floor", scores, "easier"), ("ceiling", 1 - scores, "harder")):
        for near, too_many in ((VERY_NEAR, len(scores) // 2 + 1), (NEAR, len(scores))):
            if (count := int((gaps <= near + 1e-9).sum())) >= too_many:
                facts = f"{where}{count} of {systems} score within {near} of the {end}."
                return _finding("bunching", True, facts, f"Add {kind} tasks.")
    if len(scores) > 2 and np.ptp(scores) < 1e-9:
        facts = f"{where}All {systems} get the same score."
        return _finding("bunching", True, facts, "Add tasks that tell systems apart.")
    count = int((np.minimum(scores, 1 - scores) <= VERY_NEAR + 1e-9).sum())
    facts = f"{where}{count} of {systems} score within {VERY_NEAR} of the floor or the ceiling."
    return _finding("bunching", False, facts, "")


def check_graders(failing: Problems | None) -> Finding:
    if failing is None:
        return _not_checked("graders", "The tasks themselves were not given.")
    if not failing:
        return _finding("graders", False, "Every task passes `task check`.", "")
    problems = first_few([f"{task}: {its[0]}" for task, its in sorted(failing.items())], 3, " ")
    facts = f"`task check` fails on {plural(len(failing), 'task')}. {problems.rstrip('.')}."
    return _finding("graders", True, facts, "Mend those tasks, or leave them out.")
