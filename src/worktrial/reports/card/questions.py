"""Four answers for a reader who is no statistician. Each sentence rests on the results alone."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import polars as pl

from worktrial.core.conditions import HOST_NETWORK, Conditions
from worktrial.core.errors import first_few
from worktrial.core.places import BUNDLED
from worktrial.core.plan import PlanRecord
from worktrial.core.records import Record
from worktrial.core.units import duration_in_words, format_usd, plural
from worktrial.reports.card.entries import undisclosed, why_unranked
from worktrial.reports.figures import format_bounds, format_interval, format_score, format_share
from worktrial.reports.leaderboard import Leaderboard
from worktrial.reports.standings import BASELINES, Standing, contestants_among
from worktrial.results.columns import TASK
from worktrial.results.parts import Part
from worktrial.results.sources import Loaded, without_skipped

_FIELDS = {"industry": "Industries", "occupation": "Occupations (SOC)", "tier": "Tiers"}
_FEEDBACK = {
    "none": "Agents were not told how they were doing",
    "oracle": "Agents were told their scores as they worked, which real work seldom allows",
}


class Answer(Record):
    question: str
    sentences: list[str]


def four_answers(
    loaded: Loaded,
    board: Leaderboard,
    parts: Sequence[Part],
    kept: pl.Series | None = None,
    *,
    names_the_best: bool = True,
) -> list[Answer]:
    """`kept` marks the rows of the group that `board` is of."""
    frame = loaded.trials()
    if kept is not None:
        frame, parts = frame.filter(kept), [part for part in parts if kept[part.rows].any()]
    frame = without_skipped(frame)[0]
    conditions = [part.origin.conditions for part in parts]
    answers = {
        "Which work do these tasks resemble?": _work(loaded, frame, parts),
        "Under what protocol?": _protocol(loaded, conditions, board.systems),
        "What does the score measure?": _measure(frame, parts, board.systems, names_the_best),
        "What does the mean hide?": _hidden(loaded, frame, board, parts),
    }
    return [Answer(question=asked, sentences=list(told)) for asked, told in answers.items()]


def _work(loaded: Loaded, frame: pl.DataFrame, parts: Sequence[Part]) -> Iterator[str]:
    tasks = frame.filter(pl.col("task").is_not_null()).unique(
        TASK, keep="first", maintain_order=True
    )
    names = _distinct(part.origin.benchmark or part.origin.conditions.dataset for part in parts)
    source = f" from {first_few(names, 5)}" if names else ""
    if tasks.is_empty():
        yield f"These results{source} name no tasks, so they do not show what work was tested."
        return
    titles = tasks.get_column("title", default=pl.Series()).drop_nulls().to_list()
    examples = f": {first_few(titles, 3, '; ')}" if titles else ""
    yield f"{plural(tasks.height, 'task')}{source}{examples}."
    labelled = [name for name in _FIELDS if name in tasks.columns and tasks[name].count()]
    for name in labelled:
        counts = tasks[name].drop_nulls().value_counts().rows()
        counts.sort(key=lambda pair: (-pair[1], pair[0]))
        yield f"{_FIELDS[name]}: {first_few([f'{value} ({n:,})' for value, n in counts], 6)}."
    if timed := tasks["human_minutes"].count():
        minutes = tasks.select(pl.col("human_minutes").median()).item()
        known = "" if timed == tasks.height else f", going by the {timed:,} that say"
        yield f"Their authors say that a typical one takes a person {minutes:g} minutes{known}."
    if not labelled:
        yield "The source does not say which industry or occupation they stand for."
    if any(Path(t.path).is_relative_to(BUNDLED) for plan in loaded.plans for t in plan.tasks):
        yield "The tasks that come with worktrial are model-written, and their data is made up."


def _share(told: Iterable[object]) -> str:
    """So that what one source says is not taken for everyone's."""
    said = [bool(each) for each in told]
    return "" if all(said) else f" (in {sum(said):,} of {len(said):,} results)"


