"""What an evaluator is judged against: each system's score on each whole benchmark."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from worktrial.contrib.evaluators.format import Evaluator
from worktrial.contrib.evaluators.replay import rehearse
from worktrial.contrib.evaluators.results import Results, mean_of_known
from worktrial.stats.arrays import Floats

_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Target:
    """A benchmark, or the part of it that lies in one domain."""

    benchmark: str | None
    domain: str | None  # Whose score is to predict it. None is the overall score.
    sealed: bool
    columns: list[int]  # Its tasks, in the results that it was found in.

    def scores(self, results: Results) -> Floats:
        """NaN for a system with under half as many results as the one that has the most."""
        scores = results.scores[:, self.columns]
        counts = (~np.isnan(scores)).sum(axis=1)
        return np.where(2 * counts >= counts.max(), mean_of_known(scores, 1), np.nan)


def targets_in(results: Results, evaluator: Evaluator) -> list[Target]:
    domains = {domain.name: domain for domain in evaluator.domains}
    own = [(task.name, domain) for domain in evaluator.domains for task in domain.tasks]
    columns, *others = results.columns_of([name for name, _ in own]).tolist()
    respelled = {column for its in others for column in its} - set(columns)
    owners = dict(zip(columns, own, strict=True))
    by = evaluator.by if evaluator.by and results.has_labels(evaluator.by) else None
    labels = results.labels(by) if by else [None] * len(results.tasks)
    # The evaluator may know a benchmark by no name, or by one that these results lack.
    known_as = {results.tasks[c][0]: name[0] for c, (name, _) in owners.items() if c >= 0}
    groups: dict[tuple[str | None, str | None, bool], list[int]] = defaultdict(list)
    for column, ((benchmark, _), label) in enumerate(zip(results.tasks, labels, strict=True)):
        if column in respelled:
            continue  # A live run's few results, beside a table that has the whole target.
        aliases = {benchmark, known_as.get(benchmark, benchmark)}
        aiming = [name for name, domain in domains.items() if aliases & set(domain.targets)]
        domain: str | None
        if column in owners:
            domain = owners[column][1].name
            if domain not in aiming:
                continue  # It was written for the evaluator, and is no part of a target.
        elif label in domains:
            domain = label
        else:
            choices = aiming or list(domains)
            domain = choices[0] if len(choices) == 1 else None
        groups[benchmark, domain, not aiming].append(column)
    return [Target(*key, its) for key, its in groups.items()]


def without_bare_answers(results: Results, evaluator: Evaluator) -> Results:
    """Without the benchmarks of which these results hold only what the evaluator asks.

    A live run is such. As a target, it would have the evaluator judged by its own answers.
    """
    names = [task.name for task in evaluator.tasks]
    known = ~np.isnan(results.aligned(names).scores)
    benchmarks = np.array([str(benchmark) for benchmark, _ in names])
    parts = (benchmarks == each for each in np.unique(benchmarks))
    thin = [p for p in parts if 0 < known[:, p].sum(axis=1).max() < _NEARLY_ALL * p.sum()]
    if not thin:
        return results
    asked = np.zeros_like(known)
    starts = np.cumsum([0, *(len(domain.tasks) for domain in evaluator.domains)])
    for row, papers in enumerate(rehearse(evaluator, results)):
        for start, paper in zip(starts, papers, strict=False):
            asked[row, [start + task for task in paper.answered]] = True
    bare = np.zeros(len(names), bool)
    for part in thin:
        bare[part] = asked[:, part].sum() >= _NEARLY_ALL * known[:, part].sum()
    return results.on(np.setdiff1d(range(len(results.tasks)), results.columns_of(names)[:, bare]))
