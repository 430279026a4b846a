"""The baseline file: each trial's figures and each task's digests, small enough to commit.

It holds no reply, reference, key or path. Each task has a line to itself, in a stable order, and
scores lie apart from times, which change in every run.
"""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import polars as pl
from pydantic import ConfigDict, Field, ValidationError

from worktrial.core.errors import InputError
from worktrial.core.plan import with_variant
from worktrial.core.records import PASS_MARK, Record, Score
from worktrial.core.text import end_of, shown
from worktrial.core.units import MB
from worktrial.files.text import read_text
from worktrial.results.columns import TRIALS

FORMAT, VERSION = "worktrial-baseline", 1
MAX_BYTES = 256 * MB
DIGESTS = ("seen_digest", "grading_digest")  # Columns that say which form of a task was run.

_OF_LABELS = ("human_score", "label_order", "deterministic")
_FIGURES = ("score", "serious_failures", "cost_usd", "seconds", *_OF_LABELS)
_TASK = ("benchmark", "task", "variant")
_MEND = "Restore it, or save it again with --save-baseline"
_Amounts = dict[str, list[Annotated[float, Field(ge=0, le=1e15)] | None]]


class _Task(Record):
    task: str | None = None  # If it is not just its key.
    benchmark: str | None = None
    variant: str | None = None
    seen: str | None = None
    grading: str | None = None


class _System(Record):
    model_config = ConfigDict(strict=True)

    harness: str | None = None
    model: str | None = None
    isolated: bool | None = None
    scripted: bool | None = None
    score: dict[str, Annotated[list[Score | None], Field(min_length=1)]]
    serious_failures: _Amounts = Field(default_factory=dict)
    cost_usd: _Amounts = Field(default_factory=dict)
    seconds: _Amounts = Field(default_factory=dict)
    human_score: dict[str, list[Score | None]] = Field(default_factory=dict)
    label_order: _Amounts = Field(default_factory=dict)
    deterministic: _Amounts = Field(default_factory=dict)


class _File(Record):
    format: Literal["worktrial-baseline"]
    version: int
    tasks: dict[str, _Task]
    systems: dict[str, _System]


