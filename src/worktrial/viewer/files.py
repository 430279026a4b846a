"""Finds files that agents left, and never anything outside their folder."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

from worktrial.viewer.links import NotFound

MAX_LISTED = 500
_PICTURES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
}


@dataclass(frozen=True)
class Listing:
    sizes: dict[str, int]  # By each file's path.
    is_whole: bool = True


def plain_path(root: Path, name: str) -> Path | None:
    """None if the name climbs out, passes through a link, or leads nowhere."""
    path = root
    for part in name.split("/"):
        if part in ("", ".", "..") or "\0" in part:
            return None
        try:
            if stat.S_ISLNK(os.lstat(path := path / part).st_mode):
                return None
        except (OSError, UnicodeError):
            return None
    return path


def file_within(root: Path | None, name: str) -> Path:
    path = root and plain_path(root, name)
    if path is None or not path.is_file():
        raise NotFound("This trial has no such file. Links, and paths that leave it, are refused.")
    return path


def list_files(root: Path | None) -> Listing:
    sizes: dict[str, int] = {}
    for folder, folders, names in os.walk(root) if root else ():
        folders.sort(key=lambda name: (name != "output", name))  # ALE seals its input too.
        for path in (Path(folder, name) for name in sorted(names)):
            if root and stat.S_ISREG((status := path.lstat()).st_mode):
                if len(sizes) == MAX_LISTED:
                    return Listing(sizes, is_whole=False)
                sizes[path.relative_to(root).as_posix()] = status.st_size
    return Listing(sizes)


def first_bytes(path: Path, most: int) -> bytes:
    with path.open("rb") as file:
        return file.read(most)


def picture_type(data: bytes) -> str | None:
    """By its content, as a name proves nothing. None of these kinds can hold a script."""
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for start, kind in _PICTURES.items() if data.startswith(start)), None)
