"""Parses a spreadsheet formula, and writes out its names so that it stands by itself."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeAlias

LAST_ROW, LAST_COLUMN = 1_048_576, 16_384

Position = tuple[int, int]  # The row and the column, from 1.

_SHEET = r"(?:(?P<{}>'(?:[^']|'')+'|(?:\[\d+\])?[\w.]+(?::[\w.]+)?)!)?"
_COLUMN, _ROW = r"\$?[A-Z]{1,3}", r"\$?\d{1,7}"
_TOKEN = re.compile(
    rf"""(?P<text>"(?:[^"]|"")*")
    |(?P<array>\{{(?:"[^"]*"|[^}}"])*\}})
    |(?:(?:'[^']+'|[\w.]+)!)?(?P<error>\#[A-Z/0]+[!?]?)
    |{_SHEET.format("sheet")}(?P<cells>{_COLUMN}{_ROW}(?::{_COLUMN}{_ROW})?
        |{_COLUMN}:{_COLUMN}|{_ROW}:{_ROW})(?![\w.(\[!])(?P<spill>\#)?
    |(?P<number>(?:\d+\.?\d*|\.\d+)(?:E[-+]?\d+)?)
    |(?P<table>[\w.]*)\[(?P<part>(?:[^\[\]']|'.|\[(?:[^\]']|'.)*\])*)\]
    |(?P<call>[\w.]*)\(
    |{_SHEET.format("scope")}(?P<name>[\w.\\]+)
    |(?P<space>\s+)
    |(?P<sign><>|<=|>=|[-+*/^&=<>%:@,)])""",
    re.VERBOSE | re.IGNORECASE,
)
_CORNER = re.compile(r"\$?([A-Z]*)\$?(\d*)", re.IGNORECASE)
_ITEM = re.compile(r"\[((?:[^\]']|'.)*)\]|([^\s,:\[][^,:\[]*)")  # XlsxWriter leaves some bare.
_PREFIX = re.compile(r"_xl[a-z]+\.", re.IGNORECASE)


class Box(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def of(cls, written: str) -> "Box":
        """From B2, B2:C9, B:C or 2:9."""
        corners = [_CORNER.fullmatch(corner) for corner in written.split(":")]
        rows = [int(c[2]) for c in corners if c and c[2]] or [1, LAST_ROW]
        columns = [column_number(c[1]) for c in corners if c and c[1]] or [1, LAST_COLUMN]
        return cls(min(rows), min(columns), max(rows), max(columns))

    @classmethod
    def at(cls, position: Position, size: tuple[int, int] = (1, 1)) -> "Box":
        return cls(*position, position[0] + size[0] - 1, position[1] + size[1] - 1)

    @property
    def size(self) -> tuple[int, int]:
        return self.bottom - self.top + 1, self.right - self.left + 1

    def holds(self, row: int, column: int) -> bool:
        return self.top <= row <= self.bottom and self.left <= column <= self.right

    def positions(self) -> Iterator[Position]:
        for row in range(self.top, self.bottom + 1):
            for column in range(self.left, self.right + 1):
                yield row, column

    def __str__(self) -> str:
        left, right = column_name(self.left), column_name(self.right)
        if self.size[0] == LAST_ROW:
            return f"{left}:{right}"
        if self.size[1] == LAST_COLUMN:
            return f"{self.top}:{self.bottom}"
        return f"{left}{self.top}" + (f":{right}{self.bottom}" if self.size != (1, 1) else "")


@cache
def column_number(name: str) -> int:
    return sum((ord(letter) - 64) * 26**n for n, letter in enumerate(reversed(name.upper())))


@cache
def column_name(number: int) -> str:
    return column_name((number - 1) // 26) + chr(65 + (number - 1) % 26) if number else ""


class Token(NamedTuple):
    kind: str  # text, array, error, number, sign, or the name of a LAMBDA's parameter.
    text: str


class Ref(NamedTuple):
    sheet: str
    box: Box
    spill: bool = False  # All that the formula in that cell fills, as in E2#.


class Call(NamedTuple):
    name: str  # Empty for plain brackets.
    arguments: "list[Expression]"


Node: TypeAlias = Token | Ref | Call
Expression: TypeAlias = list[Node]  # Operands and signs in a row: precedence is the engines' job.

NO_SUCH_NAME, NO_SUCH_CELL = Token("error", "#NAME?"), Token("error", "#REF!")


class TableRange(NamedTuple):
    sheet: str
    box: Box
    columns: list[str]  # Case-folded.
    header_rows: int
    total_rows: int


@dataclass(frozen=True)
class Names:
    """What the words in a workbook's formulas stand for. All keys are case-folded."""

    sheets: dict[str, str]
    defined: dict[tuple[str | None, str], str]  # By sheet, or None for the whole workbook.
    tables: dict[str, TableRange]


def parse(formula: str, sheet: str, position: Position, names: Names) -> Expression:
    """Raises `ValueError` if it is no formula."""
    return _Parser(sheet, position, names).parse(formula, ())


@dataclass(frozen=True)
class _Parser:
    sheet: str
    position: Position
    names: Names

    def parse(self, formula: str, within: tuple[str, ...]) -> Expression:
        """`within` are the defined names that are being written out."""
        stack, end = [Call("", [[]])], 0
        for match in _TOKEN.finditer(formula := formula.strip().removeprefix("=")):
            if match.start() != end:
                break
            end, expression = match.end(), stack[-1].arguments[-1]
            if match["call"] is not None:
                stack.append(Call(_PREFIX.sub("", match["call"]).upper(), [[]]))
            elif match["sign"] == ",":
                stack[-1].arguments.append([])
            elif match["sign"] == ")":
                if len(stack) == 1:
                    raise ValueError(formula)
                call = stack.pop()
                stack[-1].arguments[-1].append(self._call(call, within))
            elif match["sign"] != "@":
                expression.append(self._operand(match))
        if end != len(formula) or len(stack) > 1 or not stack[0].arguments[0]:
            raise ValueError(formula)
        top = stack[0].arguments
        whole: Expression = top[0] if len(top) == 1 else [Call("", top)]
        return rewritten(whole, lambda node: self._named(node, within))

    def _operand(self, match: re.Match[str]) -> Node:
        if match["cells"]:
            written, box = _unquoted(match["sheet"] or self.sheet), Box.of(match["cells"])
            sheets = [self.names.sheets.get(one.casefold(), "") for one in written.split(":")]
            if box.right > LAST_COLUMN or not 0 < box.top <= box.bottom <= LAST_ROW:
                return Token("name", match["cells"].casefold())  # Such as ZZZ1.
            return Ref(":".join(sheets), box, bool(match["spill"])) if all(sheets) else NO_SUCH_CELL
        if match["table"] is not None:
            return self._in_table(match["table"], match["part"])
        if match["name"]:
            scope = _unquoted(match["scope"]) + "!" if match["scope"] else ""
            return Token("name", (scope + _PREFIX.sub("", match["name"])).casefold())
        kind = match.lastgroup or ""
        return Token(kind, match[kind])

    def _call(self, call: Call, within: tuple[str, ...]) -> Node:
        arguments = [each for one in call.arguments for each in self._by_sheet(one)]
        if call.name == "ANCHORARRAY" and arguments[0] and isinstance(arguments[0][0], Ref):
            return arguments[0][0]._replace(spill=True)
        if call.name == "SINGLE":
            return self._single(arguments[0])
        if call.name == "LET" and len(arguments) % 2:
            result = arguments[-1]
            for name, value in reversed(list(zip(arguments[:-1:2], arguments[1::2], strict=True))):
                result = _bound(result, [name], [value])
            return _grouped(result)
        if call.name == "LAMBDA":
            words = (str(one[0][1]) for one in arguments[:-1] if one)
            names: list[Expression] = [[Token("parameter", word)] for word in words]
            return Call("LAMBDA", [*names, _bound(arguments[-1], arguments[:-1], names)])
        match self._defined(call.name.casefold(), within):
            case Call("LAMBDA", [*parameters, body]):
                return _grouped(_bound(body, parameters, arguments))
        return Call(call.name, [] if arguments == [[]] else arguments)

    def _by_sheet(self, argument: Expression) -> list[Expression]:
        """Jan:Mar!B2 is B2 of each of those sheets."""
        match argument := _without_spaces(argument):
            case [Ref(sheet) as cells] if ":" in sheet:
                sheets = list(self.names.sheets.values())
                first, last = sorted(map(sheets.index, sheet.split(":")))
                return [[cells._replace(sheet=one)] for one in sheets[first : last + 1]]
        return [argument]

    def _single(self, expression: Expression) -> Node:
        """The cell of a range that is level with the formula, which Excel shows as @A:A."""
        match expression:
            case [Ref(sheet, box, False)]:
                row = box.top if box.size[0] == 1 else self.position[0]
                column = box.left if box.size[1] == 1 else self.position[1]
                return Ref(sheet, Box.at((row, column))) if box.holds(row, column) else NO_SUCH_CELL
        return _grouped(expression)

    def _named(self, node: Node, within: tuple[str, ...]) -> Node:
        if isinstance(node, Ref) and ":" in node.sheet:  # Only a function can take one.
            return NO_SUCH_CELL
        if not isinstance(node, Token) or node.kind != "name":
            return node
        if node.text in ("true", "false"):
            return Token("number", node.text.upper())
        if node.text in self.names.tables:
            return self._in_table(node.text, "")
        return self._defined(node.text, within) or NO_SUCH_NAME

    def _defined(self, written: str, within: tuple[str, ...]) -> Node | None:
        scope, _, name = written.rpartition("!")
        defined = self.names.defined
        formula = defined.get((scope or self.sheet.casefold(), name), defined.get((None, name)))
        if formula is None or written in within:
            return None
        return _grouped(self.parse(formula, (*within, written)))

    def _in_table(self, name: str, part: str) -> Node:
        """Such as Sales[Amount], Sales[[#Totals],[Amount]] or [@Amount]."""
        tables = self.names.tables.values()
        here = (t for t in tables if t.sheet == self.sheet and t.box.holds(*self.position))
        if not (table := self.names.tables.get(name.casefold()) if name else next(here, None)):
            return NO_SUCH_CELL
        bare = part.removeprefix("@")
        items = list(map("".join, _ITEM.findall(bare))) if bare.lstrip()[:1] == "[" else [bare]
        top, left, bottom, right = table.box
        first, last = top + table.header_rows, bottom - table.total_rows
        areas = {
            "#all": [top, bottom],
            "#data": [first, last],
            "#headers": [top],
            "#totals": [bottom],
            "#this row": [self.position[0]],
        }
        items = [item.casefold() for item in items if item] + ["#this row"] * (bare != part)
        rows = [row for item in items for row in areas.get(item, [])] or [first, last]
        titles = [re.sub("'(.)", r"\1", item) for item in items if item not in areas]
        if not set(titles) <= set(table.columns):
            return NO_SUCH_CELL
        columns = [left + table.columns.index(title) for title in titles] or [left, right]
        return Ref(table.sheet, Box(min(rows), min(columns), max(rows), max(columns)))


def quoted(sheet: str) -> str:
    return "'" + sheet.replace("'", "''") + "'"


def _unquoted(sheet: str) -> str:
    return sheet[1:-1].replace("''", "'") if sheet.startswith("'") else sheet


def _without_spaces(expression: Expression) -> Expression:
    """But for one between two ranges, which stands for the cells that they share."""

    def is_operand(index: int) -> bool:
        node = expression[index] if 0 <= index < len(expression) else None
        return node is not None and not (isinstance(node, Token) and node.kind == "sign")

    return [
        node
        for n, node in enumerate(expression)
        if not (isinstance(node, Token) and node.kind == "space")
        or (is_operand(n - 1) and is_operand(n + 1))
    ]


def _grouped(expression: Expression) -> Node:
    return expression[0] if len(expression) == 1 else Call("", [expression])


def _bound(body: Expression, names: list[Expression], values: list[Expression]) -> Expression:
    """With each value in the place of its name."""
    pairs = zip(names, values, strict=False)
    bound = {name[0]: _grouped(value) for name, value in pairs if name and type(name[0]) is Token}
    return rewritten(body, lambda node: bound.get(node, node) if type(node) is Token else node)


def rewritten(expression: Expression, change: Callable[[Node], Node]) -> Expression:
    """With `change` applied to each node, the innermost first."""
    return [
        change(
            Call(node.name, [rewritten(one, change) for one in node.arguments])
            if isinstance(node, Call)
            else node
        )
        for node in _without_spaces(expression)
    ]


def nodes_of(expression: Expression) -> Iterator[Node]:
    for node in expression:
        yield node
        if isinstance(node, Call):
            for argument in node.arguments:
                yield from nodes_of(argument)


def written(
    expression: Expression,
    spell: Callable[[str], str],
    sizes: Mapping[tuple[str, Position], tuple[int, int]],
) -> str:
    """`spell` gives a function's name, and `sizes` say how far formulas spill."""
    parts = []
    for node in expression:
        if isinstance(node, Call):
            arguments = ",".join(written(one, spell, sizes) for one in node.arguments)
            parts.append(f"{spell(node.name)}({arguments})")
        elif isinstance(node, Ref):
            box = node.box
            if node.spill:
                box = Box.at(box[:2], sizes.get((node.sheet, box[:2]), (1, 1)))
            parts.append(f"{quoted(node.sheet)}!{box}")
        else:
            parts.append(node.text)
    return "".join(parts)
