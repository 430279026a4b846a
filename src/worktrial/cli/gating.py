"""Prints the gate's finding, and gives the exit status that goes with it."""

from collections.abc import Sequence
from pathlib import Path

from worktrial.cli.results import present
from worktrial.cli.sources import Sources
from worktrial.cli.statuses import OF_GATE
from worktrial.cli.terminal import print_json, say
from worktrial.core.errors import InputError
from worktrial.reports.charts import check_chart_path
from worktrial.reports.gate import (
    GateOptions,
    check_gate_files,
    gate_document,
    gate_of,
    load_side,
    write_gate_files,
)
from worktrial.reports.gate.files import NotSaved
from worktrial.results.reading import Reading
from worktrial.results.sources import Loaded


def read_side(paths: Sequence[Path], reading: Reading | None = None) -> Loaded:
    """How it was read goes to standard error."""
    loaded = load_side(paths, reading)
    for notice in loaded.notices:
        say(notice, "dim", stderr=True)
    return loaded


def gate_sources(
    sources: Sources,
    baseline: Sequence[Path],
    options: GateOptions,
    plot: Path | None,
    *,
    as_json: bool,
) -> int:
    check_gate_files(options)
    check_chart_path(plot)
    if not baseline:
        if plot or not options.save_baseline:
            raise InputError("give --baseline SOURCE, or --save-baseline FILE to make one.")
        options.refuse_without_baseline()
        saved = write_gate_files(read_side(sources.paths, sources.reading), None, options)
        say(saved or "", stderr=as_json)
        if as_json:
            print_json({"baseline": str(options.save_baseline)})
        return 0
    current = read_side(sources.paths, sources.reading)
    report = gate_of(current, read_side(baseline, sources.reading), options)
    status = OF_GATE[report.outcome]
    try:
        saved = write_gate_files(current, report, options)
    except NotSaved as refusal:
        saved, status = str(refusal), OF_GATE["incomplete"]
    present(report, gate_document(report), "json" if as_json else "table", plot)
    if saved:
        say(saved, "yellow" if status else "", stderr=True)
    return status
