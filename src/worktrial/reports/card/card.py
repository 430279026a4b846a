"""Puts a card together, and reads one back."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import polars as pl

from worktrial.core.errors import InputError, first_few
from worktrial.core.lock import Lock
from worktrial.core.places import own_version
from worktrial.core.plan import SystemRecord
from worktrial.core.records import Record, now
from worktrial.core.text import shown
from worktrial.core.units import plural
from worktrial.reports.card.comparability import Comparability, comparability
from worktrial.reports.card.entries import Entry, entry_of, why_unranked
from worktrial.reports.card.questions import Answer, four_answers
from worktrial.reports.leaderboard import Leaderboard, is_adaptive, report_of
from worktrial.results.about import About
from worktrial.results.columns import TASK
from worktrial.results.json_out import dumped
from worktrial.results.logs.jsonfile import head_of, read_json, understood
from worktrial.results.parts import parts_of
from worktrial.results.publishing import Publication
from worktrial.results.sources import Loaded
from worktrial.store.lock import lock_of
from worktrial.store.results import StoredTrial

FORMAT_VERSION = 1
LAYOUT = 3  # Raise it when the same card would give other pages, since `verify` compares them.
STEM = "card"  # Of its three files, in a folder.
_CREDITS = ("organization", "relationship")
_WHOLE_FIELDS = (
    *("name", "overview", "data_type", "domains", "languages", "similar_benchmarks", "resources"),
    *("goal", "audience", "tasks", "limitations", "out_of_scope_uses"),
    *("methods", "metrics", "calculation", "interpretation", "baseline_results", "validation"),
    *("privacy_and_anonymity", "data_licensing", "consent_procedures"),
    "compliance_with_regulations",
    *("source_type", "organization", "relationship", "lifecycle_status", "preregistration_url"),
)
_QUARTERS = ("source", "size", "format", "annotation")  # Together, the field `data`.
FIELDS = len(_WHOLE_FIELDS) + 1


class Completeness(Record):
    """How many of Evaluation Cards' 28 fields of a benchmark are filled."""

    score: float
    fields: dict[str, str]  # Those that are filled.
    empty: list[str]


def completeness(frame: pl.DataFrame, entries: Sequence[Entry], about: About) -> Completeness:
    told = _from_results(frame, entries) | about.model_dump(exclude_none=True)
    filled = {name: told[name] for name in (*_WHOLE_FIELDS, *_QUARTERS) if told.get(name)}
    points = sum(0.25 if name in _QUARTERS else 1 for name in filled)
    empty = [name for name in (*_WHOLE_FIELDS, *_QUARTERS) if name not in filled]
    return Completeness(score=points / FIELDS, fields=filled, empty=empty)


def _from_results(frame: pl.DataFrame, entries: Sequence[Entry]) -> dict[str, str | None]:
    protocols = [entry.protocol for entry in entries]
    tasks = frame.drop_nulls("task").n_unique(TASK)
    baselines = [e for e in entries if e.is_control and e.score is not None]
    return {
        "name": _listed(entry.benchmark or entry.protocol.dataset for entry in entries),
        "domains": _listed(frame.get_column("industry", default=pl.Series()).unique()),
        "metrics": _listed(c.metric for c in protocols),
        "calculation": "The mean of task means, without missing trials." if tasks else None,
        "baseline_results": _listed(f"{entry.system} {entry.score:.2f}" for entry in baselines),
        "size": plural(tasks, "task") if tasks else None,
        "source_type": _listed(c.source_type for c in protocols),
        "organization": _listed(c.organization for c in protocols),
        "relationship": _listed(c.relationship for c in protocols),
    }


def _listed(values: Iterable[str | None]) -> str | None:
    return first_few(sorted(set(filter(None, values))), 13) or None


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


def _locks(loaded: Loaded) -> dict[Path, Lock]:
    plans = {(t.stored.run.path, id(t.stored.plan)): t.stored for t in loaded.from_runs}
    runs: dict[Path, StoredTrial] = {}
    for (path, _), stored in plans.items():
        if stored.plan.recipe and runs.setdefault(path, stored).plan != stored.plan:
            raise InputError(
                f"{shown(path)}: these trials are from two experiments that were run there, and a "
                "card has one for each folder. Export them apart, or give each its own `out`."
            )
    return {path: lock_of(stored.run, stored.plan) for path, stored in runs.items()}


def card_of(publication: Publication, about: About) -> Card:
    loaded, frame = publication.loaded, publication.frame
    parts = parts_of(loaded)
    board = report_of(frame) if frame.height else Leaderboard(systems=[], warnings=[])
    if (unranked := why_unranked(frame, parts)) or is_adaptive(loaded):
        board = board.model_copy(update={"answer": None})
    entries = [_credited(entry_of(publication, part), about) for part in parts]
    locks = {path: _published(lock, publication) for path, lock in _locks(loaded).items()}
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
        unranked=unranked,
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
