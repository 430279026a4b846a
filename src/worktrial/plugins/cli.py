"""Helpers for commands and flags: shared options, and printing."""

from typing import TYPE_CHECKING

from worktrial.core.lazy import imported_on_use

if TYPE_CHECKING:
    from worktrial.cli.commands.options import (
        AsJson,
        Concurrency,
        DocumentFormat,
        Plot,
        TaskData,
        chosen_format,
    )
    from worktrial.cli.commands.running import (
        Agents,
        DryRun,
        JudgeModel,
        SandboxName,
        checked_threshold,
    )
    from worktrial.cli.plan import print_who_and_where, warn
    from worktrial.cli.results import present
    from worktrial.cli.running import attend
    from worktrial.cli.sources import Sources, reads_sources
    from worktrial.cli.statuses import BELOW_THRESHOLD, MISSING
    from worktrial.cli.tasks import print_made
    from worktrial.cli.terminal import (
        console,
        print_document,
        print_json,
        print_result,
        print_table,
        say,
    )
    from worktrial.core.flag import Flag, Flags
else:
    __getattr__ = imported_on_use(__name__, __file__)