def _protocol(
    loaded: Loaded, conditions: Sequence[Conditions], systems: Sequence[Standing]
) -> Iterator[str]:
    if tools := _distinct(
        f"{c.library} {c.library_version or ''}" for c in conditions if c.library
    ):
        yield f"Run by {first_few(tools)}{_share(c.library for c in conditions)}."
    if repeats := sorted({c.repeats for c in conditions if c.repeats}):
        times = "once" if repeats == [1] else f"{_span(repeats)} times"
        yield f"Each task was to be tried {times}{_share(c.repeats for c in conditions)}."
    if skipped := sum(s.skipped for s in systems):
        yield f"It ended once its question was answered, and skipped {plural(skipped, 'trial')}."
    limits = _distinct(map(_limits, conditions))
    if len(limits) == 1:
        yield f"A trial had {limits[0]}{_share(map(_limits, conditions))}."
    elif limits:
        yield f"Limits differ, so the scores are not quite alike: {first_few(limits, 3, '; ')}."
    if places := _distinct(map(_place, conditions)):
        share = _share(map(_place, conditions))
        yield f"Agents worked in {first_few(places, 3, '; or in ')}{share}."
    feedback = _distinct(c.feedback for c in conditions)
    if len(feedback) > 1:
        yield "Some systems were told their scores as they worked, and others were not."
    elif feedback and feedback[0] in _FEEDBACK:
        yield f"{_FEEDBACK[feedback[0]]}{_share(c.feedback for c in conditions)}."
    if names := [s.system for s in systems if s.isolated is False]:
        yield f"Not isolated, so could have read the answers: {first_few(names)}."
    if untold := _distinct(item.lower() for c in conditions for item in undisclosed(c)):
        whose = (
            "" if len({tuple(undisclosed(c)) for c in conditions}) == 1 else ", for some systems"
        )
        yield f"Not disclosed{whose}: {', '.join(untold)}."


def _limits(c: Conditions) -> str | None:
    told = []
    for name in ("time", "tokens", "messages", "cost_usd"):
        if isinstance(limit := c.limits.get(name), str):
            told.append(f"a limit on {name.removesuffix('_usd')} that varies by task")
        elif limit is not None:
            words = {"time": duration_in_words(limit), "cost_usd": format_usd(limit)}
            told.append("at most " + words.get(name, f"{limit:,.0f} {name}"))
    return " and ".join(told) or None


def _place(c: Conditions) -> str | None:
    if c.sandbox in (None, "none"):
        return None
    networks = {None: "", "none": " with no internet", "public": " with the internet"}
    networks[HOST_NETWORK] = " with their machine's own network"
    network = networks.get(c.network, f" with this network: {c.network}")
    return f"the {c.sandbox} sandbox{network}"


def _measure(
    frame: pl.DataFrame, parts: Sequence[Part], systems: Sequence[Standing], names_the_best: bool
) -> Iterator[str]:
    conditions = [part.origin.conditions for part in parts]
    has_trials = frame["task"].count() > 0
    metrics = _distinct(c.metric for c in conditions)
    by = f", by {first_few(metrics)}" if metrics else ". The source does not say how"
    yield f"Each {'trial' if has_trials else 'result'} is scored from 0 to 1{by}."
    if judges := _distinct(c.judge for c in conditions):
        share = _share(c.judge for c in conditions)
        yield f"A model, {first_few(judges)}, judged{share}, and may judge otherwise next time."
    if labels := sum(s.labels for s in systems):
        yield f"People labelled {plural(labels, 'trial')}, and scores are corrected to match them."
    elif judges:
        yield "The judge's scores are not corrected by people's labels."
    if users := _distinct(c.user for c in conditions):
        yield f"A model, {first_few(users)}, played the user. Another would give other scores."
    scored = [s for s in systems if s.score is not None]
    if not scored:
        yield "No trial has a score." if systems else "There are only totals, taken on trust."
        return
    unit = "task" if has_trials else "row"
    yield f"A system's score is its average, with every {unit} counting the same."
    for s in (s for s in scored if s.control):
        yield f"{s.system} is no contestant: it {BASELINES[s.harness or s.system]}."
    if names_the_best and (why := why_unranked(frame, parts)):
        yield why
    elif names_the_best and (contestants := contestants_among(scored)):
        yield from _leader(contestants, has_trials)
    if names := [s.system for s in systems if s.scripted]:
        yield f"A script stood in for a model, so no ability is measured: {first_few(names)}."


