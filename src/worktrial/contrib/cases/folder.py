"""The folder of tasks, and what it remembers from one import to the next."""

import contextlib
import json
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

from worktrial.contrib.cases.case import Case
from worktrial.plugins import InputError, digest_of
from worktrial.plugins.files import read_text
from worktrial.plugins.host import append_lines
from worktrial.plugins.records import write_whole
from worktrial.plugins.tasks import read_task_file
from worktrial.plugins.text import MB, shown

LEDGER = "imported.jsonl"
SPLITS = ("tuning", "held_out")
_Name = Annotated[str, Field(pattern=r"^[^./\\\x00][^/\\\x00]*$")]


class Remembered(BaseModel):
    """The ledger's first line: the options that hold for every later import."""

    version: Literal[1] = 1
    hold_out: float | None = None
    replace_personal: bool = False


class Entry(BaseModel):
    """Each further line: a case that has become a task, whether or not that is still there."""

    task: str
    folder: _Name
    case: str  # Its `case_key`.
    digests: list[str]  # Of its instruction with its input, and of its input with its deliverable.
    kind: str = ""
    checks: _Name | None = None  # The file of its kind's checks.
    labels: list[str] = []  # Those that were written. If one is gone, the user removed it.
    is_replaced: bool = False
    is_checked: bool = True  # Not between its rewriting and its next `task check`.


class Ledger:
    def __init__(self, out: Path) -> None:
        self._path = path = out / LEDGER
        self.options = Remembered()
        self.cases: dict[str, Entry] = {}
        lines = read_text(path, 64 * MB).split("\n") if path.exists() else []
        for number, line in enumerate(lines, 1):
            try:
                if number == 1:
                    self.options = Remembered.model_validate_json(line)
                elif line.strip():
                    entry = Entry.model_validate_json(line)
                    self.cases[entry.case] = entry
            except ValidationError:
                mend = "Delete that line." if number > 1 else "Restore it, or upgrade worktrial."
                raise InputError(f"{shown(path)}:{number}: cannot be read. {mend}") from None

    def add(self, entry: Entry) -> None:
        self.cases[entry.case] = entry
        append_lines(self._path, entry.model_dump_json().encode() + b"\n")

    def save(self) -> None:
        lines = (one.model_dump_json() + "\n" for one in (self.options, *self.cases.values()))
        write_whole(self._path, "".join(lines).encode())


def case_key(case: Case) -> str:
    """An id may be a person's name."""
    return digest_of(["case", case.id])[:16]


def split_of(case: Case, share: float) -> str:
    """By the id alone, so that no other case can change it."""
    return SPLITS[int(digest_of(["split", case.id])[:8], 16) < share * 16**8]


def add_labels(task: Path, labels: dict[str, str], minutes: float | None) -> None:
    """As lines of text, which keeps the user's comments. What it has already stays."""
    data = read_task_file(task).data
    old = text = read_text(path := task / "task.yaml", MB).rstrip("\n") + "\n"
    has = (data.get("labels") or {}) if isinstance(data, dict) else {}
    for name in sorted(labels.keys() - {*has} - {*data}):
        pair = json.dumps({name: labels[name]}, ensure_ascii=False)[1:-1]
        if inline := re.search(r"(?m)^labels: *\{", text):
            text = f"{text[: inline.end()]}{pair}, {text[inline.end() :]}"
        elif block := re.search(r"(?m)^labels:.*\n(?=(?:\s*#.*\n|\s*\n)*( *))", text):
            text = f"{text[: block.end()]}{block[1] or '  '}{pair}\n{text[block.end() :]}"
        else:
            text += f"labels:\n  {pair}\n"
    if minutes and "human_minutes" not in data:
        text += f"human_minutes: {minutes:g}\n"
    if text != old:
        write_whole(path, text.encode())
        try:
            read_task_file(task)
        except InputError:
            write_whole(path, old.encode())
            raise InputError(f"{shown(path)}: add the labels {labels} yourself.") from None


def write_lists(out: Path, ledger: Ledger) -> dict[str, int]:
    """A list of each side's tasks, for `run --tasks`. Returns their lengths."""
    sides: dict[str, list[str]] = {split: [] for split in SPLITS}
    for folder in sorted(entry.folder for entry in ledger.cases.values()):
        with contextlib.suppress(InputError, LookupError, TypeError):
            sides[read_task_file(out / folder).data["labels"]["split"]].append(folder)
    if not any(sides.values()):
        return {}
    for split, folders in sides.items():
        write_whole(out / f"{split}.txt", "".join(f"{name}\n" for name in folders).encode())
    return {split: len(folders) for split, folders in sides.items()}
