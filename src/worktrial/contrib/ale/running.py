"""Recognises a grader that asks a running program for the agent's work.

It gets a fresh machine, where no such program holds any, and would give every agent 0.
"""

import re

_ASKS = re.compile(
    r"(?:localhost|127\.0\.0\.1)(?::\d+|/\d+|/)|//localhost"
    r"|(?<![a-z])(?:psql|redis-cli|mongosh|sqlcmd|mysql -|pgrep|pidof|tasklist|is-active)(?![a-z])"
)
_STARTS = re.compile(
    r"\b(?:nohup|setsid|Popen|start|Start-(?:Process|Service|Job)|serve_forever)\b"
    r"|docker run|\bup -d|\.sh\b"
    r"""|[^&>]&(?! *['"$])(?:\s|\)|$)"""  # Before a quoted path, it is PowerShell's call.
)


def asked_of_a_running_program(text: str) -> str | None:
    """What the grader's text addresses, unless it may have started that program itself."""
    asks = _ASKS.search(text)
    return asks[0].rstrip(" -/").lstrip("/") if asks and not _STARTS.search(text) else None


def why_refused(asked: str) -> str:
    return (
        f"evaluate() asks a running program for the agent's work (by {asked}). Only the task's "
        "folder reaches the grader's machine, so this task cannot be graded. Choose other tasks."
    )
