"""Paths on Windows, where some names mean devices, and a folder may be a link to another."""

from __future__ import annotations

import ctypes
import os
import re
import stat
import sys

assert sys.platform == "win32"

_attributes_of = ctypes.WinDLL("kernel32").GetFileAttributesW
_EXACT = "\\\\?\\"
_DEVICES = "\\\\.\\"
_LEADS_ELSEWHERE = 0x20000000  # The "name surrogate" bit of a reparse point's tag.
_UNUSABLE_NAME = re.compile(
    r'[\x00-\x1f<>:"\\|?*]|[. ]$|^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\.|$)',
    re.IGNORECASE,
)


def exact(path: str) -> str:
    """In this form a path may be of any length, and each name added to it means only a file."""
    full = os.path.abspath(path)
    if full.startswith(_DEVICES):
        raise OSError(f"not a regular file: {path!r}")
    if full.startswith(_EXACT):
        return full
    return _EXACT + ("UNC" + full[1:] if full.startswith("\\\\") else full)


def is_link(path: str) -> bool:
    """Junctions too, which `os.path.islink` takes for plain folders."""
    try:
        status = os.lstat(path)
    except OSError:
        return False
    if stat.S_ISDIR(status.st_mode):  # None that is a reparse point is entered, whatever its kind.
        return bool(_attributes_of(path) & stat.FILE_ATTRIBUTE_REPARSE_POINT)
    return stat.S_ISLNK(status.st_mode) or bool(status.st_reparse_tag & _LEADS_ELSEWHERE)


def check_name(path: str, taken: set[str]) -> None:
    """Refuse a path of the host's that would come to mean another file here."""
    if any(map(_UNUSABLE_NAME.search, path.split("/"))):
        raise OSError(f"Windows allows no file called {path!r}. Rename it.")
    if path.lower() in taken:
        raise OSError(f"Windows cannot tell {path!r} from a name in another case. Rename one.")
    taken.add(path.lower())
