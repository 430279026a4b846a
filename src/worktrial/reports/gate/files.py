"""The files that the gate writes."""

from worktrial.reports.gate.options import GateOptions
from worktrial.reports.gate.report import GateReport
from worktrial.results.sources import Loaded


def check_gate_files(options: GateOptions) -> None:
    """Call it before slow work, so that a slip in a name costs nothing."""
    raise NotImplementedError


def write_gate_files(
    current: Loaded, report: GateReport | None, options: GateOptions
) -> str | None:
    """Writes the Markdown, JUnit XML and baseline that are asked for.

    Returns what to tell the user of the baseline. Raises `InputError` if trials are missing from it.
    """
    raise NotImplementedError
