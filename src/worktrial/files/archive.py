"""Office files are zip archives of XML parts, and a small one can unpack to gigabytes."""

import contextlib
import posixpath
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from worktrial.core.text import shorten
from worktrial.core.units import format_size
from worktrial.files.errors import BadFile, CannotRead

_MAX_PARTS = 20_000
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
    if len(parts) > _MAX_PARTS:
        raise BadFile(f"has {len(parts):,} parts, and at most {_MAX_PARTS:,} are read")
    # Pictures hardly compress, so they count only for what they grow by.
    pictures = sum(p.compress_size for p in parts if p.filename.lower().endswith(_MEDIA))
    return sum(part.file_size for part in parts) - min(pictures, path.stat().st_size)


def refuse_larger(path: Path, kind: str, max_bytes: int) -> None:
    if (size := unpacked_size(path, kind)) > max_bytes:
        raise BadFile(
            f"unpacks to {format_size(size)}, and at most {format_size(max_bytes)} is read"
        )


@contextlib.contextmanager
def reading_as(kind: str) -> Iterator[None]:
    """On a damaged file, libraries raise all sorts, Rust's panics among them."""
    try:
        yield
    except (BadFile, CannotRead, ImportError, MemoryError, RecursionError):
        raise
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt | SystemExit | GeneratorExit):
            raise
        why = shorten(str(error) or type(error).__name__, 100)
        raise BadFile(f"cannot be read as {kind} ({why})") from None


def parse_xml(archive: zipfile.ZipFile, part: str) -> Any:
    from lxml import etree  # type: ignore[import-untyped]

    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    return etree.fromstring(archive.read(part), parser)


def children(element: Any, tag: str) -> list[Any]:
    """In any namespace, since Office has two for everything."""
    return list(element.iterchildren(f"{{*}}{tag}"))


def related(archive: zipfile.ZipFile, part: str, kind: str) -> dict[str, str]:
    """The parts of a kind that `part` links to, by the id of the link. "" is the whole file."""
    folder, name = posixpath.split(part)
    present = {name.lower(): name for name in archive.namelist()}
    if not (links := present.get(posixpath.join(folder, "_rels", f"{name}.rels").lower())):
        return {}
    targets = {
        link.get("Id"): posixpath.normpath(posixpath.join("/", folder, unquote(link.get("Target"))))
        for link in parse_xml(archive, links)
        if link.get("Type", "").endswith(f"/{kind}")
    }
    found = {link: present.get(target.lstrip("/").lower()) for link, target in targets.items()}
    return {link: target for link, target in found.items() if target}
