"""Sets each system against its baseline."""

from worktrial.reports.gate.options import GateOptions
from worktrial.reports.gate.report import GateReport
from worktrial.results.sources import Loaded


def gate_of(current: Loaded, baseline: Loaded, options: GateOptions) -> GateReport:
    """It writes nothing: see `write_gate_files`."""
    raise NotImplementedError
