"""Searches and rewrites the XML of an Office file. Only text changes, so its looks stay."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote, unquote

from worktrial.contrib.cases.personal_values import Finding, in_rows, in_text, labelled
from worktrial.plugins.files import BadFile, Part, tag_of

SUFFIXES = (".docx", ".docm", ".dotx", ".xlsx", ".xlsm", ".xltx", ".pptx", ".pptm")
_XML = (".xml", ".rels", ".vml")
_LOOKS = re.compile(r"(?i)/theme/|styles\w*\.xml$|fontTable|printerSettings|Content_Types|/$")
_THUMBNAIL = "docProps/thumbnail.jpeg"
_BREAKS = {"p", "si", "is", "text", "br", "tab", "cr", "rPh"}  # Any other run goes on with a word.
_RUNS = {"t", "delText", "instrText"}
_FORMULAS = {"f", "formula", "formula1", "formula2", "definedName", "calculatedColumnFormula"}
_NOT_CODE = re.compile(r"""("[^"]*"|'[^']*'|\[[^][]*\]|[\w.]+!|[\d.]{7,})""")  # Max is not MAX.
_AUTHORS = {"creator", "lastModifiedBy", "author", "Manager", "displayName"}
_ATTRIBUTES = {*_AUTHORS, "descr", "title", "alt", "display", "tooltip", "userId", "location"}
_ATTRIBUTES |= {"instr", "v", "url", "prompt", "error", "sheet", "userName", "displayText"}
_NAMED = {"sheet", "tableColumn", "cacheField", "cmAuthor", "author", "docPr", "cNvPr", "filter"}


def _parts(data: bytes) -> Iterator[tuple[str, bytes, Any]]:
    """Each part's name, its bytes, and its XML if it can hold people's words."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for name in archive.namelist():
            has_words = name.lower().endswith(_XML) and not _LOOKS.search(name)
            yield name, archive.read(name), Part(archive, name).xml() if has_words else None


def _pieces(root: Any) -> Iterator[tuple[str, Any, str | None]]:
    """A part's text, piece by piece, with the element and the attribute that each is in."""
    for element in root.iter("{*}*"):
        tag = tag_of(element)
        if tag in _BREAKS:
            yield "\n", None, None
        if tag in _RUNS:
            yield element.text or "", element, None
        elif element.text and element.text.strip():
            # A header's codes, as in &LAnn, would join the word after them.
            codes = r"(&[A-Z])" if tag.endswith(("Header", "Footer")) else "(?!)"
            pieces = re.split(_NOT_CODE if tag in _FORMULAS else codes, element.text)
            for n, piece in enumerate(pieces):
                is_code = n % 2 != (tag in _FORMULAS)
                yield from [("\n", None, None), (piece, element, "" if is_code else None)]
            yield "\n", None, None
        for name, value in element.items():
            local = name.rpartition("}")[2]
            is_link = local == "Target" and element.get("TargetMode") == "External"
            if is_link or local in _ATTRIBUTES or (local in ("name", "val") and tag in _NAMED):
                yield from [
                    ("\n", None, None),
                    (unquote(value) if is_link else value, element, name),
                ]
                yield "\n", None, None


def _text(pieces: list[tuple[str, Any, str | None]]) -> str:
    return "".join(" " * len(text) if name == "" else text for text, _, name in pieces)


def search(data: bytes) -> Iterator[Finding]:
    for _, _, root in _parts(data):
        if root is None:
            continue
        yield from in_text(_text(pieces := list(_pieces(root))))
        for text, element, name in pieces:
            if element is not None:
                local = name.rpartition("}")[2] if name else tag_of(element)
                if local in _AUTHORS or (local == "name" and "uthor" in tag_of(element)):
                    yield from labelled("author", text)
        for table in root.iter("{*}tbl"):
            rows = (row.iter("{*}tc") for row in table.iter("{*}tr"))
            yield from in_rows([_text(list(_pieces(cell))).strip() for cell in row] for row in rows)


def refuse_unread(data: bytes) -> None:
    names = zipfile.ZipFile(io.BytesIO(data)).namelist()
    unread = [n for n in names if not (n.lower().endswith(_XML) or _LOOKS.search(n))]
    if unread := [name for name in unread if name != _THUMBNAIL]:
        raise BadFile(
            f"has pictures or other files inside ({len(unread)}), which cannot be searched"
        )


def rewrite(data: bytes, replace: Callable[[str], str]) -> bytes:
    """`replace` must keep a text's length: each run gets back the letters in its own place."""
    from lxml import etree  # type: ignore[import-untyped]
    from PIL import Image

    with zipfile.ZipFile(result := io.BytesIO(), "w") as archive:
        for name, content, root in _parts(data):
            new = content
            if name == _THUMBNAIL:  # A picture of the first page.
                Image.new("L", (1, 1), "white").save(blank := io.BytesIO(), "JPEG")
                new = blank.getvalue()
            elif root is not None and _replace_in(root, replace):
                new = etree.tostring(root, encoding="UTF-8", standalone=True)
            archive.writestr(zipfile.ZipInfo(name), new, zipfile.ZIP_DEFLATED)
    return result.getvalue()


def _replace_in(root: Any, replace: Callable[[str], str]) -> bool:
    old = _text(pieces := list(_pieces(root)))
    if (new := replace(old)) == old:
        return False
    texts: dict[Any, str] = {}
    end = 0
    for text, element, name in pieces:
        start, end = end, end + len(text)
        changed = text if name == "" else new[start:end]
        if not name and element is not None:
            element.text = texts[element] = texts.get(element, "") + changed
        elif name and changed != text:
            element.set(name, quote(changed, ":/?#@&=+,;\\") if name == "Target" else changed)
    return True
