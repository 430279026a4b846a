"""Reads the cases of a table, as people save one, or of a folder."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from worktrial.contrib.cases.case import Case, paths_in, placeholders_in, text_or_file
from worktrial.plugins import InputError
from worktrial.plugins.files import (
    BadFile,
    Mark,
    as_input_error,
    date_order,
    decimal_mark,
    fold,
    iso_date,
    parse_date,
    read_amount,
    read_table,
    read_text,
    read_workbook,
    reading_as,
    rows_of,
    total_label,
)
from worktrial.plugins.tasks import MAX_LABEL
from worktrial.plugins.text import MB, first_few, shorten, shown, suggest

MAX_BYTES = 32 * MB
MAX_CASES = 10_000
_ONLY_IF_NONE = "--instruction is only for cases that have none of their own."
_FILES = r"( ?(file|folder|path))?(s|\(s\))?( ?\d+)?"
# A role goes to the first of its patterns that any column has.
_ROLES = {
    "id": ("id", r"(case|task)( ?(id|no\.?|number|#))", r"case|no\.?|nr\.?|#"),
    "instruction": ("instructions?", "request|prompt|brief"),
    "input": (f"inputs?{_FILES}",),
    "deliverable": (f"deliverables?{_FILES}", f"outputs?{_FILES}"),
    "minutes": (
        "(human )?minutes",
        r"(.*\W)?(minutes|mins|minuten)\b.*|.*\W\(?min\.?\)?",
        r"(human )?hours( spent| taken)?|(time|duration|effort)( spent| taken)?( \(?h(ours)?\))?",
    ),
}


class _Row(NamedTuple):
    place: str
    cells: dict[str, str]  # By folded name.
    links: dict[str, str]


@dataclass
class Reader:
    source: Path
    out: Path
    instruction: str | None
    columns: Mapping[str, str]  # By role, where the user has said which has it.
    notes: list[str] = field(default_factory=list)

    def cases(self) -> list[Case]:
        for role in self.columns.keys() - _ROLES.keys():
            raise InputError(f"--column: there is no role '{role}'. {suggest(role, _ROLES)}")
        self.instruction = self.instruction and text_or_file(self.instruction, Path.cwd())
        with as_input_error(self.source):
            if self.source.is_dir():
                self._refuse_unknown([])
                cases = list(self._in_folder(self.source))
                for table in sorted([*self.source.glob("*.xlsx"), *self.source.glob("*.csv")]):
                    self.notes.append(
                        f"{shown(table)} is not read. If it lists the cases, name it."
                    )
            else:
                cases = [case for table in self._tables() for case in self._in_table(*table)]
            if not cases:
                what = "a table, or a folder of cases that each have input/ and deliverable/"
                raise BadFile(f"has no case. It should be {what}")
            if len(cases) > MAX_CASES:
                raise BadFile(f"has more than {MAX_CASES:,} cases. Import them in parts")
        return cases

    def _refuse_unknown(self, names: Sequence[str]) -> None:
        known = [*names, "id", "instruction", "input", "deliverable"]
        for name in placeholders_in(self.instruction or ""):
            if fold(name) not in known:
                raise InputError(f"--instruction: no column is '{name}'. {suggest(name, known)}")

    def _in_folder(self, top: Path) -> Iterator[Case]:
        for folder in sorted(top.iterdir()):
            if not folder.is_dir() or folder.name[0] == "." or folder.resolve() == self.out:
                continue
            case = Case(folder.relative_to(self.source).as_posix())
            parts = {p.name: p for p in sorted(folder.iterdir()) if not p.name.startswith(".")}
            stems = {name: Path(name).stem for name in parts}
            roles = {
                role: [name for name in parts if stems[name] in _named(role, [*stems.values()])]
                for role in ("input", "deliverable")
            }
            if not any(roles.values()) and not folder.is_symlink():
                below = list(self._in_folder(folder))
                if any(one.deliverables for one in below):
                    yield from below
                    continue
            told = [p for place in (folder, *folder.parents) for p in self._instructions(place)]
            try:
                if lacking := [role for role, names in roles.items() if not names]:
                    raise InputError(f"Its folder {lacking[0]}/ is missing.")
                given, good = ([parts.pop(name) for name in names] for names in roles.values())
                case.take_files(given, good, [self.out])
                own = text_or_file(told[0].name, told[0].parent) if told else ""
                case.take_instruction(own, self.instruction, {})
                self.notes += [_ONLY_IF_NONE] * bool(self.instruction and case.instruction == own)
            except InputError as error:
                case.problem = str(error)
            if others := [name for name, path in parts.items() if path not in told[:1]]:
                case.doubts.append(f"Its folder also has {first_few(others)}, which is left out.")
            yield case

    def _instructions(self, folder: Path) -> list[Path]:
        inside = sorted(folder.iterdir()) if folder.is_relative_to(self.source) else []
        return [p for p in inside if re.fullmatch(r"(?i)instructions?\.(md|txt|docx)", p.name)]

    def _tables(self) -> Iterator[tuple[list[str], list[_Row]]]:
        """The names and the rows of each sheet that lists deliverables."""
        widest: list[str] = []
        left_out = []
        for title, lines, links in (sheets := list(_sheets(self.source, self.columns))):
            for at, (_, header) in enumerate(lines[:20]):
                widest = max(widest, [*filter(None, header)], key=len)
                if len({*filter(None, header)}) > 1 and self._role("deliverable", header):
                    yield _rows(title, header, lines[at + 1 :], links)
                    break
            else:
                left_out.append(title.rstrip())
        if len(left_out) == len(sheets):
            has = first_few([shorten(name, 30) for name in widest], 12) or "nothing"
            mend = "Say which names each case's result, with --column deliverable=NAME"
            raise BadFile(f"has no column 'deliverable' (it has: {has}). {mend}")
        if left_out:
            self.notes.append(f"Sheets with no column 'deliverable': {first_few(left_out)}.")

    def _role(self, role: str, names: Sequence[str]) -> list[str]:
        if role in self.columns:
            wanted = [fold(self.columns[role]), *map(fold, self.columns[role].split("+"))]
            return [name for name in names if fold(name) in wanted]
        said = {fold(name) for name in self.columns.values()}
        return _named(role, [name for name in names if fold(name) not in said])

    def _in_table(self, names: list[str], rows: list[_Row]) -> Iterator[Case]:
        roles = {role: self._role(role, names) for role in _ROLES}
        for role, name in self.columns.items():
            if not roles[role]:
                raise BadFile(f"has no column '{name}'. {suggest(name, names)}".rstrip(".?"))
        if not (roles["instruction"] or self.instruction):
            raise BadFile("has no column 'instruction'. Give --instruction, or --column")
        if not roles["input"] and "input" not in self.columns:
            self._refuse_unnamed_input(set(names) - {*roles["deliverable"]}, rows)
        self._refuse_unknown(names)
        roles["minutes"] = [n for n in roles["minutes"] if self._has_minutes(n, rows)][:1]
        roles["id"], roles["instruction"] = roles["id"][:1], roles["instruction"][:1]
        labels = [name for name in names if not any(name in its for its in roles.values())]
        orders = {}
        for name in labels:
            cells = [row.cells[name] for row in rows if row.cells[name]]
            if all(parse_date(cell, "day") or parse_date(cell, "month") for cell in cells):
                orders[name] = date_order(cells)
        self._explain(roles, labels, rows)
        mark = decimal_mark(row.cells[name] for row in rows for name in roles["minutes"]) or "."
        for row in rows:
            filled = [*filter(None, row.cells.values())]
            has_files = any(row.cells[name] for name in roles["deliverable"])
            if not has_files and (total_label(filled) or (not filled[1:] and " " in filled[0])):
                self.notes.append(f"{row.place} is taken for a remark: {shorten(filled[0], 40)}")
                continue
            row.cells.update({name: iso_date(row.cells[name], by) for name, by in orders.items()})
            yield self._case(row, roles, labels, mark)

    def _refuse_unnamed_input(self, names: set[str], rows: Sequence[_Row]) -> None:
        """Or the tasks would be made without their files."""
        for name in sorted(names):
            if any(re.search(r"\.(xlsx|csv|docx|pdf|txt|json)$", r.cells[name]) for r in rows):
                raise BadFile(f"has no column 'input'. If '{name}' is it, add --column input=NAME")
        self.notes.append("There is no column 'input', so agents get no files.")

    def _has_minutes(self, name: str, rows: Sequence[_Row]) -> bool:
        cells = [row.cells[name] for row in rows if row.cells[name]]
        return 2 * sum(_minutes(cell, name) is not None for cell in cells) > len(cells)

    def _explain(self, roles: dict[str, list[str]], labels: list[str], rows: list[_Row]) -> None:
        said = [f"'{name}' is the {r}" for r, its in roles.items() for name in its if name != r]
        said += ["there is no 'id', so deliverables name the tasks"] * (not roles["id"])
        self.notes += [f"Columns: {'; '.join(said)}."] if said else []
        self.notes += [f"'{name}' becomes human_minutes." for name in roles["minutes"]]
        if labels:
            self.notes.append(f"Labels, for `report --by`: {', '.join(map(_label_name, labels))}.")
        for name in labels:
            if any(len(row.cells[name]) > MAX_LABEL for row in rows):
                self.notes.append(f"The label '{name}' is cut to {MAX_LABEL} characters.")
        if self.instruction and roles["instruction"] and "{instruction" not in self.instruction:
            self.notes.append(_ONLY_IF_NONE)

    def _case(self, row: _Row, roles: dict[str, list[str]], labels: list[str], mark: Mark) -> Case:
        cells, base = row.cells, self.source.parent
        first = {role: next((cells[name] for name in its), "") for role, its in roles.items()}
        by_file = re.sub(r"\W+", "-", re.sub(r"\.\w+$", "", first["deliverable"])).strip("-")
        name = re.sub(r"^(\d+)\.0$", r"\1", " ".join(first["id"].split()))  # As pandas writes 7.
        case = Case(name or by_file[-200:] or row.place)
        case.labels = {_label_name(n): shorten(cells[n], MAX_LABEL) for n in labels if cells[n]}
        if first["minutes"]:
            case.minutes = _minutes(first["minutes"], roles["minutes"][0], mark)
            case.doubts += [f"'{first['minutes']}' is not read as minutes."] * (not case.minutes)
        try:
            given, good = (
                [p for n in roles[role] for p in paths_in(cells[n], row.links.get(n), base, role)]
                for role in ("input", "deliverable")
            )
            if roles["input"] and not given:
                case.doubts.append("It names no input, so the agent gets no files.")
            case.take_files(given, good, [self.source, self.out])
            own = text_or_file(first["instruction"], base)
            case.take_instruction(own, self.instruction, cells)
        except InputError as error:
            case.problem = f"{error} ({row.place})"
        return case


def _named(role: str, names: Sequence[str]) -> list[str]:
    found = ([n for n in names if re.fullmatch(one, fold(n))] for one in _ROLES[role])
    return next(filter(None, found), [])


def _label_name(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_")[:100] or name[:100]


def _minutes(cell: str, column: str, mark: Mark = ".") -> float | None:
    """Under `time`, 9:30 may be the time of day. A bare number needs its unit in the header."""
    if column != "time" and (clock := re.fullmatch(r"(\d{1,4}):([0-5]\d)(?::([0-5]\d))?", cell)):
        return int(clock[1]) * 60 + int(clock[2]) + int(clock[3] or 0) / 60 or None
    found = re.fullmatch(r"(?i)(\d[\d.,e+ ]{0,20}?) ?(m|mins?|minutes?|h|hrs?|hours?)?\.?", cell)
    if not found or not (amount := read_amount(found[1], mark)) or amount[0] > 10**7:
        return None
    if not found[2] and re.fullmatch(r"(time|duration|effort)( taken| spent)?", column):
        return None
    in_hours = found[2].lower()[0] == "h" if found[2] else re.search(r"\bh(ours)?\b", column)
    return float(amount[0] * (60 if in_hours else 1)) or None


_Lines = list[tuple[int, list[str]]]
_Links = dict[tuple[int, int], str]


def _sheets(path: Path, said: Mapping[str, str]) -> Iterator[tuple[str, _Lines, _Links]]:
    if not path.is_file():
        raise BadFile("there is no such table or folder")
    if path.suffix.lower() in (".xls", ".ods", ".numbers", ".json", ".jsonl"):
        raise BadFile("is of a kind that is not read. Save it as xlsx or CSV")
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        table = read_table(read_text(path, MAX_BYTES), [*_ROLES, *said.values()])
        yield f"{shown(path)} line", list(rows_of(table.text, table.delimiter, strict=True)), {}
        return
    book, links = read_workbook(path, 8 * MAX_BYTES, trusted=True), _links(path)
    for title, sheet in book.sheets.items():
        rows = enumerate(sheet.table(hidden=True), 1)  # A filter hides rows, and they still count.
        if lines := [(number, cells) for number, cells in rows if any(cells)]:
            yield f"sheet {title}, row", lines, links.get(title, {})


def _links(path: Path) -> dict[str, _Links]:
    from openpyxl import load_workbook

    found: dict[str, _Links] = {}
    with reading_as("a workbook"), warnings.catch_warnings(action="ignore"):
        for sheet in load_workbook(path).worksheets:
            for place, cell in sheet._cells.items():
                written = re.match(r'(?i)=HYPERLINK\("([^"]+)"[,;)]', str(cell.value))
                if target := written[1] if written else cell.hyperlink and cell.hyperlink.target:
                    found.setdefault(sheet.title, {})[place] = target
    return found


def _rows(
    where: str, header: list[str], lines: _Lines, links: _Links
) -> tuple[list[str], list[_Row]]:
    if any(any(cells[len(header) :]) for _, cells in lines):
        line = next(line for line, cells in lines if any(cells[len(header) :]))
        raise BadFile(f"has more cells than columns in line {line}. Quote those with commas")
    names: dict[int, str] = {}
    for at, written in enumerate(header):
        name = fold(written).rstrip(":* ") or f"column {at + 1}"
        if written or any(any(cells[at : at + 1]) for _, cells in lines):
            is_taken = _label_name(name) in map(_label_name, names.values())
            names[at] = f"{name} {at + 1}" if is_taken else name
    rows = [
        _Row(
            f"{where} {line}",
            {name: "".join(cells[at : at + 1]) for at, name in names.items()},
            {name: links[line, at + 1] for at, name in names.items() if (line, at + 1) in links},
        )
        for line, cells in lines
    ]
    return list(names.values()), rows
