"""Reads a workbook, a document, a PDF or a picture, in a process that a bad file can only exhaust.

`python -m worktrial.viewer.extract KIND PATH...` prints JSON.
"""

import base64
import io
import json
import os
import resource
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from worktrial.core.text import shorten
from worktrial.core.units import GB, MB
from worktrial.files.archive import refuse_larger

MOST_BYTES, MOST_UNPACKED = 64 * MB, 32 * MB
MOST_PAGES, MOST_SHEETS, MOST_TEXT = 8, 12, 500_000
_MEMORY, _SECONDS = 2 * GB, 20
_PAGE_PIXELS, _PICTURE_PIXELS = 1100, 1600  # Along the longer side.
_FAINT = 16  # A change of colour that is smaller may come from compression alone.


def extracted(kind: str, *paths: Path) -> dict[str, Any]:
    """It has the key `problem` if the file could not be read."""
    command = [sys.executable, "-P", "-m", __name__, kind, *map(str, paths)]
    env = {name: os.environ[name] for name in ("PYTHONPATH", "HOME") if name in os.environ}
    env |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    try:
        done = subprocess.run(
            command, env=env, capture_output=True, timeout=3 * _SECONDS, check=True
        )
        return dict(json.loads(done.stdout))
    except (subprocess.SubprocessError, ValueError):
        return {"problem": "reading it took too much time or memory"}


def _workbook(path: Path) -> dict[str, Any]:
    from worktrial.files.xlsx import read_workbook

    book = read_workbook(path, MOST_UNPACKED)
    names = list(book.sheets)
    sheets = {name: book.as_csv(name)[:MOST_TEXT] for name in names[:MOST_SHEETS]}
    return {"sheets": sheets, "count": len(names)}


def _document(path: Path) -> dict[str, Any]:
    from docx import Document
    from docx.table import Table

    refuse_larger(path, "a Word document", MOST_UNPACKED)
    lines = []
    for part in Document(str(path)).iter_inner_content():
        if isinstance(part, Table):
            lines += [" | ".join(cell.text for cell in row.cells) for row in part.rows]
        else:
            lines.append(part.text)
    return {"text": "\n".join(lines)[:MOST_TEXT]}


def _slides(path: Path) -> dict[str, Any]:
    from pptx import Presentation

    refuse_larger(path, "a presentation", MOST_UNPACKED)
    lines = []
    for number, slide in enumerate(Presentation(str(path)).slides, 1):
        texts = [shape.text_frame.text for shape in slide.shapes if shape.has_text_frame]
        lines += [f"Slide {number}", *texts, ""]
    return {"text": "\n".join(lines)[:MOST_TEXT]}


def _pdf(path: Path) -> dict[str, Any]:
    """Pages become pictures, so that no script, link or form of theirs reaches the browser."""
    import pypdfium2

    document = pypdfium2.PdfDocument(path)
    pages = [document[number] for number in range(min(len(document), MOST_PAGES))]
    drawn = (page.render(scale=_PAGE_PIXELS / max(page.get_size())).to_pil() for page in pages)
    text = "\n".join(page.get_textpage().get_text_bounded() for page in pages)
    return {
        "pictures": list(map(_encoded, drawn)),
        "text": text[:MOST_TEXT],
        "count": len(document),
    }


def _opened(path: Path) -> Any:
    from PIL import Image

    image = Image.open(path, formats=["PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF"]).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def _picture(path: Path) -> dict[str, Any]:
    image = _opened(path)
    return {"size": image.size, "pictures": [_encoded(image)]}


def _changes(path: Path, other: Path) -> dict[str, Any]:
    """The first picture faded, with the pixels that differ in colour."""
    from PIL import Image, ImageChops

    image, reference = _opened(path), _opened(other)
    if image.size != reference.size:
        return {"problem": "their sizes differ"}
    red, green, blue = ImageChops.difference(image, reference).split()
    most = ImageChops.lighter(ImageChops.lighter(red, green), blue)
    mask = most.point(lambda change: 255 * (change >= _FAINT))
    faded = Image.blend(
        image.convert("L").convert("RGB"), Image.new("RGB", image.size, "white"), 0.7
    )
    faded.paste("#D55E00", mask=mask)
    pixels = image.width * image.height
    return {"pictures": [_encoded(faded)], "changed": mask.histogram()[255], "pixels": pixels}


def _encoded(image: Any) -> str:
    image.thumbnail((_PICTURE_PIXELS, _PICTURE_PIXELS))
    image.save(data := io.BytesIO(), "WEBP", quality=85, method=2)
    return "data:image/webp;base64," + base64.b64encode(data.getvalue()).decode()


_READERS: dict[str, Callable[..., dict[str, Any]]] = {
    "workbook": _workbook,
    "document": _document,
    "slides": _slides,
    "pdf": _pdf,
    "picture": _picture,
    "changes": _changes,
}


def main(kind: str, *paths: str) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (_SECONDS, _SECONDS))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    try:
        found = _READERS[kind](*map(Path, paths))
    except Exception as error:  # noqa: BLE001 - each library has its own ways to refuse a file.
        told = str(error) or type(error).__name__
        for path in paths:  # In blind review, a path would name the system.
            told = told.replace(path, "the file")
        found = {"problem": shorten(told.rstrip("."), 200)}
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
