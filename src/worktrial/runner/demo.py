"""`demo`: the bundled experiment."""

from pathlib import Path

from worktrial.core.places import BUNDLED
from worktrial.runner.experiment import RunOptions
from worktrial.runner.machine import why_no_sandbox
from worktrial.runner.progress import Progress
from worktrial.runner.run import Outcome, run_experiment


async def run_demo(out: Path | None, progress: Progress) -> Outcome:
    sandbox = "local"
    if why := await why_no_sandbox(sandbox):
        sandbox = "process"
        progress.on_notice(
            f"The local sandbox cannot run here: {why}\n"
            "The demo runs only worktrial's own scripts, so it goes on without isolation."
        )
    options = RunOptions(BUNDLED / "demo/experiment.yaml", sandbox=sandbox, out=out)
    return await run_experiment(options, progress)
