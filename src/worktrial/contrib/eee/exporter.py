"""`export --to eee`, and `verify` of what it writes."""

from pathlib import Path

import polars as pl

from worktrial.contrib.eee.layout import aggregate_of
from worktrial.contrib.eee.reading import is_record
from worktrial.contrib.eee.verify import verify_record
from worktrial.contrib.eee.writing import PASS_RATE, SCORE, Figure, RecordWriter
from worktrial.plugins.results import (
    About,
    Findings,
    Part,
    Publication,
    is_total,
    parts_of,
    standing_of,
)
from worktrial.plugins.text import first_few, plural

_DETAILS = {"tasks_graded", "missing", "missing_by_cause", "skipped", "score_bounds", "cost_usd"}
_DETAILS |= {"tokens", "score_interval_these_tasks", "pass_at_k", "pass_all_k", "serious_failures"}
_DETAILS |= {"known_cost_usd", "trials_with_cost", "trials_run"}


class EeeExporter:
    def write(
        self, publication: Publication, out: Path, about: About, notices: list[str]
    ) -> list[Path]:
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
            notices.append(
                f"Cut short, and marked so beside the log's own figure: {first_few(short)}."
            )
        if missing := frame.filter(pl.col("status").ne_missing("skipped"))["score"].null_count():
            notices.append(
                f"EEE demands a score of every row, so {plural(missing, 'missing trial')} got "
                "none, and the records list them instead."
            )
        if not (about.organization or all(part.origin.conditions.organization for part in parts)):
            notices.append("Who ran this is written as unknown. Say it in a file given to --about.")
        return files

    def record_at(self, file: Path) -> Path | None:
        record = aggregate_of(file)
        # By its name too, so that one which is cut off before its first key is not passed over.
        is_named_so = list(map(len, record.stem.split("-"))) == [8, 4, 4, 4, 12]
        return record if is_record(file) or (is_named_so and record.suffix == ".json") else None

    def verify(self, record: Path, findings: Findings) -> None:
        verify_record(record, findings)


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
    mark += " A model judged, and no labels correct that." * (standing.deterministic is False)
    score = "The mean over tasks of each task's mean score. Missing trials are left out."
    passes = "The mean over tasks of each task's share of trials with full marks."
    return [
        Figure(SCORE, standing.score, score + mark, standing.score_interval, None, graded, details),
        Figure(
            PASS_RATE, standing.pass_rate, passes + mark, standing.pass_rate_interval, None, graded
        ),
        *stated,
    ]
