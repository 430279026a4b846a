"""What plugins are written against: harnesses, checks, task formats, providers, readers, analyses.

The names here are a promise, and docs/extending explains them. The modules below this one hold
the further helpers that worktrial's own plugins use. Anyone may use those, but they can change.
"""

from typing import TYPE_CHECKING

from worktrial.core.lazy import imported_on_use

if TYPE_CHECKING:
    from worktrial.apps.driver import ConversationDriver
    from worktrial.core.agent import AgentSettings, FindsReply, Harness, Job, ModelAccess, Traits
    from worktrial.core.app import (
        App,
        AppDied,
        FixedUser,
        RunningApp,
        SimulatedUser,
        States,
        Tool,
        ToolResult,
    )
    from worktrial.core.check import CheckClass, CheckSettings, FileCheckSettings
    from worktrial.core.conditions import Conditions
    from worktrial.core.conversation import Conversation
    from worktrial.core.driver import Driver, Step, TrialContext
    from worktrial.core.errors import Fault, InputError, SettingError
    from worktrial.core.marks import Location, Mark
    from worktrial.core.responder import (
        AgentCrashed,
        Reported,
        Respond,
        Responder,
        ResponderContext,
        TurnContext,
    )
    from worktrial.core.sandbox import (
        Command,
        Exit,
        FileError,
        Machine,
        MachineSpec,
        Platform,
        Provider,
        RunContext,
        Sandbox,
    )
    from worktrial.core.settings import Limits, Settings
    from worktrial.core.task import (
        Environment,
        Grading,
        Hidden,
        Solution,
        Submission,
        Task,
        Verdict,
        WeightedCheck,
    )
    from worktrial.core.tree import Tree, digest_of
    from worktrial.core.turn import Turn
    from worktrial.grading.outputs import BadOutput, output_file, read_output
    from worktrial.reports.analysis import Analysis, Option
    from worktrial.reports.charts import draw_dots, label, name_rows
    from worktrial.reports.document import Document, Table, Text
    from worktrial.reports.figures import format_interval, format_score, format_share
    from worktrial.reports.graded import Graded
    from worktrial.results.columns import Role
    from worktrial.results.logs.log import Log, LoggedTrial, NoEvidence, Reader
    from worktrial.results.origin import Detail, Origin
    from worktrial.results.reading import Reading
    from worktrial.results.sources import Loaded
    from worktrial.sandbox.bootstrap import PYTHON_ARGUMENTS, host_process
    from worktrial.stats.scores import interval_over_tasks
    from worktrial.tasks.driver import InputDriver
    from worktrial.tasks.format import FormatSettings, LoadOptions, TaskFormat
else:
    __getattr__ = imported_on_use(__name__, __file__)

__all__ = [
    "PYTHON_ARGUMENTS",
    "AgentCrashed",
    "AgentSettings",
    "Analysis",
    "App",
    "AppDied",
    "BadOutput",
    "CheckClass",
    "CheckSettings",
    "Command",
    "Conditions",
    "Conversation",
    "ConversationDriver",
    "Detail",
    "Document",
    "Driver",
    "Environment",
    "Exit",
    "Fault",
    "FileCheckSettings",
    "FileError",
    "FindsReply",
    "FixedUser",
    "FormatSettings",
    "Graded",
    "Grading",
    "Harness",
    "Hidden",
    "InputDriver",
    "InputError",
    "Job",
    "Limits",
    "LoadOptions",
    "Loaded",
    "Location",
    "Log",
    "LoggedTrial",
    "Machine",
    "MachineSpec",
    "Mark",
    "ModelAccess",
    "NoEvidence",
    "Option",
    "Origin",
    "Platform",
    "Provider",
    "Reader",
    "Reading",
    "Reported",
    "Respond",
    "Responder",
    "ResponderContext",
    "Role",
    "RunContext",
    "RunningApp",
    "Sandbox",
    "SettingError",
    "Settings",
    "SimulatedUser",
    "Solution",
    "States",
    "Step",
    "Submission",
    "Table",
    "Task",
    "TaskFormat",
    "Text",
    "Tool",
    "ToolResult",
    "Traits",
    "Tree",
    "TrialContext",
    "Turn",
    "TurnContext",
    "Verdict",
    "WeightedCheck",
    "digest_of",
    "draw_dots",
    "format_interval",
    "format_score",
    "format_share",
    "host_process",
    "interval_over_tasks",
    "label",
    "name_rows",
    "output_file",
    "read_output",
]
