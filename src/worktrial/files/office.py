"""Office files are zip archives of XML parts, and a small one can unpack to gigabytes."""

import contextlib
import posixpath
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from worktrial.core.text import shorten
from worktrial.core.units import format_size
from worktrial.files.errors import BadFile, CannotRead

TRUE = ("1", "true")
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


class Part(NamedTuple):
    archive: zipfile.ZipFile
    name: str  # Empty for the whole file.

    def xml(self) -> Any:
        from lxml import etree  # type: ignore[import-untyped]

        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        return etree.fromstring(self.archive.read(self.name), parser)

    def related(self, kind: str) -> "dict[str, Part]":
        """The parts of a kind that it links to, by the id of the link."""
        folder, name = posixpath.split(self.name)
        present = {name.lower(): Part(self.archive, name) for name in self.archive.namelist()}
        if not (links := present.get(posixpath.join(folder, "_rels", f"{name}.rels").lower())):
            return {}
        paths = {
            link.get("Id"): posixpath.join("/", folder, unquote(link.get("Target")))
            for link in links.xml()
            if link.get("Type", "").endswith(f"/{kind}")
        }
        names = {link: posixpath.normpath(path).lstrip("/").lower() for link, path in paths.items()}
        return {link: present[name] for link, name in names.items() if name in present}

    def related_xml(self, kind: str) -> dict[str, Any]:
        return {link: part.xml() for link, part in self.related(kind).items()}


def main_part(archive: zipfile.ZipFile, tag: str | None = None) -> tuple[Part, Any]:
    """With its XML, whose root must have the `tag` if one is given."""
    [main, *_] = Part(archive, "").related("officeDocument").values()
    root = main.xml()
    if tag and tag_of(root) != tag:
        raise ValueError("it is another kind of Office file")
    return main, root


def tag_of(element: Any) -> str:
    """Without its namespace, since Office has two for everything."""
    return str(element.tag).rpartition("}")[2]


def attribute(element: Any, name: str = "val") -> str | None:
    found = () if element is None else element.attrib.items()
    return next((value for key, value in found if key.endswith("}" + name)), None)


def paragraphs_of(root: Any) -> list[str]:
    """The text of a part, with no regard for its looks."""
    blocks = root.iter("{*}p", "{*}text", "{*}v")
    pieces = ((block.text or "", *(t.text or "" for t in block.iter("{*}t"))) for block in blocks)
    return [text for text in map("".join, pieces) if text.strip()]


def alt_texts(root: Any) -> list[str]:
    return [str(text) for text in root.xpath("//@descr | //@title | //@alt")]
