"""What can be shown of a file: its tables, its text, its pictures. Each is bounded."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from defusedxml.ElementTree import fromstring  # type: ignore[import-untyped]

from worktrial.core.text import shorten
from worktrial.core.units import KB, format_size
from worktrial.files import diffs
from worktrial.files.delimited import read_table
from worktrial.files.documents import DOCUMENTS, WORKBOOKS
from worktrial.files.errors import BadFile
from worktrial.files.text import WIDE_ENCODINGS, decode, encoding_of
from worktrial.viewer import extract
from worktrial.viewer.catalog import Memo
from worktrial.viewer.excerpts import MAX_CELL, MAX_COLUMNS, Asked, Excerpts, excerpts_of
from worktrial.viewer.files import first_bytes, picture_type

MAX_TEXT = 512 * KB
MAX_ROWS = 5000
_READERS = {".xlsx": "workbook", ".xlsm": "workbook", ".docx": "document", ".pptx": "slides"}
OFFICE = (*_READERS, ".docm", ".pptm")
_extracts = Memo(16)

Rows = list[list[str]]  # The header comes first.


@dataclass(frozen=True)
class Preview:
    tables: dict[str, Rows] = field(default_factory=dict)  # By sheet.
    text: str | None = None
    pictures: list[str] = field(default_factory=list)  # As data URLs.
    form: str = "plain"  # Or markdown, html, svg, pdf or picture.
    note: str | None = None
    diff: diffs.Diff | None = None
    sizes: list[tuple[int, int]] = field(default_factory=list)  # Of a picture's pages, in pixels.


def extracted(kind: str, path: Path, asked: str = "") -> dict[str, Any]:
    key = kind, path, path.stat().st_mtime_ns, path.stat().st_size, asked
    return _extracts.get(key, lambda: extract.extracted(kind, path, asked=asked))


def excerpts(path: Path, asked: Asked) -> Excerpts:
    """Only a short text is read in this process."""
    if (size := path.stat().st_size) > extract.MAX_BYTES:
        return Excerpts(problem=f"it is over {format_size(extract.MAX_BYTES)}")
    if size > MAX_TEXT or asked.name.lower().endswith(DOCUMENTS + WORKBOOKS):
        return Excerpts.model_validate(extracted("excerpts", path, asked.model_dump_json()))
    try:
        return excerpts_of(path, asked)
    except BadFile as bad:
        return Excerpts(problem=str(bad))


def preview_of(path: Path, name: str, hide: Callable[[str], str] = str) -> Preview:
    """`hide` is applied to all text, and takes out what a blind reviewer must not see."""
    start, suffix = first_bytes(path, 16), Path(name).suffix.lower()
    kind = _READERS.get(suffix)
    if picture_type(start) or suffix in (".bmp", ".tif", ".tiff"):
        kind = "picture"
    elif start.startswith(b"%PDF-"):
        kind = "pdf"
    if suffix in diffs.SUFFIXES and (diff := diffs.read_diff(path, name, hide)):
        return replace(_of_text(path, suffix, hide), diff=diff)
    if kind is None:
        return _of_text(path, suffix, hide)
    if path.stat().st_size > extract.MAX_BYTES:
        return Preview(note=f"No preview, as it is over {format_size(extract.MAX_BYTES)}.")
    return _of_extract(kind, extracted(kind, path), hide)


def _of_extract(kind: str, found: dict[str, Any], hide: Callable[[str], str]) -> Preview:
    if problem := found.get("problem"):
        return Preview(note=f"No preview: {hide(problem)}.")
    if kind == "picture":
        size = " by ".join(f"{side:,}" for side in found["sizes"][0])
        return Preview(
            pictures=found["pictures"], form=kind, note=f"{size} pixels.", sizes=found["sizes"]
        )
    if kind == "pdf":
        note = _some(len(found["pictures"]), found["count"], "pages")
        text = hide(found["text"].replace("\r\n", "\n"))
        return Preview(text=text, pictures=found["pictures"], form=kind, note=note)
    if kind != "workbook":
        return Preview(text=hide(found["text"]), note="Its text alone, without the layout.")
    tables = {hide(name): _rows(hide(text), [","]) for name, text in found["sheets"].items()}
    note = _some(len(tables), found["count"], "sheets") or _cut(list(tables.values()))
    return Preview(tables={name: rows for name, rows in tables.items() if rows}, note=note)


def _some(shown: int, count: int, things: str) -> str | None:
    return f"The first {shown:,} of {count:,} {things}." if shown < count else None


def _cut(tables: list[Rows]) -> str | None:
    if any(len(rows) > MAX_ROWS or len(rows[0]) >= MAX_COLUMNS for rows in tables if rows):
        return f"At most {MAX_ROWS:,} rows and {MAX_COLUMNS} columns are read."
    return None


def text_of(path: Path) -> str:
    """The start of a file. Raises `BadFile`."""
    data = first_bytes(path, MAX_TEXT)
    if len(data) == MAX_TEXT and b"\n" in data[1:]:  # Do not end within a letter.
        is_wide = encoding_of(data) in WIDE_ENCODINGS
        data = data if is_wide else data[: data.rindex(b"\n") + 1]
    return decode(data)


def _of_text(path: Path, suffix: str, hide: Callable[[str], str]) -> Preview:
    try:
        text = hide(text_of(path))
    except BadFile:
        return Preview(note="No preview, as it is neither text nor a kind that is known.")
    note = f"The first {format_size(MAX_TEXT)}." if path.stat().st_size > MAX_TEXT else None
    if not text.strip():
        return Preview(text=text, note="It is empty.")
    if suffix in (".csv", ".tsv") and (rows := _rows(text, [",", ";", "\t", "|"])):
        return Preview(tables={"": rows}, text=text, note=_cut([rows]) or note)
    preview = Preview(text=_indented(text) if suffix == ".json" else text, note=note)
    if suffix == ".svg" and _is_drawing(text):
        # As the source of an <img>, a drawing can run nothing and fetch nothing.
        url = "data:image/svg+xml;base64," + base64.b64encode(text.encode()).decode()
        return replace(preview, form="svg", pictures=[url])
    forms = {".md": "markdown", ".markdown": "markdown", ".html": "html", ".htm": "html"}
    return replace(preview, form=forms.get(suffix, "plain"))


def _is_drawing(text: str) -> bool:
    try:
        return bool(fromstring(text).tag == "{http://www.w3.org/2000/svg}svg")
    except (ParseError, ValueError):
        return False


def _indented(text: str) -> str:
    try:
        return json.dumps(json.loads(text), indent=2, ensure_ascii=False)[: 2 * MAX_TEXT]
    except (ValueError, RecursionError):
        return text


def _rows(text: str, delimiters: list[str]) -> Rows:
    """Empty if it is no table."""
    try:
        table = read_table(text, delimiters=delimiters)
        whole = replace(table, header_line=0) if table.has_title else table
        body = [cells for _, cells in islice(whole.rows(), MAX_ROWS)]
    except BadFile:
        return []
    rows = body if table.has_title else [table.header, *body]
    width = min(max(map(len, rows)), MAX_COLUMNS)
    return [[shorten(cell, MAX_CELL) for cell in (row + [""] * width)[:width]] for row in rows]
