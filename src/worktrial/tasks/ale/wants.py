"""Notices what a grader asked of its sandbox and did not find.

ALE's graders return a plain 0 then, which would pass for the agent's.
"""

import re

from worktrial.core.units import MB

_NO_PROGRAM = re.compile(r"^/dev/fd/9: line \d+: ([\w.+-]+): command not found$", re.MULTILINE)
_NO_MODULE = re.compile(r"^ModuleNotFoundError: No module named '(\w+)'$", re.MULTILINE)
_MOST_SCRIPTS = 8 * MB


class Wants:
    def __init__(self, absent_reference: str = "") -> None:
        self._absent_reference = _plain(absent_reference)
        self._scripts = ""
        self.reference = False
        self.software: str | None = None

    def note_text(self, text: str) -> None:
        """A path, a command, or a file that the grader wrote."""
        self._scripts = f"{self._scripts}\n{text}"[-_MOST_SCRIPTS:]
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


def _plain(text: str) -> str:
    return re.sub(r"[\\/]+", "/", text).casefold()
