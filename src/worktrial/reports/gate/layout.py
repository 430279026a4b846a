"""The gate's finding as a document."""

from worktrial.reports.document import Document
from worktrial.reports.gate.report import GateReport


def gate_document(report: GateReport) -> Document:
    raise NotImplementedError
