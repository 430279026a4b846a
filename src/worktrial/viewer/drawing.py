"""Lays a check's marks on a file, for the template to draw. Nothing is compared here."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from worktrial.core.marks import Location, Mark, storable
from worktrial.files.formula_syntax import column_name
from worktrial.files.pages import has_drawings
from worktrial.viewer.excerpts import Asked, Excerpt, Row, is_table
from worktrial.viewer.previews import OFFICE, Preview, excerpts, preview_of


class Pin(NamedTuple):
    """A mark, at its place in the submission or in the reference."""

    number: int  # Among those of the page, from 1.
    mark: Mark
    at: Location

    @property
    def address(self) -> str:
        at = self.at
        if at.box:
            return f"page {at.page}, " * ((at.page or 1) > 1) + "x {}, y {}".format(*at.box)
        if at.sheet and at.line and at.file.lower().endswith((".xlsx", ".xlsm")):
            row = f"{at.sheet}, row {at.line}"
            return f"{at.sheet}!{column_name(at.column)}{at.line}" if at.column else row
        if at.sheet:  # A database's rows have no numbers.
            return at.sheet
        if at.line:
            return f"line {at.line}" + (f", column {at.column}" if at.column else "")
        return at.path or ""


@dataclass
class Line:
    row: Row
    whole: list[Pin] = field(default_factory=list)  # On all of it.
    cells: dict[int, list[Pin]] = field(default_factory=dict)  # By position among its cells.
    lacking: list[Pin] = field(default_factory=list)  # What should have come before it.

    @property
    def pins(self) -> list[Pin]:
        return [*self.whole, *(pin for pins in self.cells.values() for pin in pins)]


@dataclass(frozen=True)
class Grid:
    excerpt: Excerpt
    lines: list[Line]
    lacking: list[Pin]  # What is missing, and has no place before any of the lines.

    @property
    def headings(self) -> list[str]:
        name = column_name if self.excerpt.form == "sheet" else str
        return [name(column) for column in self.excerpt.columns]

    @property
    def pins(self) -> list[Pin]:
        return self.lacking + [pin for line in self.lines for pin in (*line.pins, *line.lacking)]


@dataclass(frozen=True)
class Pane:
    """One file, with the marks that lie on it."""

    name: str
    preview: Preview | None  # None for a table, which its grids show whole.
    grids: Sequence[Grid] = ()
    boxes: Sequence[Pin] = ()  # On a picture.
    note: str | None = None
    has_drawings: bool = False  # An Office file's charts and pictures, which only its pages show.
    is_usual: bool = True  # Of a reference: it is the one that goes with the deliverable's name.

    @property
    def drawn(self) -> set[int]:
        """The numbers of the marks that can be seen on it."""
        return {pin.number for pin in (*self.boxes, *(p for g in self.grids for p in g.pins))}


def pane_of(path: Path, name: str, pins: Sequence[Pin], most: int, is_reference: bool) -> Pane:
    """`most` rows are shown of a file that has no marks."""
    pane = _contents(path, name, pins, most, is_reference)
    return replace(pane, has_drawings=name.lower().endswith(OFFICE) and has_drawings(path))


def _contents(path: Path, name: str, pins: Sequence[Pin], most: int, is_reference: bool) -> Pane:
    places = [pin.at for pin in pins]
    preview = None if is_table(name, places) else preview_of(path, name)
    if preview and preview.form == "picture":
        pages = range(1, len(preview.pictures) + 1)
        return Pane(name, preview, boxes=[p for p in pins if p.at.box and p.at.page in pages])
    if preview and (preview.text is None or not any(place.line for place in places)):
        return Pane(name, preview)
    found = excerpts(path, Asked(name=storable(name), places=places, most=most))
    if found.problem:
        return Pane(name, preview_of(path, name))
    grids = [
        _grid(part, [pin for pin in pins if pin.at.sheet == part.sheet], is_reference)
        for part in found.parts
    ]
    more = found.more_sheets
    return Pane(
        name, preview, grids, note=f"Sheets that are not shown: {more:,}." if more else None
    )


def _grid(excerpt: Excerpt, pins: list[Pin], is_reference: bool) -> Grid:
    lines = [Line(row, cells=defaultdict(list)) for row in excerpt.rows]
    lacking: list[Pin] = []
    for pin in pins:
        at = pin.at
        # A row of several lines is known by its last.
        line = next((one for one in lines if at.line and one.row.number >= at.line), None)
        if pin.mark.kind == "missing" and not is_reference and not at.column:
            (line.lacking if line else lacking).append(pin)
        elif line and at.column in excerpt.columns:
            line.cells[excerpt.columns.index(at.column)].append(pin)
        elif line and at.span and at.span in line.row.spans:
            line.cells[line.row.spans.index(at.span)].append(pin)
        elif line:
            line.whole.append(pin)
    return Grid(excerpt, lines, lacking)
