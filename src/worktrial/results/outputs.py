"""Writes to a path that the user names, and never over a file that worktrial did not write.

Its own files are known by what they hold, so a script can write the same path on any machine.
"""

import contextlib
import re
import stat
from pathlib import Path

import polars as pl

from worktrial.core.errors import InputError
from worktrial.core.text import shown
from worktrial.results.baseline import is_baseline
from worktrial.store.files import write_whole

CHART_MAKER = "worktrial, with Matplotlib"
GATE_MARK = "<!-- worktrial gate -->"
_MAX_START = 4000
_COLUMNS = r"(\w+,)*task,(\w+,)*system,(\w+,)*repeat,(\w+,)*score,(passed|status)\b"
_MADE = r"Made on \S+ by worktrial [^\n]*"
# How each kind of file starts, and what it has later.
_KINDS = {
    "table": (_COLUMNS, ""),
    "report": (r"<!doctype html>.* · worktrial report</title>", ""),
    "card.html": (r"<!doctype html>.*<title>Evaluation Card: ", f"<footer>{_MADE}</footer>"),
    "card.md": ("# Evaluation Card: ", rf"\n{_MADE}\s*\Z"),
    "card.json": (r'\{\s*"format": "worktrial-card"', ""),
    "trajectory": (r'\{\s*"schema_version": "ATIF-', r'\n  "system": .*\n  "repeat": '),
    "chart": (rf"(<\?xml|.PNG).*?(<dc:title>|Software\x00){CHART_MAKER}", ""),
}


_GATE_KINDS = {
    "gate.md": GATE_MARK,
    "gate.xml": r'<\?xml[^>]*>\s*<testsuites name="worktrial gate"',
}


def check_output(path: Path, kind: str | None = None) -> None:
    """Call it before slow work too, so that a slip in the name costs nothing.

    A `kind` of the gate's replaces only its own, since any other may be what the gate reads.
    """
    if not path.exists():
        return
    if not path.is_file():
        raise foreign_file(path)
    if not path.stat().st_size:
        return
    found = _gates_kind(path)
    if not (found or _is_ours(path)):
        raise foreign_file(path)
    if found != kind:
        raise InputError(
            f"{shown(path)}: is {'a baseline' if found == 'baseline' else 'another kind of file'}, "
            "so it is not replaced. Give another path, or delete it first."
        )


def _gates_kind(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(_MAX_START).decode(errors="replace")
    kinds = (kind for kind, first in _GATE_KINDS.items() if re.match(first, start))
    return "baseline" if is_baseline(path) else next(kinds, None)


def foreign_file(path: Path) -> InputError:
    return InputError(
        f"{shown(path)}: exists, and worktrial did not write it, so it is not replaced. Give "
        "another path, or delete it first."
    )


def write_output(path: Path, content: bytes, kind: str | None = None) -> Path:
    check_output(path, kind)
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else None
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path.resolve() if path.is_symlink() else path, content)
    if mode is not None:  # A report that was made private stays so.
        path.chmod(mode)
    return path


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(_MAX_START).decode(errors="replace")
        if start.startswith("PAR1"):
            file.seek(0)
            with contextlib.suppress(pl.exceptions.PolarsError):
                start = ",".join(pl.read_parquet_schema(file))
    return any(
        re.match(first, start, re.S) and (not later or re.search(later.encode(), path.read_bytes()))
        for first, later in _KINDS.values()
    )
