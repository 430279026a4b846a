"""What the functions of `worktrial.evaluator` return."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from worktrial.contrib.evaluators import assess, backtest, commands, replay, session
from worktrial.contrib.evaluators.documents import scores_document
from worktrial.contrib.evaluators.research import episodes, plans
from worktrial.plugins.api import Fields, Finding, Result, frame_of_records, warn


class Built(Result, Fields[commands.Built]):
    """What `evaluator build --json` prints. It stands for the evaluator's folder."""

    def __fspath__(self) -> str:
        return self.path


class Audit(Result, Fields[commands.Audited]):
    """What `evaluator audit --json` prints. It is true only if it is `ok`."""

    def __bool__(self) -> bool:
        return self.ok


class Scores(Finding, Fields[replay.Scores]):
    """What `evaluator run --json` prints."""

    if TYPE_CHECKING:

        @property
        def failures(self) -> list[str]:
            """Why the command would not exit with status 0."""

        @property
        def folder(self) -> Path | None:
            """The run folder of live agents."""

    @property
    def passed(self) -> bool:
        """No live trial is missing, and every system met `fail_under`, if that was given."""
        return not self.failures


def scores_result(
    scores: replay.Scores, failures: Sequence[str] = (), folder: Path | None = None
) -> Scores:
    found = Scores._of(scores, scores_document)
    vars(found).update(failures=list(failures), folder=folder)
    for failure in failures:
        warn(failure)
    return found


class Estimate(Finding, Fields[session.SystemScore]):
    """One system's row of `evaluator run --json`."""

    def _frame(self, table: str | None) -> pl.DataFrame:
        return frame_of_records([self._record]) if table is None else super()._frame(table)


class Assessment(Finding, Fields[assess.Assessment]):
    """What `evaluator assess --json` prints."""


class Backtest(Finding, Fields[backtest.Backtest]):
    """What `evaluator backtest --json` prints."""

    def _frame(self, table: str | None) -> pl.DataFrame:
        """One row for each method and budget of each split."""
        if table is not None:
            return super()._frame(table)
        return frame_of_records(
            [{"split": each.split, **dict(point)} for each in self.splits for point in each.points]
        )


class Study(Result, Fields[episodes.StudyResult]):
    """What `evaluator research --json` prints."""


class PanelPlan(Result, Fields[plans.PanelPlan]):
    """What `evaluator run --dry-run --json` prints."""


class StudyPlan(Result, Fields[plans.StudyPlan]):
    """What `evaluator research --dry-run --json` prints."""
