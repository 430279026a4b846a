"""From the results table to the systems in order, as far as they have one."""

from collections.abc import Sequence, Set

import numpy as np
import polars as pl
from pydantic import Field

from worktrial.core.plan import EVALUATORS_RUN
from worktrial.core.records import Record
from worktrial.reports.cautions import cautions
from worktrial.reports.corrected import Correction
from worktrial.reports.gaps import Gap, gap_warnings, gaps_of
from worktrial.reports.reliability import Reliability, reliability_of
from worktrial.reports.robustness import Loss, losses_of, robustness_warnings
from worktrial.reports.standings import BASELINES, Standing, corrected_standings, standings_of
from worktrial.reports.tally import Tally, column_named, grouped_by
from worktrial.results.logs.headlines import HeadlineCheck, caveats_of
from worktrial.results.sources import Loaded, without_skipped
from worktrial.stats.differences import leads_on_shared_tasks, paired_rank_ranges, rank_ranges
from worktrial.stats.scores import Numbers, on_frontier

_MAX_PAIRED_SYSTEMS = 1000
_MAX_PAIRED_CELLS = 10_000_000


class Group(Record):
    """The trials that have one value in the column of `--by`."""

    value: str | None
    systems: list[Standing]
    warnings: list[str]
    uncorrected: bool = False  # It has too few labels, though the whole has enough.


class Leaderboard(Record):
    systems: list[Standing]
    warnings: list[str]
    summary: str = ""  # Who won, if anyone did.
    cluster: str | None = None
    by: str | None = None
    groups: list[Group] = Field(default_factory=list)
    headlines: list[HeadlineCheck] = Field(default_factory=list)  # The figures that logs give.
    robustness: list[Loss] = Field(default_factory=list)
    reliability: list[Reliability] = Field(default_factory=list)
    gaps: list[Gap] = Field(default_factory=list)

    def with_losses(self, losses: list[Loss]) -> "Leaderboard":
        warnings = self.warnings + robustness_warnings(losses)
        return self.model_copy(update={"robustness": losses, "warnings": warnings})


def report_from(
    loaded: Loaded, by: str | None = None, cluster: str | None = None, released: Sequence[str] = ()
) -> Leaderboard:
    """With what the sources say beyond their trials."""
    frame = loaded.some_trials() if by or cluster or released else loaded.trials()
    board = report_of(frame, by, cluster, released)
    warnings, summary = caveats_of(loaded.headlines) + board.warnings, board.summary
    if any(plan.name.startswith(EVALUATORS_RUN) for plan in loaded.plans):
        warnings.append(
            "An evaluator chose these tasks for each system, so they are no fair sample. Go by the "
            "scores that `worktrial evaluator run` predicts."
        )
        summary = ""
    more = {"headlines": list(loaded.headlines), "warnings": warnings, "summary": summary}
    losses = losses_of((trial.stored for trial in loaded.from_runs), board.cluster)
    return board.model_copy(update=more).with_losses(losses)


def report_of(
    frame: pl.DataFrame,
    by: str | None = None,
    cluster: str | None = None,
    released: Sequence[str] = (),
) -> Leaderboard:
    by = by and column_named(frame, by, "--by")
    cluster = cluster and column_named(frame, cluster, "--cluster")
    whole, notes, summary = _ranked(frame, cluster)
    groups = []
    if by:
        for value, part in grouped_by(frame, by):
            systems, warnings, _ = _ranked(part, cluster)
            judged = any(s.deterministic is not True and s.score is not None for s in systems)
            left = judged and any(s.labels for s in whole) and not any(s.labels for s in systems)
            groups.append(Group(value=value, systems=systems, warnings=warnings, uncorrected=left))
    gaps = gaps_of(frame, cluster, released)
    return Leaderboard(
        systems=whole,
        warnings=[*notes, *gap_warnings(gaps)],
        summary=summary,
        cluster=cluster,
        by=by,
        groups=groups,
        reliability=reliability_of(frame, cluster),
        gaps=gaps,
    )


def below_threshold(board: Leaderboard, fail_under: float | None) -> list[str]:
    """A sentence for each system that fails `--fail-under`."""
    # The mean of scores that all equal the threshold may round to just below it.
    return [
        f"{s.system} scores {s.score_bounds[0]:.4f} with missing trials as 0, "
        f"which is below --fail-under {fail_under}."
        for s in board.systems
        if fail_under and s.score_bounds[0] < fail_under - 1e-12
    ]


