"""Reading text as people save it, and showing text that nobody vouches for."""

import codecs
import re
import unicodedata
from pathlib import Path

from worktrial.core.errors import InputError
from worktrial.core.units import format_size

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Control characters, those that reorder a line, and halves of surrogate pairs.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class NotText(ValueError):
    """The message completes a sentence that starts with the file's name."""


def decode(data: bytes, *, fallback: str | None = None) -> str:
    """Text with plain line ends, from UTF-8 or from any Unicode form with a byte order mark."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        if fallback is None:
            line = data.count(b"\n", 0, error.start) + 1
            raise NotText(f"is not UTF-8 text (line {line})") from None
        text = data.decode(fallback, errors="replace")
    if "\0" in text:
        raise NotText("is not text: it is a binary file, or UTF-16 without a byte order mark")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, most_bytes: int, *, fallback: str | None = None) -> str:
    """Read a user's file, or raise an `InputError` that says why not."""
    if not path.is_file():
        raise InputError(f"{shown(path)}: {'not a file' if path.exists() else 'no such file'}.")
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
        if len(data) > most_bytes:
            raise InputError(f"{shown(path)}: larger than the limit of {format_size(most_bytes)}.")
        return decode(data, fallback=fallback)
    except OSError as error:
        raise InputError(f"{shown(path)}: cannot be read: {error.strerror}.") from None
    except NotText as error:
        raise InputError(f"{shown(path)}: {error}. Save it as UTF-8.") from None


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
