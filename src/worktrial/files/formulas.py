"""Calculates a workbook's formulas: with IronCalc where it is known to be right, else LibreOffice.

Neither engine can do all that Excel does, and each may need the other's results. So they take
turns until nothing changes.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from worktrial.files import libreoffice
from worktrial.files.errors import BadFile
from worktrial.files.formula_plan import Engine, Place, Plan, Step
from worktrial.files.formula_syntax import Box, Call, Names, Position, nodes_of, quoted, written
from worktrial.files.functions import INCALCULABLE, file_spelling, is_tall, shortened
from worktrial.files.xlsx_parts import Error, Formula, Layout, Value

_MAX_TURNS = 8
# IronCalc keeps the binary noise that spreadsheets drop: from a difference, or a number in a text.
_NEARLY_ZERO = 1e-6
_NOISY_TEXT = re.compile(r"\.\d{15}")
_GIVES_UP = ("#ERROR!", "#N/IMPL!", "#SPILL!", "#VALUE!")

Rows = Iterable[tuple[int, dict[int, Value]]]  # Each with its cells, by column.


@dataclass(frozen=True)
class Inputs:
    formulas: Mapping[Place, Formula]
    constants: Callable[[str], Rows]  # Of a sheet, without the cells that formulas fill.
    layouts: Mapping[str, Layout]
    names: Names
    iterates: bool
    last_typed_row: int
    max_cells: int  # That array formulas may fill.
    saved: Callable[[list[Place]], dict[Place, Value]] | None  # If those may be believed.


@dataclass(frozen=True)
class Results:
    values: dict[Place, Value]
    boxes: dict[Place, Box]  # What each array formula fills.
    unknown: dict[Place, str]  # What could not be calculated, and why.


def typed_value(text: str) -> Value:
    """What a spreadsheet makes of such as 7% or 2026-03-31."""
    import ironcalc

    model = ironcalc.create("typed", "en", "UTC")
    model.set_user_input(0, 1, 1, text)
    return _read(model, 0, (1, 1))


def calculate(inputs: Inputs) -> Results:
    return _Calculation(inputs).run()


class _Calculation:
    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._plan = plan = Plan(inputs.formulas, inputs.names)
        self._steps = plan.steps
        self._arrays = {place: step for place, step in plan.steps.items() if step.size}
        # An engine is asked how far a formula spills, in two cells of their own.
        self._size_cells = {
            place: (plan.scratch_cell(), plan.scratch_cell())
            for place, step in self._arrays.items()
            if step.spills
        }
        self._sheets = [*inputs.layouts, *plan.scratch_sheets]
        self._values: dict[Place, Value] = {}
        self._fixed: set[Place] = set()
        if inputs.saved:  # Only where no engine could do better.
            beyond = self._of(Engine.NEITHER) | plan.reaching_outside
            self._values = inputs.saved(list(self._cells(beyond & inputs.formulas.keys())))
            self._fixed = beyond & self._values.keys()
            for place in self._fixed:
                self._steps[place].engine = Engine.SAVED

    def run(self) -> Results:
        steps, has_office = self._steps, libreoffice.program() is not None
        # IronCalc only guesses at what it is not trusted with to learn how far that spills.
        untrusted = self._of(Engine.LIBREOFFICE, Engine.NEITHER) - self._size_cells.keys()
        for _ in range(_MAX_TURNS):  # Formulas that read a spill must know how far it goes.
            before = self._sizes()
            self._use_ironcalc(pinned=self._fixed | untrusted)
            if self._sizes() == before:
                break
        if has_office:
            self._take_turns()
        lacking = self._of(Engine.NEITHER, *[Engine.LIBREOFFICE] * (not has_office))
        boxes = {place: self._box(place) for place in (steps if lacking else self._arrays)}
        causes = self._plan.depending_on(boxes, lacking) if lacking else {}
        unknown = {
            (place[0], position): self._why(cause)
            for place, cause in causes.items()
            for position in boxes[place].positions()
        }
        return Results(self._values, {place: boxes[place] for place in self._arrays}, unknown)

    def _take_turns(self) -> None:
        modern = self._of(Engine.MODERN, Engine.NEITHER, Engine.SAVED)
        before = None
        for _ in range(_MAX_TURNS):
            for place, step in self._steps.items():
                if step.engine is Engine.IRONCALC and self._is_doubtful(self._values[place]):
                    step.engine = Engine.EITHER
            office = self._of(Engine.LIBREOFFICE, Engine.EITHER)
            given = office, self._sizes(), self._filled_by(modern)
            if not office or given == before:
                break
            before = given
            self._use_libreoffice(office, modern)
            if len(office) < len(self._steps):
                self._use_ironcalc(pinned=office | self._fixed | self._of(Engine.NEITHER))

    def _height(self) -> int:
        """Rows enough for all that any column holds."""
        layouts = self._inputs.layouts.values()
        saved = max(self._inputs.last_typed_row, *(layout.height for layout in layouts))
        heights = [saved]
        for place in self._arrays:
            if place[0] in self._inputs.layouts:
                is_open = any(map(is_tall, nodes_of(self._plan.expression(place))))
                heights.append(place[1][0] + saved if is_open else self._box(place).bottom)
        return max(heights) + 1

    def _of(self, *engines: Engine) -> set[Place]:
        return {place for place, step in self._steps.items() if step.engine in engines}

    def _is_doubtful(self, value: Value) -> bool:
        if isinstance(value, Error):
            return value in _GIVES_UP or (value == "#CIRC!" and self._inputs.iterates)
        if isinstance(value, str):
            return _NOISY_TEXT.search(value) is not None
        return 0 < abs(value) < _NEARLY_ZERO

    def _why(self, place: Place) -> str:
        if self._steps[place].engine is Engine.LIBREOFFICE:
            return "a formula that needs LibreOffice Calc. Install that, and try again"
        calls = (n.name for n in nodes_of(self._plan.expression(place)) if isinstance(n, Call))
        name = max(calls, key=lambda name: name in INCALCULABLE)
        return f"a use of {name} that neither IronCalc nor LibreOffice can calculate"

    def _box(self, place: Place) -> Box:
        return Box.at(place[1], self._steps[place].size or (1, 1))

    def _sizes(self) -> dict[Place, tuple[int, int]]:
        return {place: step.size for place, step in self._arrays.items() if step.size}

    def _cells(self, places: Iterable[Place]) -> Iterator[Place]:
        for place in places:
            if place in self._arrays:
                yield from ((place[0], position) for position in self._box(place).positions())
            else:
                yield place

    def _filled_by(self, places: Iterable[Place]) -> dict[Place, Value]:
        return {cell: self._values[cell] for cell in self._cells(places) if cell in self._values}

    def _constants(self, sheet: str) -> Rows:
        return self._inputs.constants(sheet) if sheet in self._plan.sheets_read else []

    def _resize(self, place: Place, height: Value | None, width: Value | None) -> None:
        for cell in self._cells([place]):
            self._values.pop(cell, None)
        is_known = isinstance(height, float) and isinstance(width, float) and height and width
        self._steps[place].size = (int(height or 1), int(width or 1)) if is_known else (1, 1)

    def _refuse_huge_arrays(self) -> None:
        if (cells := sum(h * w for h, w in self._sizes().values())) > self._inputs.max_cells:
            raise BadFile(f"has array formulas that fill {cells:,} cells")

    def _use_ironcalc(self, pinned: set[Place]) -> None:
        """The `pinned` keep the values that they have."""
        import ironcalc

        self._refuse_huge_arrays()
        model, sizes = ironcalc.create("book", "en", "UTC"), self._sizes()
        numbers = {sheet: number for number, sheet in enumerate(self._sheets)}
        model.rename_sheet(0, self._sheets[0])
        for sheet in self._sheets[1:]:
            model.add_sheet(sheet)
        for sheet, number in numbers.items():
            for row, cells in self._constants(sheet):
                for column, value in cells.items():
                    _put(model, number, (row, column), value)
        for (sheet, position), value in self._filled_by(pinned).items():
            _put(model, numbers[sheet], position, value)
        own, height = [place for place in self._steps if place not in pinned], self._height()
        for place in own:
            source = (step := self._steps[place]).source
            if not isinstance(source, str):
                source = written(shortened(source, height), str, sizes)
            _enter(model, numbers[place[0]], place[1], step, source)
            for name, (sheet, position) in self._size_cells_of(place):
                anchor = f"{quoted(place[0])}!{Box.at(place[1])}#"
                model.update_cell_with_formula(numbers[sheet], *position, f"={name}({anchor})")
        model.evaluate()
        for place in self._size_cells.keys() - pinned:
            self._resize(place, *(_read(model, numbers[s], p) for s, p in self._size_cells[place]))
        self._refuse_huge_arrays()
        self._values |= {(s, p): _read(model, numbers[s], p) for s, p in self._cells(own)}

    def _size_cells_of(self, place: Place) -> Iterable[tuple[str, Place]]:
        return zip(("ROWS", "COLUMNS"), self._size_cells.get(place, ()), strict=False)

    def _use_libreoffice(self, office: set[Place], pinned: set[Place]) -> None:
        self._refuse_huge_arrays()
        sizes, height = self._sizes(), self._height()
        content: dict[Place, Value | Formula] = dict(self._filled_by(pinned))
        wanted = list(self._cells(office))
        for place, step in self._steps.items():
            if place not in pinned:
                expression = shortened(self._plan.expression(place), height)
                text = written(expression, file_spelling, sizes)
                content[place] = Formula(text, self._box(place) if step.size else None)
                for name, cell in self._size_cells_of(place) if place in office else ():
                    content[cell] = Formula(f"{name}({text})", Box.at(cell[1]))
                    wanted.append(cell)
        added: dict[str, dict[int, dict[int, Value | Formula]]] = defaultdict(dict)
        for (sheet, (row, column)), value in content.items():
            added[sheet].setdefault(row, {})[column] = value
        asked: dict[str, set[Position]] = defaultdict(set)
        for sheet, position in wanted:
            asked[sheet].add(position)
        sheets = [
            libreoffice.SheetToCalculate(
                sheet,
                _merged(self._constants(sheet), added[sheet]),
                self._inputs.layouts.get(sheet) or Layout(),
                asked[sheet],
            )
            for sheet in self._sheets
        ]
        found = libreoffice.calculate(sheets, self._inputs.iterates)
        for place in self._size_cells.keys() & office:
            self._resize(place, *map(found.get, self._size_cells[place]))
        self._refuse_huge_arrays()
        self._values |= {cell: found.get(cell, "") for cell in self._cells(office)}


def _merged(constants: Rows, added: dict[int, dict[int, Value | Formula]]) -> libreoffice.Rows:
    """In the order of their rows."""
    waiting = sorted(added, reverse=True)
    for row, cells in constants:
        while waiting and waiting[-1] <= row:
            if (number := waiting.pop()) < row:
                yield number, added[number]
        yield row, {**cells, **added.get(row, {})}
    yield from ((number, added[number]) for number in reversed(waiting))


def _enter(model: Any, sheet: int, position: Position, step: Step, text: str) -> None:
    if step.size and not step.spills:
        model.set_user_array_formula(sheet, *position, *step.size[::-1], f"={text}")
    else:
        model.update_cell_with_formula(sheet, *position, f"={text}")


def _put(model: Any, sheet: int, position: Position, value: Value) -> None:
    if isinstance(value, bool):
        model.update_cell_with_bool(sheet, *position, value)
    elif isinstance(value, Error):
        model.set_user_input(sheet, *position, value)
    elif isinstance(value, str):
        model.update_cell_with_text(sheet, *position, value)
    else:
        model.update_cell_with_number(sheet, *position, value)


def _read(model: Any, sheet: int, position: Position) -> Value:
    value: Value | None = model.get_cell_value(sheet, *position)
    if isinstance(value, str) and value[:1] == "#":
        import ironcalc

        if model.get_cell_type(sheet, *position) == ironcalc.CellType.ErrorValue:
            return Error(value)
    return "" if value is None else value