def _ranked(frame: pl.DataFrame, cluster: str | None) -> tuple[list[Standing], list[str], str]:
    """The standings, their warnings and their summary."""
    frame, skipped = without_skipped(frame)
    if frame.is_empty():
        return [Standing(system=name, skipped=skipped[name]) for name in sorted(skipped)], [], ""
    tally = Tally(frame, cluster)
    correction, margins = Correction(tally), None
    if correction.applies:
        standings, tally = corrected_standings(correction, skipped), correction.tally
        margins = np.array(
            [uncertainty.like_these() for uncertainty in correction.scores[1].values()]
        )
    else:
        standings = standings_of(tally, skipped)
    # Sums in another order differ in their last digits, which must not decide a tie.
    order = sorted(
        range(len(standings)),
        key=lambda n: (
            standings[n].score is None,
            -round(standings[n].score or 0, 12),
            tally.systems[n],
        ),
    )
    scored = [number for number in order if standings[number].score is not None]
    for number, rank in zip(scored, _ranks(tally, standings, scored, margins), strict=True):
        standings[number] = standings[number].model_copy(update={"rank_interval": rank})
    priced = [number for number in scored if _has_cost(standings[number])]
    points = np.array([(standings[n].cost_per_trial_usd, standings[n].score) for n in priced])
    for number, best in zip(priced, on_frontier(*points.reshape(-1, 2).T.round(12)), strict=True):
        standings[number] = standings[number].model_copy(update={"on_frontier": bool(best)})
    ranked = [standings[number] for number in order]
    ranked += [
        Standing(system=n, skipped=skipped[n]) for n in sorted(skipped.keys() - tally.systems)
    ]
    summary = who_won(ranked, _beaten(tally, standings, scored, margins))
    return ranked, [*correction.warnings(), *cautions(correction.as_judged, ranked)], summary


def _beaten(
    tally: Tally, standings: list[Standing], scored: list[int], margins: Numbers | None
) -> set[str]:
    """Those that the best contestant is ahead of beyond chance, by the very test of the ranks."""
    contestants = [n for n in scored if standings[n].harness not in BASELINES]
    if len(contestants) < 2:
        return set()
    ranks = _ranks(tally, standings, scored, margins, only=contestants[0])
    return {tally.systems[n] for n, (best, _) in zip(scored, ranks, strict=True) if best > 1}


def _has_cost(standing: Standing) -> bool:
    """The oracle is free and perfect, but cannot be employed."""
    return standing.harness not in BASELINES and standing.cost_per_trial_usd is not None


def _ranks(
    tally: Tally,
    standings: list[Standing],
    scored: list[int],
    margins: Numbers | None,
    only: int | None = None,
) -> list[tuple[int, int]]:
    """With `only`, no other system's leads count. `margins` are those of corrected scores."""
    if not scored:
        return []
    if len(scored) > _MAX_PAIRED_SYSTEMS or len(scored) * tally.task_count > _MAX_PAIRED_CELLS:
        spans = ((*(standings[n].score_interval or ()), *standings[n].score_bounds) for n in scored)
        return rank_ranges(
            [
                (min(span) if only in (None, number) else -np.inf, max(span))
                for number, span in zip(scored, spans, strict=True)
            ]
        )
    # Nobody moves up by having trials missing, or by having had easier tasks.
    means = tally.matrix(scored)
    least, most = np.array([standings[number].score_bounds for number in scored]).T
    possible = least[:, None] > most
    if only is not None:
        possible[np.array(scored) != only] = False
    if tally.tasks_are_named and np.isnan(means).any():
        possible &= leads_on_shared_tasks(means)
    uncertainties = None if margins is None else margins[scored]
    return paired_rank_ranges(means, tally.group_of_task, possible, uncertainties)


def who_won(standings: Sequence[Standing], beaten: Set[str]) -> str:
    """`standings` come best first. The first contestant is ahead of `beaten` beyond chance."""
    contestants = [s for s in standings if s.harness not in BASELINES]
    if not contestants:
        return "Only baselines ran, so there is no winner."
    if contestants[0].score is None:
        return "No agent has a graded trial, so there is no winner."
    if len(contestants) == 1:
        return f"There is no other agent to set {contestants[0].system} against."
    sentence = _among(contestants, beaten)
    return f"Baselines aside, {sentence}" if len(contestants) < len(standings) else sentence


def _among(contestants: Sequence[Standing], beaten: Set[str]) -> str:
    leader, *rivals = contestants
    # The strongest doubt is told: the best of those that may yet be better.
    rival = next((s for s in rivals if s.system not in beaten), rivals[0])
    if leader.score is None or rival.score is None:
        return f"{leader.system} leads, but has not won: {rival.system} has no graded trial."
    if not (gap := round(100 * (leader.score - rival.score), 9)):
        return f"{leader.system} and {rival.system} are level, so it is too close to call."
    points = f"{gap:.1f} points" if gap >= 0.05 else "under 0.1 points"
    lead = f"{leader.system} leads {rival.system} by {points}"
    # A run that ends when the scores say so finds more gaps than the ranks allow for.
    if any(s.skipped for s in contestants):
        return f"{lead}. The run stopped early, so only its stopping rule can name a winner."
    if rival.system in beaten:
        return f"{leader.system} wins: it leads {rival.system} by {points}, which is beyond chance."
    if (leader.missing or rival.missing) and leader.score_bounds[0] <= rival.score_bounds[1]:
        return f"{lead}, but has not won: the missing trials could undo that."
    return f"{lead}, but it is too close to call: these trials cannot tell them apart."
