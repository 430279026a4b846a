"""From the results table to one standing for each system."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from worktrial.core.errors import first_few
from worktrial.core.records import Record
from worktrial.core.units import plural
from worktrial.stats.scores import Interval, interval_over_tasks, pass_all_k, pass_at_k, rank_ranges
from worktrial.store.results import TrialResult


class Standing(Record):
    """`tasks` and `trials` count all that were planned. The scores rest on the graded ones."""

    system: str
    tasks: int
    tasks_graded: int
    trials: int
    missing: int
    missing_by_cause: dict[str, int]  # A fault, or "pending".
    score: float | None
    score_interval: Interval | None
    score_bounds: Interval  # If every missing trial had scored 0, or 1.
    pass_rate: float | None
    pass_rate_interval: Interval | None
    rank_interval: tuple[int, int] | None = None
    pass_at_k: dict[int, float]
    pass_all_k: dict[int, float]
    stops: dict[str, int]  # Of the graded trials.
    broke_grader: int
    cut_off: int
    tokens: int
    cost_usd: float | None
    estimated: bool
    harness: str
    harness_version: str | None
    model: str | None
    feedback: str | None
    scripted: bool
    isolated: bool


class Leaderboard(Record):
    systems: list[Standing]
    warnings: list[str]


def leaderboard(results: Sequence[TrialResult]) -> Leaderboard:
    by_system = _grouped(results, lambda row: row.system)
    standings = [_standing(rows) for rows in by_system.values()]
    standings.sort(key=lambda s: (s.score is None, -(s.score or 0), s.system))
    ranks = rank_ranges([s.score_interval for s in standings if s.score_interval])
    for index, rank in enumerate(ranks):
        standings[index] = standings[index].model_copy(update={"rank_interval": rank})
    warnings = _warnings(standings)
    graded = {frozenset(r.task for r in rows if r.score is not None) for rows in by_system.values()}
    if len(graded - {frozenset()}) > 1:
        warnings.append("These systems were graded on different tasks. Compare them with care.")
    return Leaderboard(systems=standings, warnings=warnings)


def _grouped(
    results: Iterable[TrialResult], key: Callable[[TrialResult], str]
) -> dict[str, list[TrialResult]]:
    groups: dict[str, list[TrialResult]] = {}
    for row in results:
        groups.setdefault(key(row), []).append(row)
    return groups


def _standing(rows: list[TrialResult]) -> Standing:
    tasks = list(_grouped(rows, lambda row: row.task).values())
    graded = [g for task in tasks if (g := [row for row in task if row.score is not None])]
    means = [fmean(row.score or 0.0 for row in task) for task in graded]
    counts = [(len(task), sum(row.passed is True for row in task)) for task in graded]
    pass_rates = [passes / trials for trials, passes in counts]
    ks = range(1, min((trials for trials, _ in counts), default=0) + 1)
    costs = [row.cost_usd for row in rows if row.tries]

    def with_missing_as(value: float) -> float:
        return fmean(fmean(value if r.score is None else r.score for r in task) for task in tasks)

    return Standing(
        system=rows[0].system,
        tasks=len(tasks),
        tasks_graded=len(graded),
        trials=len(rows),
        missing=sum(row.score is None for row in rows),
        missing_by_cause=Counter(row.fault or "pending" for row in rows if row.score is None),
        score=fmean(means) if means else None,
        score_interval=interval_over_tasks(means) if means else None,
        score_bounds=(with_missing_as(0.0), with_missing_as(1.0)),
        pass_rate=fmean(pass_rates) if means else None,
        pass_rate_interval=interval_over_tasks(pass_rates) if means else None,
        pass_at_k={k: fmean(pass_at_k(*count, k) for count in counts) for k in ks},
        pass_all_k={k: fmean(pass_all_k(*count, k) for count in counts) for k in ks},
        stops=Counter(row.stop for row in rows if row.stop and row.score is not None),
        broke_grader=sum(row.broke_grader for row in rows),
        cut_off=sum(row.cut_off for row in rows),
        feedback=rows[0].feedback,
        tokens=sum(row.tokens or 0 for row in rows),
        cost_usd=None if None in costs else round(sum(cost or 0.0 for cost in costs), 10),
        estimated=any(row.estimated for row in rows),
        harness=rows[0].harness,
        harness_version=rows[0].harness_version,
        model=rows[0].model,
        scripted=any(row.scripted for row in rows),
        isolated=all(row.isolated for row in rows),
    )


def _warnings(standings: Sequence[Standing]) -> list[str]:
    warnings = []
    for s in standings:
        if s.missing:
            causes = ", ".join(
                f"{count:,} not finished" if cause == "pending" else plural(count, f"{cause} fault")
                for cause, count in s.missing_by_cause.items()
            )
            low, high = s.score_bounds
            warnings.append(
                f"{s.system}: {s.missing:,} of {plural(s.trials, 'trial')} missing ({causes}). "
                f"With them, its score would lie between {low:.2f} and {high:.2f}."
            )
        if early := {
            stop: n for stop, n in s.stops.items() if stop.endswith(("crashed", "_limit"))
        }:
            ends = ", ".join(f"{count:,} {stop}" for stop, count in early.items())
            warnings.append(f"{s.system}: graded on what it left when stopped ({ends}).")
        if s.broke_grader:
            warnings.append(
                f"{s.system}: a grader failed on its output in {plural(s.broke_grader, 'trial')}, "
                "which scored 0 there. See that the grader is not to blame."
            )
        if s.cut_off:
            warnings.append(f"{s.system}: {plural(s.cut_off, 'answer')} ended at the output cap.")
    if len({s.feedback for s in standings}) > 1:
        protocols = first_few([f"{s.system}: {s.feedback or 'no submit'}" for s in standings], 6)
        warnings.append(f"Feedback differs, so these scores are not alike ({protocols}).")
    elif standings and standings[0].feedback == "oracle":
        warnings.append("Agents were told their scores while they worked.")
    for names, words in (
        ([s.system for s in standings if s.scripted], "Scripted model, so no measure of ability"),
        ([s.system for s in standings if not s.isolated], "Not isolated, so could have cheated"),
        ([s.system for s in standings if s.estimated], "Some usage is estimated"),
    ):
        if names:
            warnings.append(f"{words}: {', '.join(names)}.")
    return warnings
