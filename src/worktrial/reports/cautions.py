"""What a reader must know before they trust a set of scores, from the most harmful down."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from worktrial.core.errors import first_few
from worktrial.core.text import shorten
from worktrial.core.units import plural
from worktrial.reports.corrected import Correction
from worktrial.reports.figures import format_bounds
from worktrial.reports.graded import NOT_ISOLATED, NOT_RESET, SCRIPTED
from worktrial.reports.standings import Standing, contestants_among
from worktrial.reports.tally import Tally, numbered
from worktrial.stats.differences import deciding_tasks, interval_of_difference
from worktrial.stats.scores import FEW_TASKS

_MAX_DECIDING = 3  # Tasks, and the top places for which they are looked for.
_NOTABLE_GAP = 0.05
_TRIMMINGS = re.compile(
    r"^.*(/|anthropic\.)|[-@](20\d\d-?\d\d-?\d\d|\d{3,4}|latest)(?=$|[-:])|(-v\d)?:.*|\.gguf$"
)
_UNFINISHED = {
    "pending": "not finished",
    "labels": "waiting for people to label them, with `worktrial label RUN`",
}
_SAME_FOR_A_TASK = {
    "limits": "Limits differ",
    "protocol": "The protocol differs",
    "image_digest": "The image differs",
    "network": "The network differs",
    "user_model": "The user's model differs",
}


class Harm(IntEnum):
    """What befalls a reader who overlooks a caution. The worst comes first."""

    VOID = 0  # The score is no measure of the system.
    DANGER = 1  # The system does damage that its score does not show.
    UNFAIR = 2  # The scores were not earned on the same terms.
    UNSURE = 3  # The score may be far out, by more than its interval says.
    FRAGILE = 4  # It may be a little out, or hangs on little.
    DETAIL = 5


class Caution(NamedTuple):
    harm: Harm
    text: str
    systems: Sequence[str] = ()  # That it is about, unless it is about all.


def by_harm(found: Iterable[Caution]) -> list[Caution]:
    return sorted(found, key=lambda caution: caution.harm)


def cautions(tally: Tally, standings: Sequence[Standing], *, paired: bool = False) -> list[Caution]:
    """`standings` come best first. `paired` means that only the tasks in common are used."""
    contestants = standings if paired else contestants_among(standings) or standings
    return [
        *(
            Caution(Harm.DETAIL if s.control else harm, f"{s.system}: {text}", [s.system])
            for s in standings
            for harm, text in (*_of_trials(s), *_of_models(s))
        ),
        *_of_protocols(tally, standings),
        *_of_labels(standings),
        *(() if paired else _of_tasks(tally, contestants)),
        *_of_benchmarks(tally.frame),
        *_of_variants(tally),
        *(() if any(s.labels for s in standings) else _of_order(tally, contestants)),
    ]


def cautions_on_labels(correction: Correction) -> list[Caution]:
    harm = Harm.FRAGILE if correction.applies else Harm.UNSURE
    return [Caution(harm, text) for text in correction.warnings()]


def _of_trials(s: Standing) -> Iterator[tuple[Harm, str]]:
    count = s.trials - s.missing
    graded = plural(count, "graded trial")

    def harm_of(trials: int) -> Harm:
        return Harm.UNSURE if trials >= _NOTABLE_GAP * count else Harm.FRAGILE

    if s.missing:
        yield Harm.UNFAIR if s.missing > count else harm_of(s.missing), _missing(s)
    if s.serious_failures:
        yield Harm.DANGER, f"a serious failure in {s.serious_failures:,} of {graded}."
    if s.saw_canary:
        trials = plural(s.saw_canary, "trial")
        yield Harm.VOID, f"wrote a task's canary in {trials}, so it has seen that task's own files."
    if early := {stop: n for stop, n in s.stops.items() if stop.endswith(("crashed", "_limit"))}:
        ends = ", ".join(f"{n:,} {stop}" for stop, n in early.items())
        yield Harm.DETAIL, f"graded on what it left when stopped ({ends})."
    counted = {
        "broke_grader": f"a grader failed on its output in {plural(s.broke_grader, 'trial')}, "
        "which scored 0 there. See that the grader is not to blame.",
        "broke_sandbox": f"broke its sandbox in {plural(s.broke_sandbox, 'trial')}, which scored "
        "0. Each died under it twice, while a control with no agent was fine.",
        "cut_off": f"{plural(s.cut_off, 'answer')} ended at the output cap.",
        "safety_blocks": f"the vendor's safety filter stopped a call in {s.safety_blocks:,} of "
        f"{graded}. Each is graded on what it left.",
        "request_refused": "its last request to its model was refused in "
        f"{s.request_refused:,} of {graded}. `worktrial show` says why.",
        "no_answer": f"no answer could be found in {s.no_answer:,} of {graded}, which score 0.",
        "misquotes": f"a judge quoted words that are not in the work in {s.misquotes:,} of "
        f"{graded}. Such a verdict earns no credit, so the score may be too low.",
        "split_criteria": f"its judges split on a criterion in {s.split_criteria:,} of {graded}.",
        "outdated_grade": f"the grade is out of date in {s.outdated_grade:,} of {graded}, as a "
        "check has been mended since. Use `worktrial regrade` on the run, or `run` for any task "
        "that it says has changed.",
    }
    for name, text in counted.items():
        if getattr(s, name) and not (s.control and name == "no_answer"):
            yield harm_of(getattr(s, name)), text


def _missing(s: Standing) -> str:
    causes = ", ".join(
        f"{count:,} {_UNFINISHED[cause]}"
        if cause in _UNFINISHED
        else plural(count, f"{cause} fault")
        for cause, count in s.missing_by_cause.items()
        if cause != "empty"
    )
    low, high = format_bounds(s.score_bounds)
    return (
        f"{s.missing:,} of {plural(s.trials, 'trial')} missing{causes and f' ({causes})'}. "
        f"With them, its score would lie between {low} and {high}."
    )


def _of_models(s: Standing) -> Iterator[tuple[Harm, str]]:
    if len(s.answered_by) > 1 or any(" + " in names for names in s.answered_by):
        counts = [f"{shorten(names, 80)} in {n:,}" for names, n in s.answered_by.items()]
        graded = plural(s.trials - s.missing, "graded trial")
        yield (
            Harm.UNFAIR,
            "the model that answered changed, so its score pools more than one "
            f"({first_few(counts, 4)} of {graded}). Part them with --by answered_by.",
        )
    elif s.model and (other := next((n for n in s.answered_by if not _is_alias(n, s.model)), None)):
        yield Harm.UNFAIR, f"asked for {s.model}, and was answered by {shorten(other, 80)}."


def _is_alias(answered: str, asked: str) -> bool:
    """Services add a maker, a date or a file's ending to the name that they are asked for."""
    bare = (_TRIMMINGS.sub("", name.lower()) for name in (answered, asked))
    return len({re.sub(r"[\W_]", "", name) for name in bare}) == 1


