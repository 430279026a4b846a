"""The least of xlsx and docx that office software opens. The readers read only these files."""

from __future__ import annotations

import io
import zipfile
from html import escape
from typing import Iterable, Mapping
from xml.etree import ElementTree

from files import Row, write_bytes

_SCHEMAS = "http://schemas.openxmlformats.org"
_LINKS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_SHEET = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main" xmlns:r="{_LINKS}"'
_WORD = f'xmlns:w="{_SCHEMAS}/wordprocessingml/2006/main"'
_EMU_PER_PIXEL = 9525


class _Package:
    """A zip of parts. Each has a content type, and a link from its parent."""

    def __init__(self) -> None:
        self._parts: dict[str, str | bytes] = {}
        self._links: dict[str, list[str]] = {}
        self._types = (
            '<Default Extension="png" ContentType="image/png"/><Default Extension="rels" '
            'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        )

    def add(self, parent: str, link: str, name: str, kind: str, content: str | bytes) -> str:
        """Returns the id by which the parent names the part."""
        self._parts[name] = content
        if kind:
            content_type = f"application/vnd.openxmlformats-officedocument.{kind}+xml"
            self._types += f'<Override PartName="/{name}" ContentType="{content_type}"/>'
        folder, slash, file = parent.rpartition("/")
        links = self._links.setdefault(f"{folder}{slash}_rels/{file}.rels", [])
        link_id = f"rId{len(links) + 1}"
        target = f"/{name}" if parent else name
        links.append(f'<Relationship Id="{link_id}" Type="{_LINKS}/{link}" Target="{target}"/>')
        return link_id

    def save(self, path: str) -> None:
        space = f"{_SCHEMAS}/package/2006"
        index = {
            "[Content_Types].xml": f'<Types xmlns="{space}/content-types">{self._types}</Types>'
        }
        for name, links in self._links.items():
            inner = "".join(links)
            index[name] = f'<Relationships xmlns="{space}/relationships">{inner}</Relationships>'
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w") as archive:
            for name, content in {**index, **self._parts}.items():
                archive.writestr(zipfile.ZipInfo(name), content)  # A ZipInfo has a fixed date.
        write_bytes(path, data.getvalue())


def write_xlsx(path: str, sheets: Mapping[str, Iterable[Row]], png: bytes = b"") -> None:
    """Up to 26 columns. Text that starts with = is a formula. `png` goes on the first sheet."""
    package, book, listed = _Package(), "xl/workbook.xml", ""
    for index, (title, rows) in enumerate(sheets.items(), 1):
        part = f"xl/worksheets/sheet{index}.xml"
        drawing = _add_picture(package, part, png) if png and index == 1 else ""
        xml = (
            f'<worksheet {_SHEET}><cols><col min="1" max="26" width="20" customWidth="1"/></cols>'
            f"<sheetData>{''.join(_row(*pair) for pair in enumerate(rows, 1))}</sheetData>"
            f"{drawing}</worksheet>"
        )
        link = package.add(book, "worksheet", part, "spreadsheetml.worksheet", xml)
        listed += f'<sheet name="{escape(title)}" sheetId="{index}" r:id="{link}"/>'
    xml = f"<workbook {_SHEET}><sheets>{listed}</sheets></workbook>"
    package.add("", "officeDocument", book, "spreadsheetml.sheet.main", xml)
    package.save(path)


def _row(line: int, row: Row) -> str:
    cells = ""
    for column, value in enumerate(row):
        place = f"{chr(ord('A') + column)}{line}"
        if not isinstance(value, str):
            cells += f'<c r="{place}"><v>{value}</v></c>'
        elif value.startswith("="):
            cells += f'<c r="{place}"><f>{escape(value[1:])}</f></c>'
        elif value:
            cells += f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
    return f'<row r="{line}">{cells}</row>'


def _add_picture(package: _Package, sheet: str, png: bytes) -> str:
    part = "xl/drawings/drawing1.xml"
    image = package.add(part, "image", "xl/media/image1.png", "", png)
    width, height = (int.from_bytes(png[at : at + 4], "big") * _EMU_PER_PIXEL for at in (16, 20))
    # It starts in the second row, where the cell cursor hides none of it.
    xml = (
        f'<wsDr xmlns="{_SCHEMAS}/drawingml/2006/spreadsheetDrawing" xmlns:r="{_LINKS}" '
        f'xmlns:a="{_SCHEMAS}/drawingml/2006/main"><oneCellAnchor><from><col>0</col>'
        "<colOff>0</colOff><row>1</row><rowOff>0</rowOff></from>"
        f'<ext cx="{width}" cy="{height}"/><pic><nvPicPr><cNvPr id="1" name="Scan"/><cNvPicPr/>'
        f'</nvPicPr><blipFill><a:blip r:embed="{image}"/><a:stretch><a:fillRect/></a:stretch>'
        '</blipFill><spPr><a:prstGeom prst="rect"/></spPr></pic>'
        "<clientData/></oneCellAnchor></wsDr>"
    )
    return f'<drawing r:id="{package.add(sheet, "drawing", part, "drawing", xml)}"/>'


def read_xlsx(path: str, sheet: int = 1) -> list[list[str]]:
    rows = []
    for row in _xml(path, f"xl/worksheets/sheet{sheet}.xml").iterfind(".//{*}row"):
        cells = {ord(cell.attrib["r"][0]) - ord("A"): "".join(cell.itertext()) for cell in row}
        rows.append([cells.get(column, "") for column in range(max(cells, default=-1) + 1)])
    return rows


def read_xlsx_png(path: str) -> bytes:
    with zipfile.ZipFile(path) as archive:
        return archive.read("xl/media/image1.png")


def write_docx(path: str, paragraphs: Iterable[str]) -> None:
    """A paragraph that starts with "# " is a heading."""
    body = ""
    for text in paragraphs:
        style = '<w:pPr><w:pStyle w:val="Heading1"/></w:pPr>' if text.startswith("# ") else ""
        body += f"<w:p>{style}<w:r><w:t>{escape(text[2:] if style else text)}</w:t></w:r></w:p>"
    document = f"<w:document {_WORD}><w:body>{body}</w:body></w:document>"
    styles = (
        f'<w:styles {_WORD}><w:style w:type="paragraph" w:default="1" w:styleId="Normal">'
        '<w:name w:val="Normal"/></w:style><w:style w:type="paragraph" w:styleId="Heading1">'
        '<w:name w:val="heading 1"/><w:rPr><w:b/></w:rPr></w:style></w:styles>'
    )
    package, main = _Package(), "word/document.xml"
    package.add("", "officeDocument", main, "wordprocessingml.document.main", document)
    package.add(main, "styles", "word/styles.xml", "wordprocessingml.styles", styles)
    package.save(path)


def read_docx(path: str) -> list[str]:
    return ["".join(p.itertext()) for p in _xml(path, "word/document.xml").iterfind(".//{*}p")]


def _xml(path: str, part: str) -> ElementTree.Element:
    with zipfile.ZipFile(path) as archive:
        return ElementTree.fromstring(archive.read(part))
