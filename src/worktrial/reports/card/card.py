"""Puts a card together, and reads one back."""

from pathlib import Path
from typing import Literal

from worktrial.core.errors import InputError
from worktrial.core.lock import Lock
from worktrial.core.places import own_version
from worktrial.core.plan import SystemRecord
from worktrial.core.records import Record, now
from worktrial.core.text import shown
from worktrial.reports.card.comparability import Comparability, comparability
from worktrial.reports.card.completeness import Completeness, completeness
from worktrial.reports.card.entries import Entry, entry_of, why_unranked
from worktrial.reports.card.questions import Answer, four_answers
from worktrial.reports.leaderboard import Leaderboard, report_of
from worktrial.results.about import About
from worktrial.results.json_out import dumped
from worktrial.results.logs.jsonfile import head_of, read_json, understood
from worktrial.results.parts import parts_of
from worktrial.results.publishing import Publication
from worktrial.store.lock import lock_of

FORMAT_VERSION = 1
LAYOUT = 2  # Raise it when the same card would give other pages, since `verify` compares them.
STEM = "card"  # Of its three files, in a folder.
_CREDITS = ("organization", "relationship")


class Provenance(Record):
    organizations: list[str]
    relationships: list[str]  # To the models' makers.
    only_the_developer: bool | None  # None if nobody's relationship is known.
    several_reports: bool  # Of some model on some benchmark.
    tools: list[str]
    risks: str | None


class Card(Record):
    format: Literal["worktrial-card"] = "worktrial-card"
    version: int = FORMAT_VERSION
    title: str
    date: str
    layout: int = 1
    worktrial: str
    overview: str | None
    answers: list[Answer]
    report: Leaderboard
    unranked: str | None = None  # Why the report's order means nothing, if that is so.
    results: list[Entry]  # Each has its own reproducibility.
    completeness: Completeness
    provenance: Provenance
    comparability: list[Comparability]
    locks: list[Lock]  # One for each of worktrial's own runs.


def card_of(publication: Publication, about: About) -> Card:
    loaded, frame = publication.loaded, publication.frame
    parts = parts_of(loaded)
    board = report_of(frame) if frame.height else Leaderboard(systems=[], warnings=[])
    entries = [_credited(entry_of(publication, part), about) for part in parts]
    runs = {t.stored.run.path: t.stored.run for t in loaded.from_runs if t.stored.plan.recipe}
    locks = {path: _published(lock_of(run), publication) for path, run in runs.items()}
    filled = completeness(frame, entries, about)
    compared = comparability(frame, parts, entries, locks)
    relationships = sorted({e.protocol.relationship or "" for e in entries} - {""})
    answers = four_answers(loaded, board, parts)
    return Card(
        title=filled.fields.get("name", "Results"),
        date=now().date().isoformat(),
        layout=LAYOUT,
        worktrial=own_version(),
        overview=about.overview,
        answers=[Answer.model_validate(publication.clean(each.model_dump())) for each in answers],
        report=board,
        unranked=why_unranked(frame, parts),
        results=entries,
        completeness=filled,
        provenance=Provenance(
            organizations=sorted({e.protocol.organization or "" for e in entries} - {""}),
            relationships=relationships,
            only_the_developer=relationships == ["first_party"] if relationships else None,
            several_reports=bool(compared),
            tools=sorted({entry.protocol.library or "" for entry in entries} - {""}),
            risks=about.risks,
        ),
        comparability=compared,
        locks=list(locks.values()),
    )


def _credited(entry: Entry, about: About) -> Entry:
    """A record that says who made it keeps that, whoever makes the card."""
    told = {name: getattr(entry.protocol, name) or getattr(about, name) for name in _CREDITS}
    return entry.model_copy(update={"protocol": entry.protocol.model_copy(update=told)})


def _published(lock: Lock, publication: Publication) -> Lock:
    lock = lock.for_publishing()
    systems = [SystemRecord(**publication.clean(each.model_dump())) for each in lock.systems]
    experiment = publication.clean(lock.experiment)
    return lock.model_copy(update={"systems": systems, "experiment": experiment})


def as_json(card: Card) -> str:
    return dumped(card.model_dump(mode="json"), indent=1) + "\n"


def card_file(path: Path) -> Path | None:
    """The JSON of the card that this folder, page or file is. None if it is no card."""
    file = path / f"{STEM}.json" if path.is_dir() else path
    is_page = path.suffix.lower() in (".md", ".html") and path.is_file()
    if is_page and not (file := path.with_suffix(".json")).exists():
        raise InputError(f"{shown(path)}: a page is for people. Give the card's JSON file.")
    return file if '"worktrial-card"' in head_of(file, 200) else None


def read_card(file: Path) -> Card:
    given = read_json(file)
    with understood(file, ""):
        if given["version"] > FORMAT_VERSION:
            raise InputError(
                f"{shown(file)}: a card of version {given['version']}, and this worktrial reads "
                f"up to {FORMAT_VERSION}. Upgrade worktrial."
            )
        return Card.model_validate(given)