def is_baseline(path: Path) -> bool:
    """A formatter may have sorted its keys, which leaves `format` at one end."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        ends = (file.read(400) + end_of(file, 400)).replace(b"\0", b"")  # It may be UTF-16.
    return re.search(rb'"format"\s*:\s*"%b"' % FORMAT.encode(), ends) is not None


def read_baseline(path: Path) -> pl.DataFrame:
    """As rows of the results table, with the columns of `DIGESTS` besides."""
    stored = _parsed(path)
    rows = [row for name in stored.systems for row in _rows(stored, name, path)]
    if not rows:
        raise InputError(f"{shown(path)}: holds no trials. {_MEND}.")
    kinds = {name: TRIALS.get(name, pl.String) for name in rows[0]}
    frame = pl.DataFrame(rows, schema=kinds | dict.fromkeys(_FIGURES, pl.Float64))
    return frame.with_columns(
        pl.col("deterministic") > 0,
        pl.col("serious_failures").ceil().cast(pl.Int64),
        passed=pl.col("score") > PASS_MARK,
    )


def _parsed(path: Path) -> _File:
    text = read_text(path, MAX_BYTES)
    if marker := re.search(r"(?m)^<{7} ", text):
        line = text.count("\n", 0, marker.start()) + 1
        raise InputError(f"{shown(path)}, line {line:,}: has a merge conflict. {_MEND}.")
    if (version := re.search(r'"version"\s*:\s*(\d{1,9})', text)) and int(version[1]) > VERSION:
        raise InputError(
            f"{shown(path)}: written in baseline format {version[1]}, and this worktrial reads up "
            f"to {VERSION}. Upgrade worktrial."
        )
    try:
        return _File.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        place = f", at {'.'.join(map(str, first['loc']))}" if first["loc"] else ""
        raise InputError(f"{shown(path)}{place}: damaged ({first['msg']}). {_MEND}.") from None


def _rows(stored: _File, name: str, path: Path) -> Iterator[dict[str, Any]]:
    system = stored.systems[name]
    about = system.model_dump(exclude=set(_FIGURES)) | {"system": name}
    for key, scores in system.score.items():
        figures = [getattr(system, each).get(key, [None] * len(scores)) for each in _FIGURES]
        if (task := stored.tasks.get(key)) is None or {*map(len, figures)} != {len(scores)}:
            why = "has lists of different lengths" if task else "is not among the tasks"
            raise InputError(f"{shown(path)}, at systems.{name}: '{key}' {why}. {_MEND}.")
        named = (task.benchmark, task.task or key, task.variant, task.seen, task.grading)
        shared = about | dict(zip((*_TASK, *DIGESTS), named, strict=True))
        for repeat, own in enumerate(zip(*figures, strict=True), 1):
            yield shared | dict(zip(_FIGURES, own, strict=True)) | {"repeat": repeat}


def baseline_text(trials: pl.DataFrame) -> str:
    """`trials` has the columns of `DIGESTS` too, and a task in every row."""
    judged = pl.col("deterministic").ne_missing(True)
    is_checked = (judged & pl.col("human_score").is_not_null()).any().over("system")
    trials = trials.with_columns(
        pl.col("cost_usd").round_sig_figs(6),
        pl.col("seconds").round_sig_figs(4),
        # These are of use only if people have labelled what a judge graded.
        *(pl.when(is_checked).then(pl.col(name).cast(pl.Float64)) for name in _OF_LABELS),
    ).sort(*_TASK, "system", "repeat", "score")
    keys = _keys(trials.select(_TASK).unique(maintain_order=True).rows())
    tasks = {}
    for benchmark, task, variant, *digests in trials.select(*_TASK, *DIGESTS).iter_rows():
        key = keys[benchmark, task, variant]
        entry = (None if task == key else task, benchmark, variant, *digests)
        tasks[key] = {n: v for n, v in zip(_Task.model_fields, entry, strict=True) if v is not None}
    parts = sorted(trials.partition_by("system", as_dict=True).items())
    systems = {name: _block(_system(own, keys), 3) for (name,), own in parts}
    whole = {"format": _json(FORMAT), "version": _json(VERSION)}
    return _block(whole | {"tasks": _lines(tasks, 2), "systems": _block(systems, 2)}, 1) + "\n"


def _keys(tasks: Iterable[tuple[Any, ...]]) -> dict[tuple[Any, ...], str]:
    """The task's id, or as much more as it takes to tell it from the others."""
    keys: dict[tuple[Any, ...], str] = {}
    taken: set[str] = set()
    for benchmark, task, variant in tasks:
        key = with_variant(task, variant)
        while key in taken:
            key = f"{benchmark or ''}/{key}"
        taken.add(key)
        keys[benchmark, task, variant] = key
    return keys


def _system(trials: pl.DataFrame, keys: dict[tuple[Any, ...], str]) -> dict[str, str]:
    about = trials.select(
        pl.first("harness", "model"), pl.col("isolated").min(), pl.col("scripted").max()
    )
    entries = {
        n: _json(value) for n, value in about.row(0, named=True).items() if value is not None
    }
    cells = trials.group_by(_TASK, maintain_order=True).agg(*_FIGURES)
    names = [keys[task] for task in cells.select(_TASK).iter_rows()]
    for figure in (figure for figure in _FIGURES if trials[figure].count()):
        lists = [
            [v if v is None or v % 1 else int(v) for v in own] for own in cells[figure].to_list()
        ]
        entries[figure] = _lines(dict(zip(names, lists, strict=True)), 4)
    return entries


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _lines(entries: dict[str, Any], depth: int) -> str:
    return _block({key: _json(value) for key, value in entries.items()}, depth)


def _block(entries: dict[str, str], depth: int) -> str:
    """An object with one key a line, whose values are JSON already."""
    lines = ",\n".join(f"{'  ' * depth}{_json(key)}: {value}" for key, value in entries.items())
    return f"{{\n{lines}\n{'  ' * (depth - 1)}}}"
