"""`run --baseline`: run an experiment, gate it, and if asked add repeats until that is settled."""

from dataclasses import dataclass

from worktrial.reports.gate import GateOptions, GateReport
from worktrial.results.sources import Loaded
from worktrial.runner.experiment import RunOptions
from worktrial.runner.progress import Progress
from worktrial.runner.run import Outcome


@dataclass(frozen=True)
class Gated:
    outcome: Outcome
    report: GateReport | None  # None without a baseline.


async def run_gated(
    options: RunOptions, progress: Progress, baseline: Loaded | None, gate: GateOptions
) -> Gated:
    """It also writes the files that `gate` names. With no baseline, it can only save one."""
    raise NotImplementedError
