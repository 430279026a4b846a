"""mined.jsonl: what became of each commit, so that `task mine` can resume."""

import contextlib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from worktrial.plugins import InputError
from worktrial.plugins.host import append_lines
from worktrial.plugins.text import shown

FILE = "mined.jsonl"


class Mined(BaseModel):
    version: Literal[1] = 1
    commit: str
    commands: str  # A digest. With others, a commit that was skipped is tried again.
    task: str | None = None
    doubts: tuple[str, ...] = ()
    reason: str = ""  # Why it makes no task.


def read_ledger(out: Path) -> dict[str, Mined]:
    found = {}
    with contextlib.suppress(FileNotFoundError):
        for line in (out / FILE).read_bytes().splitlines():
            try:
                entry = Mined.model_validate_json(line)
            except ValidationError as error:
                if any(problem["loc"] == ("version",) for problem in error.errors()):
                    message = "was written by a newer worktrial. Upgrade this one."
                    raise InputError(f"{shown(out / FILE)}: {message}") from None
                continue  # A crash tore it.
            found[entry.commit] = entry
    return found


def note(out: Path, entry: Mined) -> None:
    append_lines(out / FILE, entry.model_dump_json().encode() + b"\n")
