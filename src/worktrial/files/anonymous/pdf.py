"""Takes names out of a PDF. A page that has one becomes a picture, with the name painted over.

A box drawn over the text would leave the name there for anyone who selects it.
"""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import pypdfium2
from PIL import Image, ImageDraw
from pypdf import PdfReader, PdfWriter, Transformation
from pypdf.generic import (
    ArrayObject,
    DictionaryObject,
    NameObject,
    StreamObject,
    TextStringObject,
)

from worktrial.files.anonymous.names import Names, Span
from worktrial.files.pdf import one_at_a_time

_SCALE, _MAX_SIDE = 2.5, 3000  # Pixels to a point, and along a page's longer side.
_METADATA = ("/Metadata", "/PieceInfo", "/LastModified", "/CreationDate", "/ModDate")
_BROKEN_WORD = {2: "\xad", 0xFFFE: "\xad"}  # PDFium's marks for a hyphen at a line's end.
_HEADER_BYTES = 65_536  # Of a JPEG, which holds its metadata.


def pdf_without(names: Names, data: bytes) -> tuple[bytes, str, bool]:
    """The copy, why it may still tell, if it may, and whether that is to be seen on its pages."""
    writer, has_scan = PdfWriter(clone_from=io.BytesIO(data)), False
    with one_at_a_time, contextlib.closing(pypdfium2.PdfDocument(data)) as document:
        for page, copy in zip(document, writer.pages, strict=True):
            letters = page.get_textpage()
            codes = (
                pypdfium2.raw.FPDFText_GetUnicode(letters, n) for n in range(letters.count_chars())
            )
            text = "".join(_BROKEN_WORD.get(code) or chr(min(code, 0x10FFFF)) for code in codes)
            if spans := names.spans(text, credits=True):
                _replace(copy, _painted(page, letters, text, spans), page.get_bbox())
            elif not text.strip():
                has_scan |= any(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
    why = ""
    for holder in _holders(writer.root_object):
        why = _clean(holder, names) or why
    writer.write(whole := io.BytesIO())
    bare = PdfWriter(clone_from=whole)  # It takes only what is still referred to.
    bare.metadata = None
    bare.write(whole := io.BytesIO())
    if has_scan:
        why = "has a page that is only a picture, in which no name can be found"
    return whole.getvalue(), why, has_scan


def _painted(page: Any, letters: Any, text: str, spans: list[Span]) -> Image.Image:
    page.set_rotation(0)  # The copy is turned as the page was.
    bitmap = page.render(scale=min(_SCALE, _MAX_SIDE / max(page.get_size())), draw_annots=False)
    picture: Image.Image = bitmap.to_pil().convert("RGB")
    to_pixels, draw = bitmap.get_posconv(page).to_bitmap, ImageDraw.Draw(picture)
    for start, end, is_credit in spans:
        lines: list[list[tuple[int, int]]] = [[]]
        for n in range(start, end):
            if text[n].strip():
                for loose in (True, False):  # A slanted letter reaches past its place in the line.
                    left, bottom, right, top = letters.get_charbox(n, loose=loose)
                    lines[-1] += [to_pixels(left, bottom), to_pixels(right, top)]
            lines += [[]] * (text[n] in "\n\xad")
        for xs, ys in (zip(*corners, strict=True) for corners in lines if corners):
            box = min(xs) - 1, min(ys) - 1, max(xs) + 1, max(ys) + 1
            colours: Any = picture.crop(box).resize((32, 8), Image.Resampling.NEAREST).getcolors()
            draw.rectangle(box, max(colours)[1] if is_credit else "#999")
    return picture


def _replace(page: Any, picture: Image.Image, box: tuple[float, float, float, float]) -> None:
    picture.save(drawn := io.BytesIO(), "PDF", resolution=72, quality=90)
    left, bottom, right, top = box
    placed = Transformation().scale((right - left) / picture.width, (top - bottom) / picture.height)
    page.pop("/Contents", None)
    page.pop("/Thumb", None)
    page[NameObject("/Resources")] = DictionaryObject()
    page.merge_transformed_page(PdfReader(drawn).pages[0], placed.translate(left, bottom))


def _holders(root: Any) -> Iterator[Any]:
    """Every dictionary and array."""
    waiting, seen = [root], set()
    while waiting:
        holder = waiting.pop().get_object()
        if isinstance(holder, DictionaryObject | ArrayObject) and id(holder) not in seen:
            seen.add(id(holder))
            yield holder
            waiting += [value for _, value in holder.items()]


def _clean(holder: Any, names: Names) -> str:
    """Returns why it may still tell."""
    changed = False
    for key, value in list(holder.items()):
        text = value.get_object()
        if isinstance(text, TextStringObject) and (hidden := names.hide(text)) != text:
            holder[key], changed = TextStringObject(hidden), True
    if isinstance(holder, ArrayObject):
        return ""
    is_comment = "/Rect" in holder and holder.get("/Subtype") != "/Widget"
    for key in (*_METADATA, *("/T", "/M", "/NM") * is_comment):
        holder.pop(key, None)
    for drawn in (holder, *holder.get("/Kids", ArrayObject()).get_object()) if changed else ():
        drawn.get_object().pop("/AP", None)  # A reader draws it anew, from its text.
    if "/EF" in holder:
        return "has a file attached"
    is_photo = isinstance(holder, StreamObject) and "/DCTDecode" in str(holder.get("/Filter"))
    if is_photo and names.are_in(holder.get_data()[:_HEADER_BYTES]):
        return "has a name in the metadata of a photo"
    return ""
