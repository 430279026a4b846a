"""Logged trials as rows of the results table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from worktrial.core.errors import InputError
from worktrial.core.records import PASS_MARK
from worktrial.core.text import shown
from worktrial.core.tree import digest_of
from worktrial.results.columns import SUBMISSIONS, TRIALS
from worktrial.results.logs.log import Log, LoggedTrial
from worktrial.results.origin import Origin

_MAX_AMOUNT = 1e15  # Their sums stay exact, and far from overflow.
_AMOUNTS = {name for name, kind in TRIALS.items() if kind.is_numeric()} - {"seed"}


def completed(log: Log) -> Log:
    """With what its rows leave out filled in, and nothing in them that a table cannot hold."""
    origin = log.origin
    origin = replace(origin, system=_plain(origin.system), benchmark=_plain(origin.benchmark))
    return replace(log, origin=origin, trials=[_completed(t, origin) for t in log.trials])


def _completed(trial: LoggedTrial, origin: Origin) -> LoggedTrial:
    row = {name: _plain(value) for name, value in trial.row.items() if value is not None}
    for name in _AMOUNTS & row.keys():
        if not 0 <= row[name] <= (most := 1 if name == "score" else _MAX_AMOUNT):
            raise InputError(
                f"{shown(origin.path)}, task '{row.get('task')}': {name} is {row[name]}, and not "
                f"from 0 to {most:g}. Mend that, or copy the log again as its tool wrote it."
            )
    score = row.get("score")
    unsaid = {
        "trial": digest_of(trial.identity)[:16],
        "system": origin.system,
        "benchmark": origin.benchmark,
        "task": None,
        "status": "graded" if score is not None else "fault" if "fault" in row else "pending",
    }
    passed = None if score is None else score > PASS_MARK
    return replace(trial, row=unsaid | row | {"score": score, "passed": passed})


def _plain(value: Any) -> Any:
    """JSON can hold half of a surrogate pair, and UTF-8 cannot."""
    if isinstance(value, str) and not value.isascii():
        return value.encode(errors="backslashreplace").decode()
    return value


def frame_of_rows(rows: Sequence[dict[str, Any]]) -> pl.DataFrame:
    names = dict.fromkeys(name for row in rows for name in row)
    kinds = {**TRIALS, "submissions": SUBMISSIONS}
    return pl.DataFrame(
        pl.Series(name, [row.get(name) for row in rows], kinds.get(name, pl.String), strict=False)
        for name in names
    )