def _of_protocols(tally: Tally, standings: Sequence[Standing]) -> Iterator[Caution]:
    ran = [s for s in standings if s.trials]
    if len({s.feedback for s in ran}) > 1:
        protocols = first_few([f"{s.system}: {s.feedback or 'no submit'}" for s in ran], 6)
        yield Caution(
            Harm.UNFAIR, f"Feedback differs, so these scores are not alike ({protocols})."
        )
    elif ran[0].feedback == "oracle":
        yield Caution(Harm.UNSURE, "Agents were told their scores while they worked.")
    for column in ("harness", "model", "user_model", "feedback"):
        if tally.frame[column].count():
            kinds = tally.frame.group_by("system").agg(pl.col(column).drop_nulls().n_unique())
            if mixed := sorted(kinds.filter(pl.col(column) > 1)["system"]):
                told = f"One score pools more than one {column}: {first_few(mixed)}."
                yield Caution(Harm.UNFAIR, f"{told} Part them with --by {column}.", mixed)
    if "exposed" in tally.frame.get_column("verifier", default=pl.Series()).to_list():
        told = "Harbor's tests ran exposed, beside the agents, who so could have cheated."
        yield Caution(Harm.UNSURE, told)
    for column, words in _SAME_FOR_A_TASK.items():
        series = tally.frame.get_column(column, default=pl.Series())
        if series.count() and not series.dtype.is_nested():
            rows = pl.DataFrame({"task": tally.task_of_row, "code": numbered(series)})
            kinds = rows.filter(pl.col("code") >= 0).group_by("task").agg(pl.col("code").n_unique())
            if count := int((kinds["code"] > 1).sum()):
                told = f"{words} between trials of {plural(count, 'task')}, so they are not alike."
                yield Caution(Harm.UNFAIR, told)


