"""`gate`."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, Literal, TypedDict, Unpack, overload

from worktrial.api.arguments import (
    FilePath,
    check_count,
    number_of,
    optional_path,
    refuse_unknown,
    spelled_out,
)
from worktrial.api.result import Fields, Finding
from worktrial.api.sources import (
    ReadingOptions,
    Sources,
    inform,
    reading_of,
    sources_of,
    told,
    warn,
)
from worktrial.core.errors import InputError
from worktrial.reports.gate import (
    GateOptions,
    GateReport,
    check_gate_files,
    gate_document,
    gate_of,
    load_side,
    write_gate_files,
)
from worktrial.results.reading import Reading
from worktrial.results.sources import Loaded

_FILES = ("markdown", "junit", "save_baseline")


class GateKeys(TypedDict, total=False):
    """The flags that `gate` and `run` share."""

    margin: float | None
    require: Literal["not-worse"] | None
    cost_margin: float | None
    time_margin: float | None
    serious_margin: float | None
    markdown: FilePath | None
    junit: FilePath | None
    save_baseline: FilePath | None


class _Keys(GateKeys, ReadingOptions, total=False):
    pass


class Gate(Finding, Fields[GateReport]):
    """What `gate --json` prints. It is true only if it passed, so it can be asserted."""

    def __bool__(self) -> bool:
        return self.passed


@overload
def gate(sources: Sources, baseline: Sources, **options: Unpack[_Keys]) -> Gate: ...
@overload
def gate(sources: Sources, **options: Unpack[_Keys]) -> None: ...
@spelled_out
def gate(
    sources: Sources, baseline: Sources | None = None, **options: Unpack[_Keys]
) -> Gate | None:
    """Whether results are worse than a baseline. It raises nothing if so: see `passed`.

    With `save_baseline` and no `baseline`, it only writes that file.
    """
    refuse_unknown(options, _Keys.__annotations__)
    given: dict[str, Any] = dict(options)
    asked = take_gate_options(given)
    check_gate_files(asked)
    if baseline is None:
        if asked.save_baseline is None:
            raise InputError("give baseline=SOURCE, or save_baseline=FILE to make one.")
        asked.refuse_without_baseline()
    reading = reading_of(given)
    current = side_of(sources, reading)
    report = None if baseline is None else gate_of(current, side_of(baseline, reading), asked)
    if notice := write_gate_files(current, report, asked):
        (warn if report and not report.passed else inform)(notice)
    return None if report is None else Gate._of(report, gate_document)


def take_gate_options(keywords: dict[str, Any]) -> GateOptions:
    """They are taken out of `keywords`."""
    taken = {each.name: keywords.pop(each.name, None) for each in fields(GateOptions)}
    taken |= {name: optional_path(taken[name], name) for name in _FILES}
    taken |= {name: number_of(taken[name], name) for name in taken if name.endswith("margin")}
    check_count("max_repeats", taken["max_repeats"])
    given: Mapping[str, Any] = {name: value for name, value in taken.items() if value is not None}
    return GateOptions(**given)


def side_of(sources: Sources, reading: Reading | None = None) -> Loaded:
    return told(load_side(sources_of(sources), reading))
