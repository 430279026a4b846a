"""A card for people: the same chapters as Markdown, and as one HTML file that loads nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from worktrial.core.errors import first_few
from worktrial.core.units import plural
from worktrial.reports.card.card import FIELDS, Card
from worktrial.reports.card.comparability import NOTABLE_GAP, Comparability
from worktrial.reports.card.entries import Entry
from worktrial.reports.document import Document, Table, Text
from worktrial.reports.figures import format_interval, format_score
from worktrial.reports.gaps import gap_tables
from worktrial.reports.html import environment
from worktrial.reports.layout import scores_table
from worktrial.reports.markdown import escaped, markdown_of
from worktrial.reports.reliability import reliability_tables

_VERDICTS = {
    "close": "The gap is small",
    "within_noise": "Chance could explain it",
    "differs": "They differ by more than chance",
    "differs_noise_unknown": "They differ; chance is unknown",
}
_STATUS = {"undisclosed": Text("Not disclosed", "warning"), "not_applicable": "Does not apply"}


@dataclass(frozen=True)
class Chapter:
    title: str
    points: Sequence[str] = ()
    tables: Sequence[Table] = ()
    lead: str = ""


def as_markdown(card: Card) -> str:
    blocks = [f"# Evaluation Card: {escaped(card.title)}", escaped(card.overview or "")]
    for chapter in (*_results(card), *_answers(card), *_signals(card)):
        blocks += [f"## {escaped(chapter.title)}", escaped(chapter.lead)]
        blocks.append("\n".join(f"- {escaped(point)}" for point in chapter.points))
        blocks.append(markdown_of(Document(chapter.tables)).strip())
    return "\n\n".join(filter(None, (*blocks, escaped(_made(card))))) + "\n"


def as_html(card: Card) -> str:
    return (
        environment()
        .get_template("card.html")
        .render(
            card=card,
            results=_results(card),
            answers=_answers(card),
            signals=_signals(card),
            made=_made(card),
        )
    )


def _made(card: Card) -> str:
    again = " To run it again, give this card's JSON file to worktrial reproduce."
    return f"Made on {card.date} by worktrial {card.worktrial}." + again * (len(card.locks) == 1)


def _results(card: Card) -> list[Chapter]:
    tables = []
    if card.report.systems and not card.unranked:
        tables += [*reliability_tables(card.report.reliability), scores_table(card.report)]
        tables += gap_tables(card.report.gaps)
    if (
        not tables
        or len(card.results) > len(card.report.systems)
        or any(e.headline for e in card.results)
    ):
        columns = ["System", "Benchmark", ">Score", "=95%", ">Tasks", ">Its own figure", "Source"]
        rows = list(map(_as_reported, sorted(card.results, key=_by_benchmark)))
        note = "People's labels do not correct these." * any(s.labels for s in card.report.systems)
        tables.append(Table(columns, rows, "As each source reports them", note))
    return [Chapter("Results", tables=tables, lead=card.unranked or "")]


def _by_benchmark(entry: Entry) -> tuple[str, float]:
    return entry.benchmark or "", -(entry.score or 0)


def _as_reported(entry: Entry) -> list[str]:
    return [
        entry.system,
        entry.benchmark or "",
        format_score(entry.score),
        format_interval(entry.score_interval) or "unknown",
        f"{entry.tasks:,}" if entry.trials else "",
        f"{entry.headline.value:.4g} {entry.headline.metric}" if entry.headline else "",
        ", ".join(filter(None, (entry.tool, entry.cut_short))),
    ]


def _answers(card: Card) -> list[Chapter]:
    return [Chapter(answer.question, answer.sentences) for answer in card.answers]


def _signals(card: Card) -> list[Chapter]:
    signals = [_reproducibility(card), _completeness(card), _provenance(card), _comparability(card)]
    return signals + ([Chapter("Warnings", card.report.warnings)] if card.report.warnings else [])


def _reproducibility(card: Card) -> Chapter:
    """Results that disclose the same share a table, so that a hundred systems fit on a page."""
    alike: dict[tuple[tuple[str, object], ...], list[str]] = {}
    for entry in card.results:
        told = tuple((d.item, d.value or _STATUS[d.status]) for d in entry.reproducibility)
        alike.setdefault(told, []).append(entry.label)
    whole = sum(all(d.status != "undisclosed" for d in e.reproducibility) for e in card.results)
    lead = f"Results that disclose every item that applies: {whole:,} of {len(card.results):,}."
    tables = [
        Table(["=Item", "What is known"], told, first_few(names, 4))
        for told, names in alike.items()
    ]
    return Chapter("Reproducibility", tables=tables, lead=lead)


def _completeness(card: Card) -> Chapter:
    filled = card.completeness
    rows = [[name.replace("_", " "), value] for name, value in filled.fields.items()]
    empty = f"Empty: {', '.join(filled.empty).replace('_', ' ')}." if filled.empty else ""
    return Chapter(
        "Completeness",
        tables=[Table(["=Field", "What is known"], rows, note=empty)],
        lead=f"{filled.score:.0%} of the {FIELDS} fields that describe a benchmark are filled.",
    )


def _provenance(card: Card) -> Chapter:
    def told() -> Iterator[str]:
        p = card.provenance
        yield f"Reported by: {first_few(p.organizations, 8) or 'not disclosed'}."
        kinds = ", ".join(p.relationships).replace("_", " ")
        yield f"Their relationship to the models' makers: {kinds or 'not disclosed'}."
        if p.only_the_developer:
            yield "Only the developer has reported these results."
        if not p.several_reports:
            yield "No result here has a second report to bear it out."
        yield f"Run with: {first_few(p.tools, 8) or 'not disclosed'}."
        yield f"Risk categories: {p.risks or 'none stated'}."

    return Chapter("Provenance", list(told()))


def _comparability(card: Card) -> Chapter:
    if not card.comparability:
        lead = "It takes two reports of one model on one benchmark, and there are none here."
        return Chapter("Comparability", lead=lead)
    columns = ["Model", "Highest and lowest", ">Gap", "=95%", "Verdict", "What differs"]
    note = f"A gap counts if it is above {NOTABLE_GAP} and more than the choice of tasks explains."
    table = Table(columns, map(_compared, card.comparability), note=note)
    flagged = sum(each.verdict.startswith("differs") for each in card.comparability)
    lead = f"Reports disagree in {flagged:,} of {plural(len(card.comparability), 'case')}."
    return Chapter("Comparability", tables=[table], lead=lead)


def _compared(each: Comparability) -> list[str]:
    differing = [
        d.file or f"{d.item} ({d.a} against {d.b})"
        for d in each.differences
        if d.file or (d.a and d.b)
    ]
    differing += ["who reported it"] * each.across_parties
    return [
        each.model + (f" on {each.benchmark}" if each.benchmark else ""),
        f"{each.highest}; {each.lowest}",
        f"{each.gap:.2f}",
        "{:+.2f} to {:+.2f}".format(*each.gap_interval) if each.gap_interval else "unknown",
        _VERDICTS[each.verdict],
        first_few(differing, 5, "; ") or "Nothing that is disclosed",
    ]
