"""Sets each system against its baseline."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import polars as pl

from worktrial.core.errors import InputError, Problems, first_few
from worktrial.core.units import plural
from worktrial.reports.gate.measures import COLUMNS, change_in
from worktrial.reports.gate.options import GateOptions
from worktrial.reports.gate.pairing import SOURCE, Pair, agents_in, pair_of, paired_names
from worktrial.reports.gate.report import GateReport, Outcome, SystemGate
from worktrial.reports.gate.sides import trials_of
from worktrial.reports.gate.tasks import Links, task_changes
from worktrial.reports.gate.words import summary_of, warnings_of
from worktrial.results.sources import Loaded
from worktrial.stats.gate import FALSE_ALARMS, Verdict, share_of_risk
from worktrial.store.looks import looks_at
from worktrial.store.results import StoredTrial

T = TypeVar("T")
_VERDICTS: tuple[Verdict, ...] = ("worse", "undecided", "not_worse")
_OUTCOMES: tuple[Outcome, ...] = ("failed", "incomplete", "passed")


def gate_of(
    current: Loaded, baseline: Loaded, options: GateOptions, risk: float = FALSE_ALARMS
) -> GateReport:
    """`risk` is that of a false alarm, for each system. To write files, see `write_gate_files`."""
    now, was = trials_of(current, "source"), trials_of(baseline, "baseline")
    pairs = paired(now, was, options)
    links = Links(current), Links(baseline, current)
    systems, warnings = [], []
    for name, pair in pairs.items():
        stored, earlier = _stored(current, pair.current), _stored(baseline, pair.baseline)
        share = _share_of_risk(stored)
        systems.append(_system_gate(pair, options, risk * share, links))
        told = [*warnings_of(systems[-1], pair), *_of_runs(stored, earlier, share)]
        warnings += [f"{name}: {each}" if len(pairs) > 1 else each for each in told]
    warnings = [*_of_judges(pairs), *warnings]
    unpaired = _others(now, pairs)
    unused = _others(was, [system.baseline_system for system in systems])
    if unpaired:
        warnings.append(f"Not gated, as the baseline lacks them: {first_few(unpaired, 10)}.")
    if unused:
        warnings.append(f"Only in the baseline, and so not gated: {first_few(unused, 10)}.")
    outcomes = [system.outcome for system in systems]
    if agents_in(now).intersection(unpaired):
        if options.require:
            outcomes.append("failed")
        elif agents_in(was).intersection(unused):  # It may only have been renamed.
            outcomes.append("incomplete")
    outcome = _worst(_OUTCOMES, outcomes)
    return GateReport(
        systems=systems,
        verdict=_worst(_VERDICTS, (system.verdict for system in systems)),
        outcome=outcome,
        passed=outcome == "passed",
        require=options.require,
        unpaired_systems=unpaired,
        unpaired_baseline_systems=unused,
        warnings=warnings,
    )


def paired(current: pl.DataFrame, baseline: pl.DataFrame, options: GateOptions) -> dict[str, Pair]:
    """Refuses what no results could settle, so a run can ask before it spends anything."""
    now, was = (side.partition_by("system", as_dict=True) for side in (current, baseline))
    pairs, problems = {}, Problems()
    for name, earlier in paired_names(current, baseline).items():
        with problems.gathering():
            pairs[name] = pair_of(now[name,], was[earlier,])
            graded = pairs[name].baseline.drop_nulls("score")
            if graded.is_empty():
                waits = pairs[name].baseline["by_people"].any()
                mend = "Label it with `worktrial label RUN`." if waits else "Give another."
                raise InputError(f"{earlier}: has no graded trial in the baseline. {mend}")
            problems.add(
                *(
                    f"--{measure}-margin: no trial of {earlier} in the baseline has a known "
                    f"{COLUMNS[measure]}. Give a baseline that has, or leave the flag out."
                    for measure in options.margins
                    if not graded[COLUMNS[measure]].count()
                )
            )
    problems.raise_if_any()
    return pairs


def _system_gate(
    pair: Pair, options: GateOptions, risk: float, links: tuple[Links, Links]
) -> SystemGate:
    risk /= len(options.margins)  # Any one of them can fail the build.
    measures = [
        change_in(measure, pair, margin, risk, strict=options.require is not None)
        for measure, margin in options.margins.items()
    ]
    score, verdict = measures[0], _worst(_VERDICTS, (each.verdict for each in measures))
    regressions, unstable = task_changes(pair, options.margin, *links)
    needed = [each.more_repeats for each in measures if each.verdict == "undecided"]
    name, confidence = pair.current["system"][0], round(1 - 2 * risk, 6)
    return SystemGate(
        system=name,
        baseline_system=pair.baseline["system"][0],
        difference=score.difference,
        interval=score.interval,
        verdict=verdict,
        regressed_tasks=[each.task for each in regressions],
        outcome=_worst(_OUTCOMES, (each.outcome for each in measures)),
        summary=summary_of(name, verdict, measures, len(pair.tasks), confidence),
        confidence=confidence,
        tasks=len(pair.tasks),
        trials=pair.current["score"].count(),
        baseline_trials=pair.baseline["score"].count(),
        missing=score.unknown,
        baseline_missing=score.baseline_unknown,
        more_repeats=max(filter(None, needed)) if verdict == "undecided" and all(needed) else None,
        measures=measures,
        regressions=regressions,
        unstable_tasks=unstable,
        changed_tasks=pair.changed,
        new_tasks=pair.new,
        absent_tasks=pair.absent,
    )


def _of_judges(pairs: dict[str, Pair]) -> Iterator[str]:
    """What holds for every system is said once."""
    told: dict[str, list[str]] = {}
    for name, pair in pairs.items():
        sides = pair.correction.judged
        lacks = SOURCE in sides and sides[SOURCE].is_enough and not pair.correction.applies
        again = ["If the baseline is a file, save it again from its run once that is labelled."]
        for warning in (*pair.correction.warnings(), *again * lacks):
            told.setdefault(warning, []).append(name)
    return (f"{first_few(n)}: {w}" if len(n) < len(pairs) else w for w, n in told.items())


def _worst(order: tuple[T, ...], found: Iterable[T]) -> T:
    return min(found, key=order.index)


def _others(trials: pl.DataFrame, used: Iterable[str]) -> list[str]:
    return sorted(set(trials["system"].unique()) - set(used))


def _stored(loaded: Loaded, trials: pl.DataFrame) -> list[StoredTrial]:
    runs = loaded.from_runs
    return [runs[row].stored for row in trials["row"] if row < len(runs)]


def _share_of_risk(trials: list[StoredTrial]) -> float:
    """A run that could stop on its results is judged as strictly later as it was then."""
    last = {t.run.path: t for t in sorted(trials, key=lambda trial: trial.record.repeat)}
    shares = [
        share_of_risk(looks, trial.record.repeat)
        for trial in last.values()
        if (looks := looks_at(trial.run, trial.result.system_digest))
    ]
    return min(shares, default=1.0)


def _of_runs(now: list[StoredTrial], was: list[StoredTrial], share: float) -> Iterator[str]:
    if share < 1:
        yield (
            "The run could go on until it was settled, so the intervals are wider, to allow for "
            "its several looks."
        )
    ours, theirs = ({(t.run.path, t.record.id) for t in side} for side in (now, was))
    if same := len(ours & theirs):
        yield (
            f"The baseline and the source share {plural(same, 'trial')}, which cannot show a "
            "change. If the system is meant to have changed, see that its version or files did."
        )
