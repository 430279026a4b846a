"""`export`: results in the formats that other tools and people read."""

import io
from pathlib import Path
from typing import Literal

import polars as pl

from worktrial.contrib.eee.writing import PASS_RATE, SCORE, Figure, RecordWriter
from worktrial.core.errors import InputError, first_few
from worktrial.core.places import is_run_folder
from worktrial.core.records import Record
from worktrial.core.text import shown
from worktrial.core.units import plural
from worktrial.reports.card.card import STEM, as_json, card_of
from worktrial.reports.card.entries import is_total, standing_of
from worktrial.reports.card.pages import as_html, as_markdown
from worktrial.reports.formats import csv_of, flat_trials, harmless
from worktrial.results.about import About
from worktrial.results.atif_export import write_atif
from worktrial.results.json_out import dumped
from worktrial.results.outputs import check_output, write_output
from worktrial.results.parts import Part, parts_of
from worktrial.results.publishing import Publication

Format = Literal["eee", "card", "atif", "csv", "parquet"]
_PAGES = {".md": as_markdown, ".html": as_html, ".json": as_json}
_DETAILS = {"tasks_graded", "missing", "missing_by_cause", "skipped", "score_bounds", "cost_usd"}
_DETAILS |= {"tokens", "score_interval_these_tasks", "pass_at_k", "pass_all_k", "serious_failures"}
_DETAILS |= {"known_cost_usd", "trials_with_cost", "trials_run"}


class Exported(Record):
    files: list[str]
    notices: list[str]


def export(publication: Publication, to: Format, out: Path, about: About) -> Exported:
    if any(map(is_run_folder, (real := out.resolve(), *real.parents))):
        raise InputError(f"--out {shown(out)}: lies in a run folder. Give a place outside it.")
    is_file = to in ("csv", "parquet") or (to == "card" and out.suffix.lower() in _PAGES)
    if out.exists() and out.is_dir() == is_file:
        wanted = "a file" if is_file else "a folder"
        raise InputError(f"--out {shown(out)}: --to {to} writes {wanted}. Give another path.")
    notices: list[str] = []
    if to == "eee":
        files = _eee(publication, out, about, notices)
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
    if publication.references and formats - {"native"} and to in ("eee", "atif"):
        notices.append("Only native tasks' references are written. The rest have graders' reasons.")
    if publication.masker and publication.masker.count:
        texts = plural(publication.masker.count, "text")
        notices.append(f"Took what looks like a key out of {texts}. --keep-keys leaves it in.")
    return Exported(files=list(map(shown, files)), notices=notices)


def _table(publication: Publication, to: Format) -> bytes:
    if (frame := publication.frame).is_empty():
        raise InputError("these sources have only totals, and no trials. Try --to eee or card.")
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


def _eee(publication: Publication, out: Path, about: About, notices: list[str]) -> list[Path]:
    files, frame, parts = [], publication.frame, parts_of(publication.loaded)
    replaced = 0
    for part in parts:
        writer = RecordWriter(publication, part, about)
        replaced += writer.path_in(out).exists()
        files += writer.write(out, _figures(frame, part), samples=not is_total(frame, part))
    if replaced:
        notices.append(f"Replaced {plural(replaced, 'earlier record')} of the same results.")
    origins = [part.origin for part in parts]
    if others := [o.headline.metric for o in origins if o.headline and not o.headline.is_score]:
        notices.append(f"Left out {first_few(others)}, which is no score from 0 to 1.")
    if short := [part.origin.system for part in parts if part.rows and part.origin.cut_short]:
        notices.append(f"Cut short, and marked so beside the log's own figure: {first_few(short)}.")
    if missing := frame.filter(pl.col("status").ne_missing("skipped"))["score"].null_count():
        notices.append(
            f"EEE demands a score of every row, so {plural(missing, 'missing trial')} got none, "
            "and the records list them instead."
        )
    if not (about.organization or all(part.origin.conditions.organization for part in parts)):
        notices.append("Who ran this is written as unknown. Say it in a file given to --about.")
    return files


def _figures(frame: pl.DataFrame, part: Part) -> list[Figure]:
    standing, own, lacks = standing_of(frame, part), part.origin.headline, part.origin.cut_short
    stated = []
    if own and own.is_score and 0 <= own.value <= 1 and (lacks or not part.rows):
        meaning = f"The figure that the log gives for itself, in {part.origin.tool}."
        stated = [Figure(own.metric, own.value, meaning, None, own.standard_error, own.trials)]
    if standing.score is None or standing.pass_rate is None:
        return stated
    if is_total(frame, part):
        return [Figure("score", standing.score, "A total, as a table gives it.")]
    details = standing.model_dump(include=_DETAILS)
    graded, mark = standing.trials - standing.missing, f" CUT SHORT: the log {lacks}." * bool(lacks)
    score = "The mean over tasks of each task's mean score. Missing trials are left out."
    passes = "The mean over tasks of each task's share of trials with full marks."
    return [
        Figure(SCORE, standing.score, score + mark, standing.score_interval, None, graded, details),
        Figure(
            PASS_RATE, standing.pass_rate, passes + mark, standing.pass_rate_interval, None, graded
        ),
        *stated,
    ]
