"""Where remote machines come from: a pool of existing ones, or commands that make one a trial."""

from worktrial.sandbox.fleet.fleet import Fleet
from worktrial.sandbox.fleet.loan import Address, Loan, Unreachable
from worktrial.sandbox.fleet.settings import FleetSettings

__all__ = ["Address", "Fleet", "FleetSettings", "Loan", "Unreachable"]
