"""Shares a workbook's formulas between the two engines, and splits those that need both."""

import enum
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from worktrial.files import functions
from worktrial.files.formula_syntax import (
    LAST_COLUMN,
    LAST_ROW,
    NO_SUCH_CELL,
    NO_SUCH_NAME,
    Box,
    Call,
    Expression,
    Names,
    Node,
    Position,
    Ref,
    Token,
    nodes_of,
    parse,
    rewritten,
)
from worktrial.files.functions import MODERN, shape_of, suits_ironcalc
from worktrial.files.xlsx_parts import Formula

_MAX_SCRATCH_SHEETS = 2000
_ROW_NUMBER = re.compile(r"""('[^']*'|"[^"]*")|(?<![\w.])([A-Z]{1,3}\$?)\d+(?![\w.(\[!])""")
_REWRITTEN = re.compile(r"^=|[\[@#{]|_xl|LET\(", re.IGNORECASE)

Place = tuple[str, Position]  # With its sheet.


class Engine(enum.Enum):
    IRONCALC = enum.auto()
    LIBREOFFICE = enum.auto()
    EITHER = enum.auto()  # LibreOffice if it is there.
    MODERN = enum.auto()  # IronCalc alone can.
    NEITHER = enum.auto()
    SAVED = enum.auto()  # The value in the file stands.


@dataclass(slots=True)
class Step:
    """A formula, or a part of one that has been given a cell of its own."""

    engine: Engine
    source: Expression | str  # As text, if IronCalc can take it just as it was written.
    size: tuple[int, int] | None = None  # Of an array formula.
    spills: bool = False


