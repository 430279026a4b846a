"""What an xlsx file holds besides its cells' values: formulas, merges, names, what is hidden."""

import re
import zipfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from worktrial.files.archive import children, parse_xml, related
from worktrial.files.errors import BadFile
from worktrial.files.formula_syntax import (
    LAST_ROW,
    Box,
    Names,
    Position,
    TableRange,
    column_number,
)
from worktrial.files.units import PERCENT, unit_in_format

_CHUNK = 2**22
# A sheet with none of these is rows of plain values, and needs no closer look.
_NOTABLE = re.compile(rb'<(?:f[\s>/]|c(?! r=")[\s>]|row(?! r=")[\s>]|mergeCell|!|[a-z]+:row\b)')
_HIDING = re.compile(rb"""h(?:idden=["'][1t]|t=["'][01][."'])""")
_NARROW = re.compile(rb"""width=["']0""")
_ROW_NUMBER = re.compile(rb'<row r="(\d+)')
_FAR_COLUMN = re.compile(rb'<c r="([A-Z]{2,})')
_TRUE = ("1", "true")
_MIN_HEIGHT, _MIN_WIDTH = 2.0, 0.5  # In points and in letters. Nothing can be read in less.


class Error(str):
    """Such as #DIV/0!, and not a text that only looks like it."""


Value = float | str | bool


class Formula(NamedTuple):
    text: str
    box: Box | None = None  # What an array formula fills, or filled when it was saved.
    spills: bool = False


@dataclass
class Layout:
    """One sheet. A filtered or folded row is one click away, and so is not `hidden`."""

    height: int = 0
    width: int = 0
    formulas: dict[Position, Formula] = field(default_factory=dict)
    errors: dict[Position, Error] = field(default_factory=dict)
    formats: dict[Position, str] = field(default_factory=dict)  # Of formulas, and if `is_notable`.
    merges: list[Box] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    folded_rows: set[int] = field(default_factory=set)
    filtered_rows: set[int] = field(default_factory=set)


def is_notable(number_format: str) -> bool:
    """One that shows nothing, or pads a code with zeros."""
    return re.fullmatch(r";;;?|0{4,}", number_format) is not None


class Package:
    def __init__(self, path: Path) -> None:
        self._path = path
        with zipfile.ZipFile(path) as archive:
            [self._main, *_] = related(archive, "", "officeDocument").values()
            self._root = parse_xml(archive, self._main)
            parts = related(archive, self._main, "worksheet")
        self._listed = list(self._root.iterfind("{*}sheets/{*}sheet"))
        self.parts: dict[str, str] = {}
        self.shown: list[str] = []
        for sheet in self._listed:
            link = next((v for key, v in sheet.attrib.items() if key.endswith("}id")), None)
            if link in parts:  # Or it is a chart.
                self.parts[sheet.get("name")] = parts[link]
                self.shown += [sheet.get("name")] * (sheet.get("state", "visible") == "visible")
        self.iterates = any(one.get("iterate") in _TRUE for one in children(self._root, "calcPr"))

    @cached_property
    def _formats(self) -> dict[str, str]:
        """By the number of a style."""
        from openpyxl.styles.numbers import BUILTIN_FORMATS

        formats = {}
        with zipfile.ZipFile(self._path) as archive:
            for part in related(archive, self._main, "styles").values():
                root = parse_xml(archive, part)
                codes = {str(number): code for number, code in BUILTIN_FORMATS.items()}
                for one in root.iterfind("{*}numFmts/{*}numFmt"):
                    codes[one.get("numFmtId")] = one.get("formatCode", "")
                for number, style in enumerate(root.iterfind("{*}cellXfs/{*}xf")):
                    formats[str(number)] = codes.get(style.get("numFmtId"), "General")
        return formats

    @cached_property
    def units(self) -> dict[str, str]:
        """By the number of a style. A built-in format's $ is whatever the reader's currency is."""
        from openpyxl.styles.numbers import BUILTIN_FORMATS

        return {
            style: unit
            for style, code in self._formats.items()
            if (unit := unit_in_format(code))
            and (unit == PERCENT or code not in BUILTIN_FORMATS.values())
        }

    def units_in(self, sheet: str) -> dict[Position, str]:
        if not self.units:
            return {}
        scan = _Scan(self._formats, set(self.units))
        with zipfile.ZipFile(self._path) as archive:
            scan.read(archive, self.parts[sheet])
        of_code = {self._formats[style]: unit for style, unit in self.units.items()}
        return {at: of_code[code] for at, code in scan.layout.formats.items() if code in of_code}

    def names(self) -> Names:
        defined, tables = {}, {}
        for name in self._root.iterfind("{*}definedNames/{*}definedName"):
            number = name.get("localSheetId")
            scope = self._listed[int(number)].get("name").casefold() if number else None
            defined[scope, name.get("name").casefold()] = name.text or ""
        with zipfile.ZipFile(self._path) as archive:
            for sheet, part in self.parts.items():
                for table in (
                    parse_xml(archive, p) for p in related(archive, part, "table").values()
                ):
                    tables[table.get("displayName").casefold()] = TableRange(
                        sheet,
                        Box.of(table.get("ref")),
                        [one.get("name").casefold() for one in table.iter("{*}tableColumn")],
                        int(table.get("headerRowCount", 1)),
                        int(table.get("totalsRowCount", 0)),
                    )
        return Names({name.casefold(): name for name in self.parts}, defined, tables)

    def layout(self, sheet: str, max_cells: int, every_format: bool = False) -> Layout:
        """Its height and width may be overstated, but not to more than `max_cells`."""
        styles = {n for n, code in self._formats.items() if every_format or is_notable(code)}
        with zipfile.ZipFile(self._path) as archive:
            if not styles:
                plain = _skim(archive, self.parts[sheet])
                if plain and plain.height * plain.width <= max_cells and plain.height <= LAST_ROW:
                    return plain
            scan = _Scan(self._formats, styles)
            scan.read(archive, self.parts[sheet])
            tables = related(archive, self.parts[sheet], "table").values()
            for table in tables:
                scan.filter_by(parse_xml(archive, table))
        return scan.layout


