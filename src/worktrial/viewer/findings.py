"""What each analysis found, as sentences and tables. The figures are those of `analyze`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from worktrial.contrib.evaluators.assess import Assessment
from worktrial.contrib.evaluators.measures import Measures, in_points
from worktrial.core.errors import first_few
from worktrial.core.units import format_usd, plural
from worktrial.reports.analyses.bayes import Bayes
from worktrial.reports.analyses.curves import Curves
from worktrial.reports.analyses.horizon import Horizons
from worktrial.reports.analyses.index import Index
from worktrial.reports.analyses.ratings import Ratings
from worktrial.reports.analyses.reach import Figure
from worktrial.reports.analyses.value import Value
from worktrial.reports.analyses.words import chance, dollars, length, period, ranks, span, tokens
from worktrial.reports.layout import Section, format_interval, format_score, format_share

_two_places = "{:.2f}".format


@dataclass(frozen=True)
class Finding:
    lead: list[str]
    tables: list[Section]
    warnings: list[str]
    charts: list[str] = field(default_factory=list)  # As data URLs.


def _table(title: str, columns: str, rows: Sequence[Sequence[object]], note: str = "") -> Section:
    """`columns` are parted by bars. One that is empty throughout is left out."""
    cells = [[f"{c:,}" if isinstance(c, int) else str(c or "") for c in row] for row in rows]
    kept = [n for n, column in enumerate(zip(*cells, strict=True)) if any(column)]
    names = columns.split("|")
    return Section(title, [names[n] for n in kept], [[row[n] for n in kept] for row in cells], note)


def _figure(figure: Figure | None, show: Callable[[float], str] = _two_places) -> str:
    ends = span(figure.interval, show) if figure else ""
    return (show(figure.value) if figure else "") + (ends and f" ({ends})")


def of_curves(found: Curves) -> Finding:
    amount = tokens if found.against == "tokens" else dollars
    cap = amount(found.cap) + " tokens" * (found.against == "tokens")
    lead = f"Every curve has levelled off by {cap} a trial."
    if rising := [s.system for s in found.systems if not s.plateau]:
        lead = f"Still rising at {cap}, so a larger budget may score more: {first_few(rising, 6)}."
    rows = [
        [
            *(s.system, _figure(s.score_at_cap), s.onset and amount(s.onset), _figure(s.uplift)),
            *(
                _figure(s.iteration.gain if s.iteration else None),
                _figure(s.reach),
                _figure(s.reliability),
            ),
            *(s.tasks, s.trials),
        ]
        for s in found.systems
    ]
    columns = (
        f"System|=Score at the cap|>Onset|=Uplift from {amount(found.customary)}|"
        "=Gain by submitting again|=Reach|=Reliability|>Tasks|>Trials"
    )
    note = (
        "In brackets, 95% intervals for tasks like these. Onset is where the score passes 0.05. "
        "Reach is the share of tasks that passed twice, and reliability the pass rate on those."
    )
    return Finding([lead], [_table(f"Within {cap} a trial", columns, rows, note)], found.warnings)


def of_bayes(found: Bayes) -> Finding:
    systems, fit = found.systems, found.diagnostics
    lead = [
        f"The chance that {a.system} is better than {b.system} is {chance(a.beats[b.system])} on "
        f"tasks like these, and {chance(a.beats_these_tasks[b.system])} on exactly these."
        for a, b in pairwise(systems[:2])
    ]
    beats = [chance(upper.beats[lower.system]) for upper, lower in pairwise(systems)]
    rows = [
        [
            *(ranks(s.rank_interval), s.system, format_score(s.score)),
            *map(format_interval, (s.score_interval, s.score_interval_these_tasks)),
            *(beats and chance(s.chance_best), beats_next, s.tasks, s.trials),
        ]
        for s, beats_next in zip(systems, [*beats, ""], strict=True)
    ]
    columns = "=Rank|System|>Score|=Like these|=Exactly these|>Is best|>Beats next|>Tasks|>Trials"
    effects = [
        _table(
            f"The effect of the {factor}",
            "Level|>Score|=95%|>Is best|>Systems",
            [
                [
                    *(f.level, format_score(f.score), format_interval(f.score_interval)),
                    *(chance(f.chance_best), f.systems),
                ]
                for f in levels
            ],
            "The score on these tasks of a system that has it, and is otherwise average.",
        )
        for factor, levels in groupby(found.factors, lambda level: level.factor)
    ]
    spreads = [
        [s.term, _two_places(s.spread), span(s.spread_interval, _two_places)]
        for s in sorted(found.spreads, key=lambda s: -s.spread)
    ]
    passed = (
        f"Each term's standard deviation, in log odds. The fit passed its diagnostics: "
        f"{fit.draws:,} draws in {fit.chains} chains, R-hat {fit.r_hat:.3f}, and an effective "
        f"sample size of {fit.score_ess:,} for scores."
    )
    tables = [
        *effects,
        _table("What makes scores differ", "Term|>Spread|=95%", spreads, passed),
        _table("Scores", columns, rows, "Intervals are 95%. Chances are for tasks like these."),
    ]
    return Finding(lead, tables, found.warnings)


def of_horizons(found: Horizons) -> Finding:
    lead = ["A system passes half of the tasks that take a person as long as its 50% horizon."]
    if found.doubling_days:
        leaders = plural(sum(s.in_trend for s in found.systems), "system")
        lead.append(
            f"It doubled every {period(found.doubling_days)} (95%: "
            f"{span(found.doubling_days_interval, period)}), over {leaders} that each led in turn."
        )
    rows = [
        [
            s.system,
            *(
                length(s.p50_minutes) if s.p50_minutes else "-",
                span(s.p50_minutes_interval, length),
            ),
            *(
                length(s.p80_minutes) if s.p80_minutes else "-",
                span(s.p80_minutes_interval, length),
            ),
            *(s.tasks, s.release_date),
        ]
        for s in found.systems
    ]
    columns = "System|>50% horizon|=95%|>80% horizon|=95%|>Tasks|=Released"
    table = _table("Horizons", columns, rows, "Intervals are for tasks like these.")
    return Finding(lead, [table], found.warnings)


def of_index(found: Index) -> Finding:
    values = [s.index for s in found.systems]
    show = ("{:,.1f}" if max(values) - min(values) >= 10 else "{:.3f}").format
    rows = [
        [
            *(s.system, show(s.index)),
            *(
                "anchor" if s.system in found.anchors else span(s.index_interval, show),
                s.benchmarks,
            ),
        ]
        for s in found.systems
    ]
    hard = [[b.benchmark, show(b.difficulty), b.systems] for b in found.benchmarks]
    lead = (
        f"One scale for {plural(len(rows), 'system')} on {plural(len(hard), 'benchmark')}. It "
        f"accounts for a typical score to within {found.typical_error:.3f}."
    )
    tables = [
        _table("Systems", "System|>Index|=95%|>Benchmarks", rows, "For benchmarks like these."),
        _table("The index at which a system scores 0.5", "Benchmark|>Difficulty|>Systems", hard),
    ]
    return Finding([lead], tables, found.warnings)


def of_ratings(found: Ratings) -> Finding:
    best = found.systems[0]
    sure = "is rated highest" if best.rank_interval[1] == 1 else "leads, but not surely"
    rows = [
        [
            *(ranks(s.rank_interval), s.system, f"{s.rating:.0f}"),
            *(span(s.rating_interval, "{:.0f}".format), f"{s.votes:,.0f}"),
            *(f"{s.wins / s.votes:.0%}", f"{s.ties / s.votes:.0%}"),
        ]
        for s in found.systems
    ]
    note = "The mean is 1000, and a lead of 400 is odds of ten to one."
    table = _table("Ratings", "=Rank|System|>Rating|=95%|>Votes|>Won|>Tied", rows, note)
    lead = f"On {plural(round(found.votes), 'vote')}, {best.system} {sure}."
    return Finding([lead], [table], found.warnings)


def of_value(found: Value) -> Finding:
    best, lead = found.contestants[0], found.no_known_saving
    if best.usd_saved and best.usd_saved > 0:
        lead = (
            f"{best.system} saves {dollars(best.usd_saved)} (95%: "
            f"{span(best.usd_saved_interval, dollars)}) on a task of {length(best.human_minutes)}. "
            f"It pays while a review takes under {length(best.break_even_review_minutes or 0)}."
        )
    rows = [
        [
            *(s.system, format_share(s.pass_rate), length(s.review_minutes)),
            *(length(s.minutes_saved), span(s.minutes_saved_interval, length)),
            *(s.money_in_words, span(s.usd_saved_interval, dollars), s.tasks),
        ]
        for s in found.systems
    ]
    note = (
        f"If a person at {dollars(found.hourly_rate_usd)} an hour reviews every result, catches "
        "every failure, and redoes it in full. Intervals are for tasks like these."
    )
    columns = "System|>Pass|>Review|>Time saved|=95%|>Money saved|=95%|>Tasks"
    return Finding([lead], [_table("For one task", columns, rows, note)], found.warnings)


def _measures(name: str, found: Measures) -> list[object]:
    return [
        *(name, f"{found.agreement:.1%}", in_points(found.agreement_interval)),
        *(f"{100 * found.concordance:.1f}", in_points(found.concordance_interval)),
        *(f"{found.tasks:,.1f}", found.cost_usd and format_usd(found.cost_usd)),
    ]


def of_assessment(found: Assessment) -> Finding:
    tables = [
        _table(
            f"{plural(cell.system_count, f'{cell.systems} system')} on "
            f"{plural(cell.target_count, f'{cell.targets} target')}".replace(" all ", " "),
            "Method|>Agreement|=95%|>Concordance|=95%|>Tasks|>Cost",
            [
                _measures("This evaluator", cell.evaluator),
                *([_measures("A stratified sample", cell.baseline)] if cell.baseline else []),
                ["The ceiling", f"{cell.ceiling or 0:.1%}", *[""] * 5],
            ],
            "Intervals are for systems like these. Tasks and cost are for one system.",
        )
        for cell in found.cells
        if cell.evaluator
    ]
    looks = f"Looks at sealed data so far: {found.looks:,}."
    return Finding([found.conclusion, looks], tables, found.warnings)
