"""Makes a copy of a file that does not tell who made it, and says where that cannot be done.

It parses what an agent left, so it is called only in a process with limits.
"""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from worktrial.core.units import MB
from worktrial.files.anonymous.names import Names
from worktrial.files.anonymous.office import OfficeParts
from worktrial.files.errors import BadFile
from worktrial.files.text import encoding_of, text_or_none

ARCHIVE, PDF = b"PK\x03\x04", b"%PDF-"
_MAX_UNPACKED, _MAX_DEPTH = 256 * MB, 3
_KEPT = ("duration", "loop", "transparency", "dpi")  # Of a picture's metadata.
_PICTURES = ("PNG", "JPEG", "GIF", "WEBP", "TIFF", "BMP")
_QUALITY: dict[str | None, dict[str, Any]] = {"JPEG": {"quality": 95}, "WEBP": {"lossless": True}}
_DRAWN = (".emf", ".wmf")


@dataclass
class Leak:
    """What may still tell who made a file. Empty if nothing is known to."""

    why: str = ""  # It is to follow "it".
    in_pages: bool = False  # A look at its pages is enough.


def write_copy(source: Path, target: Path, names: Names) -> Leak:
    cleaner = _Cleaner(names)
    target.write_bytes(cleaner.clean(source.read_bytes()))
    return cleaner.leak


def copy_as_asked(source: Path, target: Path, request: Path) -> dict[str, Any]:
    """For a child process, which is given only paths. `request` holds the `Names` as JSON."""
    fields = json.loads(request.read_text())
    return vars(write_copy(source, target, Names(**{k: tuple(v) for k, v in fields.items()})))


def text_without(names: Names, data: bytes) -> bytes | None:
    """None unless it is text. It keeps its encoding and its line ends."""
    if data.startswith((ARCHIVE, PDF)) or text_or_none(data) is None:
        return None
    text = data.decode(encoding := encoding_of(data))
    return data if (hidden := names.hide(text)) == text else hidden.encode(encoding)


class _Cleaner:
    def __init__(self, names: Names) -> None:
        self._names, self._room, self.leak = names, _MAX_UNPACKED, Leak()

    def _note(self, why: str, in_pages: bool = False) -> None:
        if why and not self.leak.in_pages:
            self.leak = Leak(why, in_pages)

    def clean(self, data: bytes, depth: int = 0, office_part: str = "") -> bytes:
        if data.startswith(ARCHIVE) and depth < _MAX_DEPTH:
            return self._archive(data, depth)
        if data.startswith(PDF):
            from worktrial.files.anonymous.pdf import pdf_without

            data, why, in_pages = pdf_without(self._names, data)
            self._note(why, in_pages and not depth)
            return data
        if (cleaned := _bare_picture(data) or text_without(self._names, data)) is not None:
            return cleaned
        if not office_part:
            self._note(f"{'holds a file' if depth else 'is'} of a kind that cannot be cleaned")
        elif self._names.are_in(data):
            self._note("has a name in an embedded object", office_part.endswith(_DRAWN))
        return data

    def _archive(self, data: bytes, depth: int) -> bytes:
        """Its members get no time, owner or comment."""
        with (
            zipfile.ZipFile(io.BytesIO(data)) as old,
            zipfile.ZipFile(copy := io.BytesIO(), "w") as new,
        ):
            self._room -= sum(member.file_size for member in old.infolist())
            if self._room < 0:
                raise BadFile("unpacks to too much")
            members = list(dict.fromkeys(old.namelist()))
            is_office = not {"[Content_Types].xml", "META-INF/manifest.xml"}.isdisjoint(members)
            is_workbook = "xl/workbook.xml" in members or b"opendocument.spreadsheet" in data[:100]
            parts = OfficeParts(self._names, is_workbook)
            if is_office and Names().spans(" | ".join(members)):
                self._note("has a part that is named for its maker")
            for name in members:
                content = old.read(name)
                if not is_office:
                    content = self.clean(content, depth + 1)
                elif name.endswith((".xml", ".rels", ".vml", ".rdf")) and content:
                    content = parts.clean(name, content)
                elif "thumbnail" in name.lower() and content:
                    content = _blank_picture("PNG" if name.endswith(".png") else "JPEG")
                elif name != "mimetype":
                    content = self.clean(content, depth + 1, name.lower())
                packing = zipfile.ZIP_STORED if name == "mimetype" else zipfile.ZIP_DEFLATED
                member = zipfile.ZipInfo(name if is_office else parts.label(name))
                member.external_attr = (0o755 if name.endswith("/") else 0o644) << 16
                new.writestr(member, content, packing)
        return copy.getvalue()


def _bare_picture(data: bytes) -> bytes | None:
    """Its pixels alone. None unless it is a picture."""
    from PIL import Image, ImageOps, ImageSequence

    try:
        picture = Image.open(io.BytesIO(data), formats=_PICTURES)
    except OSError:
        return None
    frames = [ImageOps.exif_transpose(frame) for frame in ImageSequence.Iterator(picture)]
    for frame in frames:
        frame.info = {key: frame.info[key] for key in _KEPT if key in frame.info}
    kind = "JPEG" if picture.format == "MPO" else picture.format
    more = {"save_all": True, "append_images": frames[1:]} if frames[1:] and kind != "JPEG" else {}
    size = {"dpi": frames[0].info["dpi"]} if "dpi" in frames[0].info else {}
    frames[0].save(copy := io.BytesIO(), kind, **_QUALITY.get(kind, {}), **more, **size)
    return copy.getvalue()


def _blank_picture(kind: str) -> bytes:
    from PIL import Image

    Image.new("RGB", (8, 8), "white").save(blank := io.BytesIO(), kind)
    return blank.getvalue()
