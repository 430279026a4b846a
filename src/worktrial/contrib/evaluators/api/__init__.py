"""`worktrial.evaluator`: rank a new system with few tasks.

Each `evaluator` command is a function here. `open` lets a runner of your own drive an evaluator.
"""

from worktrial.contrib.evaluators.api.driving import Session, Task, open
from worktrial.contrib.evaluators.api.making import assess, audit, backtest, build
from worktrial.contrib.evaluators.api.results import Assessment, Audit, Backtest, Built, Scores
from worktrial.contrib.evaluators.api.running import research, run

__all__ = [
    "Assessment",
    "Audit",
    "Backtest",
    "Built",
    "Scores",
    "Session",
    "Task",
    "assess",
    "audit",
    "backtest",
    "build",
    "open",
    "research",
    "run",
]


def __dir__() -> list[str]:
    return __all__
