"""What a reader must know before they trust a set of scores."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from worktrial.core.errors import first_few
from worktrial.core.text import shorten
from worktrial.core.units import plural
from worktrial.reports.graded import NOT_ISOLATED, NOT_RESET, SCRIPTED
from worktrial.reports.standings import BASELINES, Standing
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


def cautions(tally: Tally, standings: Sequence[Standing], *, paired: bool = False) -> list[str]:
    """`standings` come best first. `paired` means that only the tasks in common are used."""
    return [
        *(warning for standing in standings for warning in _of_trials(standing)),
        *_of_protocols(tally, standings),
        *_of_labels(standings),
        *(() if paired else _of_tasks(tally, standings)),
        *_of_benchmarks(tally.frame),
        *_of_variants(tally),
        *(() if any(s.labels for s in standings) else _of_order(tally, standings)),
    ]


def _of_trials(s: Standing) -> Iterator[str]:
    graded = plural(s.trials - s.missing, "graded trial")
    if s.missing:
        causes = ", ".join(
            f"{count:,} {_UNFINISHED[cause]}"
            if cause in _UNFINISHED
            else plural(count, f"{cause} fault")
            for cause, count in s.missing_by_cause.items()
            if cause != "empty"
        )
        low, high = s.score_bounds
        digits = 2 if high - low > 0.02 else 3
        yield (
            f"{s.system}: {s.missing:,} of {plural(s.trials, 'trial')} missing"
            f"{causes and f' ({causes})'}. "
            f"With them, its score would lie between {low:.{digits}f} and {high:.{digits}f}."
        )
    if s.serious_failures:
        yield f"{s.system}: a serious failure in {s.serious_failures:,} of {graded}."
    if s.saw_canary:
        yield (
            f"{s.system}: wrote a task's canary in {plural(s.saw_canary, 'trial')}, "
            "so it has seen that task's own files."
        )
    if early := {stop: n for stop, n in s.stops.items() if stop.endswith(("crashed", "_limit"))}:
        ends = ", ".join(f"{count:,} {stop}" for stop, count in early.items())
        yield f"{s.system}: graded on what it left when stopped ({ends})."
    if s.broke_grader:
        yield (
            f"{s.system}: a grader failed on its output in {plural(s.broke_grader, 'trial')}, "
            "which scored 0 there. See that the grader is not to blame."
        )
    if s.broke_sandbox:
        yield (
            f"{s.system}: broke its sandbox in {plural(s.broke_sandbox, 'trial')}, which scored 0. "
            "Each died under it twice, while a control with no agent was fine."
        )
    if s.cut_off:
        yield f"{s.system}: {plural(s.cut_off, 'answer')} ended at the output cap."
    if s.safety_blocks:
        yield (
            f"{s.system}: the vendor's safety filter stopped a call in {s.safety_blocks:,} of "
            f"{graded}. Each is graded on what it left."
        )
    if s.request_refused:
        yield (
            f"{s.system}: its last request to its model was refused in {s.request_refused:,} of "
            f"{graded}. `worktrial show` says why."
        )
    if s.no_answer and s.harness not in BASELINES:
        yield f"{s.system}: no answer could be found in {s.no_answer:,} of {graded}, which score 0."
    if s.misquotes:
        yield (
            f"{s.system}: a judge quoted words that are not in the work in {s.misquotes:,} of "
            f"{graded}. Such a verdict earns no credit, so the score may be too low."
        )
    if s.split_criteria:
        yield f"{s.system}: its judges split on a criterion in {s.split_criteria:,} of {graded}."
    if s.outdated_grade:
        yield (
            f"{s.system}: the grade is out of date in {s.outdated_grade:,} of {graded}, as a check "
            "has been mended since. Use `worktrial regrade` on the run, or `run` for any task that "
            "it says has changed."
        )
    if len(s.answered_by) > 1 or any(" + " in names for names in s.answered_by):
        counts = [f"{shorten(names, 80)} in {n:,}" for names, n in s.answered_by.items()]
        yield (
            f"{s.system}: the model that answered changed, so its score pools more than one "
            f"({first_few(counts, 4)} of {graded}). Part them with --by answered_by."
        )
    elif s.model and (other := next((n for n in s.answered_by if not _is_alias(n, s.model)), None)):
        yield f"{s.system}: asked for {s.model}, and was answered by {shorten(other, 80)}."


def _is_alias(answered: str, asked: str) -> bool:
    """Services add a maker, a date or a file's ending to the name that they are asked for."""
    bare = (_TRIMMINGS.sub("", name.lower()) for name in (answered, asked))
    return len({re.sub(r"[\W_]", "", name) for name in bare}) == 1


