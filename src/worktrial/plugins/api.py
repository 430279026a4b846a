"""Helpers for a plugin's Python functions: their arguments, their results, and waiting."""

from typing import TYPE_CHECKING

from worktrial.core.lazy import imported_on_use

if TYPE_CHECKING:
    from worktrial.api.arguments import (
        FilePath,
        Names,
        check_count,
        number_of,
        optional_path,
        optional_text,
        pairs_of,
        path_of,
        refuse_unknown,
        several,
        spelled_out,
    )
    from worktrial.api.options import Agents, Experiment, run_options
    from worktrial.api.questions import Tasks, task_sources
    from worktrial.api.result import Fields, Finding, Result, say_instead
    from worktrial.api.sources import (
        ReadingOptions,
        Sources,
        counted_trials,
        inform,
        on_disk,
        reading_of,
        run_folders,
        sources_of,
        warn,
    )
    from worktrial.api.tables import frame_of_records
    from worktrial.api.task import Made
    from worktrial.api.waiting import attend, wait
    from worktrial.cli.terminal import printed
else:
    __getattr__ = imported_on_use(__name__, __file__)
