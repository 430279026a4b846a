"""Puts an evaluator to recorded results, in place of a live system."""

from collections.abc import Iterator, Sequence
from math import isnan

import numpy as np

from worktrial.contrib.evaluators.format import ONE_DOMAIN, Domain, Evaluator, task_in_words
from worktrial.contrib.evaluators.frozen import Frozen
from worktrial.contrib.evaluators.results import Results
from worktrial.contrib.evaluators.session import DomainSession, Session, SystemScore
from worktrial.contrib.evaluators.stats import asking
from worktrial.plugins import InputError
from worktrial.plugins.records import Record
from worktrial.plugins.text import first_few, format_usd, plural


class Scores(Record):
    """What `evaluator run` finds, live or replayed."""

    evaluator: str  # Its digest.
    method: str
    systems: list[SystemScore]
    warnings: list[str]


def replay(evaluator: Evaluator, results: Results) -> list[SystemScore]:
    """A result is read only when the session has asked for its task."""
    recorded = on_tasks_of(evaluator, results)
    sessions = [Session(evaluator) for _ in results.systems]
    _answer(sessions, recorded)
    return [each.result(name) for each, name in zip(sessions, results.systems, strict=True)]


def on_tasks_of(evaluator: Evaluator, results: Results) -> Results:
    names = [task.name for task in evaluator.tasks]
    if (results.columns_of(names) < 0).all():
        raise InputError(
            "these sources have none of the evaluator's tasks. It has "
            f"{first_few(list(map(task_in_words, names)), 2)}, and they have "
            f"{first_few(list(map(task_in_words, results.tasks)), 2) or 'no others'}. "
            "See that the columns `benchmark` and `task` name them alike."
        )
    return results.aligned(names)


def _answer(sessions: Sequence[Session], recorded: Results) -> None:
    columns = {name: column for column, name in enumerate(recorded.tasks)}
    for row, session in enumerate(sessions):
        while asked := session.ask():
            cell = row, columns[asked.name]
            score, cost = float(recorded.scores[cell]), float(recorded.costs[cell])
            if isnan(score):
                session.tell(asked, None)
            else:
                session.tell_within_budget(asked, score, None if isnan(cost) else cost)


class ReplayedDomain(DomainSession):
    """One domain of a session, whose tasks were worked out beforehand."""

    def __init__(
        self, domain: Domain, order: list[int], answered: dict[int, float] | None = None
    ) -> None:
        super().__init__(domain)
        self.answered = answered or {}
        self.order = order

    def next_task(self) -> int | None:
        done = len(self.answered) + len(self.missing)
        return self.order[done] if done < len(self.order) else None


def replay_all(evaluator: Evaluator, results: Results) -> list[list[ReplayedDomain]]:
    """Each system's domains as `replay` leaves them. It is faster, as it reads all at once."""
    recorded = on_tasks_of(evaluator, results)
    parts = [list(its) for its in zip(*_replayed_domains(evaluator, recorded), strict=True)]
    if evaluator.budget_usd:  # Then the money may end before the tasks do.
        parts = [[ReplayedDomain(part.domain, part.order) for part in its] for its in parts]
        _answer([Session(evaluator, its) for its in parts], recorded)
    return parts


def _replayed_domains(evaluator: Evaluator, recorded: Results) -> Iterator[list[ReplayedDomain]]:
    ends = np.cumsum([len(domain.tasks) for domain in evaluator.domains])[:-1]
    for domain, scores in zip(evaluator.domains, np.hsplit(recorded.scores, ends), strict=True):
        if domain.design:
            answers = asking.replay(domain.design, scores)
        else:
            askable = domain.askable()
            answers = [{t: float(row[t]) for t in askable if not isnan(row[t])} for row in scores]
        yield [ReplayedDomain(domain, list(answered), answered) for answered in answers]


def scores_of(
    frozen: Frozen, systems: Sequence[SystemScore], warnings: Sequence[str] = ()
) -> Scores:
    """Best first, with a warning of whatever weakens a score."""
    told = [*warnings, *frozen.cautions()]

    def warn(words: str, names: list[str]) -> None:
        if names:
            told.append(f"{words}: {first_few(names, 6)}.")

    for side, word in (("above", "Stronger"), ("below", "Weaker")):
        warn(
            f"{word} than the systems that it was built from, so the score is an extrapolation",
            [
                s.system if d.domain == ONE_DOMAIN else f"{s.system} in '{d.domain}'"
                for s in systems
                for d in s.domains
                if d.beyond == side
            ],
        )
    warn(
        f"The budget of {format_usd(frozen.evaluator.budget_usd)} ended early for",
        [f"{s.system} ({s.coverage:.0%} done)" for s in systems if s.out_of_budget],
    )
    warn(
        "Asked for, and without a result",
        [
            f"{plural(len(s.tasks_missing), 'task')} of {s.system}"
            for s in systems
            if s.tasks_missing
        ],
    )
    warn(
        "No score, for want of a result in every domain",
        [s.system for s in systems if s.score is None],
    )
    ranked = sorted(systems, key=lambda s: (s.score is None, -(s.score or 0), s.system))
    method = frozen.evaluator.method
    return Scores(evaluator=frozen.digest, method=method, systems=ranked, warnings=told)
