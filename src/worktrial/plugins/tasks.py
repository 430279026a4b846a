"""Helpers for task formats and checks: finding tasks, their data, and grading."""

from typing import TYPE_CHECKING

from worktrial.core.lazy import imported_on_use

if TYPE_CHECKING:
    from worktrial.apps.server import CALL_TIMEOUT, START_TIMEOUT, alive, plain_json
    from worktrial.authoring.briefing import Searchable, given_files, rows_in
    from worktrial.authoring.made import MadeTask, MadeTasks, SkippedCase
    from worktrial.authoring.proposals import (
        Proposal,
        facts_in,
        for_columns,
        for_facts,
        key_of,
        proposals_for,
        tells_apart,
    )
    from worktrial.authoring.scaffold import (
        COPYING,
        adjusted,
        as_yaml,
        checks_in_yaml,
        instruction_for,
        new_canary,
        write_files,
    )
    from worktrial.authoring.soundness import CheckedTask, CheckOptions, check_tasks
    from worktrial.core.check import (
        NEVER_RAN,
        InsidePath,
        Margin,
        Offered,
        Shortcut,
        Words,
        file_in,
    )
    from worktrial.core.conversation import (
        CONVERSATION_FILE,
        MAX_CHANGES,
        STATE_FILE,
        Called,
        Said,
        StateComparison,
        changes_between,
    )
    from worktrial.core.driver import LeftOut, run_solution
    from worktrial.core.task import (
        ANSWER_FILE,
        NO_FILES,
        Draw,
        JudgeAccess,
        TaskContents,
        ToolServer,
        Transport,
        stage_input,
        stage_shared,
    )
    from worktrial.core.workspace import Workspace
    from worktrial.grading.conventions import labels as repeated_words
    from worktrial.grading.lines import first_difference, lines_of
    from worktrial.grading.outputs import output_limit, read_reference, tally, why_absent
    from worktrial.grading.phrases import lacking, plain
    from worktrial.grading.text import valid_pattern
    from worktrial.grading.worker import capped_call, capped_verdict
    from worktrial.sandbox.mcp import McpConnection, McpError
    from worktrial.tasks.data import Absent, fetch, is_url
    from worktrial.tasks.discover import (
        find_tasks,
        load_all,
        private_places,
        repeated_ids,
        resolve_source,
    )
    from worktrial.tasks.extending import read_task_file
    from worktrial.tasks.format import (
        REMOTE_REFERENCE,
        FoundTask,
        NoReference,
        NoTasks,
        Overrides,
        Search,
        Source,
        Translation,
    )
    from worktrial.tasks.locked import LOCK_FILE
    from worktrial.tasks.task_file import LABELS, MAX_LABEL
else:
    __getattr__ = imported_on_use(__name__, __file__)
