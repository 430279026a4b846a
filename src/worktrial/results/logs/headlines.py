"""Sets a log's own figure beside the one that its trials give, and says why they differ."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

import polars as pl

from worktrial.core.errors import first_few
from worktrial.core.records import Record
from worktrial.core.text import shown
from worktrial.core.units import plural
from worktrial.results.logs.log import LoggedTrial
from worktrial.results.origin import Headline, Origin

_ALIKE = 5.1e-5  # Logs often round to four places.
MAX_TOLD = 5


class HeadlineCheck(Record):
    """`value` is the log's own figure. `score` is the mean of task means over its graded trials."""

    system: str
    benchmark: str | None
    tool: str
    source: str
    metric: str | None = None
    value: float | None = None
    standard_error: float | None = None  # As the log gives it.
    is_score: bool = True  # False for a figure such as a perplexity.
    stated_trials: int | None = None
    score: float | None = None
    graded: int = 0
    missing: int = 0
    agrees: bool | None = None  # None unless there are both.
    why: str | None = None
    cut_short: str | None = None

    @property
    def label(self) -> str:
        return " on ".join(filter(None, (self.system, self.benchmark)))


def checked(origin: Origin, trials: Sequence[LoggedTrial]) -> HeadlineCheck | None:
    """None for a log with nothing to tell."""
    headline = origin.headline
    if headline is None and origin.cut_short is None:
        return None
    by_task: dict[object, list[float | None]] = defaultdict(list)
    for number, row in enumerate(trial.row for trial in trials):
        if row["status"] != "skipped":
            by_task[row["benchmark"], row["task"] or number].append(row["score"])
    tasks = list(by_task.values())
    graded = [known for task in tasks if (known := [s for s in task if s is not None])]
    score = fmean(map(fmean, graded)) if graded else None
    count = sum(map(len, graded))
    check = HeadlineCheck(
        system=origin.system,
        benchmark=origin.benchmark,
        tool=origin.tool,
        source=shown(origin.path),
        score=score,
        graded=count,
        missing=sum(map(len, tasks)) - count,
        cut_short=origin.cut_short,
    )
    if headline is None:
        return check
    agrees = None if score is None else abs(score - headline.value) < _ALIKE
    return check.model_copy(
        update={
            "metric": headline.metric,
            "value": headline.value,
            "standard_error": headline.standard_error,
            "is_score": headline.is_score and 0 <= headline.value <= 1,
            "stated_trials": headline.trials,
            "agrees": agrees,
            "why": _why(check, headline, tasks) if tasks and not agrees else None,
        }
    )


def _why(check: HeadlineCheck, headline: Headline, tasks: list[list[float | None]]) -> str:
    """Tools, and their versions, differ. So each way of counting is tried against the figure."""

    def gives_it(*figures: float) -> bool:
        return any(abs(figure - headline.value) < _ALIKE for figure in figures)

    if check.cut_short and (headline.trials or 0) > check.graded + check.missing:
        return "its figure rests on trials that it does not hold"
    zeroed = [[score or 0.0 for score in task] for task in tasks]
    if check.missing and gives_it(fmean(map(fmean, zeroed)), fmean(s for t in zeroed for s in t)):
        errors = plural(check.missing, "trial")
        return (
            f"it counts as 0 the {errors} that failed or never ended, and that we take as missing"
        )
    if check.graded and gives_it(fmean(s for task in tasks for s in task if s is not None)):
        return "it counts each trial alike, and we each task, however many trials that has"
    if headline.note:
        return headline.note
    if check.cut_short:
        return "its figure may rest on trials that it does not hold"
    if check.missing:
        return f"it may count {plural(check.missing, 'trial')} that we take as missing"
    return "its figure is not the mean of its own trials' scores, and it does not say what it is"


def with_totals(frame: pl.DataFrame, checks: Sequence[HeadlineCheck]) -> pl.DataFrame:
    """Where a figure rests on more trials than all the sources hold, it takes their place."""
    key = ["system", "benchmark"]
    held = {(s, b): count for s, b, count in frame.group_by(key).len().rows()} if checks else {}
    rows = [
        {"system": check.system, "benchmark": check.benchmark, "score": check.value}
        for check in checks
        if check.cut_short
        and check.value is not None
        and check.is_score
        and held.get((check.system, check.benchmark), 0) < (check.stated_trials or 1)
    ]
    if not rows:
        return frame
    totals = pl.DataFrame(rows, schema=frame.select(*key, "score").schema)
    return pl.concat([frame.join(totals, key, how="anti"), totals], how="diagonal")


def caveats_of(checks: Sequence[HeadlineCheck]) -> list[str]:
    """What must be said of these logs, wherever their results are shown."""
    differing = [check for check in checks if check.why and not check.cut_short]
    partial = [check for check in checks if check.cut_short and check.graded + check.missing]
    totals = [check for check in checks if check.cut_short and not check.graded + check.missing]
    return [
        *_first_few(differing, "logs' own figures differ from ours"),
        *_first_few(partial, "logs are cut short"),
        *_first_few(totals, "results have only totals, and so no interval"),
    ]


def _first_few(checks: list[HeadlineCheck], what: str) -> Iterator[str]:
    if len(checks) <= MAX_TOLD:
        yield from map(_in_words, checks)
    else:
        labels = first_few([check.label for check in checks])
        yield f"{len(checks):,} {what}: {labels}. `worktrial report` lists them."


def _in_words(check: HeadlineCheck) -> str:
    sentences = [f"{check.source} {check.cut_short}."] if check.cut_short else []
    if check.value is not None:
        own = f"{check.tool}'s own {check.metric} is {check.value:.4f}"
        ours = "none is graded here" if check.score is None else f"ours is {check.score:.4f}"
        sentences.append(f"{own}, and {ours}: {check.why}." if check.why else f"{own}.")
    return f"{check.label}: {' '.join(sentences)}"
