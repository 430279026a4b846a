"""Judges a frozen evaluator against whole benchmarks, beside a stratified sample of equal cost."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal

import numpy as np

from worktrial.contrib.evaluators.format import Evaluator
from worktrial.contrib.evaluators.frozen import Frozen
from worktrial.contrib.evaluators.measures import (
    FEWEST_MATCHED,
    Measured,
    Measures,
    Predictions,
    Reference,
    Sampler,
    Target,
    Verdict,
    ceiling_of,
    in_points,
    matched,
    systems_in,
    targets_in,
    without_bare_answers,
)
from worktrial.contrib.evaluators.results import Results
from worktrial.contrib.evaluators.session import SystemScore
from worktrial.plugins import InputError
from worktrial.plugins.records import Record
from worktrial.plugins.results import Interval, resampled_counts
from worktrial.plugins.text import first_few, plural

BASELINE_DRAWS = 30

Side = Literal["development", "sealed"]
Systems = Literal["development", "sealed", "all"]
_MIN_SEALED_FIRST: tuple[Systems, ...] = ("development", "all", "sealed")


class Cell(Record):
    """Some systems on some targets. It has figures if a target has six of those systems."""

    systems: Systems
    targets: Side
    system_count: int
    target_count: int
    evaluator: Measures | None = None
    baseline: Measures | None = None
    ceiling: float | None = None
    difference: float | None = None  # In agreement: the evaluator's less the baseline's.
    difference_interval: Interval | None = None
    verdict: Verdict | None = None


class Assessment(Record):
    evaluator: str  # Its digest.
    method: str
    cells: list[Cell]
    headline: Cell | None  # The most sealed one that has figures.
    conclusion: str
    looks: int  # At sealed data, this one included.
    warnings: list[str]


def assess(
    frozen: Frozen,
    references: Results,
    *,
    sessions: Sequence[SystemScore] | None = None,
    sealed_systems: Collection[str] | None = None,
    development_only: bool = False,
) -> Assessment:
    """Without `sessions`, the references are replayed."""
    evaluator, warnings = frozen.evaluator, [*references.warnings, *frozen.cautions()]
    if sessions is not None:
        references = references.only([session.system for session in sessions])
    sealed = _sealed_among(references, evaluator, sealed_systems, warnings, not development_only)
    if development_only:
        references = references.only(set(references.systems) - sealed)
    if not references.systems:
        raise InputError(
            "these sources have no development system. Leave out --development-only."
            if development_only
            else "none of the systems that were measured has a reference score."
        )
    if sessions is None:
        found = Predictions.replayed(evaluator, references)
        references = _beyond_answers(references, evaluator, warnings)
    else:
        found = Predictions.measured(evaluator, sessions, references.systems)
    targets = [t for t in targets_in(references, evaluator) if not (development_only and t.sealed)]
    cells: list[Cell] = []
    for side, systems in _groups(references.systems, sealed):
        rows = np.flatnonzero([system in systems for system in references.systems])
        theirs = found.only(rows)
        sampler = Sampler(evaluator, references.of_rows(rows))
        baseline = sampler.at_cost_of(theirs, range(BASELINE_DRAWS))
        for kind in ("development", "sealed"):
            if chosen := [t for t in targets if t.sealed == (kind == "sealed")]:
                scores = [(t.domain, t.scores(references)[rows]) for t in chosen]
                cell = _cell(side, kind, scores, theirs, baseline)
                apart = (each.system_count for each in cells if each.targets == kind)
                if side != "all" or cell.system_count > max(apart):
                    cells.append(cell)
                    warnings += _left_out(cell, len(rows), chosen)
    judged = [cell for cell in cells if cell.evaluator]
    if any(cell.systems != "development" or cell.targets == "sealed" for cell in judged):
        frozen.count_look(len(sealed & set(references.systems)), sum(t.sealed for t in targets))
    headline = max(judged, key=_how_sealed, default=None)
    return Assessment(
        evaluator=frozen.digest,
        method=evaluator.method,
        cells=cells,
        headline=headline,
        conclusion=_conclusion(headline),
        looks=frozen.looks(),
        warnings=warnings,
    )


def _beyond_answers(results: Results, evaluator: Evaluator, warnings: list[str]) -> Results:
    rest = without_bare_answers(results, evaluator)
    if not rest.tasks:
        raise InputError(
            "these sources hold only the answers that the evaluator asks for, so there is nothing "
            "to judge it by. Add a source with these systems' results on whole benchmarks."
        )
    if lost := len(results.tasks) - len(rest.tasks):
        warnings.append(
            f"Taken as answers, and as no target: the results on {plural(lost, 'task')}, as they "
            "are only what the evaluator asks of their benchmark."
        )
    return rest


def _sealed_among(
    results: Results,
    evaluator: Evaluator,
    said: Collection[str] | None,
    warnings: list[str],
    judges_sealed: bool,
) -> set[str]:
    """The evaluator holds no names, so a development system is known by its results."""
    marks = results.fingerprints([task.name for task in evaluator.tasks])
    known = {
        system
        for system, mark in zip(results.systems, marks, strict=True)
        if mark in evaluator.built_from
    }
    absent = [mark for mark in evaluator.built_from if mark not in marks]
    if said is None:
        if absent and len(known) < len(results.systems):
            doubt = (
                f"{len(absent):,} of the {len(evaluator.built_from):,} systems that it was built "
                "from are not in these sources, or have other results now. Any such would count "
                "as sealed: to rule that out, name the sealed ones with --sealed-system."
            )
            if known and judges_sealed:  # These are its own sources, and they have changed.
                raise InputError(doubt)
            warnings.append(doubt)
        return set(results.systems) - known
    # Twins have the same results, so a mark is only used up once no unsealed system can have it.
    for mark in {m for system, m in zip(results.systems, marks, strict=True) if system in said}:
        holders = [system for system, m in zip(results.systems, marks, strict=True) if m == mark]
        if evaluator.built_from.count(mark) > sum(system not in said for system in holders):
            raise InputError(
                f"--sealed-system: the evaluator was built from the results of "
                f"{first_few([s for s in holders if s in said])}. Name only systems it never saw."
            )
    # With every development system found, none of the others can be one whose results changed.
    if evaluator.built_from and not absent and (more := set(results.systems) - known - set(said)):
        warnings.append(f"Sealed too, as it was not built from them: {first_few(sorted(more))}.")
        return {*said, *more}
    return set(said)


def _groups(systems: list[str], sealed: set[str]) -> Iterator[tuple[Systems, list[str]]]:
    sides: dict[Systems, list[str]] = {
        "development": [system for system in systems if system not in sealed],
        "sealed": [system for system in systems if system in sealed],
    }
    yield from ((side, its) for side, its in sides.items() if its)
    if all(sides.values()) and min(map(len, sides.values())) < FEWEST_MATCHED <= len(systems):
        yield "all", systems


def _cell(
    systems: Systems,
    targets: Side,
    references: list[Reference],
    found: Predictions,
    baseline: Predictions | None,
) -> Cell:
    if baseline and not matched(references, found, baseline):
        baseline = None
    if not (usable := matched(references, *filter(None, (found, baseline)))):
        count = systems_in(references)
        return Cell(systems=systems, targets=targets, system_count=count, target_count=0)
    counts = resampled_counts(found.tasks.shape[1])
    ours = Measured.of(found, usable, counts)
    theirs = Measured.of(baseline, usable, counts) if baseline else None
    difference, interval, verdict = ours.against(theirs) if theirs else (None, None, None)
    return Cell(
        systems=systems,
        targets=targets,
        system_count=systems_in(usable),
        target_count=len(usable),
        evaluator=ours.summary(),
        baseline=theirs.summary() if theirs else None,
        ceiling=ceiling_of(usable),
        difference=difference,
        difference_interval=interval,
        verdict=verdict,
    )


def _left_out(cell: Cell, systems: int, targets: Sequence[Target]) -> Iterator[str]:
    whose = f"{cell.systems.capitalize()} systems on {cell.targets} targets"
    if lost := len(targets) - cell.target_count:
        yield (
            f"{whose}: left out {lost:,} of {plural(len(targets), 'target')}. A target needs "
            f"{FEWEST_MATCHED} systems that have both scores and are not all tied."
        )
    if cell.evaluator and (lost := systems - cell.system_count):
        yield (
            f"{whose}: left out {lost:,} of {plural(systems, 'system')}, for want of a score or "
            "of results on half of a target."
        )


def _how_sealed(cell: Cell) -> tuple[int, bool]:
    return _MIN_SEALED_FIRST.index(cell.systems), cell.targets == "sealed"


def _conclusion(cell: Cell | None) -> str:
    if cell is None:
        return f"It cannot be assessed: no target has {FEWEST_MATCHED} systems of different scores."
    where = f"On {cell.systems} systems and {cell.targets} targets"
    if cell.difference is None or cell.difference_interval is None:
        return (
            f"{where}, it is not shown to beat a stratified sample: none can be drawn without "
            "these systems' results on the tasks of the development targets."
        )
    gain = f"{100 * cell.difference:+.1f} points ({in_points(cell.difference_interval, '+')})"
    sample = "the stratified sample at equal cost"
    told = {
        "better": f"it beats {sample}. Its agreement differs by {gain}.",
        "worse": f"it does not beat {sample}, and is worse. Its agreement differs by {gain}.",
        "undecided": f"it does not beat {sample} by more than chance. It differs by {gain}.",
    }[cell.verdict or "undecided"]
    if cell.systems != "sealed":
        told += " It has seen systems among these, so the figure flatters it."
    return f"{where}, {told}"
