"""Adds lines to a log that a crash or a full disk may have left torn."""

import os
from pathlib import Path


def append_lines(path: Path, lines: bytes) -> None:
    """A torn last line is ended first, so that it does not take the next one with it."""
    with path.open("ab+") as file:
        size = file.tell()
        torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write(b"\n" * torn + lines)