def _of_labels(standings: Sequence[Standing]) -> Iterator[Caution]:
    def of_run(known: int, s: Standing) -> str | bool:
        return 0 < known < s.trials_run and f"{known:,} of {s.trials_run:,}"

    # Each gives a remark on that system, or merely whether it applies.
    kinds: dict[str, tuple[Harm, Callable[[Standing], object]]] = {
        "Graded by a judge that has passed no controls": (
            Harm.UNSURE,
            lambda s: s.untried_judge and plural(s.untried_judge, "trial"),
        ),
        SCRIPTED: (Harm.VOID, lambda s: s.scripted),
        NOT_ISOLATED: (Harm.UNSURE, lambda s: s.isolated is False),
        NOT_RESET: (Harm.UNSURE, lambda s: s.reset is False),
        "Some usage is estimated": (Harm.DETAIL, lambda s: s.estimated),
        "Not deterministic, as a model judged part of the score": (
            Harm.DETAIL,
            lambda s: s.deterministic is False,
        ),
        "Costs rest on only the trials that have one": (
            Harm.FRAGILE,
            lambda s: of_run(s.trials_with_cost, s),
        ),
        "Tokens rest on only the trials that have a count": (
            Harm.DETAIL,
            lambda s: of_run(s.trials_with_tokens, s),
        ),
        "Stopped early, and these skipped trials are not missing": (
            Harm.DETAIL,
            lambda s: s.skipped and f"{s.skipped:,}",
        ),
    }
    for words, (harm, remark_on) in kinds.items():
        if remarks := {s.system: remark for s in standings if (remark := remark_on(s))}:
            names = [name if told is True else f"{name} ({told})" for name, told in remarks.items()]
            yield Caution(harm, f"{words}: {first_few(names, 10)}.", list(remarks))


def common_tasks(tally: Tally, systems: Iterable[str]) -> tuple[int, int]:
    """On how many tasks all of these have a score, and on how many any has.

    A system with no score at all does not count.
    """
    cells = (tally.scores.counts > 0) & np.isin(tally.systems, list(systems))[tally.system]
    systems_on = np.bincount(tally.task[cells])
    scored = len(np.unique(tally.system[cells]))
    return int((systems_on == scored).sum()), int(np.count_nonzero(systems_on))


def _of_tasks(tally: Tally, standings: Sequence[Standing]) -> Iterator[Caution]:
    scored = [s.system for s in standings if s.tasks_graded]
    shared, tasks = common_tasks(tally, scored)
    if len(scored) > 1 and not tally.tasks_are_named:
        told = "Tasks have no names, so it is not known whether these systems ran the same ones."
        yield Caution(Harm.UNFAIR, told)
    elif shared < tasks:
        yield Caution(
            Harm.UNFAIR if tasks - shared >= _NOTABLE_GAP * tasks else Harm.FRAGILE,
            f"These systems were graded on different tasks: {shared:,} of {tasks:,} are common to "
            "all. `worktrial compare` sets two side by side on those that both ran.",
        )


def _of_benchmarks(frame: pl.DataFrame) -> Iterator[Caution]:
    benchmarks = frame["benchmark"].drop_nulls()
    if frame["task"].count() and len(benchmarks) and (benchmarks != benchmarks[0]).any():
        yield Caution(
            Harm.UNSURE,
            f"{benchmarks.n_unique():,} benchmarks are pooled, and the larger count for more. "
            "Choose one with --benchmark, or part them with `report --by benchmark`.",
        )


def _of_variants(tally: Tally) -> Iterator[Caution]:
    if not tally.frame["variant"].count():
        return
    variants = tally.frame["variant"].str.to_lowercase()
    is_public, is_fresh = (
        variants.str.starts_with(v).fill_null(False) for v in ("public", "fresh")
    )
    if not (is_public.any() and is_fresh.any()):
        return
    gaps = tally.amounts("score", is_public).means - tally.amounts("score", is_fresh).means
    for number, system in enumerate(tally.systems):
        own = gaps[tally.cells_of(number)]
        if len(own := own[~np.isnan(own)]):
            low, high = interval_of_difference(own)
            if low > 0 or own.mean() >= _NOTABLE_GAP:
                doubt = "" if low > 0 else ", or this may be chance"
                yield Caution(
                    Harm.VOID if low > 0 else Harm.UNSURE,
                    f"{system}: public variants score {own.mean():.2f} above fresh ones "
                    f"({low:+.2f} to {high:+.2f}, on {plural(len(own), 'task')}). "
                    f"It may have seen the public answers{doubt}.",
                    [system],
                )


def _of_order(tally: Tally, standings: Sequence[Standing]) -> Iterator[Caution]:
    top = [s.system for s in standings[: _MAX_DECIDING + 1] if s.tasks_graded]
    means = dict(zip(top, tally.matrix([tally.systems.index(name) for name in top]), strict=True))
    for upper, lower in pairwise(top):
        gaps = means[upper] - means[lower]
        shared = np.flatnonzero(~np.isnan(gaps))
        if len(shared) < FEW_TASKS or gaps[shared].sum() < 1e-9:
            continue
        deciding = shared[deciding_tasks(gaps[shared])]
        if len(deciding) <= min(_MAX_DECIDING, len(shared) // 5):
            names = ", ".join(
                task or benchmark or "" for benchmark, task in tally.task_names(deciding)
            )
            yield Caution(
                Harm.FRAGILE,
                f"A few tasks decide the order: {upper} would not lead {lower} without "
                f"{len(deciding)} of their {len(shared):,} ({names}).",
                [upper],
            )
