"""Notices what a grader asked of its sandbox and did not find.

ALE's graders return a plain 0 then, which would pass for the agent's.
"""

import re
from collections.abc import Sequence

from worktrial.plugins.text import MB

_NO_PROGRAM = re.compile(r"^/dev/fd/9: line \d+: ([\w.+-]+): command not found$", re.MULTILINE)
_NO_MODULE = re.compile(r"^ModuleNotFoundError: No module named '(\w+)'$", re.MULTILINE)
# How a grader calls each installer, and what that prints when it cannot reach its packages.
_INSTALLERS = {
    "pip": (r"\bpip3?\W+install\b", r"Retrying \(Retry\(total=0.*connection broken"),
    "uv": (r"\buvx?\W+(run|sync|pip|--)", r"(?m)^\W*(error: )?Failed to (fetch|download)"),
    "npm": (r"\bnpm\W+(install|ci)\b", r"npm (ERR!|error) (code EAI_AGAIN|network)"),
    "apt": (r"\bapt(-get)?\W+(install|update)\b", r"Temporary failure resolving"),
    "curl": (r"\bcurl\b[^\n]*https://", r"curl: \(6\) Could not resolve host"),
}
_MAX_SCRIPTS = 8 * MB
_ASKS = re.compile(
    r"(?:localhost|127\.0\.0\.1)(?::\d+|/\d+|/)|//localhost"
    r"|(?<![a-z])(?:psql|redis-cli|mongosh|sqlcmd|mysql -|pgrep|pidof|tasklist|is-active)(?![a-z])"
)
_STARTS = re.compile(
    r"\b(?:nohup|setsid|Popen|start|Start-(?:Process|Service|Job)|serve_forever)\b"
    r"|docker run|\bup -d|\.sh\b"
    r"""|[^&>]&(?! *['"$])(?:\s|\)|$)"""  # Before a quoted path, it is PowerShell's call.
)


class UnmetNeeds:
    def __init__(self, absent_reference: str = "", outside: Sequence[str] = ()) -> None:
        """`outside` are places of the agent's work that were not sealed."""
        self._absent_reference = _plain(absent_reference)
        self._outside = outside
        self._scripts = self._commands = ""
        self._has_written = False
        self.reference = False
        self.software: str | None = None
        self.network: str | None = None  # For this installer.
        self.place_outside: str | None = None
        self.may_have_read_input = False

    @property
    def running_program(self) -> str | None:
        asked = asked_of_a_running_program(self._commands)
        return asked if asked and asked_of_a_running_program(self._scripts) else None

    def note_request(self, operation: str, subject: str) -> None:
        self.note_text(subject)
        self.may_have_read_input |= operation == "run" or "/input" in _plain(subject)
        if operation == "run":
            self._commands = f"{self._commands}\n{subject}"[-_MAX_SCRIPTS:]
        self._has_written |= operation == "write"
        if not self._has_written:  # A script of its own may build the place anew.
            named = (place for place in self._outside if _plain(place) in _plain(subject))
            self.place_outside = next(named, self.place_outside)

    def note_text(self, text: str) -> None:
        """A path, a command, or a file that the grader wrote."""
        self._scripts = f"{self._scripts}\n{text}"[-_MAX_SCRIPTS:]
        if self._absent_reference and self._absent_reference in _plain(text):
            self.reference = True

    def note_failure(self, command: str, output: str) -> None:
        """Only what the grader's own text calls for counts. It may have run the agent's code."""
        for name in _NO_PROGRAM.findall(output):
            if re.search(rf"(^|[;&|(])\s*{re.escape(name)}(\s|$)", command, re.MULTILINE):
                self.software = f"the program {name}"
        for name in _NO_MODULE.findall(output):
            if re.search(rf"^\s*(import|from) {name}\b", self._scripts, re.MULTILINE):
                self.software = f"the Python module {name}"
        for name, (call, complaint) in _INSTALLERS.items():
            if re.search(complaint, output) and re.search(call, self._scripts):
                self.network = name


def _plain(text: str) -> str:
    return re.sub(r"[\\/]+", "/", text).casefold()


def asked_of_a_running_program(text: str) -> str | None:
    """What the grader's text addresses, unless it may have started that program itself.

    It gets a fresh machine, where no such program holds any work, and would give every agent 0.
    """
    asks = _ASKS.search(text)
    return asks[0].rstrip(" -/").lstrip("/") if asks and not _STARTS.search(text) else None


def why_refused(asked: str) -> str:
    return (
        f"evaluate() asks a running program for the agent's work (by {asked}). Only the task's "
        "folder reaches the grader's machine, so this task cannot be graded. Choose other tasks."
    )
