"""What the gate finds. It is the JSON of `worktrial gate`."""

from typing import Literal

from worktrial.core.records import Record
from worktrial.reports.gate.options import Measure
from worktrial.stats.gate import Verdict

# `incomplete` is undecided with trials missing, which may hide a fall. It is no pass.
Outcome = Literal["passed", "failed", "incomplete"]


class TrialLink(Record):
    """Where to see a trial. A table's rows have no folder, and a data frame's no command."""

    trial: str | None
    score: float
    command: str | None
    folder: str | None


class TaskChange(Record):
    """A task whose score fell by more than the margin. Only graded trials count here."""

    task: str
    baseline_score: float
    score: float
    baseline_trials: int
    trials: int
    p_value: float  # How often chance alone would part this task's trials so far.
    baseline_trial: TrialLink  # Its best.
    trial: TrialLink  # Its worst.


class MeasureChange(Record):
    """For cost and time, `difference` is a share of the baseline's. An open end is None."""

    measure: Measure
    baseline: float | None
    current: float | None
    difference: float | None
    interval: tuple[float, float | None]
    margin: float
    corrected: bool = False  # By people's labels.
    verdict: Verdict
    outcome: Outcome
    unknown: int  # Trials without this figure.
    baseline_unknown: int
    more_repeats: int | None  # Of the system alone, that would probably settle it.
    more_repeats_of_both: int | None  # If the baseline needs them too.


class SystemGate(Record):
    """`difference` and `interval` are the score's. `verdict` is the worst of all `measures`."""

    system: str
    baseline_system: str
    difference: float | None  # None if no task has a score on both sides.
    interval: tuple[float, float]
    verdict: Verdict
    regressed_tasks: list[str]
    outcome: Outcome
    summary: str
    confidence: float  # Of each interval. Each of its ends is wrong half of the remaining time.
    tasks: int
    trials: int
    baseline_trials: int
    missing: int
    baseline_missing: int
    more_repeats: int | None
    measures: list[MeasureChange]
    regressions: list[TaskChange]
    unstable_tasks: list[str]
    changed_tasks: list[str]  # Left out, as are the new ones.
    new_tasks: list[str]
    absent_tasks: list[str]  # The baseline has them and the source does not. They are missing.


class GateReport(Record):
    systems: list[SystemGate]
    verdict: Verdict  # The worst of the systems'.
    outcome: Outcome
    passed: bool
    require: Literal["not-worse"] | None
    unpaired_systems: list[str]
    unpaired_baseline_systems: list[str]
    warnings: list[str]
