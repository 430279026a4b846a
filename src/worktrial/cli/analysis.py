"""What the analyses share in printing."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from rich.text import Text

from worktrial.cli.terminal import print_json, say, text
from worktrial.core.records import Record
from worktrial.reports.analyses import words

Found = TypeVar("Found", bound=Record)


def present(
    found: Found,
    show: Callable[[Found], None],
    draw: Callable[[Found, Path], None],
    plot: Path | None,
    as_json: bool,
) -> None:
    if plot:  # First, so that a pipe which closes early, as `head` does, cannot cost the chart.
        draw(found, plot)
    record = found.model_dump(mode="json")
    if as_json:
        print_json(record)
    else:
        show(found)
        if record["warnings"]:
            say("")
    for warning in record["warnings"]:
        say(warning, "yellow", stderr=as_json)


def heading(title: str) -> None:
    say(f"\n{title}", "bold")


def span(ends: Sequence[float | None] | None, show: Callable[[float], str]) -> Text:
    return text(words.span(ends, show), "dim")
