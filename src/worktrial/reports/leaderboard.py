"""From the results table to the systems in order, as far as they have one."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np
import polars as pl
from pydantic import Field

from worktrial.core.plan import EVALUATORS_RUN
from worktrial.core.records import Record
from worktrial.reports.answer import Answer, answer_of, who_won
from worktrial.reports.cautions import Caution, Harm, by_harm, cautions, cautions_on_labels
from worktrial.reports.comparison import difference_of
from worktrial.reports.corrected import Correction
from worktrial.reports.gaps import Gap, gap_cautions, gaps_of
from worktrial.reports.reliability import Reliability, reliability_of
from worktrial.reports.robustness import Loss, losses_of, robustness_warnings
from worktrial.reports.standings import Standing, corrected_standings, standings_of
from worktrial.reports.tally import Tally, column_named, grouped_by
from worktrial.results.logs.headlines import HeadlineCheck, caveats_of
from worktrial.results.sources import Loaded, without_skipped
from worktrial.stats.differences import (
    interval_of_difference,
    leads_on_shared_tasks,
    paired_rank_ranges,
    rank_ranges,
)
from worktrial.stats.scores import Numbers, on_frontier

_MAX_PAIRED_SYSTEMS = 1000
_MAX_PAIRED_CELLS = 10_000_000
CUT_SHORT = "Some of these logs lack some of their trials, so no system is named the best."
_NO_FAIR_SAMPLE = (
    "An evaluator chose these tasks for each system, so they are no fair sample. Go by the scores "
    "that `worktrial evaluator run` predicts."
)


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
    answer: Answer | None = None  # None without trials.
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


def is_adaptive(loaded: Loaded) -> bool:
    return any(plan.name.startswith(EVALUATORS_RUN) for plan in loaded.outlines)


def report_from(
    loaded: Loaded,
    by: str | None = None,
    cluster: str | None = None,
    released: Sequence[str] = (),
    kept: pl.Series | None = None,
) -> Leaderboard:
    """With what the sources say beyond their trials. `kept` marks the rows of one group."""
    frame = loaded.some_trials() if by or cluster or released else loaded.trials()
    headlines = list(loaded.headlines)
    if kept is not None:
        frame = frame.filter(kept)
        benchmarks = set(frame["benchmark"].unique())
        headlines = [check for check in headlines if check.benchmark in benchmarks]
    more = [Caution(Harm.UNSURE, text) for text in caveats_of(headlines)]
    more += [Caution(Harm.VOID, _NO_FAIR_SAMPLE)] * is_adaptive(loaded)
    board = report_of(frame, by, cluster, released, more)
    changes: dict[str, object] = {"headlines": headlines}
    if is_adaptive(loaded):
        answer = Answer(headline="These scores cannot rank the systems.", caution=_NO_FAIR_SAMPLE)
        changes |= {"summary": "", "answer": answer}
    elif board.answer and board.answer.choice and any(c.cut_short and c.graded for c in headlines):
        changes["answer"] = board.answer.without_choice(CUT_SHORT)
    board = board.model_copy(update=changes)
    if kept is not None:
        return board
    losses = losses_of(loaded.from_runs.disturbed(), board.cluster)
    return board.with_losses(losses)


def report_of(
    frame: pl.DataFrame,
    by: str | None = None,
    cluster: str | None = None,
    released: Sequence[str] = (),
    more_cautions: Sequence[Caution] = (),
) -> Leaderboard:
    by = by and column_named(frame, by, "--by")
    cluster = cluster and column_named(frame, cluster, "--cluster")
    whole, notes, beaten = _ranked(frame, cluster)
    groups = []
    if by:
        for value, part in grouped_by(frame, by):
            systems, own, _ = _ranked(part, cluster)
            judged = any(s.deterministic is not True and s.score is not None for s in systems)
            left = judged and any(s.labels for s in whole) and not any(s.labels for s in systems)
            warnings = [caution.text for caution in by_harm(own)]
            groups.append(Group(value=value, systems=systems, warnings=warnings, uncorrected=left))
    gaps = gaps_of(frame, cluster, released)
    notes = by_harm([*more_cautions, *notes, *gap_cautions(gaps)])
    has_run = any(standing.trials for standing in whole)
    compare = cache(partial(difference_of, without_skipped(frame)[0], cluster))
    return Leaderboard(
        systems=whole,
        warnings=[caution.text for caution in notes],
        summary=who_won(whole, beaten, compare) if has_run else "",
        answer=answer_of(whole, beaten, compare, notes) if has_run else None,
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


def _ranked(
    frame: pl.DataFrame, cluster: str | None
) -> tuple[list[Standing], list[Caution], set[str]]:
    """The standings, their cautions, and whom the best contestant has beaten."""
    frame, skipped = without_skipped(frame)
    if frame.is_empty():
        return [Standing(system=name, skipped=skipped[name]) for name in sorted(skipped)], [], set()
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
    contestants = [number for number in scored if not standings[number].control]
    ranks = agent_ranks = dict(zip(scored, _ranks(tally, standings, scored, margins), strict=True))
    if contestants != scored:
        own = _ranks(tally, standings, contestants, margins)
        agent_ranks = dict(zip(contestants, own, strict=True))
    priced = [n for n in contestants if standings[n].cost_per_trial_usd is not None]
    points = np.array([(standings[n].cost_per_trial_usd, standings[n].score) for n in priced])
    is_best = dict(
        zip(priced, on_frontier(*points.reshape(-1, 2).T.round(12)).tolist(), strict=True)
    )
    for n in scored:
        places = {"rank_interval": ranks[n], "agent_rank_interval": agent_ranks.get(n)}
        standings[n] = standings[n].model_copy(update=places | {"on_frontier": is_best.get(n)})
    ranked = [standings[number] for number in order]
    ranked += [
        Standing(system=n, skipped=skipped[n]) for n in sorted(skipped.keys() - tally.systems)
    ]
    found = [*cautions_on_labels(correction), *cautions(correction.as_judged, ranked)]
    return ranked, found, _beaten(tally, standings, contestants, margins)


def _beaten(
    tally: Tally, standings: list[Standing], contestants: list[int], margins: Numbers | None
) -> set[str]:
    """Those that the best contestant is ahead of beyond chance, by the ranks and by `compare`."""
    if len(contestants) < 2:
        return set()
    ranks = _ranks(tally, standings, contestants, margins, only=contestants[0])
    behind = [n for n, (best, _) in zip(contestants, ranks, strict=True) if best > 1]
    (leaders,) = tally.matrix(contestants[:1])

    def compare_agrees(system: int) -> bool:
        """The ranks ask less of the shared tasks, which matters when they are few."""
        cells = tally.cells_of(system)
        gaps = leaders[tally.task[cells]] - tally.scores.means[cells]
        tasks, gaps = tally.task[cells][~np.isnan(gaps)], gaps[~np.isnan(gaps)].round(12)
        return len(gaps) > 0 and interval_of_difference(gaps, tally.groups(tasks))[0] > 0

    return {tally.systems[n] for n in behind if not tally.tasks_are_named or compare_agrees(n)}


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
