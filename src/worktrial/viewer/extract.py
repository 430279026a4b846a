"""Reads a workbook, a document, a PDF or a picture, in a process that a bad file can only exhaust.

`python -m worktrial.viewer.extract KIND PATH...` prints JSON. Excerpts are asked for on its input.
"""

import base64
import io
import json
import os
import resource
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from worktrial.core.text import shorten
from worktrial.core.units import GB, MB
from worktrial.files.anonymous.copies import copy_as_asked
from worktrial.files.delimited import csv_text
from worktrial.files.documents import content_of
from worktrial.files.pages import pictures_of
from worktrial.files.pictures import read_pages
from worktrial.files.xlsx import read_workbook
from worktrial.viewer.excerpts import MAX_SHEETS, MAX_UNPACKED, Asked, excerpts_of

MAX_BYTES = 64 * MB
MAX_PAGES, MAX_TEXT = 8, 500_000
_MEMORY, _SECONDS = 2 * GB, 20
_PAGE_PIXELS, _PICTURE_PIXELS = 1100, 1600  # Along the longer side.
_MAX_ROWS = 10_000


def extracted(kind: str, *paths: Path, asked: str = "") -> dict[str, Any]:
    """It has the key `problem` if the file could not be read."""
    command = [sys.executable, "-P", "-m", __name__, kind, *map(str, paths)]
    env = {name: os.environ[name] for name in ("PYTHONPATH", "HOME", "PATH") if name in os.environ}
    env |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    try:
        done = subprocess.run(
            command,
            input=asked.encode(),
            env=env,
            capture_output=True,
            timeout=3 * _SECONDS,
            check=True,
        )
        return dict(json.loads(done.stdout))
    except (subprocess.SubprocessError, ValueError):
        return {"problem": "reading it took too much time or memory"}


def _workbook(path: Path) -> dict[str, Any]:
    """A cell that cannot be calculated is left empty."""
    book, sheets = read_workbook(path, MAX_UNPACKED), {}
    for name, sheet in islice(book.sheets.items(), MAX_SHEETS):
        sheets[name] = csv_text(islice(sheet.table(), _MAX_ROWS))[:MAX_TEXT]
    return {"sheets": sheets, "count": len(book.sheets)}


def _document(name: str, path: Path) -> dict[str, Any]:
    return {"text": content_of(path, name).text.replace("\t", " | ")[:MAX_TEXT]}


def _pdf(path: Path) -> dict[str, Any]:
    """Pages become pictures, so that no script, link or form of theirs reaches the browser."""
    import pypdfium2

    document = pypdfium2.PdfDocument(path)
    pages = [document[number] for number in range(min(len(document), MAX_PAGES))]
    drawn = (page.render(scale=_PAGE_PIXELS / max(page.get_size())).to_pil() for page in pages)
    text = "\n".join(page.get_textpage().get_text_bounded() for page in pages)
    return {
        "pictures": list(map(_encoded, drawn)),
        "text": text[:MAX_TEXT],
        "count": len(document),
    }


def _pages(path: Path) -> dict[str, Any]:
    """Of an Office file, as a judge sees them."""
    pictures, left_out = pictures_of(path, path.name, 3 * MAX_PAGES)
    urls = [f"data:{each.media_type};base64,{each.base64}" for each in pictures]
    return {"pictures": urls, "left_out": left_out}


def _excerpts(path: Path) -> dict[str, Any]:
    return excerpts_of(path, Asked.model_validate_json(sys.stdin.buffer.read())).model_dump()


def _picture(path: Path) -> dict[str, Any]:
    pages = [page.for_display() for page in islice(read_pages(path), MAX_PAGES)]
    return {"sizes": [page.size for page in pages], "pictures": list(map(_encoded, pages))}


def _encoded(image: Any) -> str:
    image.thumbnail((_PICTURE_PIXELS, _PICTURE_PIXELS))
    image.save(data := io.BytesIO(), "WEBP", quality=85, method=2)
    return "data:image/webp;base64," + base64.b64encode(data.getvalue()).decode()


_READERS: dict[str, Callable[..., dict[str, Any]]] = {
    "workbook": _workbook,
    "document": partial(_document, "a.docx"),
    "slides": partial(_document, "a.pptx"),
    "pdf": _pdf,
    "pages": _pages,
    "picture": _picture,
    "anonymous": copy_as_asked,
    "excerpts": _excerpts,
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