def _leader(scored: Sequence[Standing], has_trials: bool) -> Iterator[str]:
    best = scored[0]
    lead = f"{best.system} {'has the highest score:' if scored[1:] else 'scores'}"
    if not has_trials:
        yield f"{lead} {format_score(best.score)}."
        return
    yield (
        f"{lead} {format_score(best.score)}, with full marks {format_share(best.pass_rate)} of "
        "the time. On other tasks like these it would likely score "
        f"{format_interval(best.score_interval).replace('-', ' to ')} "
        f"(95%, from {plural(best.tasks_graded, 'task')})."
    )
    if rivals := [s.system for s in scored[1:] if (s.agent_rank_interval or (1, 1))[0] == 1]:
        yield f"These results cannot rule out that the best is another: {first_few(rivals)}."
    elif scored[1:]:
        yield "Its lead is more than the choice of tasks could explain."


def _hidden(
    loaded: Loaded, frame: pl.DataFrame, board: Leaderboard, parts: Sequence[Part]
) -> Iterator[str]:
    systems = board.systems
    yield f"Contamination: {_contamination(frame, board, loaded.plans)}"
    yield f"Instability: {_instability(frame)}"
    if failed := [s for s in systems if s.serious_failures]:
        told = [f"{s.system} in {s.serious_failures:,} of {s.trials - s.missing:,}" for s in failed]
        yield f"Serious failures: trials failed a check marked serious, {first_few(told)}."
    elif frame["serious_failures"].count():
        yield "Serious failures: none was recorded. Only a check that is marked serious counts."
    else:
        yield "Serious failures: the source does not tell a harmful mistake from a small one."
    if missing := sum(s.missing for s in systems):
        worst = max(systems, key=lambda s: s.score_bounds[1] - s.score_bounds[0])
        yield (
            f"Missing trials: {missing:,} of {sum(s.trials for s in systems):,} have no score, and "
            f"are left out. With them, the score of {worst.system} could be anywhere from "
            f"{' to '.join(format_bounds(worst.score_bounds))}."
        )
    elif systems and not any(part.origin.cut_short for part in parts):
        yield "Missing trials: none."
    if short := [part.origin for part in parts if part.origin.cut_short]:
        names = first_few(_distinct(origin.path.name for origin in short))
        yield f"Incomplete: some or all of the trials behind a headline are not in {names}."


def _contamination(frame: pl.DataFrame, board: Leaderboard, plans: Sequence[PlanRecord]) -> str:
    signs = [w for w in board.warnings if "public variants score" in w or "task's canary" in w]
    if signs:
        return first_few(signs, 3, " ")
    variants = frame["variant"].drop_nulls().str.to_lowercase()
    public, fresh = (variants.str.starts_with(kind).sum() for kind in ("public", "fresh"))
    if public and fresh:
        return "no system did notably better on published variants than on fresh ones."
    if plans and fresh and fresh == frame.height:
        recipes = [plan.recipe for plan in plans]
        if all(each and (each.drawn_seed or each.experiment.get("seed")) for each in recipes):
            return "unlikely. Every trial's data was generated from a seed chosen for this run."
        return "possible. The data was generated, but from the seed 0, which is no secret."
    return "not tested. A model may have met these tasks and their answers in its training."


def _instability(frame: pl.DataFrame) -> str:
    graded = frame.filter(pl.col("score").is_not_null() & pl.col("task").is_not_null())
    cells = graded.group_by("system", *TASK, "variant").agg(
        trials=pl.len(),
        mixed=pl.col("passed").n_unique() > 1,
        spread=pl.col("score").n_unique() > 1,
    )
    if (repeated := cells.filter(pl.col("trials") > 1)).is_empty():
        return "unknown, as no task has two scores from one system."
    if not repeated["spread"].any():
        return (
            f"in all {repeated.height:,} cases where a system repeated a task, it scored the same."
        )
    return (
        f"of {repeated.height:,} cases where a system repeated a task, its score changed in "
        f"{repeated['spread'].sum():,}, and in {repeated['mixed'].sum():,} it passed only at times."
    )


def _span(numbers: Sequence[int]) -> str:
    return f"{numbers[0]:,}" + (f" to {numbers[-1]:,}" if numbers[1:] else "")


def _distinct(values: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(value.strip() for value in values if value))
