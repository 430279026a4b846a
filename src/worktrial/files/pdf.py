"""Reads the words of a PDF that leave a mark on its pages."""

import contextlib
import ctypes
import re
import threading
from pathlib import Path
from typing import Any

from worktrial.files.content import FAINT, MIN_POINTS, SOFT_HYPHEN, Content
from worktrial.files.errors import BadFile

_MAX_PAGES = 2000
_SCALE, _MAX_SIDE = 1.5, 3000  # Pixels to a point, and along a page's longer side.
_BROKEN_WORD = {2: SOFT_HYPHEN, 0xFFFE: SOFT_HYPHEN}  # PDFium's marks for a hyphen at a line's end.
one_at_a_time = threading.Lock()  # PDFium is not safe for threads.


def read_pdf(path: Path) -> Content:
    import pypdfium2

    content = Content()
    with one_at_a_time, contextlib.closing(pypdfium2.PdfDocument(path)) as document:
        content.pages = len(document)
        if len(document) > _MAX_PAGES:
            raise BadFile(f"has {len(document):,} pages, and at most {_MAX_PAGES:,} are read")
        for page in document:
            with contextlib.closing(page):
                whole, seen = _Page(page).texts()
            content.lines += seen.splitlines()
            content.unseen += [whole] * (whole != seen)
        about = document.get_metadata_dict()
        content.unseen += [about[key] for key in ("Title", "Author", "Subject", "Keywords")]
    content.prominent = list(content.lines)  # A PDF marks no headings, but each has its own line.
    _add_annotations(path, content)
    return content


class _Page:
    """Drawing it settles what is white on white, covered, clipped or off the page."""

    def __init__(self, page: Any) -> None:
        from pypdfium2 import raw

        self._raw, self._text = raw, page.get_textpage()
        scale = min(_SCALE, _MAX_SIDE / max(page.get_size()))
        self._bitmap = page.render(scale=scale, draw_annots=False, rev_byteorder=True)
        self._pixels = self._bitmap.to_numpy()[..., :3]
        self._to_pixels = self._bitmap.get_posconv(page).to_bitmap

    def texts(self) -> tuple[str, str]:
        """All of its text, and what is seen of it."""
        text = self._text.raw
        codes = (self._raw.FPDFText_GetUnicode(text, n) for n in range(self._text.count_chars()))
        whole = "".join(_BROKEN_WORD.get(code) or chr(min(code, 0x10FFFF)) for code in codes)
        seen = re.sub(r"\S+", lambda word: word[0] if self._is_seen(word) else "", whole)
        return _paired(whole), _paired(seen)

    def _is_seen(self, word: re.Match[str]) -> bool:
        letters = [n for n, letter in enumerate(word[0], word.start()) if letter.isalnum()]
        return not letters or any(
            self._leaves_a_mark(n, word.string[n]) for n in (letters[0], letters[-1])
        )

    def _leaves_a_mark(self, index: int, letter: str) -> bool:
        left, bottom, right, top = self._text.get_charbox(index, loose=True)
        if max(right - left, top - bottom) < MIN_POINTS:
            return False
        if letter.isascii():  # Its own outline, so that a neighbour's ink is not taken for it.
            left, bottom, right, top = self._text.get_charbox(index)
        xs, ys = zip(self._to_pixels(left, bottom), self._to_pixels(right, top), strict=True)
        rows, columns = (slice(max(min(one) - 1, 0), max(max(one) + 1, 0)) for one in (ys, xs))
        if not (patch := self._pixels[rows, columns]).size:
            return False
        if (patch.max(axis=(0, 1)) - patch.min(axis=(0, 1))).max() >= FAINT:
            return True
        if letter.isascii():
            return False
        ink = [ctypes.c_uint() for _ in "rgba"]  # This machine may only lack its font.
        self._raw.FPDFText_GetFillColor(self._text.raw, index, *ink)
        return any(abs(a.value - int(b)) >= FAINT for a, b in zip(ink, patch[0, 0], strict=False))


def _paired(text: str) -> str:
    """PDFium may give a rare character as two halves."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _add_annotations(path: Path, content: Content) -> None:
    from pypdf import PdfReader
    from pypdf.generic import DictionaryObject, TextStringObject

    def text_at(holder: Any, *keys: str) -> list[str]:
        for key in keys:
            holder = holder[key] if isinstance(holder, DictionaryObject) and key in holder else None
        return [str(holder)] if isinstance(holder, TextStringObject) else []

    reader = PdfReader(path)
    for note in (one.get_object() for page in reader.pages for one in page.annotations or ()):
        if isinstance(note, DictionaryObject):
            is_shown = not int(note.get("/F", 0)) & 0b100010  # Flagged neither Hidden nor NoView.
            is_written = note.get("/Subtype") == "/FreeText" and is_shown
            value = text_at(note, "/V") or text_at(note, "/Parent", "/V")
            (content.lines if is_shown else content.unseen).extend(value)
            (content.lines if is_written else content.unseen).extend(text_at(note, "/Contents"))
            content.links += text_at(note, "/A", "/URI")
    for files in reader.attachments.values():
        content.unseen += [data.decode(errors="replace") for data in files]
