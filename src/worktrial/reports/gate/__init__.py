"""The gate: whether a system got worse than its baseline, and the files that say so."""

from worktrial.reports.gate.files import check_gate_files, write_gate_files
from worktrial.reports.gate.layout import gate_document
from worktrial.reports.gate.options import GateOptions
from worktrial.reports.gate.report import GateReport
from worktrial.reports.gate.sides import load_side
from worktrial.reports.gate.verdicts import gate_of

__all__ = [
    "GateOptions",
    "GateReport",
    "check_gate_files",
    "gate_document",
    "gate_of",
    "load_side",
    "write_gate_files",
]
