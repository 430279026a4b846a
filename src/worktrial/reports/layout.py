"""A leaderboard as tables of text, which the terminal and Markdown both show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, floor

from worktrial.core.errors import first_few
from worktrial.core.units import format_duration, format_usd
from worktrial.reports.leaderboard import Leaderboard
from worktrial.reports.standings import Standing
from worktrial.results.logs.headlines import MAX_TOLD, HeadlineCheck
from worktrial.stats.scores import Interval

_Column = tuple[str, Callable[[Standing], str]]


@dataclass(frozen=True)
class Section:
    """A column whose name starts with > is set to the right, and one with = is short."""

    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""


def format_score(score: float | None) -> str:
    """A score that fell short is never rounded up to look like full marks."""
    return "-" if score is None else f"{score if score == 1 else min(round(score, 12), 0.99):.2f}"


def format_share(share: float | None) -> str:
    return "-" if share is None else f"{share if share == 1 else min(share, 0.99):.0%}"


def format_interval(interval: Interval | None, *, percent: bool = False) -> str:
    """Rounded outwards, so that it never claims more than was found."""
    if interval is None:
        return ""
    ends = [round(100 * min(1e6, max(-1e6, end)), 6) for end in interval]  # A card may be damaged.
    low, high = floor(ends[0]), ceil(ends[1])
    return f"{low}-{high}%" if percent else f"{low / 100:.2f}-{high / 100:.2f}"


def sections_of(board: Leaderboard) -> list[Section]:
    """The scores first. A table that would say nothing is left out."""
    details = [_repeats(board.systems), _spending(board.systems), _setups(board.systems)]
    groups = [
        _section(f"{board.by}: {group.value or '(none)'}", group.systems, _scores(group.systems))
        for group in board.groups
    ]
    scores = [scores_section(board)] if board.systems else []
    figures = [_headlines(board.headlines)] if board.headlines else []
    return [*scores, *figures, *(part for part in details if len(part.columns) > 1), *groups]


def scores_section(board: Leaderboard) -> Section:
    clustered = f", clustered by {board.cluster}" if board.cluster else ""
    note = f"Intervals are for tasks like these{clustered}. A rank is the range that they allow."
    return _section("", board.systems, _scores(board.systems), note)


def _section(
    title: str, standings: Sequence[Standing], columns: Sequence[_Column], note: str = ""
) -> Section:
    cells = [(name, [show(standing) for standing in standings]) for name, show in columns]
    filled = {name: column for name, column in cells if any(column)}
    rows = [list(row) for row in zip(*filled.values(), strict=True)]
    return Section(title, [name.rstrip() for name in filled], rows, note)


def _scores(standings: Sequence[Standing]) -> list[_Column]:
    serious = any(s.serious_failures for s in standings)
    skipped = any(s.skipped for s in standings)
    costed = any(s.trials_with_cost or s.isolated is not None for s in standings)
    return [
        ("=Rank", _rank),
        ("System", lambda s: s.system),
        (">Score", lambda s: format_score(s.score)),
        ("=95%", lambda s: format_interval(s.score_interval)),
        (">Pass", lambda s: format_share(s.pass_rate)),
        ("=95% ", lambda s: format_interval(s.pass_rate_interval, percent=True)),
        (">Tasks", lambda s: f"{s.tasks_graded:,}"),
        (">Trials", lambda s: f"{s.trials - s.missing:,}"),
        (">Missing", lambda s: f"{s.missing:,}"),
        (">Skipped", lambda s: f"{s.skipped:,}" if skipped else ""),
        (">Serious", lambda s: _known(s.serious_failures, "{:,}".format) if serious else ""),
        (">Cost", lambda s: _total_cost(s) if costed else ""),
    ]


def _rank(standing: Standing) -> str:
    if standing.rank_interval is None:
        return "-"
    best, worst = standing.rank_interval
    return str(best) if best == worst else f"{best}-{worst}"


def _total_cost(s: Standing) -> str:
    if s.cost_usd is None and s.known_cost_usd is not None:
        known = "~" * s.estimated + format_usd(s.known_cost_usd)
        return f"{known} for {s.trials_with_cost:,} of {s.trials_run:,}"
    if s.cost_usd is None and not s.tokens:  # With tokens, all that it lacks is a price.
        return "unknown"
    return ("~" if s.estimated and s.cost_usd else "") + format_usd(s.cost_usd)


def _known(value: float | None, show: Callable[[float], str]) -> str:
    return "" if value is None else show(value)


def _repeats(standings: Sequence[Standing]) -> Section:
    reach = sorted(len(s.pass_at_k) for s in standings) or [0]
    most = reach[len(reach) // 2] if reach[len(reach) // 2] > 1 else reach[-1]
    ks = sorted({k for k in (2, (most + 2) // 2, most) if 1 < k <= most})

    def rates(k: int) -> list[_Column]:
        return [
            (f">Any of {k}", lambda s: _known(s.pass_at_k.get(k), format_share)),
            (f">All of {k}", lambda s: _known(s.pass_all_k.get(k), format_share)),
        ]

    columns: list[_Column] = [
        ("System", lambda s: s.system),
        (
            "=Score on exactly these tasks, 95%",
            lambda s: format_interval(s.score_interval_these_tasks),
        ),
        *(column for k in ks for column in rates(k)),
    ]
    note = "Any of k is pass@k, the chance that one of k trials passes." if ks else ""
    return _section("Repeats", standings, columns, note)


def _spending(standings: Sequence[Standing]) -> Section:
    judged = any(s.judge_cost_usd for s in standings) or any(
        s.deterministic is False for s in standings
    )
    columns: list[_Column] = [
        ("System", lambda s: s.system),
        (">Cost", lambda s: _known(s.cost_per_trial_usd, format_usd)),
        ("=95%", lambda s: "-".join(map(format_usd, s.cost_per_trial_interval or ()))),
        (">Tokens", lambda s: _known(s.tokens_per_trial, "{:,.0f}".format)),
        (">Time", lambda s: _known(s.seconds_per_trial, format_duration)),
        (">Cost per pass", lambda s: _known(s.cost_per_pass_usd, format_usd)),
        ("=Frontier", lambda s: "yes" if s.on_frontier else ""),
        (">Judging, in all", lambda s: format_usd(s.judge_cost_usd) if judged else ""),
    ]
    note = "On the frontier, no other system was both as cheap and as good."
    return _section("Per trial", standings, columns, note * any(s.on_frontier for s in standings))


def _setups(standings: Sequence[Standing]) -> Section:
    columns: list[_Column] = [
        ("System", lambda s: s.system),
        ("Harness", lambda s: " ".join(filter(None, (s.harness, s.harness_version)))),
        ("Model", lambda s: s.model or ""),
        ("Protocol", lambda s: s.protocol or ""),
        ("=Run on", lambda s: " to ".join(sorted({s.first_date or "", s.last_date or ""}))),
        ("=Released", lambda s: s.release_date or ""),
    ]
    return _section("Set-up", standings, columns)


def _headlines(checks: Sequence[HeadlineCheck]) -> Section:
    def figure(value: float | None) -> str:
        return _known(value, "{:.4f}".format)

    checks = sorted(checks, key=lambda c: (c.benchmark or "", c.metric or "", -(c.value or 0)))
    cells = {
        "Benchmark": [c.benchmark or "" for c in checks],
        "System": [c.system for c in checks],
        "Metric": [c.metric or "" for c in checks],
        ">Its own": [figure(c.value) for c in checks],
        ">Its SE": [figure(c.standard_error) for c in checks],
        ">Ours": [figure(c.score) for c in checks],
        ">Trials": [_held(c) for c in checks],
        "=Note": [_remark(c) for c in checks],
    }
    filled = {name: column for name, column in cells.items() if any(column)}
    whys = list(dict.fromkeys(c.why for c in checks if c.why and not c.cut_short))
    # With a few, each has a warning of its own.
    many = sum(bool(c.why and not c.cut_short) for c in checks) > MAX_TOLD
    note = f"Where they differ, {first_few(whys, 5, '; or ')}." if many else ""
    rows = [list(row) for row in zip(*filled.values(), strict=True)]
    return Section("The logs' own figures", list(filled), rows, note)


def _held(check: HeadlineCheck) -> str:
    stated = max(check.stated_trials or 0, check.graded + check.missing)
    return (
        f"{check.graded:,} of {stated:,}"
        if stated > check.graded
        else _known(stated or None, "{:,}".format)
    )


def _remark(check: HeadlineCheck) -> str:
    if check.cut_short:
        return "cut short" if check.graded + check.missing else "only totals"
    return "differs" if check.why else ""
