"""A file's pages, slides or sheets as images for a model, or the picture that it is."""

import base64
import contextlib
import io
import re
import tempfile
import zipfile
from collections.abc import Iterator
from itertools import islice, product
from math import ceil
from pathlib import Path
from typing import Any

from worktrial.core.picture import MAX_IMAGE_BYTES, MAX_SIDE, Picture
from worktrial.files.documents import MAX_BYTES, PICTURES, WORKBOOKS
from worktrial.files.libreoffice import as_pdf
from worktrial.files.office import main_part, reading_as
from worktrial.files.pdf import one_at_a_time

_SCALE = 2  # Pixels to a point, at most.
_PART = 1500  # Points. A larger sheet is shown in parts, so that its words can be read.
_MAX_PARTS = 6  # Of a sheet. Its other cells are in the text.
# As openpyxl sizes the chart of a chart sheet. Calc would draw it as a dot.
_UNSIZED = re.compile(rb'(<(?:\w+:)?pos x="0" y="0" ?/><(?:\w+:)?ext) cx="0" cy="0"')

_Drawn = Iterator[tuple[str, Any]]  # Labels with images, or with None for what is left out.
_DRAWINGS = re.compile(rb"/(media|charts)/")  # In the names of an Office file's parts.


def has_drawings(path: Path) -> bool:
    """Whether an Office file holds a chart or a picture."""
    return path.stat().st_size <= MAX_BYTES and _DRAWINGS.search(path.read_bytes()) is not None


def pictures_of(path: Path, name: str, most: int) -> tuple[list[Picture], list[str]]:
    """Up to `most` images, without the blank ones, and the labels of what is left out."""
    suffix = Path(name).suffix.lower()
    pictures: list[Picture] = []
    with reading_as("pages"), contextlib.ExitStack() as stack:
        drawn = _frames(path) if suffix in PICTURES else _pages(path, suffix, stack)
        left_out = []
        for label, image in drawn:
            if image is None:
                left_out.append(label)
            elif image.getextrema() != ((255, 255),) * 3:
                if len(pictures) == most:
                    return pictures, [*left_out, f"{label} and all after it"]
                pictures.append(_encoded(label, image))
    return pictures, left_out


def _frames(path: Path) -> _Drawn:
    from worktrial.files.pictures import read_pages

    for number, page in enumerate(read_pages(path), start=1):
        yield f"picture {number}", page.for_display()


def _pages(path: Path, suffix: str, stack: contextlib.ExitStack) -> _Drawn:
    import pypdfium2

    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="worktrial-"))).resolve()
    source = _with_charts_sized(path, folder) if suffix in WORKBOOKS else path
    pdf = source if suffix == ".pdf" else as_pdf(source, suffix, folder)
    stack.enter_context(one_at_a_time)
    document = stack.enter_context(contextlib.closing(pypdfium2.PdfDocument(pdf)))
    document.init_forms()
    if suffix in WORKBOOKS:
        yield from _sheets(path, pdf, document)
        return
    noun = "slide" if suffix.startswith(".ppt") else "page"
    for number, page in enumerate(document, start=1):
        scale = min(_SCALE, MAX_SIDE / max(page.get_size()))
        yield f"{noun} {number}", page.render(scale=scale).to_pil().convert("RGB")


def _with_charts_sized(path: Path, folder: Path) -> Path:
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(folder / "sized", "w") as new:
        for part in dict.fromkeys(old.namelist()):
            new.writestr(part, _UNSIZED.sub(rb'\1 cx="9000000" cy="6000000"', old.read(part)))
    return folder / "sized"


def _sheets(path: Path, pdf: Path, document: Any) -> _Drawn:
    """Each is one page, even if it is hidden. The first part of each comes before any second."""
    from pypdf import PdfReader

    with zipfile.ZipFile(path) as archive:
        sheets = main_part(archive)[1].findall("{*}sheets/{*}sheet")
    parts = []
    for sheet, page, stated in zip(sheets, document, PdfReader(pdf).pages, strict=False):
        if sheet.get("state", "visible") != "visible":
            continue
        name, unit, (width, height) = (
            f"sheet {sheet.get('name')}",
            stated.user_unit,
            page.get_size(),
        )
        side = _PART / unit  # A very large page has a unit that is larger than a point.
        scale = min(_SCALE * unit, MAX_SIDE / min(side, max(width, height)))
        rows, columns = ceil(height / side), ceil(width / side)
        for number, (y, x) in enumerate(islice(product(range(rows), range(columns)), _MAX_PARTS)):
            crop = x * side, height - (y + 1) * side, width - (x + 1) * side, y * side
            label = name + f", part {number + 1}" * (rows * columns > 1)
            parts.append((number, label, page, scale, tuple(max(0, edge) for edge in crop)))
        if "#NAME?" in page.get_textpage().get_text_range():
            yield f"what LibreOffice cannot calculate in {name}, and draws as #NAME?", None
        if rows * columns > _MAX_PARTS:
            yield f"{name} after part {_MAX_PARTS} of {rows * columns:,}", None
    for _, label, page, scale, edges in sorted(parts, key=lambda part: part[0]):
        with contextlib.suppress(ValueError):  # It is less than a pixel wide.
            yield label, page.render(scale=scale, crop=edges).to_pil().convert("RGB")


def _encoded(label: str, image: Any) -> Picture:
    """As a PNG, which keeps small print sharp, unless that is too large."""
    from PIL import Image

    side, kind = MAX_SIDE, "png"
    while True:
        image.thumbnail((side, side))
        # Some services refuse an image that is tiny, or very narrow.
        sheet = Image.new("RGB", (max(image.width, 32), max(image.height, 32)), "white")
        sheet.paste(image)
        sheet.save(data := io.BytesIO(), kind)
        if data.tell() <= MAX_IMAGE_BYTES:
            return Picture(label, f"image/{kind}", base64.b64encode(data.getvalue()).decode())
        side, kind = side if kind == "png" else side * 4 // 5, "jpeg"
