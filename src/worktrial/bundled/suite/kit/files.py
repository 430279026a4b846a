"""Text, JSON and CSV files, with the same bytes on every system."""

from __future__ import annotations

import csv
import io
import json
from collections import Counter
from pathlib import Path
from typing import Dict, Iterable, Sequence

Row = Sequence[object]
Record = Dict[str, str]


def write_bytes(path: str, data: bytes) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)


def write_lines(path: str, lines: Iterable[str]) -> None:
    write_bytes(path, "".join(f"{line}\n" for line in lines).encode())


def read_lines(path: str) -> list[str]:
    return Path(path).read_text(encoding="utf-8-sig", errors="replace").splitlines()


def write_json(path: str, value: object) -> None:
    write_lines(path, [json.dumps(value, indent=2)])


def write_csv(path: str, header: str, rows: Iterable[Row]) -> None:
    """`header` has commas between its names. An empty one is left out."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header.split(","), *rows] if header else rows)
    write_bytes(path, text.getvalue().encode())


def write_export(path: str, title: str, header: str, rows: Iterable[Row]) -> None:
    """A CSV as European office software saves it: BOM, title, semicolons, decimal commas, CRLF."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=";")
    writer.writerows([[title], [], header.split(",")])
    for row in rows:
        writer.writerow(str(c).replace(".", ",") if isinstance(c, float) else c for c in row)
    write_bytes(path, text.getvalue().encode("utf-8-sig"))


def read_csv(path: str) -> list[Record]:
    """Reads either kind. The separator is the one that splits the most lines alike."""

    def evenness(rows: list[list[str]]) -> int:
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    lines = read_lines(path)
    rows = max((list(csv.reader(lines, delimiter=d)) for d in ";\t|,"), key=evenness)
    return records(rows)


def records(rows: Iterable[Sequence[str]]) -> list[Record]:
    """The rows below the header, by its names in lower case. Titles and empty rows are skipped."""
    filled = [[cell.strip() for cell in row] for row in rows if "".join(row).strip()]
    for index, row in enumerate(filled):
        if sum(map(bool, row)) > 1:
            names = [name.lower() for name in row]
            return [dict(zip(names, cells + [""] * len(names))) for cells in filled[index + 1 :]]
    return []


def number(text: str) -> float:
    """With a decimal point or a decimal comma."""
    return float(text.replace(",", "."))