class Plan:
    def __init__(self, formulas: Mapping[Place, Formula], names: Names) -> None:
        self.steps: dict[Place, Step] = {}
        self.scratch_sheets: list[str] = []
        self.sheets_read: set[str] = set()
        self.reaching_outside: set[Place] = set()  # To another file, a macro or a service.
        self._names, self._no_names = names, Names(names.sheets, {}, {})
        self._rows_used = 0
        self._prefix = "scratch"
        while any(sheet.startswith(self._prefix) for sheet in names.sheets):
            self._prefix += "_"
        simple: set[tuple[str, str]] = set()  # A formula that is filled down is looked at once.
        for place, formula in formulas.items():
            pattern = place[0], _ROW_NUMBER.sub(r"\1\2", formula.text)
            if pattern in simple and not formula.box:
                self.steps[place] = Step(Engine.IRONCALC, formula.text)
            elif self._add_formula(place, formula):
                simple.add(pattern)

    def expression(self, place: Place) -> Expression:
        source = self.steps[place].source
        return self._parsed(place, source) if isinstance(source, str) else source

    def scratch_cell(self) -> Place:
        if not self._rows_used:
            self.scratch_sheets.append(self._prefix)
        column, row = divmod(self._rows_used, LAST_ROW)
        self._rows_used += 1
        return self._prefix, (row + 1, column + 1)

    def depending_on(self, boxes: Mapping[Place, Box], causes: set[Place]) -> dict[Place, Place]:
        """Each step that one of `causes` feeds, with that cause. `boxes` are what steps fill."""
        readers: dict[str, dict[Box, list[Place]]] = defaultdict(lambda: defaultdict(list))
        for place in self.steps:
            for sheet, box in self._reads(self.expression(place)):
                readers[sheet][box].append(place)
        reached = fresh = {place: place for place in causes}
        while fresh:
            filled: dict[str, list[tuple[Box, Place]]] = defaultdict(list)
            for place, cause in fresh.items():
                filled[place[0]].append((boxes[place], cause))
            fresh = {
                place: cause
                for sheet, found in filled.items()
                for box, cause in list(_overlaps(readers[sheet], found))
                for place in readers[sheet].pop(box)
                if place not in reached
            }
            reached = reached | fresh
        return reached

    def _reads(self, expression: Expression) -> Iterator[tuple[str, Box]]:
        everything = Box(1, 1, LAST_ROW, LAST_COLUMN)
        for node in nodes_of(expression):
            if isinstance(node, Ref):
                yield node.sheet, node.box
            elif isinstance(node, Call) and node.name in functions.REFERS_ANYWHERE:
                yield from ((sheet, everything) for sheet in self._names.sheets.values())

    def _parsed(self, place: Place, text: str) -> Expression:
        try:
            expression = parse(text, *place, self._names)
        except ValueError:
            return [NO_SUCH_NAME]
        return rewritten(expression, _if_it_exists)

    def _add_formula(self, place: Place, formula: Formula) -> bool:
        """True if formulas that differ from it only in their rows need no closer look."""
        expression = self._parsed(place, formula.text)
        self.sheets_read.update(sheet for sheet, _ in self._reads(expression))
        if NO_SUCH_NAME in (nodes := list(nodes_of(expression))) or NO_SUCH_CELL in nodes:
            self.reaching_outside.add(place)
        called = _called(expression)
        size = formula.box.size if formula.box and not formula.spills else None
        is_dynamic = formula.spills or bool(called & MODERN) or _reads_a_spill(expression)
        if called & functions.INCALCULABLE:
            filled = formula.box.size if formula.box else None
            self.steps[place] = Step(Engine.NEITHER, expression, filled)
            return False
        step = self._add(place, expression, size, is_dynamic)
        if step.spills:  # A cell in its way stops it.
            self.sheets_read.add(place[0])
        if step.engine is not Engine.IRONCALC or is_dynamic or size:
            return False
        ranges = sum(isinstance(node, Ref) and node.box.size != (1, 1) for node in nodes)
        return (
            ranges == formula.text.count(":")  # B$2:B2 is one cell, and B$2:B3 is not.
            and place not in self.reaching_outside
            and not any(map(functions.is_tall, nodes))
            and not _REWRITTEN.search(formula.text)
            and expression == parse(formula.text, *place, self._no_names)
        )

    def _add(
        self, place: Place, expression: Expression, size: tuple[int, int] | None, is_dynamic: bool
    ) -> Step:
        as_array = is_dynamic or size is not None
        if not suits_ironcalc(expression, as_array):
            expression = rewritten(expression, functions.in_older_terms)
            expression = self._split(expression, place[1])
        is_modern = bool(_called(expression) & MODERN)
        spills = is_dynamic and size is None and bool(shape_of(expression))
        if suits_ironcalc(expression, as_array) and (as_array or not shape_of(expression)):
            engine = Engine.MODERN if is_modern else Engine.IRONCALC
        else:
            engine = Engine.NEITHER if is_modern else Engine.LIBREOFFICE
        self.steps[place] = Step(engine, expression, (size or (1, 1)) if as_array else None, spills)
        return self.steps[place]

    def _split(self, expression: Expression, position: Position) -> Expression:
        """Moves out what only IronCalc knows, or from within that, what IronCalc gets wrong."""
        match expression:
            case [Call(name, arguments) as call] if name in MODERN:
                kept = [
                    argument
                    if functions.argument_suits(call, index, True) or _has_parameters(argument)
                    else [self._moved_out(argument, position)]
                    for index, argument in enumerate(arguments)
                ]
                return [Call(name, kept)]
        return [self._without_modern(node, position) for node in expression]

    def _without_modern(self, node: Node, position: Position) -> Node:
        if not isinstance(node, Call):
            return node
        if node.name in MODERN:
            return self._moved_out([node], position)
        inner = [[self._without_modern(n, position) for n in one] for one in node.arguments]
        return Call(node.name, inner)

    def _moved_out(self, expression: Expression, position: Position) -> Node:
        if not shape_of(expression):
            place = self.scratch_cell()
        elif len(self.scratch_sheets) < _MAX_SCRATCH_SHEETS:  # How far it spills is not yet known.
            place = f"{self._prefix}{len(self.scratch_sheets)}", (1, 1)
            self.scratch_sheets.append(place[0])
        else:
            return Call("", [expression])
        here = dict(zip(("ROW", "COLUMN"), position, strict=True))

        def staying(node: Node) -> Node:
            if isinstance(node, Call) and node.name in here and not node.arguments:
                return Token("number", str(here[node.name]))
            return node

        step = self._add(place, rewritten(expression, staying), None, True)
        return Ref(place[0], Box.at(place[1]), step.spills)


def _overlaps(
    ranges: Mapping[Box, object], filled: list[tuple[Box, Place]]
) -> Iterator[tuple[Box, Place]]:
    """The ranges that share a cell with one of `filled`, each with the cause of that one."""
    filled = sorted(filled)
    tops, tallest = [box.top for box, _ in filled], max(box.size[0] for box, _ in filled)
    for one in ranges:
        for index in range(
            bisect_right(tops, one.top - tallest), bisect_left(tops, one.bottom + 1)
        ):
            box, cause = filled[index]
            if box.bottom >= one.top and box.left <= one.right and box.right >= one.left:
                yield one, cause
                break


def _if_it_exists(node: Node) -> Node:
    return NO_SUCH_NAME if isinstance(node, Call) and not functions.exists(node.name) else node


def _called(expression: Expression) -> set[str]:
    return {node.name for node in nodes_of(expression) if isinstance(node, Call)}


def _reads_a_spill(expression: Expression) -> bool:
    return any(isinstance(node, Ref) and node.spill for node in nodes_of(expression))


def _has_parameters(expression: Expression) -> bool:
    return any(type(node) is Token and node.kind == "parameter" for node in nodes_of(expression))
