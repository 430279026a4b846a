"""Labels out and back as a spreadsheet, with one row a criterion."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from worktrial.core.errors import InputError, first_few
from worktrial.core.reference import FindReference
from worktrial.core.text import printable, shorten, shown, slug
from worktrial.core.units import MB, plural
from worktrial.files.delimited import csv_text
from worktrial.results.columns import find_column
from worktrial.results.files import Cells, read_cells
from worktrial.store.files import write_whole
from worktrial.store.labels import Label
from worktrial.viewer.catalog import Catalog
from worktrial.viewer.label_work import BlindWork
from worktrial.viewer.labelling import Item, labellers_of, name_among

# Each column, and its width.
COLUMNS = {"trial": 7, "instruction": 30, "work": 56, "criterion": 32, "hint": 18, "verdict": 10}
COLUMNS |= {"labeller": 14, "reference": 40, "files": 36, "id": 24}
MAX_CELL, MAX_FILE, MAX_FILES = 8000, 64 * MB, 200
_MAX_TOLD = 20
_FLAW = "This is a flaw. Yes means that the work has it."
_VERDICTS = dict.fromkeys(("yes", "y", "1", "true", "met", "ja", "oui", "wahr", "vrai"), True)
_VERDICTS |= dict.fromkeys(("no", "n", "0", "false", "not met", "nein", "non", "falsch"), False)
_VERDICTS |= {"faux": False, "1.0": True, "0.0": False}


def export_sheet(
    catalog: Catalog, items: Sequence[Item], path: Path, name: str, find: FindReference | None
) -> int:
    """Returns the number of rows. With a `name`, what that person has answered is left out."""
    if path.suffix.lower() not in (".xlsx", ".csv"):
        raise InputError(f"--export {shown(path)}: give a name that ends in .xlsx or .csv.")
    if path.exists() and not _is_blank(path):
        raise InputError(
            f"{shown(path)}: exists, and is no blank sheet of labels, so it is not replaced. If it "
            "has verdicts, take them in with --import. Give --export another name."
        )
    rows = [list(COLUMNS)]
    folder, tasks = path.with_name(f"{path.stem}-files"), dict[object, str]()
    for number, item in enumerate(items, 1):
        if not item.is_done_by(name):
            task = tasks.setdefault(item.trial.record.task_key, item.code.replace("work", "task"))
            cells = _cells_of(BlindWork(catalog, item, find), folder, item.code, task)
            cells |= {"trial": str(number), "labeller": name, "verdict": ""}
            for key in (key for key, met in item.verdicts(name).items() if met is None):
                (output, text), criterion = item.questions[key]
                hint = [f"About {output or 'the whole'}."] * (len(item.outputs) > 1) + [_FLAW] * (
                    criterion.weight < 0
                )
                row = cells | {"criterion": text, "hint": " ".join(hint), "id": key}
                rows.append(
                    [printable(row[c]).translate({0xFFFE: "", 0xFFFF: ""}) for c in COLUMNS]
                )
    if not rows[1:]:
        raise InputError(f"{name} has labelled the whole sample. A larger --sample extends it.")
    write_whole(path, _csv(rows) if path.suffix.lower() == ".csv" else _xlsx(rows))
    return len(rows) - 1


def _is_blank(path: Path) -> bool:
    try:
        frame = read_cells(path, list(COLUMNS)).frame
    except InputError:
        return False
    return frame.columns == list(COLUMNS) and not any(frame["verdict"])


def _cells_of(work: BlindWork, folder: Path, code: str, task: str) -> dict[str, str]:
    """It also writes the files that they name."""
    texts = {"instruction": [work.instruction], "work": [], "reference": list(work.expected)}
    copies = {f"{task}/instruction.txt": work.instruction.encode()}
    if work.talk:
        texts["work"].append(work.hide("\n".join(_lines_of(work))))
        copies[f"{code}/conversation.txt"] = texts["work"][0].encode(errors="replace")
    listed = list(copies)
    for number, (part, file) in enumerate(work.files[:MAX_FILES], 1):
        name, given = file.name, PurePosixPath(file.name)
        place = f"{code if part == 'work' else task}/{part}-{number}-{slug(given.stem)}"
        place += file.suffix
        if file.size > MAX_FILE:
            listed.append(f"({name} is too large to copy)")
            continue
        listed.append(place + f" (not blind, as it {file.leak.why})" * bool(file.leak.why))
        _write(folder / place, file.cleaned.read_bytes())
        if part != "input":
            preview = file.preview
            tables = "\n".join(f"{n}\n{csv_text(rows)}" for n, rows in preview.tables.items())
            seen = preview.text or tables
            # Text alone would pass for the whole of a file that has charts, or more pages.
            is_all = preview.form in ("plain", "markdown") and seen and not preview.note
            texts[part].append(
                f"{name}{'' if is_all else ' (open the file for all of it)'}:\n{seen}"
            )
    for place, data in copies.items():
        _write(folder / place, data)
    cells = {column: "\n\n".join(parts) for column, parts in texts.items()}
    cells = {c: t if len(t) <= MAX_CELL else "Too long. Open the file." for c, t in cells.items()}
    if more := work.files[MAX_FILES:]:
        listed.append(f"({len(more):,} more are not copied)")
    return cells | {"files": shorten("\n".join([f"In {folder.name}:", *listed]), MAX_CELL)}


def _lines_of(work: BlindWork) -> Iterator[str]:
    """Further lines are indented, so that an agent's words cannot pass for the user's."""
    for event in work.talk.events if work.talk else ():
        if event.kind == "said":
            line = f"{event.by.capitalize()}: {event.text}"
        else:
            line = f"{event.label}: {event.tool} {event.given}\nResult: {event.result}"
        yield line.replace("\n", "\n    ")


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():  # Someone may have made notes in it.
        path.write_bytes(data)


def _csv(rows: list[list[str]]) -> bytes:
    """A spreadsheet program would run a cell that starts as a formula does."""
    safe = (["'" * cell.lstrip().startswith(tuple("=+-@")) + cell for cell in row] for row in rows)
    return csv_text(safe).encode("utf-8-sig")


def _xlsx(rows: list[list[str]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font, PatternFill
    from openpyxl.worksheet.datavalidation import DataValidation

    sheet = (book := Workbook()).worksheets[0]
    sheet.title, sheet.freeze_panes = "labels", "A2"
    for number, row in enumerate(rows, 1):
        lines = 1
        for position, (text, (column, width)) in enumerate(
            zip(row, COLUMNS.items(), strict=True), 1
        ):
            cell = sheet.cell(number, position, text or None)
            cell.data_type, cell.quotePrefix = "s", bool(text)  # Never a formula.
            cell.alignment = Alignment(wrap_text=True, vertical="top", horizontal="left")
            if number == 1:
                cell.font = Font(name="Calibri", sz=11, b=True)
                sheet.column_dimensions[cell.column_letter].width = width
            elif column == "trial":
                cell.value, cell.quotePrefix = int(text), False  # So that it sorts as a number.
            elif column == "verdict":
                cell.fill = PatternFill("solid", fgColor="FCF3D4")
            lines = max(lines, sum(len(line) // width + 1 for line in text.split("\n")))
        sheet.row_dimensions[number].height = 15 * min(lines, 20) + 4
    choice = DataValidation(type="list", formula1='"yes,no"', allow_blank=True)
    choice.prompt, choice.showInputMessage = "Is the criterion true of the work? yes or no", True
    choice.add(f"F2:F{len(rows)}")
    sheet.add_data_validation(choice)
    sheet.auto_filter.ref = sheet.dimensions
    book.save(content := io.BytesIO())
    return content.getvalue()


def read_sheet(items: Sequence[Item], path: Path, name: str) -> tuple[list[Label], list[str]]:
    """The labels that it would add, and notices. It raises with every problem at once."""
    if not path.is_file():
        raise InputError(f"{shown(path)}: no such file. Give the sheet that was filled in.")
    cells, file = read_cells(path, list(COLUMNS)), shown(path)
    keys = [key.lower() for key in _column(cells, file, "id")]
    asked = {key: item for item in items for key in item.questions}
    if not asked.keys() & keys:
        raise InputError(f"{file}: none of its ids is of this run. Give the run that exported it.")
    names = _names(_column(cells, file, "labeller", "labeler", "name"), name, labellers_of(items))
    if name and (written := set(names) - {name_among(name, names)}) and len({*names}) == 1:
        raise InputError(
            f"{file}: is {written.pop()}'s sheet, and --name says {name}. Put the right name in "
            "its column 'labeller', or leave --name out."
        )
    if not any(names):
        raise InputError(f"{file}: names nobody. Fill its column 'labeller', or give --name.")
    rows = zip(keys, _column(cells, file, "verdict"), names, strict=True)
    problems, given = list[tuple[int, str]](), dict[tuple[str, str], bool | None]()
    for row, (key, word, who) in enumerate(rows):
        if not word:
            continue
        if (met := _VERDICTS.get(word.casefold().rstrip("."))) is None:
            problems.append((row, f"'verdict': '{shorten(word, 40)}' is neither yes nor no"))
        elif key not in asked:
            mend = "If the rubric has changed since, delete the row. Otherwise restore the id"
            problems.append((row, f"'id': this run does not ask '{shorten(key, 40)}'. {mend}"))
        elif not who:
            problems.append((row, "'labeller': is empty. Write a name there, or give --name"))
        elif given.setdefault((who, key), met) != met:
            problems.append((row, f"'verdict': {who} gave {key} the other one above. Keep one"))
    if problems:
        told = (f"{file}, {cells.place(row)}, column {why}." for row, why in problems[:_MAX_TOLD])
        raise InputError(*told, f"{file}: nothing was added. Mend {plural(len(problems), 'cell')}.")
    if not given:
        raise InputError(f"{file}: has no verdicts. See that it was saved.")
    new = [(who, k, met) for (who, k), met in given.items() if asked[k].verdicts(who)[k] != met]
    notices = [f"{file}: {notice}" for notice in cells.notices]
    if changed := [k for who, k, _ in new if asked[k].verdicts(who)[k] is not None]:
        notices.append(
            f"{file}: took the place of {plural(len(changed), 'earlier verdict')} by the same "
            f"person: {first_few(changed)}. If it is an older sheet, import the newer one again."
        )
    return [asked[key].label(who, key, met) for who, key, met in new], notices


def _column(cells: Cells, file: str, name: str, *others: str) -> list[str]:
    """One that has `others` as names may be absent."""
    header = cells.frame.columns
    found = next(filter(None, (find_column(each, header) for each in (name, *others))), None)
    if found is None and not others:
        raise InputError(f"{file}: has no column '{name}'. Fill a sheet from --export.")
    if sum(bool(re.fullmatch(rf"{name}[ _]?\d*", each, re.IGNORECASE)) for each in header) > 1:
        raise InputError(f"{file}: has several columns '{name}'. Give each person their own rows.")
    values = cells.frame[found] if found else [None] * cells.frame.height
    return [str("" if value is None else value).strip() for value in values]


def _names(column: list[str], name: str, known: list[str]) -> list[str]:
    """An empty cell takes `name`, or else the sheet's only name, since people write theirs once."""
    for each in dict.fromkeys(column):
        known.append(name_among(each, known))
    names = [name_among(each, known) for each in column]
    usual = name or (max(names) if len(set(names) - {""}) == 1 else "")
    return [each or name_among(usual, known) for each in names]
