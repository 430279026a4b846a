"""Where the findings about a source's trials lie, and the columns that they make."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from worktrial.core.places import cache_folder, private_cache
from worktrial.core.tree import digest_of
from worktrial.results.origin import Origin
from worktrial.store.findings import Finding
from worktrial.store.labels import label_order
from worktrial.store.reviews import add_lines, lines_in

if TYPE_CHECKING:
    from worktrial.results.sources import Loaded

_FOLDER = "findings"
ByRow = dict[int, Finding]


def place_in_sample(trial: str) -> float:
    """Trials are asked about in this order, so that any start of it is a random sample."""
    return label_order(_FOLDER, trial)


def _path_in_run(run: Path) -> Path:
    return run / _FOLDER / "findings.jsonl"


def _path_in_cache(origin: Origin) -> Path:
    """Another tool's folder is not ours to write in."""
    return cache_folder() / _FOLDER / f"{digest_of((origin.tool, origin.benchmark))[:16]}.jsonl"


def _path_of(loaded: "Loaded", row: int) -> Path:
    if row < len(loaded.from_runs):
        return _path_in_run(loaded.from_runs.run_of(row).path)
    return _path_in_cache(loaded.logged[row - len(loaded.from_runs)][0].origin)


def add_finding(loaded: "Loaded", row: int, finding: Finding) -> None:
    if row >= len(loaded.from_runs):
        private_cache(_FOLDER)  # They quote transcripts.
    add_lines(_path_of(loaded, row), [finding], "findings")


def findings_of(loaded: "Loaded") -> Iterator[tuple[int, Finding]]:
    """Each with its row, the oldest first. Every load asks, and most sources have none."""
    runs = [run.path for run in loaded.from_runs.runs]
    paths = {*map(_path_in_run, runs), *map(_path_in_cache, loaded.from_logs)}
    there = filter(os.path.exists, paths)  # Another user's cache is as good as absent.
    stored = [(path, f) for path in there for f in lines_in(path, Finding, "findings")]
    if not stored:
        return
    trials = loaded.frame.head(len(loaded.evidence)).select("trial", "tries").rows()
    rows = defaultdict(list)
    for row, key in enumerate(trials):
        rows[key].append(row)
    for path, each in sorted(stored, key=lambda pair: pair[1].time):
        # Two runs can have a trial of one id.
        if own := [row for row in rows[each.trial, each.tries] if _path_of(loaded, row) == path]:
            yield own[-1], each


def current_findings(loaded: "Loaded") -> dict[str, tuple[ByRow, ByRow]]:
    """By name: the answers of the model that was last asked that question, and people's."""
    answers: dict[tuple[str, str | None], ByRow] = defaultdict(dict)
    latest = {}
    for row, each in findings_of(loaded):
        answers[each.question, each.model_digest][row] = each
        if each.model:
            latest[each.name] = each
    return {
        name: (answers[last.question, last.model_digest], answers[last.question, None])
        for name, last in sorted(latest.items())
    }


def with_findings(loaded: "Loaded") -> "Loaded":
    columns, notices = [], []
    for name, (answers, _) in current_findings(loaded).items():
        column = f"asked_{name}" if name in loaded.frame.columns else name
        values = pl.repeat(None, loaded.frame.height, dtype=pl.String, eager=True).alias(column)
        rows = sorted(answers)
        columns.append(values.scatter(rows, [answers[row].answer for row in rows]))
        notices.append(f"The column {column} is model-labelled, by {answers[rows[0]].model}.")
    if not columns:
        return loaded
    frame, names = loaded.frame.with_columns(columns), [each.name for each in columns]
    return replace(loaded, frame=frame, notices=loaded.notices + notices, by_model=names)
