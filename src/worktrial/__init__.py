"""worktrial tells a team which AI agent can do their work, how sure that is, and what it costs.

The names exported here, by `worktrial.plugins` and by `worktrial.testing` are the whole Python API.
Every other module is private.
"""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from worktrial.core.errors import InputError, SettingError
from worktrial.core.lazy import imported_on_use

if TYPE_CHECKING:
    from worktrial.core.agent import AgentSettings, Harness, Job, Traits
    from worktrial.core.sandbox import Command, Platform, Sandbox
    from worktrial.core.settings import Settings
    from worktrial.core.turn import Turn
    from worktrial.reports.api import analyze, compare, load, report
else:
    __getattr__ = imported_on_use(__name__, __file__)  # So that `--help` stays quick.

__all__ = [
    "AgentSettings",
    "Command",
    "Harness",
    "InputError",
    "Job",
    "Platform",
    "Sandbox",
    "SettingError",
    "Settings",
    "Traits",
    "Turn",
    "analyze",
    "compare",
    "load",
    "report",
    "run",
]


def run(
    experiment: str | os.PathLike[str] | None = None,
    *,
    tasks: Sequence[str | os.PathLike[str]] = (),
    agents: Sequence[str] = (),
    repeats: int | None = None,
    sandbox: str | None = None,
    out: str | os.PathLike[str] | None = None,
) -> list[dict[str, Any]]:
    """Run or resume an experiment as `worktrial run` does, and return its rows of `trials --json`.

    Raises `InputError`, with nothing started, for bad input. It runs its own event loop, so from
    a notebook or other async code call it through `asyncio.to_thread`.
    """
    import asyncio
    from pathlib import Path

    from worktrial.runner.experiment import RunOptions
    from worktrial.runner.progress import Progress
    from worktrial.runner.run import run_experiment

    options = RunOptions(
        experiment=None if experiment is None else Path(experiment),
        tasks=[os.fspath(path) for path in tasks],
        agents=agents,
        repeats=repeats,
        sandbox=sandbox,
        out=None if out is None else Path(out),
    )
    return [row.model_dump() for row in asyncio.run(run_experiment(options, Progress())).results]
