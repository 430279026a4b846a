"""The text of a deliverable: Word, PDF, PowerPoint, a workbook, Markdown, HTML or plain text."""

import re
import zipfile
from pathlib import Path

from worktrial.core.units import MB
from worktrial.files import libreoffice
from worktrial.files.content import Content, add_unseen
from worktrial.files.markup import read_html, read_markdown
from worktrial.files.office import Part, alt_texts, paragraphs_of, reading_as, refuse_larger
from worktrial.files.pdf import read_pdf
from worktrial.files.slides import read_slides
from worktrial.files.text import decode
from worktrial.files.word import read_word
from worktrial.files.xlsx import Address, read_workbook
from worktrial.files.xlsx_parts import KIND

MAX_BYTES = 64 * MB
MAX_UNPACKED = 32 * MB
DOCUMENTS = (".docx", ".docm", ".pdf", ".pptx", ".pptm")
WORKBOOKS = (".xlsx", ".xlsm")
PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp")  # No text.
MARKDOWN = (".md", ".markdown")
_HTML = (".html", ".htm", ".xhtml")
_MAX_RENDERED = 1 * MB  # Of plain text, which may be Markdown under another name.
_HEADER_OR_FOOTER = re.compile(rb"<(?:\w+:)?(?:odd|even|first)(?:Header|Footer)>([^<]*)")


def content_of(
    path: Path, name: str, max_unpacked: int = MAX_UNPACKED, units: bool = True
) -> Content:
    """`name` says, by its ending, what kind of file it should be.

    With `units`, a workbook's numbers have the currency or per cent sign that their formats show.
    """
    suffix = Path(name).suffix.lower()
    if suffix in WORKBOOKS:
        return _workbook(path, max_unpacked, units)
    if suffix not in DOCUMENTS:
        return _text(decode(path.read_bytes()), suffix)
    with reading_as(kind := f"a {suffix[1:]} file"):
        if suffix == ".pdf":
            return read_pdf(path)
        refuse_larger(path, kind, max_unpacked)
        with zipfile.ZipFile(path) as archive:
            return read_word(archive) if suffix.startswith(".doc") else read_slides(archive)


def _text(text: str, suffix: str) -> Content:
    if suffix in MARKDOWN or suffix in _HTML:
        with reading_as("a page"):
            return read_markdown(text) if suffix in MARKDOWN else read_html(text)
    lines = text.split("\n")
    content = Content(lines, [line.strip("# ") for line in lines if re.match(r"#{1,6} ", line)])
    if suffix in ("", ".txt", ".text", ".rst") and len(text) <= _MAX_RENDERED:
        with reading_as("text"):
            rendered = read_markdown(text)
        content.unseen.append(rendered.text)
        content.prominent = [*rendered.headings, *lines]  # It has no other way to mark them.
    return content


def _workbook(path: Path, max_unpacked: int, units: bool) -> Content:
    book, content = read_workbook(path, max_unpacked), Content()
    for name, sheet in book.every_sheet.items():
        content.unseen += [name, "\n".join(map("\t".join, sheet.every_row()))]
        if name in book.sheets:
            content.lines += [
                f"[{name}]",
                *("\t".join(row).rstrip() for row in sheet.table(units=units)),
            ]
            # Without LibreOffice, the lack is ours. Any other formula cannot take a score away.
            for position, why in book.unknown_in(name).items() if not libreoffice.program() else ():
                content.why_incomplete = f"has, in {Address(name, position)}, {why}"
    with reading_as(KIND):
        add_unseen(archive := book.package.archive, content)
        for part in archive.namelist():
            if re.search(r"/drawings/[^/]*\.xml$", part):
                drawing = Part(archive, part).xml()
                content.unseen += [*paragraphs_of(drawing), *alt_texts(drawing)]
            elif re.search(r"/worksheets/[^/]*\.xml$", part):
                for header in _HEADER_OR_FOOTER.findall(archive.read(part)):
                    content.unseen.append(re.sub(r"&amp;\w", " ", header.decode(errors="replace")))
    return content
