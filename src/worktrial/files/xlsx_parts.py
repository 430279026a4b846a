"""An xlsx file as it is saved: its values, formulas, merges and names, and what is hidden."""

import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from worktrial.core.units import MB
from worktrial.files.errors import BadFile
from worktrial.files.formula_syntax import (
    LAST_ROW,
    Box,
    Names,
    Position,
    TableRange,
    column_number,
)
from worktrial.files.office import TRUE, Part, attribute, main_part, reading_as
from worktrial.files.units import PERCENT, unit_in_format

KIND = "an xlsx workbook"
MAX_UNPACKED = 1024 * MB  # Of a reference.
_MIN_GRID = 20_000_000  # Rows times columns, empty cells included. More, for a large file.
_CELL_BYTES = 32
_CHUNK = 2**22
# A sheet with none of these is rows of plain values, and needs no closer look.
_NOTABLE = re.compile(rb'<(?:f[\s>/]|c(?! r=")[\s>]|row(?! r=")[\s>]|mergeCell|!|[a-z]+:row\b)')
_HIDING = re.compile(rb"""h(?:idden=["'][1t]|t=["'][01][."'])""")
_NARROW = re.compile(rb"""width=["']0""")
_ROW_NUMBER = re.compile(rb'<row r="(\d+)')
_FAR_COLUMN = re.compile(rb'<c r="([A-Z]{2,})')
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

    def filter_by(self, sheet_or_table: Any) -> None:
        for one in sheet_or_table.iterfind("{*}autoFilter"):
            if one.find("{*}filterColumn") is not None:
                box = Box.of(one.get("ref"))
                self.filtered_rows |= {r for r in self.hidden_rows if box.holds(r, box.left)}
                self.hidden_rows -= self.filtered_rows


def is_notable(number_format: str) -> bool:
    """One that shows nothing, or pads a code with zeros."""
    return re.fullmatch(r";;;?|0{4,}", number_format) is not None


class Package:
    def __init__(self, data: bytes, max_bytes: int = MAX_UNPACKED) -> None:
        self.archive = zipfile.ZipFile(io.BytesIO(data))
        self.max_cells = max_bytes // _CELL_BYTES
        self._data, self._max_grid = data, max(_MIN_GRID, self.max_cells)
        self._layouts: dict[str, Layout] = {}
        self._grids: dict[str, Any] = {}
        self._main, self._root = main_part(self.archive)
        parts = self._main.related("worksheet")
        self._listed = list(self._root.iterfind("{*}sheets/{*}sheet"))
        self.parts: dict[str, Part] = {}
        self.shown: list[str] = []
        for sheet in self._listed:
            if (link := attribute(sheet, "id")) in parts:  # Or it is a chart.
                self.parts[sheet.get("name")] = parts[link]
                self.shown += [sheet.get("name")] * (sheet.get("state", "visible") == "visible")
        self.iterates = any(one.get("iterate") in TRUE for one in self._root.iterfind("{*}calcPr"))

    @cached_property
    def _formats(self) -> dict[str, str]:
        """By the number of a style."""
        from openpyxl.styles.numbers import BUILTIN_FORMATS

        formats = {}
        for root in self._main.related_xml("styles").values():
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

    @reading_as(KIND)
    def formats_in(self, sheet: str) -> dict[Position, str]:
        return self._scanned(sheet, set(self._formats)).formats

    def units_in(self, sheet: str) -> dict[Position, str]:
        if not self.units:
            return {}
        with reading_as(KIND):
            formats = _Scan(self._formats, set(self.units)).read(self.parts[sheet]).formats
        of_code = {self._formats[style]: unit for style, unit in self.units.items()}
        return {at: of_code[code] for at, code in formats.items() if code in of_code}

    def names(self) -> Names:
        defined, tables = {}, {}
        for name in self._root.iterfind("{*}definedNames/{*}definedName"):
            number = name.get("localSheetId")
            scope = self._listed[int(number)].get("name").casefold() if number else None
            defined[scope, name.get("name").casefold()] = name.text or ""
        for sheet, part in self.parts.items():
            for table in part.related_xml("table").values():
                tables[table.get("displayName").casefold()] = TableRange(
                    sheet,
                    Box.of(table.get("ref")),
                    [one.get("name").casefold() for one in table.iter("{*}tableColumn")],
                    int(table.get("headerRowCount", 1)),
                    int(table.get("totalsRowCount", 0)),
                )
        return Names({name.casefold(): name for name in self.parts}, defined, tables)

    def layout(self, sheet: str) -> Layout:
        """Its height and width may be overstated, but not so far that it would be refused."""
        if sheet not in self._layouts:
            with reading_as(KIND):
                styles = {style for style, code in self._formats.items() if is_notable(code)}
                self._layouts[sheet] = self._scanned(sheet, styles)
        return self._layouts[sheet]

    def _scanned(self, sheet: str, styles: set[str]) -> Layout:
        plain = None if styles else _skim(self.parts[sheet])
        if plain and plain.height * plain.width <= self._max_grid and plain.height <= LAST_ROW:
            return plain
        layout = _Scan(self._formats, styles).read(self.parts[sheet])
        for table in self.parts[sheet].related_xml("table").values():
            layout.filter_by(table)
        return layout

    def grid(self, sheet: str) -> Any:
        if sheet not in self._grids:
            self.refuse_far_out(self.layout(sheet).height, self.layout(sheet).width)
            with reading_as(KIND):
                self._grids[sheet] = self._reader.get_sheet_by_name(sheet)
        return self._grids[sheet]

    def refuse_far_out(self, height: int, width: int) -> None:
        if height * width > self._max_grid:
            raise BadFile(f"has cells as far out as row {height:,} and column {width:,}")

    @cached_property
    def _reader(self) -> Any:
        from python_calamine import CalamineWorkbook

        return CalamineWorkbook.from_filelike(io.BytesIO(self._data))

    def rows(self, sheet: str) -> Iterator[list[Any]]:
        """From A1 on. An empty cell is an empty text."""
        if (grid := self.grid(sheet)).start is not None:
            margin = [""] * grid.start[1]
            with reading_as(KIND):
                for row in grid.iter_rows():
                    yield margin + row if margin else row


def _skim(part: Part) -> Layout | None:
    """None if the sheet has more than plain values. Searching is many times faster than parsing."""
    height, columns, tail, is_sheet = 0, {b"Z"}, b"", False
    with part.archive.open(part.name) as stream:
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

    def read(self, part: Part) -> Layout:
        from lxml import etree  # type: ignore[import-untyped]

        layout = self.layout
        errors = etree.XPath("*[@t='e']")
        with part.archive.open(part.name) as stream:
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
            is_hidden = column.get("hidden") in TRUE or float(column.get("width", 9)) < _MIN_WIDTH
            if is_hidden and not int(column.get("outlineLevel", 0)):
                last = min(int(column.get("max")), layout.width)
                layout.hidden_columns.update(range(int(column.get("min")), last + 1))
        layout.filter_by(root)
        return layout

    def _take_row(self, row: Any) -> None:
        layout = self.layout
        self._row = int(row.get("r") or self._row + 1)
        if self._row > LAST_ROW:
            raise BadFile(f"has a row past {LAST_ROW:,}, the last that a sheet can have")
        if row.get("hidden") in TRUE or float(row.get("ht", 15)) < _MIN_HEIGHT:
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
