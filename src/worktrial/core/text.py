"""Showing text that nobody vouches for."""

import os
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import IO

Notify = Callable[[str], None]  # Tells the user something, such as that slow work has begun.

# Control characters, those that reorder a line, and halves of surrogate pairs.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def composed(text: str) -> str:
    """Unicode's composed form. In pieces, as a long run of accents takes quadratic time."""
    if text.isascii():
        return text
    return re.sub(r"(?s).?[^\x00-\x7f]{1,200}", lambda m: unicodedata.normalize("NFC", m[0]), text)


def shown(path: Path) -> str:
    """A path for a message: relative if it lies under the working directory."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def slug(name: str) -> str:
    """A name that is safe as a folder's, on any system."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:60] or "unnamed"


def printable(text: str) -> str:
    """Escape whatever a terminal would obey."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], text)


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def last_lines(data: bytes, count: int = 3) -> str:
    """The end of a program's output, which is where it says why it failed."""
    lines = [line.strip() for line in data[-4000:].decode(errors="replace").splitlines()]
    telling = [shorten(line, 300) for line in lines if line.strip("^~")]
    return " | ".join(telling[-count:])


def end_of(file: IO[bytes], size: int = 4000) -> bytes:
    """Without moving its position, which a program that still writes to it may share."""
    return os.pread(file.fileno(), size, max(0, os.fstat(file.fileno()).st_size - size))


def without_thoughts(reply: str) -> str:
    """A reasoning model may put them first. JSON can also spell what UTF-8 cannot hold."""
    return reply.rpartition("</think>")[2].strip().encode(errors="replace").decode()
