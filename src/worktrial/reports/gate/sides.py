"""Reads either side of the gate, and says which form of its task each trial ran."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from worktrial.core.errors import InputError
from worktrial.core.places import is_run_folder
from worktrial.core.plan import PlanRecord, TaskRecord, files_key
from worktrial.core.settings import as_list
from worktrial.core.tree import digest_of
from worktrial.results.baseline import DIGESTS, is_baseline
from worktrial.results.reading import Reading
from worktrial.results.sources import Loaded, Source, load_sources
from worktrial.store.results import StoredTrial

_DIGITS = 12


def load_side(sources: Sequence[Source], reading: Reading | None = None) -> Loaded:
    """Each side is read by itself, so that systems of one name are never pooled.

    One `reading` serves both sides, so what it says of tables is not held against our own formats.
    """
    own = (
        is_run_folder(s) or is_baseline(s) if isinstance(s, Path) else isinstance(s, StoredTrial)
        for s in sources
    )
    if reading and all(own):
        reading = Reading(benchmark=reading.benchmark)
    return load_sources(sources, reading)


def trials_of(loaded: Loaded, side: str) -> pl.DataFrame:
    """With each trial's `row` in `loaded`, and its task's digests if they are known."""
    frame = loaded.some_trials()
    if frame["task"].null_count():
        raise InputError(
            f"the {side} does not name the task of every trial, and the gate pairs trials by task. "
            "Say which column does, with --column task=COLUMN."
        )
    known: dict[tuple[int, object], tuple[str, str]] = {}
    of_runs = []
    for stored in (trial.stored for trial in loaded.from_runs):
        if (key := (id(stored.plan), stored.record.task_key)) not in known:
            known[key] = digests_of(stored.plan, stored.plan.tasks_by_key[stored.record.task_key])
        of_runs.append(known[key])
    columns = [
        pl.Series(name, [pair[n] for pair in of_runs], pl.String).append(
            frame.get_column(name, default=pl.repeat(None, frame.height, eager=True))
            .cast(pl.String)
            .str.head(_DIGITS)[len(of_runs) :]
        )
        for n, name in enumerate(DIGESTS)
    ]
    return frame.with_columns(*columns, row=pl.int_range(pl.len()))


def digests_of(plan: PlanRecord, task: TaskRecord) -> tuple[str, str]:
    """Of what the agent sees, which depends on who plays the user, and of how it is graded."""
    seen, grading = _digests_of_files(plan, task)
    return digest_of([seen, task.user_digest])[:_DIGITS] if task.user_digest else seen, grading


def _digests_of_files(plan: PlanRecord, task: TaskRecord) -> tuple[str, str]:
    if task.repeat is None:
        return task.seen_digest[:_DIGITS], task.grading_digest[:_DIGITS]
    # Each repeat draws other data, so it is the same task as long as its files are the same.
    files = plan.recipe.task_files.get(files_key(task.id, task.format), {}) if plan.recipe else {}
    files = {name: sha for name, sha in files.items() if not name.startswith("solution/")}
    judges = " + ".join(judge["model"] for judge in as_list(plan.judge or []))
    return digest_of(files)[:_DIGITS], digest_of(judges or None)[:_DIGITS]
