"""Writing to the terminal. Much of what is shown came from agents, so all of it stays text."""

import json
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from worktrial.core.text import printable

_WIDTH_OF_A_FILE = 400  # Nothing is wrapped or cut for the sake of a window that is not there.


def console(*, stderr: bool = False) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _WIDTH_OF_A_FILE
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def text(content: object, style: str = "") -> Text:
    return Text(printable(str(content)), style)


def say(content: str, style: str = "", *, stderr: bool = False) -> None:
    # The terminal does the wrapping, so that a command or a path can be copied whole.
    console(stderr=stderr).print(text(content, style), soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A column whose name starts with > is set to the right, and one with = is never wrapped."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in columns:
        table.add_column(
            name.lstrip(">="),
            justify="right" if name.startswith(">") else "left",
            no_wrap=name.startswith((">", "=")),
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in row))
    console().print(table)


def score_text(score: float | None) -> Text:
    if score is None:
        return text("-", "yellow")
    # A score that fell short is never rounded up to look like full marks.
    return text(f"{score if score == 1 else min(score, 0.99):.2f}")
