"""Turns bytes into text."""

from pathlib import Path

from worktrial.core.errors import InputError
from worktrial.core.text import shown
from worktrial.core.units import format_size
from worktrial.files.errors import BadFile


def decode(data: bytes) -> str:
    """Text with plain line ends, whatever its encoding."""
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data) + 1, prefer_superset=True)["encoding"]
    if encoding is None:
        raise BadFile("is not text")
    return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, most_bytes: int) -> str:
    """Read a user's file, or raise an `InputError` that says why not."""
    if not path.is_file():
        raise InputError(f"{shown(path)}: {'not a file' if path.exists() else 'no such file'}.")
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
        if len(data) > most_bytes:
            raise InputError(f"{shown(path)}: larger than the limit of {format_size(most_bytes)}.")
        return decode(data)
    except OSError as error:
        raise InputError(f"{shown(path)}: cannot be read: {error.strerror}.") from None
    except BadFile as error:
        raise InputError(f"{shown(path)}: {error}. Save it as UTF-8.") from None
