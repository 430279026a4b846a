"""The gate's finding in sentences."""

from collections.abc import Iterator, Sequence
from math import ceil, floor

from worktrial.core.errors import first_few
from worktrial.core.text import shorten
from worktrial.core.units import plural
from worktrial.reports.gate.measures import AMOUNTS
from worktrial.reports.gate.options import Measure
from worktrial.reports.gate.pairing import Pair
from worktrial.reports.gate.report import MeasureChange, SystemGate
from worktrial.results.columns import AWAITS_PEOPLE
from worktrial.stats.gate import Verdict

NAMES: dict[Measure, str] = {
    "score": "score",
    "cost": "cost",
    "time": "time",
    "serious": "rate of serious failures",
}
VERDICTS: dict[Verdict, str] = {
    "not_worse": "not worse",
    "worse": "worse",
    "undecided": "undecided",
}
MAX_NAME = 120


def unit(change: MeasureChange) -> str:
    return "%" if change.measure in AMOUNTS else " points"


def margin_of(change: MeasureChange) -> str:
    return f"{100 * change.margin:g}{unit(change)}"


def ends_of(change: MeasureChange) -> str:
    """Rounded outwards, and with digits enough that it never seems to contradict the verdict."""
    low, high = change.interval
    sign = "%" if change.measure in AMOUNTS else ""
    limits = (0, 100 * change.margin, -100 * change.margin)

    def show(end: float, up: bool) -> str:
        exact = round(100 * end, 9)
        for digits in range(1, 5):
            near = (ceil if up else floor)(round(exact * 10**digits, 9)) / 10**digits
            if near == exact or near not in limits:
                break
        return f"{near:+,.{digits}f}{sign}"

    return (
        f"{show(low, False)} or more"
        if high is None
        else f"{show(low, False)} to {show(high, True)}"
    )


def listed(names: Sequence[str], most: int = 10) -> str:
    return first_few([shorten(name, MAX_NAME) for name in names], most)


def summary_of(
    system: str, verdict: Verdict, measures: Sequence[MeasureChange], tasks: int, confidence: float
) -> str:
    on = "on this task" if tasks == 1 else f"on these {tasks:,} tasks"
    lead = f"{shorten(system, MAX_NAME)} is {VERDICTS[verdict]} than its baseline {on}."
    if verdict == "undecided":
        lead = f"It is undecided whether {shorten(system, MAX_NAME)} got worse {on}."
    deciding = [each for each in measures if each.verdict == verdict]
    sentences = [_in_words(each, confidence) for each in deciding]
    if verdict == "undecided":
        sentences.append(_what_would_settle(deciding))
    return " ".join([lead, *sentences])


def _in_words(change: MeasureChange, confidence: float) -> str:
    name, difference = "corrected " * change.corrected + NAMES[change.measure], change.difference
    if change.current is None:
        return f"Its {name} could not be measured."
    if difference is None:
        return f"Its {name} rose from nothing."
    moved = f"{'rose' if difference > 0 else 'fell'} by {abs(100 * difference):,.1f}{unit(change)}"
    said = f"Its {name} {moved if difference else 'is level'}"
    said += " in the trials that have one" * bool(change.unknown or change.baseline_unknown)
    said += f" ({100 * confidence:.3g}%: {ends_of(change)})"
    if change.verdict == "worse":
        return f"{said}."
    worse = "fall" if change.measure == "score" else "rise"
    shown = "which rules out" if change.verdict == "not_worse" else "which leaves room for"
    return f"{said}, {shown} a {worse} of more than {margin_of(change)}."


def _what_would_settle(changes: Sequence[MeasureChange]) -> str:
    if any(each.unknown for each in changes):
        return "What is missing may hide a change for the worse, so this is no pass."
    if any(each.baseline_unknown for each in changes):
        return "To settle it, first give a baseline from which nothing is missing."
    if any(each.corrected for each in changes):
        return "More labels on both sides, and more repeats, would narrow that."
    needed = [each.more_repeats or each.more_repeats_of_both for each in changes]
    if not all(needed):
        return "More repeats are unlikely to settle it. More tasks, or a wider margin, could."
    more = plural(max(filter(None, needed)), "more repeat")
    if all(each.more_repeats for each in changes):
        return f"If results stay as they seem, about {more} of each task would settle it."
    return (
        "More repeats of the system alone are unlikely to settle it, as the baseline has too few. "
        f"If results stay as they seem, about {more} on both sides would, or more tasks."
    )


def warnings_of(system: SystemGate, pair: Pair) -> Iterator[str]:
    for names, what in (
        (system.changed_tasks, "that changed since the baseline"),
        (system.new_tasks, "that the baseline lacks"),
    ):
        if names:
            yield f"Left out {plural(len(names), 'task')} {what}: {listed(names)}."
    now, was = (set(side["user_model"].drop_nulls()) for side in (pair.current, pair.baseline))
    if now and was and now != was:  # Only tables get here. Of runs, such tasks have changed.
        yield (
            f"The user was played by {listed(sorted(now))}, and in the baseline by "
            f"{listed(sorted(was))}, so the two are not alike."
        )
    if absent := system.absent_tasks:
        yield (
            f"Counted as missing, {plural(len(absent), 'task')} that only the baseline has: "
            f"{listed(absent)}. If that is meant, save a new baseline."
        )
        if len(absent) == len(system.new_tasks):
            yield "A question with no `id` is another task once it is edited. Give each an id."
    if gaps := len(pair.gaps):
        yield f"Counted as missing, {plural(gaps, 'repeat')} for which the source has no row."
    elif (sizes := pair.current.group_by("number").len()["len"]).n_unique() > 1:
        yield (
            f"The source's tasks have from {min(sizes):,} to {max(sizes):,} trials. If failed ones "
            "were left out, the verdict is too kind: give them a row."
        )
    for side, trials in (("source", pair.current), ("baseline", pair.baseline)):
        if missing := trials["score"].null_count():
            faults = trials.filter(trials["score"].is_null())["fault"].drop_nulls()
            why = f" (faults: {listed(sorted(set(faults)), 4)})" if len(faults) else ""
            yield (
                f"The {side} lacks a score for {missing:,} of {plural(trials.height, 'trial')}"
                f"{why}. The interval allows for any score that they could have had."
            )
        if "untried_judge" in trials.columns and (untried := int(trials["untried_judge"].sum())):
            yield (
                f"The {side} has {plural(untried, 'trial')} graded by a judge that has passed no "
                "controls."
            )
        if waiting := trials.filter(AWAITS_PEOPLE).height:
            yield (
                f"The {side} has {plural(waiting, 'trial')} waiting for people's labels. Give them "
                "with `worktrial label RUN`, and gate again."
            )
    for change in system.measures[1:]:
        unknown = change.unknown - system.missing, change.baseline_unknown - system.baseline_missing
        if any(unknown):
            yield (
                f"The {NAMES[change.measure]} is unknown for {plural(unknown[0], 'graded trial')} "
                f"of the source, and {unknown[1]:,} of the baseline. Unknown is not taken as 0."
            )
    if any(min(each.trials, each.baseline_trials) == 1 for each in system.regressions):
        yield (
            "With a single trial on a side, a task that regressed cannot be told from one that is "
            "unstable. Three repeats on each side can tell."
        )
