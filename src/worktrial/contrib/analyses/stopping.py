"""`analyze stopping`: what early stopping would have saved, had it watched these trials."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl

from worktrial.plugins import (
    Analysis,
    Document,
    InputError,
    Loaded,
    Option,
    Table,
    draw_dots,
    format_interval,
    format_score,
    name_rows,
)
from worktrial.plugins.records import TARGET_IN_WORDS, Record, Target
from worktrial.plugins.results import (
    COLOURS,
    MAX_ROWS,
    Interval,
    Numbers,
    Tally,
    compare_sequentially,
    height_for,
    in_whole_rounds,
    precision,
    shared_cells,
    tally_of_pair,
    without_skipped,
)
from worktrial.plugins.text import format_usd, plural


class Saving(Record):
    system: str
    stopped: bool  # Whether the rule was met.
    trials: int
    trials_used: int
    saved: float  # The share of its trials.
    saved_usd: float | None
    score: float | None  # At the stop.
    interval: Interval | None  # At the stop, for the replay's target.
    full_score: float | None


class Replay(Record):
    systems: list[Saving]
    saved: float
    half_width: float | None
    target: Target
    verdict: Literal["a", "b", "undecided"] | None
    seed: int
    summary: str


def replay_of(
    results: Loaded,
    *,
    half_width: Annotated[
        float | None, Option("Stop once a score is known to within this.", "H")
    ] = None,
    interval_for: Annotated[Target, Option("The tasks that H is for.")] = "exactly-these",
    compare: Annotated[
        tuple[str, str] | None, Option("Stop once A against B is decided.", "A B")
    ] = None,
    seed: Annotated[int, Option("For the order of the trials.", min=0)] = 0,
) -> Replay:
    """See what stopping early would have saved."""
    _check(half_width, compare, interval_for)
    frame, _ = without_skipped(results.some_trials())
    # Trials are put in a random order, as a source's own order may follow their scores.
    random = np.random.default_rng(seed)
    verdict = None
    if compare:
        systems, verdict, summary = _replay_comparison(*tally_of_pair(frame, *compare), random)
    else:
        assert half_width is not None
        systems, summary = _replay_precision(Tally(frame), half_width, interval_for, random)
    used, trials = sum(s.trials_used for s in systems), sum(s.trials for s in systems)
    saved = 1 - used / trials
    if used < trials:
        summary += f" Stopping saves {trials - used:,} of {plural(trials, 'trial')} ({saved:.0%})."
    return Replay(
        systems=systems,
        saved=saved,
        half_width=half_width,
        target=interval_for,
        verdict=verdict,
        seed=seed,
        summary=summary,
    )


def _check(half_width: float | None, compare: Sequence[str] | None, target: Target) -> None:
    if (half_width is None) == (compare is None):
        raise InputError("Give one rule: --half-width H, such as 0.03, or --compare A B.")
    if half_width is not None and not 0 < half_width < 0.5:
        raise InputError(
            f"--half-width {half_width:g}: give a number between 0 and 0.5. For 3 points, 0.03."
        )
    if compare is not None and target != "exactly-these":
        raise InputError("--compare takes two systems, and decides for exactly these tasks only.")


def _rounds(tally: Tally, random: np.random.Generator) -> Numbers:
    """For each row, the round in which it runs: each cell's trials are dealt out at random."""
    order = np.lexsort((random.random(len(tally.cell_of_row)), tally.cell_of_row))
    rounds = np.empty_like(order)
    rounds[order] = np.arange(len(order)) - np.repeat(
        tally.planned.cumsum() - tally.planned, tally.planned
    )
    return rounds


def _replay_precision(
    tally: Tally, half_width: float, target: Target, random: np.random.Generator
) -> tuple[list[Saving], str]:
    rounds = _rounds(tally, random)
    order = np.lexsort((random.random(len(rounds)), rounds, tally.system_of_row))
    scores = tally.frame["score"].to_numpy()
    savings = []
    for number, rows in enumerate(np.split(order, np.bincount(tally.system_of_row).cumsum()[:-1])):
        tasks = tally.cell_of_row[rows] - tally.cells_of(number).start
        found = precision(tasks, scores[rows], half_width, target)
        used = found.trials if found else len(rows)
        saving = _saving(tally, number, rows, used, stopped=bool(found and found.reached))
        savings.append(saving.model_copy(update={"interval": found and found.interval}))
    savings.sort(key=lambda s: (s.full_score is None, -(s.full_score or 0), s.system))
    reached = sum(s.stopped for s in savings)
    systems = plural(len(savings), "system")
    summary = (
        f"{reached:,} of {systems} reached \u00b1{half_width:g} for {TARGET_IN_WORDS[target]}."
    )
    if reached < len(savings):
        summary += f" The others need more {'repeats' if target == 'exactly-these' else 'tasks'}"
        summary += ", or scores for their missing trials." if np.isnan(scores).any() else "."
    return savings, summary


