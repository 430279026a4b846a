"""Reads both catalogues into one list of copies, and applies the rules to each."""

from __future__ import annotations

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Iterator, NamedTuple

from files import read_csv, records
from office import read_xlsx

LOG = sorted(read_csv("input/withdrawals.csv"), key=lambda row: row["date"])


class Book(NamedTuple):
    library: str
    changed: str
    isbn: str | None
    title: str
    year: int
    copies: list[tuple[str, str]]  # Shelf code and barcode.


def normal_isbn(text: str) -> str | None:
    """None if its check digit is wrong."""

    def check_digit(twelve: str) -> str:
        return str((10 - sum(map(int, twelve[::2] + twelve[1::2] * 3))) % 10)

    isbn = text.split()[0].replace("-", "")
    if len(isbn) == 13:
        return isbn if check_digit(isbn[:12]) == isbn[12] else None
    if sum((10 - at) * "0123456789X".index(digit) for at, digit in enumerate(isbn)) % 11:
        return None
    return f"978{isbn[:9]}{check_digit('978' + isbn[:9])}"


def main_books() -> Iterator[Book]:
    for record in Path("input/main.mrk").read_text().strip().split("\n\n"):
        changed = re.findall(r"=005  (.*)", record)[0]
        isbn = normal_isbn(re.findall(r"=020 .*\$a(.*)", record)[0])
        parts = re.findall(r"\$[ab]([^$]*)", re.findall(r"=245 (.*)", record)[0])
        title = ": ".join(part.rstrip(" :/.") for part in parts)
        year = int(re.findall(r"=264 .*\$c\D*(\d{4})", record)[0])
        yield Book("main", changed, isbn, title, year, re.findall(r"\$b(\w+)\$p(\d+)", record))


def branch_books() -> Iterator[Book]:
    for row in records(read_xlsx("input/branch.xlsx")):
        copy = row["shelf"], row["barcode"].zfill(8)
        yield Book("branch", "", normal_isbn(row["isbn"]), row["title"], int(row["year"]), [copy])


def main() -> None:
    books = [*main_books(), *branch_books()]
    best = {book.isbn: book for book in sorted(books, key=lambda book: book.changed)}
    held = {barcode: (book, code.upper()) for book in books for code, barcode in book.copies}
    places = {(r["library"], r["code"]): r["location"] for r in read_csv("input/locations.csv")}
    actions = {row["barcode"].zfill(8): row["action"].lower() for row in LOG}
    with closing(sqlite3.connect("output/catalogue.db")) as database, database:
        database.executescript(Path("input/schema.sql").read_text())
        for barcode, (book, code) in held.items():
            place = places.get((book.library, code))
            if actions.get(barcode) == "withdrawn":
                continue
            if book.isbn and place:
                title = book.isbn, best[book.isbn].title, best[book.isbn].year
                database.execute("INSERT OR IGNORE INTO titles VALUES (?, ?, ?)", title)
                database.execute("INSERT INTO copies VALUES (?, ?, ?)", (barcode, book.isbn, place))
            else:
                reason = "location" if book.isbn else "isbn"
                database.execute("INSERT INTO rejects VALUES (?, ?)", (barcode, reason))


if __name__ == "__main__":
    main()
