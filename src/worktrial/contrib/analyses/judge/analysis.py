"""The check of a judge in words, tables and a chart."""

from collections.abc import Callable
from functools import partial
from math import ceil, floor
from typing import Any

from worktrial.contrib.analyses.judge.agreement import Agreement, People
from worktrial.contrib.analyses.judge.estimates import JudgeReport, judge_of
from worktrial.plugins import (
    Analysis,
    Document,
    Loaded,
    Table,
    draw_dots,
    format_interval,
    format_score,
    format_share,
    name_rows,
)
from worktrial.plugins.records import SHORT_ID
from worktrial.plugins.results import (
    COLOURS,
    MAX_ROWS,
    footnote,
    height_for,
)
from worktrial.plugins.text import first_few, format_usd, plural, shorten

_MAX_LISTED = 12


def _of(count: int, whole: int) -> str:
    return f"{count:,} of {whole:,}" if whole else "-"


def _points(gap: float | None, ends: tuple[float, float] | None) -> str:
    if gap is None or ends is None:
        return ""
    return f"{100 * gap:+.0f} ({floor(100 * ends[0]):+} to {ceil(100 * ends[1]):+})"


_AGREEMENT: dict[str, Callable[[Agreement], object]] = {
    ">Agrees": lambda a: format_share(a.agreement),
    "=95%": lambda a: format_interval(a.agreement_interval, percent=True),
    ">False passes": lambda a: _of(a.false_passes, a.people_failed),
    ">False fails": lambda a: _of(a.false_fails, a.people_passed),
}


def _document(found: JudgeReport) -> Document:
    halving = " The first interval is for these trials. To halve it, add that many labels."
    scores = Table.of(
        found.systems,
        {
            "System": lambda s: s.system,
            ">Judge": lambda s: format_score(s.judge_score) if s.judged_trials else None,
            ">Corrected": lambda s: format_score(s.score),
            "=95%": lambda s: format_interval(s.score_interval) if s.more_labels else None,
            "=Tasks like these": lambda s: format_interval(s.score_interval_like_these),
            ">Labels": lambda s: _of(s.labels, s.judged_trials),
            ">To halve": lambda s: s.more_labels and f"+{s.more_labels:,}",
        },
        note="Corrected is what people would have given."
        + halving * any(s.more_labels for s in found.systems),
    )
    agreement = Table.of(
        [s for s in found.systems if s.agreement is not None],
        {
            "System": lambda s: s.system,
            **_AGREEMENT,
            "=Bias, in points": lambda s: _points(s.bias, s.bias_interval),
        },
        "Agreement with people",
        "Agreement is 100% less the mean gap in score, by task. False passes are of the trials to "
        "which people gave less than full marks, and false fails of the others.",
    )
    tables = [scores, agreement, _criteria(found), _judges(found), _differences(found)]
    parts = [*tables, _among(found.people) if found.people else None]
    return Document(parts, _summary(found), found.warnings, partial(_draw, found))


def _some(count: int, which: str) -> str:
    told = f"These are the {_MAX_LISTED} {which}. --json lists all {count:,}."
    return told * (count > _MAX_LISTED)


def _criteria(found: JudgeReport) -> Table:
    pooled = [each for each in found.criteria if each.system is None]
    return Table.of(
        pooled[:_MAX_LISTED],
        {"Criterion": lambda c: shorten(c.criterion, 80), **_AGREEMENT},
        "By criterion",
        _some(len(pooled), "with most mistakes"),
    )


def _judges(found: JudgeReport) -> Table:
    return Table.of(
        found.judges,
        {
            "Judge": lambda j: j.judge,
            **_AGREEMENT,
            "=Gain, in points": lambda j: _points(j.gain, j.gain_interval) or "(current)",
            ">Cost a trial": lambda j: format_usd(j.cost_per_trial_usd),
        },
        "Judges, on the same labels",
        "These count single criteria. The gain is in agreement, over the current judge.",
    )


def _differences(found: JudgeReport) -> Table:
    return Table.of(
        found.disagreements[:_MAX_LISTED],
        {
            "=Trial": lambda d: (d.trial or "")[:SHORT_ID],
            "Task": lambda d: d.task,
            ">Repeat": lambda d: None if d.trial else d.repeat,
            "System": lambda d: d.system,
            ">Judge": lambda d: format_score(d.judge_score),
            ">People": lambda d: format_score(d.human_score),
            "They differ on": lambda d: first_few([shorten(c, 50) for c in d.criteria], 1),
        },
        "Where they differ",
        _some(len(found.disagreements), "widest gaps"),
    )


def _among(people: People) -> str:
    kappa = "" if people.kappa is None else f" Kappa, which is 0 for chance, is {people.kappa:.2f}."
    return (
        f"People agree with each other on {format_share(people.agreement)} "
        f"({format_interval(people.agreement_interval, percent=True)}) of the "
        f"{plural(people.verdicts, 'verdict')} that several of them gave, in "
        f"{plural(people.trials, 'trial')}.{kappa}"
    )


def _summary(found: JudgeReport) -> str:
    checked = [(s, s.bias_interval) for s in found.systems if s.bias_interval]
    if not checked:
        judged = any(s.judged_trials for s in found.systems)
        return "The judge is unchecked." if judged else "No judge graded these trials."
    kind = [s.system for s, (low, _) in checked if low > 0]
    harsh = [s.system for s, (_, high) in checked if high < 0]
    told = [f"{w} to {first_few(n)}" for w, n in (("too kind", kind), ("too harsh", harsh)) if n]
    labels = plural(sum(s.labels for s, _ in checked), "label")
    if told:
        return f"On {labels}, the judge is {', and '.join(told)}, beyond chance."
    return f"On {labels}, no bias of the judge is shown. The intervals say how large one could be."


def _draw(found: JudgeReport, figure: Any) -> None:
    systems = found.systems[:MAX_ROWS]
    figure.set_size_inches(8, height_for(len(systems)) + 0.3)
    axes = figure.subplots()
    draw_dots(axes, [s.score for s in systems], [s.score_interval for s in systems], name="People")
    judges = [s.judge_score for s in systems]
    axes.plot(judges, range(len(systems)), "x", color=COLOURS[1], label="Judge", clip_on=False)
    name_rows(axes, [s.system for s in systems])
    axes.set(xlim=(0, 1), title="The judge's score, and what people would have given")
    figure.legend(loc="outside upper right", ncols=2)
    footnote(figure, "Lines are 95% intervals for these trials.", len(systems), len(found.systems))


def _needs(results: Loaded) -> str | None:
    return None if results.scored()["human_score"].count() else "people's labels of judged trials"


# It is not in the HTML report, which is sent round, as a criterion can tell the answer.
analysis = Analysis(
    judge_of,
    _document,
    title="Judge",
    question="Does the judge agree with people?",
    needs=_needs,
)
