"""`export`, `verify`, `diff` and `reproduce`."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from worktrial.api.arguments import (
    FilePath,
    check_count,
    optional_path,
    optional_text,
    path_of,
    spelled_out,
)
from worktrial.api.questions import Tasks, task_sources
from worktrial.api.result import Fields, Result
from worktrial.api.rows import Trials
from worktrial.api.sources import (
    ReadingOptions,
    Sources,
    inform,
    on_disk,
    one_on_disk,
    paths_in,
    read,
    reading_of,
    sources_of,
    warn,
)
from worktrial.api.waiting import attend, wait
from worktrial.cli.reproducing import print_reproduction
from worktrial.cli.sharing import print_diff, print_exported, print_verification
from worktrial.core.text import shown
from worktrial.reports import diff as diffing
from worktrial.reports import export as exporting
from worktrial.reports import verify as verifying
from worktrial.results.about import read_about
from worktrial.results.publishing import Publication
from worktrial.results.sources import Loaded
from worktrial.runner import rerunning
from worktrial.runner.reproduce import Rerun


class Exported(Result, Fields[exporting.Exported]):
    """What `export --json` prints."""


class Verification(Result, Fields[verifying.Verification]):
    """What `verify --json` prints. It is true only if it is `ok`, so it can be asserted."""

    def __bool__(self) -> bool:
        return self.ok


class Diff(Result, Fields[diffing.Diff]):
    """What `diff --json` prints."""


class Reproduction(Result, Fields[rerunning.Reproduction]):
    """What `reproduce --json` prints."""


@spelled_out
def export(
    sources: Sources,
    *,
    to: str,
    out: FilePath,
    about: FilePath | Mapping[str, Any] | None = None,
    references: bool = False,
    keep_keys: bool = False,
    **reading: Unpack[ReadingOptions],
) -> Exported:
    """Write `to` a card, eee, atif, csv or parquet. `about` is a file, or its keys as a dict."""
    given, place = sources_of(sources), path_of(out, "out")
    exporting.check_export(to, place, paths_in(given))
    told = read_about(about if isinstance(about, Mapping) else optional_path(about, "about"))
    loaded = read(given, reading_of(reading))
    publication = Publication(loaded, references=references, keys=keep_keys)
    exported = exporting.export(publication, to, place, told)
    for notice in exported.notices:
        warn(notice)
    return Exported._of(exported, partial(_print_exported, out=place, to=to))


def _print_exported(exported: exporting.Exported, out: Path, to: str) -> None:
    print_exported(exported.model_copy(update={"notices": []}), out, to, quietly=False)


def verify(paths: Sources) -> Verification:
    """Check the digests of runs, EEE exports or cards, and their headlines against their rows."""
    return Verification._of(verifying.verify(on_disk(paths, "verify")), print_verification)


@spelled_out
def diff(
    a: Sources,
    b: Sources | None = None,
    *,
    systems: tuple[str, str] | None = None,
    **reading: Unpack[ReadingOptions],
) -> Diff:
    """How the protocols of two runs, logs or cards differ, or of two `systems` in one."""
    how = reading_of(reading)

    def side(given: Sources) -> Path | Loaded:
        is_path = isinstance(given, str | os.PathLike)
        return path_of(given, "sources") if is_path else read(sources_of(given), how)

    one = side(a)
    other = one if b is None else side(b)
    found = diffing.diff_of(one, other, systems, lambda path: read([path], how))
    first = shown(one) if isinstance(one, Path) else "A"
    second = first if other is one else shown(other) if isinstance(other, Path) else "B"
    return Diff._of(found, partial(print_diff, a=first, b=second))


def reproduce(
    source: FilePath | Trials,
    *,
    out: FilePath | None = None,
    project: FilePath | None = None,
    tasks: Tasks | None = None,
    task_data: FilePath | None = None,
    sandbox: str | None = None,
    concurrency: int | None = None,
    trust: bool = False,
    dry_run: bool = False,
    progress: bool | None = None,
) -> Reproduction:
    """Run a run or its card again, and say what differs and whether it agrees."""
    check_count("concurrency", concurrency)
    rerun = Rerun(
        one_on_disk(source, "reproduce"),
        optional_path(out, "out"),
        optional_path(project, "project"),
        task_sources(tasks),
        optional_text(task_data, "task_data"),
        sandbox,
        concurrency,
        trust,
    )
    again = rerunning.Rerunning.of(rerun)
    found = wait(lambda: again.preview(inform)) if dry_run else attend(again.run, progress)
    if found.halted:
        warn(f"Stopped early: {found.halted}")
    return Reproduction._of(found, print_reproduction)
