"""`export`: results in the formats that other tools and people read."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import polars as pl

from worktrial.core import registry
from worktrial.core.errors import InputError, first_few, suggest
from worktrial.core.places import is_run_folder
from worktrial.core.records import Record
from worktrial.core.text import shown
from worktrial.core.units import plural
from worktrial.reports.card.card import STEM, as_json, card_of
from worktrial.reports.card.pages import as_html, as_markdown
from worktrial.reports.formats import csv_of, flat_trials, harmless
from worktrial.reports.verify import Findings
from worktrial.results.about import About
from worktrial.results.atif_export import write_atif
from worktrial.results.json_out import dumped
from worktrial.results.outputs import check_output, write_output
from worktrial.results.publishing import Publication

OWN_FORMATS = ("card", "atif", "csv", "parquet")
_PAGES = {".md": as_markdown, ".html": as_html, ".json": as_json}


class Exported(Record):
    files: list[str]
    notices: list[str]


class Exporter(Protocol):
    """What a `worktrial.exporters` entry point names."""

    def write(
        self, publication: Publication, out: Path, about: About, notices: list[str]
    ) -> list[Path]:
        """Fill the folder `out`, and add to `notices` what a person should know of it."""

    def record_at(self, file: Path) -> Path | None:
        """The record that this JSON file is, or is part of, if it is of this format."""

    def verify(self, record: Path, findings: Findings) -> None: ...


def check_export(to: str, out: Path, sources: Sequence[Path]) -> None:
    """Call it before the sources are read, so that a slip costs nothing."""
    if to not in (known := [*OWN_FORMATS, *registry.installed("exporter")]):
        raise InputError(f"--to {to}: there is no such format. {suggest(to, known)}")
    if any(out.exists() and path.exists() and out.samefile(path) for path in sources):
        raise InputError(f"--out {out}: is one of the sources. Give another path.")


def export(publication: Publication, to: str, out: Path, about: About) -> Exported:
    if any(map(is_run_folder, (real := out.resolve(), *real.parents))):
        raise InputError(f"--out {shown(out)}: lies in a run folder. Give a place outside it.")
    is_file = to in ("csv", "parquet") or (to == "card" and out.suffix.lower() in _PAGES)
    if out.exists() and out.is_dir() == is_file:
        wanted = "a file" if is_file else "a folder"
        raise InputError(f"--out {shown(out)}: --to {to} writes {wanted}. Give another path.")
    notices: list[str] = []
    if to not in OWN_FORMATS:
        files = registry.load("exporter", to)().write(publication, out, about, notices)
    elif to == "atif":
        files = _atif(publication, out, notices)
    elif to == "card":
        files = _card(publication, out, about, notices)
    else:
        files = [write_output(out, _table(publication, to))]
    if publication.withheld and to not in ("card", "atif"):
        notices.append(
            f"Left out {first_few(publication.withheld, 10)}, which may give answers away. "
            "--references leaves it in."
        )
    formats = {task.format for plan in publication.loaded.plans for task in plan.tasks}
    if publication.references and formats - {"native"} and not is_file and to != "card":
        notices.append("Only native tasks' references are written. The rest have graders' reasons.")
    if publication.masker and publication.masker.count:
        texts = plural(publication.masker.count, "text")
        notices.append(f"Took what looks like a key out of {texts}. --keep-keys leaves it in.")
    return Exported(files=list(map(shown, files)), notices=notices)


def _table(publication: Publication, to: str) -> bytes:
    if (frame := publication.frame).is_empty():
        raise InputError("these sources have only totals, and no trials. Try --to card.")
    table = flat_trials(frame)
    if "submissions" in frame.columns and frame["submissions"].list.len().sum():
        lists = frame["submissions"].to_list()
        table = table.with_columns(
            submissions=pl.Series([(each and dumped(each)) or None for each in lists])
        )
    if to == "csv":
        return csv_of(table).encode()
    harmless(table).write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def _atif(publication: Publication, out: Path, notices: list[str]) -> list[Path]:
    files = write_atif(publication, out)
    why = "have no trajectory" + ("" if publication.references else ", or are the oracle's")
    if not files:
        raise InputError(f"nothing to write: these trials {why}. Try --to csv.")
    if left_out := publication.frame.height - len(files):
        notices.append(
            f"Left out {left_out:,} of {publication.frame.height:,} trials, which {why}."
        )
    return files


def _card(publication: Publication, out: Path, about: About, notices: list[str]) -> list[Path]:
    card = card_of(publication, about)
    paths = [out] if out.suffix.lower() in _PAGES else [out / (STEM + end) for end in _PAGES]
    if card.completeness.empty and about == About():
        notices.append(
            f"The card is {card.completeness.score:.0%} complete. Say who you are and what the "
            "tasks are for in a file, and give that to --about."
        )
    for path in paths:  # All three or none, since `verify` holds them against each other.
        check_output(path)
    return [write_output(path, _PAGES[path.suffix.lower()](card).encode()) for path in paths]
