"""A run's trials as rows of the results table, and what lies behind each.

A `TrialResult` is first *packed* into a row from which it can be made again. A large run is held,
and indexed, in that form alone. The table is made of such rows by spreading out their labels.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import polars as pl

from worktrial.core.records import Usage
from worktrial.results.checks import checks_column
from worktrial.results.columns import SUBMISSIONS, TRIALS
from worktrial.results.conversations import conversation_of
from worktrial.results.origin import Detail
from worktrial.store.results import StoredTrial, TrialResult

_BATCH = 500
OWN_COLUMNS = {*TRIALS, *TrialResult.model_fields}
_FILLED_BY_LABELS = ("benchmark", "group", "human_minutes", "variant")
# What the table holds only in short, if at all. `exact` has them as JSON.
_EXACT = ("limits", "rewards", "checks")
PACKED = pl.Schema(
    {name: TRIALS.get(name, pl.String) for name in TrialResult.model_fields if name != "rewards"}
    | {"submissions": SUBMISSIONS, "exact": pl.String}
)


@dataclass(frozen=True)
class RunTrial:
    stored: StoredTrial

    @property
    def result(self) -> TrialResult:
        return self.stored.result

    def detail(self) -> Detail:
        folder = self.stored.run.trial(self.stored.record)
        if not (tries := folder.tries()):
            return Detail()
        last, task = tries[-1], self.stored.plan.tasks_by_key[self.stored.record.task_key]
        state = folder.state(task.grading_digest)
        usages = [call.usage for attempt in tries for call in attempt.calls()]
        usage = Usage(**{n: sum(getattr(u, n) for u in usages) for n in Usage.model_fields})
        return Detail(
            instruction=last.prompt.read_text(errors="replace") if last.prompt.exists() else None,
            checks=state.grade.checks if state.grade else (),
            usage=None if state.spend.known_output_tokens is None else usage,
            trajectory=last.trajectory(),
            folder=last.path,
            deliverables=last.submission.path if state.sealed else None,
            conversation=conversation_of(self.stored, last, state.grade),
        )


def packed(result: TrialResult) -> dict[str, Any]:
    row = result.model_dump()
    row["exact"] = json.dumps({name: row.pop(name) for name in _EXACT})
    row["labels"] = json.dumps(result.labels)
    row["checks"] = checks_column((check.name, check.score) for check in result.checks)
    row["limits"] = " ".join(f"{key}={value:.15g}" for key, value in result.limits.items())
    return row


def unpacked(row: Mapping[str, Any]) -> TrialResult:
    exact = json.loads(row["exact"])
    return TrialResult.model_validate({**row, **exact, "labels": json.loads(row["labels"])})


def rows_of(rows: Iterable[Mapping[str, Any]], schema: pl.Schema) -> pl.DataFrame:
    """A few at a time, as rows take far more memory before they are a frame."""
    waiting = iter(rows)
    batches = iter(lambda: list(islice(waiting, _BATCH)), [])
    frames = [pl.DataFrame(batch, schema=schema) for batch in batches]
    return pl.concat([pl.DataFrame(schema=schema), *frames], rechunk=True)


def frame_of(results: Iterable[TrialResult]) -> pl.DataFrame:
    return table_of(rows_of(map(packed, results), PACKED))


def table_of(rows: pl.DataFrame) -> pl.DataFrame:
    """Of packed rows. Each label of a task becomes a column."""
    if rows.is_empty():
        return pl.DataFrame(schema={**TRIALS, "submissions": SUBMISSIONS})
    distinct = rows["labels"].unique(maintain_order=True)
    each = [
        {
            column_of_label(name): value if name == "human_minutes" else str(value)
            for name, value in json.loads(text).items()
        }
        for text in distinct
    ]
    own = [name for name in PACKED if name not in ("labels", "exact", "variant", "submissions")]
    names = dict.fromkeys([*TRIALS, *each[0], *own, *(name for one in each for name in one)])
    others = {name: TRIALS.get(name, pl.String) for name in names if name not in own}
    labels = pl.DataFrame(each, schema=others, orient="row")
    labels = labels[rows["labels"].cast(pl.Enum(distinct)).to_physical()]
    return rows.select(*own, "submissions").hstack(labels)[[*names, "submissions"]]


def column_of_label(name: str) -> str:
    """A label such as `status` must neither hide worktrial's own column nor be hidden by it."""
    return f"task_{name}" if name in OWN_COLUMNS and name not in _FILLED_BY_LABELS else name
