"""Whether a system does better on tasks that it may have met than on those that it cannot have.

The first kind is the tasks that it was tuned on, or those from before its model was released.
"""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Literal, NamedTuple

import polars as pl

from worktrial.core.errors import InputError, first_few, suggest
from worktrial.core.records import Record
from worktrial.reports.cautions import Caution, Harm
from worktrial.reports.corrected import Correction
from worktrial.reports.document import Table
from worktrial.reports.figures import format_score, span
from worktrial.reports.standings import Standing, corrected_standings, standings_of
from worktrial.reports.tally import Tally
from worktrial.results.sources import without_skipped
from worktrial.stats.differences import interval_of_gap
from worktrial.stats.scores import Interval

Kind = Literal["held_out", "released"]
_DATE = "task_date"  # A task's label `date`. The column `date` says when a trial ran.


class _Words(NamedTuple):
    title: str
    seen: str
    unseen: str
    finding: str
    note: str


_WORDS: dict[Kind, _Words] = {
    "held_out": _Words(
        "Tuning against held-out tasks",
        "Tuning",
        "Held out",
        "Higher on the tuning tasks than on the held-out ones, beyond chance: {}. Expect the "
        "held-out score on new work.",
        "A gap above 0 suggests that a system was fitted to the tuning tasks.",
    ),
    "released": _Words(
        "Tasks from before a release against later ones",
        "Before",
        "Later",
        "Higher on tasks from before the release than on later ones, beyond chance: {}. The model "
        "may have seen their answers, or the later tasks may simply be harder.",
        "A gap above 0 may come from remembered answers, but later tasks may also simply be harder "
        "or easier.",
    ),
}


class Side(Record):
    score: float | None = None
    score_interval: Interval | None = None
    tasks: int = 0  # Those that were graded, and likewise the trials.
    trials: int = 0
    missing: int = 0


class Gap(Record):
    kind: Kind
    system: str
    released: str | None
    seen: Side  # The tuning tasks, or the earlier ones.
    unseen: Side
    difference: float | None = None  # `seen` less `unseen`. None if either has no score.
    interval: Interval | None = None  # For tasks like these.
    is_shown: bool = False  # It is above 0 beyond chance, and missing trials could not undo it.
    judged: bool = False  # It rests on a judge's scores, which labels did not correct.


def gaps_of(frame: pl.DataFrame, cluster: str | None, released: Sequence[str] = ()) -> list[Gap]:
    """`released` has DATE for all systems, or SYSTEM=DATE. It overrides `release_date`."""
    gaps: list[Gap] = []
    if "split" in frame.columns:
        sides = {"tuning": True, "held_out": False}
        seen = frame["split"].cast(pl.String).replace_strict(sides, default=None)
        if seen.drop_nulls().n_unique() == 2:
            gaps += _gaps("held_out", frame.with_columns(is_seen=seen), cluster, {})
    made = frame.get_column(_DATE, default=pl.Series([None], dtype=pl.String))
    made = made.cast(pl.String).str.head(10).str.to_date("%Y-%m-%d", strict=False)
    if made.count() and (dates := _release_dates(frame, released)):
        seen = made < frame["system"].replace_strict(dates, default=None, return_dtype=pl.Date)
        gaps += _gaps("released", frame.with_columns(is_seen=seen), cluster, dates)
    elif released:
        raise InputError(
            "--released: no task has a date. Give tasks the label `date`, as in 2026-03-31, or "
            f"give a table the column `{_DATE}`."
        )
    return gaps


def _release_dates(frame: pl.DataFrame, released: Sequence[str]) -> dict[str, date]:
    known = dict(frame.group_by("system").agg(pl.col("release_date").min()).rows())
    for given in sorted(released, key=lambda given: "=" in given):  # A system's own comes last.
        system, _, day = given.rpartition("=")
        if system and system not in known:
            raise InputError(f"--released: no system is named '{system}'. {suggest(system, known)}")
        try:
            known |= dict.fromkeys([system] if system else known, date.fromisoformat(day))
        except ValueError:
            raise InputError(
                f"--released {given}: give a date, as in 2026-03-31 or SYSTEM=2026-03-31."
            ) from None
    return {system: day for system, day in known.items() if day}


def _gaps(
    kind: Kind, frame: pl.DataFrame, cluster: str | None, dates: dict[str, date]
) -> Iterator[Gap]:
    frame, _ = without_skipped(frame)
    parts = {side: frame.filter(is_seen=side) for side in (True, False)}
    sides = {side: Correction(Tally(part, cluster)) for side, part in parts.items() if part.height}
    # A corrected score must not be set against the judge's own.
    corrected = all(one.applies or not one.judged for one in sides.values())
    standings = {
        (side, standing.system): standing
        for side, one in sides.items()
        for standing in (
            corrected_standings(one, {})
            if corrected and one.applies
            else standings_of(one.as_judged, {})
        )
    }
    for system in sorted({system for _, system in standings}):
        a, b = (standings.get((side, system), Standing(system=system)) for side in (True, False))
        difference, interval, is_shown = None, None, False
        if a.score is not None and b.score is not None and a.score_interval and b.score_interval:
            difference = round(a.score - b.score, 12)
            interval = interval_of_gap(a.score, a.score_interval, b.score, b.score_interval)
            is_shown = interval[0] > 0 and a.score_bounds[0] > b.score_bounds[1]
        yield Gap(
            kind=kind,
            system=system,
            released=str(dates[system]) if dates else None,
            seen=_side(a),
            unseen=_side(b),
            difference=difference,
            interval=interval,
            is_shown=is_shown,
            judged=not corrected and any(system in one.judged for one in sides.values()),
        )


def _side(s: Standing) -> Side:
    counts = {"tasks": s.tasks_graded, "trials": s.trials - s.missing, "missing": s.missing}
    return Side(score=s.score, score_interval=s.score_interval, **counts)


def gap_cautions(gaps: Sequence[Gap]) -> Iterator[Caution]:
    for kind, words in _WORDS.items():
        if names := [gap.system for gap in gaps if gap.kind == kind and gap.is_shown]:
            yield Caution(Harm.UNFAIR, words.finding.format(first_few(names, 6)), names)


def gap_tables(gaps: Sequence[Gap]) -> Iterator[Table]:
    for kind, words in _WORDS.items():
        own = [gap for gap in gaps if gap.kind == kind]
        lacking = any(gap.seen.missing or gap.unseen.missing for gap in own)
        columns = ["System", "=Released", f">{words.seen}", ">Tasks", f">{words.unseen}", ">Tasks"]
        rows = [
            [
                *(gap.system, gap.released, format_score(gap.seen.score), gap.seen.tasks),
                *(format_score(gap.unseen.score), gap.unseen.tasks),
                "unknown" if gap.difference is None else f"{gap.difference:+.2f}",
                span(gap.interval, "{:+.2f}".format),
                f"{gap.seen.missing:,}, {gap.unseen.missing:,}" * lacking,
            ]
            for gap in own
        ]
        note = f"{words.note} Intervals are for tasks like these."
        note += " These are the judge's own scores, uncorrected." * any(gap.judged for gap in own)
        if rows:
            yield Table([*columns, ">Gap", "=95%", ">Missing"], rows, words.title, note)