def _skim(archive: zipfile.ZipFile, part: str) -> Layout | None:
    """None if the sheet has more than plain values. Searching is many times faster than parsing."""
    height, columns, tail, is_sheet = 0, {b"Z"}, b"", False
    with archive.open(part) as stream:
        while chunk := stream.read(_CHUNK):
            text, cut, rest = (tail + chunk).rpartition(b">")
            text, tail = text + cut, rest
            if b"\0" in text or b't="e"' in text or len(tail) > _CHUNK:
                return None
            if _NOTABLE.search(text) or _HIDING.search(text) or _NARROW.search(text):
                return None
            is_sheet = is_sheet or b"<sheetData" in text
            height = max([height, *map(int, _ROW_NUMBER.findall(text))])
            columns.update(_FAR_COLUMN.findall(text))
    return (
        Layout(height, max(column_number(name.decode()) for name in columns)) if is_sheet else None
    )


class _Scan:
    def __init__(self, formats: dict[str, str], styles: set[str]) -> None:
        """The formats of cells in these `styles` are kept."""
        self.layout = Layout()
        self._formats, self._styles = formats, styles
        self._row = 0
        self._shared: dict[str, Any] = {}

    def read(self, archive: zipfile.ZipFile, part: str) -> None:
        from lxml import etree  # type: ignore[import-untyped]

        layout = self.layout
        errors = etree.XPath("*[@t='e']")
        with archive.open(part) as stream:
            events = etree.iterparse(stream, tag="{*}row", resolve_entities=False)
            for _, row in events:
                self._take_row(row)
                for cell in errors(row):
                    layout.errors[self._position(cell)] = Error(cell.findtext("{*}v") or "")
                row.clear()
        root = events.root
        if root.getroottree().docinfo.doctype:
            raise ValueError("it defines entities")
        layout.merges = [Box.of(one.get("ref")) for one in root.iterfind("{*}mergeCells/*")]
        for column in root.iterfind("{*}cols/*"):
            is_hidden = column.get("hidden") in _TRUE or float(column.get("width", 9)) < _MIN_WIDTH
            if is_hidden and not int(column.get("outlineLevel", 0)):
                last = min(int(column.get("max")), layout.width)
                layout.hidden_columns.update(range(int(column.get("min")), last + 1))
        self.filter_by(root)

    def filter_by(self, sheet_or_table: Any) -> None:
        layout = self.layout
        for one in children(sheet_or_table, "autoFilter"):
            if children(one, "filterColumn"):
                box = Box.of(one.get("ref"))
                layout.filtered_rows |= {r for r in layout.hidden_rows if box.holds(r, box.left)}
                layout.hidden_rows -= layout.filtered_rows

    def _take_row(self, row: Any) -> None:
        layout = self.layout
        self._row = int(row.get("r") or self._row + 1)
        if self._row > LAST_ROW:
            raise BadFile(f"has a row past {LAST_ROW:,}, the last that a sheet can have")
        if row.get("hidden") in _TRUE or float(row.get("ht", 15)) < _MIN_HEIGHT:
            is_folded = int(row.get("outlineLevel", 0))
            (layout.folded_rows if is_folded else layout.hidden_rows).add(self._row)
        if (last := next((cell for cell in reversed(row) if len(cell)), None)) is not None:
            bottom, right = self._position(last)
            layout.height, layout.width = max(layout.height, bottom), max(layout.width, right)
        for element in row.iter("{*}f"):
            cell = element.getparent()
            position = self._position(cell)
            if (formula := self._formula(element, cell, position)) is not None:
                layout.formulas[position] = formula
                self._keep_format(cell)
        for cell in row if self._styles else ():
            if cell.get("s", "0") in self._styles and len(cell):
                self._keep_format(cell)

    def _keep_format(self, cell: Any) -> None:
        if (code := self._formats.get(cell.get("s", "0"), "General")) != "General":
            self.layout.formats[self._position(cell)] = code

    def _position(self, cell: Any) -> Position:
        """A cell that does not say where it is follows the one before it."""
        steps = 0
        while cell is not None and not cell.get("r"):
            cell, steps = cell.getprevious(), steps + 1
        if cell is None:
            return self._row, steps
        letters = cell.get("r").rstrip("0123456789")
        return int(cell.get("r")[len(letters) :]), column_number(letters) + steps

    def _formula(self, element: Any, cell: Any, position: Position) -> Formula | None:
        kind, text = element.get("t"), element.text or ""
        if kind in ("array", "dataTable"):
            size = Box.of(element.get("ref")).size if element.get("ref") else (1, 1)
            text = text if kind == "array" else "TABLE()"
            return Formula(text, Box.at(position, size), cell.get("cm") is not None)
        if kind == "shared":
            from openpyxl.formula.translate import Translator

            address = str(Box.at(position))
            if text:
                self._shared[element.get("si")] = Translator(f"={text}", address)
            else:
                text = self._shared[element.get("si")].translate_formula(address)[1:]
        return Formula(text) if text else None
