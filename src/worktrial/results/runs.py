"""A run's trials as rows of the results table, and what lies behind each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import polars as pl

from worktrial.core.records import Usage
from worktrial.results.columns import SUBMISSIONS, TRIALS
from worktrial.results.origin import Detail
from worktrial.store.results import StoredTrial, TrialResult

_BATCH = 500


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
            usage=usage if state.spend.is_metered else None,
            trajectory=last.trajectory(),
            folder=last.path,
            deliverables=last.submission.path if state.sealed else None,
        )


def frame_of(results: Iterable[TrialResult]) -> pl.DataFrame:
    """Each label of a task becomes a column. Rows take far more memory before they are a frame."""
    waiting = iter(results)
    batches = iter(lambda: list(islice(waiting, _BATCH)), [])
    frame = pl.concat(map(_frame_of_batch, chain([[]], batches)), how="diagonal", rechunk=True)
    return frame.select(pl.exclude("submissions"), "submissions")


def _frame_of_batch(results: Sequence[TrialResult]) -> pl.DataFrame:
    rows = []
    for result in results:
        row = result.model_dump(exclude={"rewards"})
        row["limits"] = " ".join(f"{key}={value:.15g}" for key, value in result.limits.items())
        labels = {
            name: value if name == "human_minutes" else str(value)
            for name, value in row.pop("labels").items()
        }
        rows.append(labels | row | {"variant": labels.get("variant")})
    others = {name: pl.String for row in rows for name in row if name not in TRIALS}
    return pl.DataFrame(rows, schema={**TRIALS, **others, "submissions": SUBMISSIONS})
