"""`load`, `report`, `compare`, `trials` and `show`."""

from collections.abc import Iterator, Mapping
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from worktrial.api.arguments import FilePath, name_of, optional_path, pairs_of, spelled_out
from worktrial.api.result import Fields, Finding, Result
from worktrial.api.rows import Trial, Trials, rows_of
from worktrial.api.sources import ReadingOptions, Sources, paths_in, read, reading_of, sources_of
from worktrial.cli.account import print_account, print_logged_account
from worktrial.cli.commands.viewing import html_report, write_html
from worktrial.cli.terminal import printed
from worktrial.core.errors import InputError
from worktrial.core.places import is_run_folder
from worktrial.reports import comparison
from worktrial.reports.account import (
    Account,
    account_among,
    account_of,
    logged_account_at,
    logged_account_of,
)
from worktrial.reports.formats import flat_standings
from worktrial.reports.layout import comparison_document, leaderboard_document
from worktrial.reports.leaderboard import Leaderboard, report_from
from worktrial.store.results import StoredTrial


class Report(Finding, Fields[Leaderboard]):
    """What `report --json` prints."""

    def _frame(self, table: str | None) -> pl.DataFrame:
        if table not in (None, "systems", "groups"):
            return super()._frame(table)
        whole = self._record.model_copy(update={"by": None})
        return flat_standings(whole if table == "systems" else self._record)


class Comparison(Finding, Fields[comparison.Comparison]):
    """What `compare --json` prints. Each difference is A's score less B's."""


class Analyzed(Finding):
    """What `analyze NAME --json` prints. Its keys are the analysis's own."""


class Transcript(Result, Fields[Account]):
    """What `show --json` prints. A trial from a log or a table has fewer keys."""

    def _frame(self, table: str | None) -> pl.DataFrame:
        """The agent's steps."""
        from worktrial.api.tables import frame_of_records
        from worktrial.core.trajectory import Step

        if table is not None:
            return super()._frame(table)
        return frame_of_records(self.trajectory.steps if self.trajectory else [], Step)


@spelled_out
def load(sources: Sources, **reading: Unpack[ReadingOptions]) -> pl.DataFrame:
    """Run folders, logs, tables or data frames as one Polars frame of trials, or of votes.

    The options are the flags of the same names. How the sources were read is logged as warnings
    to the logger `worktrial`. Raises `InputError` for what cannot be read without guessing.
    """
    return read(sources_of(sources), reading_of(reading)).frame


@spelled_out
def report(
    sources: Sources,
    *,
    by: str | None = None,
    cluster: str | None = None,
    released: str | date | Mapping[str, str | date] | None = None,
    html: FilePath | None = None,
    title: str | None = None,
    about: FilePath | Mapping[str, Any] | None = None,
    references: bool = False,
    keep_keys: bool = False,
    **reading: Unpack[ReadingOptions],
) -> Report:
    """The leaderboard: scores, intervals, missing trials, cost. `html` is a page to write too.

    `released` is a model's release date, or one for each system, by which dated tasks are split.
    `title` and `about` are the page's. `about` is a file, or its keys as a dict, as for `export`.
    """
    told = about if isinstance(about, Mapping) else optional_path(about, "about")
    path = optional_path(html, "html")
    page = html_report(path, references, keep_keys, name_of(title, "title"), told)
    given = sources_of(sources)
    loaded = read(given, reading_of(reading))
    board = report_from(loaded, name_of(by, "by"), name_of(cluster, "cluster"), pairs_of(released))
    if page:
        loaded.some_trials()
        paths = paths_in(given) or [Path("results")]  # The page is named after the first.
        printed(lambda: write_html(page, paths, loaded, board))
    return Report._of(board, leaderboard_document)


@spelled_out
def compare(
    sources: Sources,
    a: str,
    b: str,
    *,
    by: str | None = None,
    cluster: str | None = None,
    **reading: Unpack[ReadingOptions],
) -> Comparison:
    """Which of two systems is better, task by task."""
    frame = read(sources_of(sources), reading_of(reading)).some_trials()
    found = comparison.comparison_of(
        frame, str(a), str(b), name_of(cluster, "cluster"), name_of(by, "by")
    )
    return Comparison._of(found, comparison_document)


@spelled_out
def trials(sources: Sources, **reading: Unpack[ReadingOptions]) -> Trials:
    """One row a trial. For very many, `load` gives a data frame in far less memory."""
    return Trials(rows_of(read(sources_of(sources), reading_of(reading))))


@spelled_out
def show(
    sources: Sources | Trial,
    trial: str | None = None,
    *,
    full: bool = False,
    **reading: Unpack[ReadingOptions],
) -> Transcript:
    """What happened in a trial, and why it got its score.

    Give a row of a run, or sources and the start of a trial's id or TASK[/SYSTEM[/REPEAT]].
    """
    given = sources_of([sources] if isinstance(sources, Trial) else sources)
    how, held = reading_of(reading), [each for each in given if isinstance(each, StoredTrial)]
    if trial is None:
        if len(held) != 1:
            raise InputError("show: say which trial, or give one row of a run.")
        trial = held[0].result.trial
    if held and len(held) == len(given):
        account = account_among(held, trial)
    elif len(given) == 1 and isinstance(given[0], Path) and is_run_folder(given[0]):
        account = account_of(given[0], trial)
    else:
        logged = logged_account_of(read(given, how), trial)
        return Transcript._of(logged, partial(print_logged_account, full=full))
    return Transcript._of(account, partial(print_account, full=full))


@spelled_out
def transcripts(sources: Sources, **reading: Unpack[ReadingOptions]) -> Iterator[Transcript]:
    """What `show` gives, for every trial. Each is read when its turn comes."""
    loaded = read(sources_of(sources), reading_of(reading))
    for number in range(loaded.some_trials().height):
        if number < len(loaded.from_runs):
            stored = loaded.from_runs[number].stored
            account = account_among([stored], stored.result.trial)
            yield Transcript._of(account, partial(print_account, full=False))
        else:
            logged = logged_account_at(loaded, number)
            yield Transcript._of(logged, partial(print_logged_account, full=False))