def _replay_comparison(
    tally: Tally, pair: list[int], random: np.random.Generator
) -> tuple[list[Saving], Literal["a", "b", "undecided"], str]:
    shared_cells(tally, pair)  # It refuses two that have nothing in common.
    slots = _rounds(tally, random) * tally.task_count + tally.task_of_row
    rows_a, rows_b = (np.flatnonzero(tally.system_of_row == number) for number in pair)
    both, in_a, in_b = np.intersect1d(slots[rows_a], slots[rows_b], return_indices=True)
    order = np.lexsort((random.random(len(both)), both // tally.task_count))
    rows = rows_a[in_a][order], rows_b[in_b][order]
    scores = tally.frame["score"].to_numpy()
    usable = in_whole_rounds(tally.task_of_row[rows[0]])
    found = compare_sequentially((scores[rows[0]] - scores[rows[1]])[:usable])
    used = len(rows[0]) if found.verdict == "undecided" else found.pairs
    savings = [
        _saving(tally, number, own, used, stopped=found.verdict != "undecided")
        for number, own in zip(pair, rows, strict=True)
    ]
    pairs = plural(found.pairs, "pair of trials", "pairs of trials")
    summary = f"Still undecided after all {pairs}"
    summary += "." if usable == len(rows[0]) else " in rounds that have every task."
    if found.verdict != "undecided":
        winner, loser = savings if found.verdict == "a" else reversed(savings)
        summary = f"After {pairs}, {winner.system} beats {loser.system} on exactly these tasks."
    return savings, found.verdict, summary


def _saving(tally: Tally, system: int, rows: Numbers, used: int, *, stopped: bool) -> Saving:
    """`rows` are the system's trials in the order of the replay."""
    trials = tally.frame.select("score", "cost_usd")[rows].with_columns(
        cell=tally.cell_of_row[rows]
    )
    costs = trials["cost_usd"]

    def score_of(part: pl.DataFrame) -> float | None:
        means = part.group_by("cell", maintain_order=True).agg(pl.col("score").mean())
        return means.select(pl.col("score").mean()).item()  # type: ignore[no-any-return]

    return Saving(
        system=tally.systems[system],
        stopped=stopped,
        trials=len(rows),
        trials_used=used,
        saved=1 - used / len(rows),
        saved_usd=round(costs[used:].sum(), 10)
        if costs.count() and not costs[used:].has_nulls()
        else None,
        score=score_of(trials[:used]),
        interval=None,
        full_score=score_of(trials),
    )


def _document(replay: Replay) -> Document:
    columns = ["System", ">Trials", ">Used", ">Saved", ">Score", "=95%", ">From all", ">Cost saved"]
    rows = [
        [
            s.system,
            s.trials,
            s.trials_used,
            f"{s.saved:.0%}" if s.stopped else "not met",
            format_score(s.score),
            format_interval(s.interval),
            format_score(s.full_score),
            None if s.saved_usd is None else format_usd(s.saved_usd),
        ]
        for s in replay.systems
    ]
    note = f"This is one random order of the trials (--seed {replay.seed})."
    return Document([Table(columns, rows, note=note)], replay.summary, chart=partial(_draw, replay))


def _draw(replay: Replay, figure: Any) -> None:
    systems = replay.systems[:MAX_ROWS]
    figure.set_size_inches(11, height_for(len(systems)) + 0.4)
    used, scores = figure.subplots(1, 2, sharey=True)
    rows = range(len(systems))
    used.barh(rows, [s.trials for s in systems], color="#cccccc", label="In the source")
    used.barh(rows, [s.trials_used for s in systems], color=COLOURS[0], label="At the stop")
    draw_dots(scores, [s.score for s in systems], [s.interval for s in systems])
    whole = [np.nan if s.full_score is None else s.full_score for s in systems]
    scores.plot(whole, rows, "|", color="black", markersize=9, label="Score from every trial")
    for axes in (used, scores):
        name_rows(axes, [s.system for s in systems])
    some = f" (the first {len(systems)} of {len(replay.systems):,} systems)"
    used.set_title("Trials" + some * (len(systems) < len(replay.systems)))
    title = f"Score at the stop\nwith its 95% interval for {TARGET_IN_WORDS[replay.target]}"
    scores.set(xlim=(-0.01, 1.01), title=title if replay.half_width else "Score at the stop")
    figure.legend(loc="outside lower center", ncols=3)


analysis = Analysis(
    replay_of,
    _document,
    title="Early stopping",
    question="How many of these trials were needed?",
    page_options=lambda _: {"half_width": 0.05},
)
