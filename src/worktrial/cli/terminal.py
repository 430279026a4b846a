"""Writing to the terminal. Much of what is shown came from agents, so all of it stays text."""

import json
import textwrap
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.text import Text

from worktrial.core.text import printable
from worktrial.reports.document import Document, Table

_STYLES = {
    "": "",
    "strong": "bold",
    "dim": "dim",
    "good": "green",
    "warning": "yellow",
    "bad": "red",
}
_MARKS = {"words": "", "short": "=", "number": ">"}


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def text(content: object, style: str = "") -> Text:
    return Text(printable(str(content)), style)


def say(content: str, style: str = "", *, stderr: bool = False, on: Console | None = None) -> None:
    screen = on or console(stderr=stderr)
    # Prose is wrapped at words. Anything laid out is left whole, so that it can be copied.
    if screen.is_terminal and "  " not in content:
        wrapper = textwrap.TextWrapper(screen.width, break_long_words=False, break_on_hyphens=False)
        content = "\n".join(map(wrapper.fill, content.split("\n")))
    screen.print(text(content, style), soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_document(document: Document) -> None:
    """Without its chart. An empty line sets each table apart."""
    body = document.body
    for before, part in zip([None, *body], body, strict=False):
        if before and Table in (type(before), type(part)):
            say("")
        if isinstance(part, Table):
            _print_titled(part)
        else:
            say(part.text, _STYLES[part.style])
    if document.warnings and body:
        say("")
    for warning in document.warnings:
        say(warning, "yellow")
    if (summary := document.conclusion).text:
        say("\n" * bool(body or document.warnings) + summary.text, _STYLES[summary.style])


def _print_titled(table: Table) -> None:
    if table.title:
        say(table.title, "bold")
    print_table(
        [_MARKS[column.kind] + column.name for column in table.columns],
        ([text(cell.text, _STYLES[cell.style]) for cell in row] for row in table.rows),
    )
    if table.note:
        say(table.note if table.title else f"\n{table.note}", "dim")


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A column whose name starts with > is set to the right, and one with = is short too.

    On a terminal that is too narrow, the other columns go on a line of their own.
    """
    header = [text(name.lstrip(">="), "bold") for name in columns]
    lines = [header, *([_cell(cell) for cell in row] for row in rows)]
    widths = [max(cell.cell_len for cell in column) for column in zip(*lines, strict=True)]
    screen = console()
    too_wide = screen.is_terminal and sum(widths) + 2 * (len(widths) - 1) > screen.width
    apart = [too_wide and not name.startswith((">", "=")) for name in columns]
    for line in lines:
        for cell, name, width in zip(line, columns, widths, strict=True):
            if not too_wide or name.startswith((">", "=")):
                (cell.pad_left if name.startswith(">") else cell.pad_right)(width - cell.cell_len)
        groups = [
            [c for c, own in zip(line, apart, strict=True) if own == w] for w in (True, False)
        ]
        whole = Text("\n  ").join(Text("  ").join(group) for group in groups if group)
        whole.rstrip()
        if screen.is_terminal:
            screen.print(whole, soft_wrap=True)
        else:
            print(whole.plain)


def _cell(content: object) -> Text:
    cell = content if isinstance(content, Text) else text(content)
    return Text(" ".join(cell.plain.split()), cell.style)