def _of_protocols(tally: Tally, standings: Sequence[Standing]) -> Iterator[str]:
    ran = [s for s in standings if s.trials]
    if len({s.feedback for s in ran}) > 1:
        protocols = first_few([f"{s.system}: {s.feedback or 'no submit'}" for s in ran], 6)
        yield f"Feedback differs, so these scores are not alike ({protocols})."
    elif ran[0].feedback == "oracle":
        yield "Agents were told their scores while they worked."
    for column in ("harness", "model", "user_model", "feedback"):
        if tally.frame[column].count():
            kinds = tally.frame.group_by("system").agg(pl.col(column).drop_nulls().n_unique())
            if mixed := sorted(kinds.filter(pl.col(column) > 1)["system"]):
                yield (
                    f"One score pools more than one {column}: {first_few(mixed)}. "
                    f"Part them with --by {column}."
                )
    if "exposed" in tally.frame.get_column("verifier", default=pl.Series()).to_list():
        yield "Harbor's tests ran exposed, beside the agents, who so could have cheated."
    for column, words in _SAME_FOR_A_TASK.items():
        series = tally.frame.get_column(column, default=pl.Series())
        if series.count() and not series.dtype.is_nested():
            rows = pl.DataFrame({"task": tally.task_of_row, "code": numbered(series)})
            kinds = rows.filter(pl.col("code") >= 0).group_by("task").agg(pl.col("code").n_unique())
            if count := int((kinds["code"] > 1).sum()):
                yield f"{words} between trials of {plural(count, 'task')}, so they are not alike."


def _of_labels(standings: Sequence[Standing]) -> Iterator[str]:
    def partly(known: Callable[[Standing], int]) -> list[str]:
        some = (s for s in standings if 0 < known(s) < s.trials_run)
        return [f"{s.system} ({known(s):,} of {s.trials_run:,})" for s in some]

    judged = [s.system for s in standings if s.deterministic is False]
    skipped = [f"{s.system} ({s.skipped:,})" for s in standings if s.skipped]
    labels = {
        "Graded by a judge that has passed no controls": [
            f"{s.system} ({plural(s.untried_judge, 'trial')})" for s in standings if s.untried_judge
        ],
        SCRIPTED: [s.system for s in standings if s.scripted],
        NOT_ISOLATED: [s.system for s in standings if s.isolated is False],
        NOT_RESET: [s.system for s in standings if s.reset is False],
        "Some usage is estimated": [s.system for s in standings if s.estimated],
        "Not deterministic, as a model judged part of the score": judged,
        "Costs rest on only the trials that have one": partly(lambda s: s.trials_with_cost),
        "Tokens rest on only the trials that have a count": partly(lambda s: s.trials_with_tokens),
        "Stopped early, and these skipped trials are not missing": skipped,
    }
    return (f"{words}: {first_few(names, 10)}." for words, names in labels.items() if names)


def _of_tasks(tally: Tally, standings: Sequence[Standing]) -> Iterator[str]:
    scored = [s for s in standings if s.tasks_graded]
    systems_on = np.bincount(tally.task[tally.scores.counts > 0], minlength=1)
    shared, tasks = int((systems_on == len(scored)).sum()), np.count_nonzero(systems_on)
    if len(scored) > 1 and not tally.tasks_are_named:
        yield "Tasks have no names, so it is not known whether these systems ran the same ones."
    elif scored and shared < tasks:
        yield (
            f"These systems were graded on different tasks: {shared:,} of {tasks:,} are common to "
            "all. `worktrial compare` sets two side by side on those that both ran."
        )


def _of_benchmarks(frame: pl.DataFrame) -> Iterator[str]:
    benchmarks = frame["benchmark"].drop_nulls()
    if frame["task"].count() and len(benchmarks) and (benchmarks != benchmarks[0]).any():
        yield (
            f"{benchmarks.n_unique():,} benchmarks are pooled, and the larger count for more. "
            "Choose one with --benchmark, or part them with `report --by benchmark`."
        )


def _of_variants(tally: Tally) -> Iterator[str]:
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
                yield (
                    f"{system}: public variants score {own.mean():.2f} above fresh ones "
                    f"({low:+.2f} to {high:+.2f}, on {plural(len(own), 'task')}). "
                    f"It may have seen the public answers{doubt}."
                )


def _of_order(tally: Tally, standings: Sequence[Standing]) -> Iterator[str]:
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
            yield (
                f"A few tasks decide the order: {upper} would not lead {lower} without "
                f"{len(deciding)} of their {len(shared):,} ({names})."
            )
