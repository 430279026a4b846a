"""Office files are zip archives, and a small one can unpack to gigabytes."""

import zipfile
from pathlib import Path

from worktrial.core.units import format_size
from worktrial.files.errors import BadFile

_MOST_PARTS = 20_000
_MEDIA = (".png", ".jpg", ".jpeg", ".gif", ".mp4")


def is_archive(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def unpacked_size(path: Path, kind: str) -> int:
    """As the archive states it. Python's reader never unpacks more of a part than that."""
    try:
        with zipfile.ZipFile(path) as archive:
            parts = archive.infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise BadFile(f"is not {kind}, or is damaged") from None
    if len(parts) > _MOST_PARTS:
        raise BadFile(f"has {len(parts):,} parts, and at most {_MOST_PARTS:,} are read")
    # Pictures hardly compress, so they count only for what they grow by.
    pictures = sum(p.compress_size for p in parts if p.filename.lower().endswith(_MEDIA))
    return sum(part.file_size for part in parts) - min(pictures, path.stat().st_size)


def refuse_larger(path: Path, kind: str, most_bytes: int) -> None:
    if (size := unpacked_size(path, kind)) > most_bytes:
        raise BadFile(
            f"unpacks to {format_size(size)}, and at most {format_size(most_bytes)} is read"
        )
