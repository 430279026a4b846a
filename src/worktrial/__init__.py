"""worktrial tells a team which AI agent can do their work, how sure that is, and what it costs.

Each command is a function of the same name: `run`, `gate`, `report`, `task.check`,
`evaluator.build` and so on. docs/reference/python.md lists them.

The names exported here, by `worktrial.plugins` and by `worktrial.testing` are the whole Python API.
Every other module is private. PYTEST_DONT_REWRITE, or pytest warns whoever imports this before it.
"""

from typing import TYPE_CHECKING, Any

from worktrial.core.errors import InputError, SettingError
from worktrial.core.lazy import imported_on_use

# No package of worktrial may have one of these names, as importing it would take the name's place.
__all__ = [
    "AgentSettings",
    "Analyzed",
    "Command",
    "Comparison",
    "Gate",
    "Harness",
    "InputError",
    "Job",
    "Platform",
    "Report",
    "Run",
    "Sandbox",
    "SettingError",
    "Settings",
    "Traits",
    "Transcript",
    "Trial",
    "Trials",
    "Turn",
    "analyze",
    "arun",
    "clean",
    "compare",
    "demo",
    "diff",
    "doctor",
    "export",
    "gate",
    "init",
    "label",
    "load",
    "regrade",
    "report",
    "reproduce",
    "run",
    "show",
    "task",
    "transcripts",
    "trials",
    "verify",
    "view",
    "vote",
]

if TYPE_CHECKING:
    from worktrial.api import task
    from worktrial.api.analyses import analyze
    from worktrial.api.gating import Gate, gate
    from worktrial.api.machine import clean, doctor, init
    from worktrial.api.reading import (
        Analyzed,
        Comparison,
        Report,
        Transcript,
        compare,
        load,
        report,
        show,
        transcripts,
        trials,
    )
    from worktrial.api.rows import Trial, Trials
    from worktrial.api.running import Run, arun, demo, regrade, run, vote
    from worktrial.api.sharing import diff, export, reproduce, verify
    from worktrial.api.viewing import label, view

    # Only for editors. A running program finds it through its entry point.
    from worktrial.contrib.evaluators import api as evaluator
    from worktrial.core.agent import AgentSettings, Harness, Job, Traits
    from worktrial.core.sandbox import Command, Platform, Sandbox
    from worktrial.core.settings import Settings
    from worktrial.core.turn import Turn

    __all__ += ["evaluator"]
else:
    _own = imported_on_use(__name__, __file__)  # So that `--help` stays quick.

    def __getattr__(name: str) -> Any:
        if name in __all__:
            return _own(name)
        if not name.startswith("_"):
            from worktrial.core import registry

            if name in registry.installed("module"):
                return registry.load("module", name)
        raise AttributeError(f"module 'worktrial' has no attribute {name!r}")

    def __dir__() -> list[str]:
        from worktrial.core import registry

        dunders = (name for name in globals() if name.startswith("__"))
        modules = (name for name in registry.installed("module") if "." not in name)
        return [*__all__, *modules, *dunders]
