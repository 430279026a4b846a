"""`init`, `doctor` and `clean`."""

from pathlib import Path

from worktrial.api.arguments import FilePath
from worktrial.api.result import Fields, Result, Rows
from worktrial.api.sources import Sources, inform, on_disk, warn
from worktrial.api.waiting import wait
from worktrial.authoring import starter
from worktrial.cli.commands.machine import print_findings
from worktrial.core.records import Record
from worktrial.runner import machine


class Started(Result, Fields[starter.Started]):
    """What `init --json` prints."""


class Diagnosis(Result, Fields[machine.Finding]):
    """A row of `doctor --json`."""


class _Cleaned(Record):
    removed: list[str]


class Cleaned(Result, Fields[_Cleaned]):
    """What `clean --json` prints."""


def init(folder: FilePath = ".", *, function: str | None = None, url: str | None = None) -> Started:
    """Write an experiment, example tasks and a CI file for your own agent."""
    return Started._of(starter.start_project(Path(folder), function, url))


def doctor() -> Rows[Diagnosis]:
    """Check that this machine can run trials, and say how to mend it."""
    return Rows(map(Diagnosis._of, wait(machine.examine)), print_findings)


def clean(runs: Sources | None = None, *, kept: bool = False, cache: bool = False) -> Cleaned:
    """Remove what killed runs left, and what these `runs` kept. Results are never touched."""
    folders = [] if runs is None else on_disk(runs, "clean")
    removed = wait(lambda: machine.clean(folders, inform, warn, cache=cache, kept=kept))
    return Cleaned._of(_Cleaned(removed=removed))
