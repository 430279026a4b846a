"""Turns bytes into text."""

from pathlib import Path

import chardet

from worktrial.core.errors import InputError
from worktrial.core.text import shown
from worktrial.core.units import format_size
from worktrial.files.errors import BadFile

WIDE_ENCODINGS = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Any further code page takes Windows-1252 files for its own: with Cyrillic, £ becomes a letter.
_CODE_PAGES = ("cp1252", "shift_jis_2004", "gb18030", "euc_kr")
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", *WIDE_ENCODINGS, *_CODE_PAGES)


def encoding_of(data: bytes) -> str:
    found = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        include_encodings=_ENCODINGS,
        prefer_superset=True,
        compat_names=False,
    )
    return found["encoding"] or "utf-8"  # It names none for text with a terminal's colours.


def decode(data: bytes) -> str:
    """Text with plain line ends."""
    try:
        text = data.decode(encoding_of(data))
    except UnicodeError:
        raise BadFile("is not text, or its encoding is not known") from None
    if "\0" in text:
        raise BadFile("is not text")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def text_or_none(data: bytes) -> str | None:
    try:
        return decode(data)
    except BadFile:
        return None


def read_text(path: Path, max_bytes: int) -> str:
    """Read a user's file, or raise an `InputError` that says why not."""
    if not path.is_file():
        raise InputError(f"{shown(path)}: {'not a file' if path.exists() else 'no such file'}.")
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
        if len(data) > max_bytes:
            raise InputError(f"{shown(path)}: larger than the limit of {format_size(max_bytes)}.")
        return decode(data)
    except OSError as error:
        raise InputError(f"{shown(path)}: cannot be read: {error.strerror}.") from None
    except BadFile as error:
        raise InputError(f"{shown(path)}: {error}. Save it as UTF-8.") from None
