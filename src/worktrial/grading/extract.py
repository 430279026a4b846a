"""The text of a deliverable: Word, PDF, PowerPoint, a workbook, or plain text."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from worktrial.core.text import shorten
from worktrial.core.units import MB
from worktrial.files.archive import refuse_larger
from worktrial.files.errors import BadFile
from worktrial.files.text import decode
from worktrial.files.xlsx import read_workbook

MOST_BYTES = 64 * MB
DOCUMENTS = (".docx", ".pdf", ".pptx")
_MOST_UNPACKED = 32 * MB
_MOST_PAGES = 2000


@dataclass(frozen=True)
class Content:
    lines: list[str]
    headings: list[str] = field(default_factory=list)
    pages: int | None = None  # Or slides.

    @property
    def text(self) -> str:
        return "\n".join(self.lines)


def content_of(path: Path, name: str) -> Content:
    """`name` says, by its ending, what kind of file it should be."""
    suffix = Path(name).suffix.lower()
    if suffix == ".xlsx":
        book = read_workbook(path, _MOST_UNPACKED)
        return Content([f"[{sheet}]\n{book.as_csv(sheet)}" for sheet in book.sheets])
    if suffix not in DOCUMENTS:
        return _plain(path)
    kind = f"a {suffix[1:]} file"
    if suffix != ".pdf":
        refuse_larger(path, kind, _MOST_UNPACKED)
    try:
        with path.open("rb") as file:
            return {".docx": _word, ".pdf": _pdf, ".pptx": _slides}[suffix](file)
    except (BadFile, MemoryError, RecursionError):
        raise
    except Exception as error:  # noqa: BLE001 - on a damaged file, these libraries raise all sorts
        why = shorten(str(error) or type(error).__name__, 100)
        raise BadFile(f"cannot be read as {kind} ({why})") from None


def _plain(path: Path) -> Content:
    try:
        lines = decode(path.read_bytes()).split("\n")
    except BadFile as error:
        raise BadFile(str(error)) from None
    return Content(lines, [line.lstrip("# ") for line in lines if re.match(r"#{1,6} ", line)])


def _word(file: BinaryIO) -> Content:
    import docx
    from docx.oxml.ns import qn

    document = docx.Document(file)
    margins = [one._element for s in document.sections for one in (s.header, s.footer)]
    styles = {style.style_id: (style.name or "").lower() for style in document.styles}
    lines, headings = [], []
    # Every paragraph and run, in tables, text boxes, content controls and tracked insertions too.
    for paragraph in (
        p for part in (document.element.body, *margins) for p in part.iter(qn("w:p"))
    ):
        runs = paragraph.iter(qn("w:r"))
        own = (run for run in runs if next(run.iterancestors(qn("w:p"))) is paragraph)
        lines.append("".join(run.text for run in own))
        style = paragraph.style or ""
        if styles.get(style, style.lower()).startswith(("heading", "title")):
            headings.append(lines[-1])
    return Content(lines, headings)


def _pdf(file: BinaryIO) -> Content:
    from pypdf import PdfReader

    pages = PdfReader(file).pages
    if len(pages) > _MOST_PAGES:
        raise BadFile(f"has {len(pages):,} pages, and at most {_MOST_PAGES:,} are read")
    lines = [line for page in pages for line in page.extract_text().split("\n")]
    # A PDF does not mark its headings, but each is a line of its own.
    return Content(lines, lines, len(pages))


def _slides(file: BinaryIO) -> Content:
    from pptx import Presentation
    from pptx.oxml.ns import qn

    slides = list(Presentation(file).slides)
    lines = [paragraph.text for slide in slides for paragraph in slide.element.iter(qn("a:p"))]
    titles = [slide.shapes.title.text for slide in slides if slide.shapes.title is not None]
    return Content(lines, titles, len(slides))
