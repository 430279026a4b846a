"""Writing to the terminal. Much of what is shown came from agents, so all of it stays text."""

import json
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from worktrial.core.text import printable

_MOST_STYLED_ROWS = 1000  # Laying out more takes seconds.


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def text(content: object, style: str = "") -> Text:
    return Text(printable(str(content)), style)


def say(content: str, style: str = "", *, stderr: bool = False) -> None:
    # The terminal does the wrapping, so that a command or a path can be copied whole.
    console(stderr=stderr).print(text(content, style), soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A column whose name starts with > is set to the right, and one with = is never wrapped."""
    cells = [[cell if isinstance(cell, Text) else text(cell) for cell in row] for row in rows]
    if not sys.stdout.isatty() or len(cells) > _MOST_STYLED_ROWS:
        _print_plain_table(columns, [[" ".join(c.plain.split()) for c in row] for row in cells])
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in columns:
        table.add_column(
            name.lstrip(">="),
            justify="right" if name.startswith(">") else "left",
            no_wrap=name.startswith((">", "=")),
            overflow="fold",
        )
    for row in cells:
        table.add_row(*row)
    console().print(table)


def _print_plain_table(columns: Sequence[str], rows: list[list[str]]) -> None:
    """One line a row, however long, for grep and for files."""
    lines = [[name.lstrip(">=") for name in columns], *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    pads = [str.rjust if name.startswith(">") else str.ljust for name in columns]
    for line in lines:
        padded = (pad(cell, width) for pad, cell, width in zip(pads, line, widths, strict=True))
        print("  ".join(padded).rstrip())


def score_text(score: float | None) -> Text:
    if score is None:
        return text("-", "yellow")
    # A score that fell short is never rounded up to look like full marks.
    return text(f"{score if score == 1 else min(score, 0.99):.2f}")
