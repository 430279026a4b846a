"""Invents a clean collection, and catalogues it as two libraries would have over the years."""

from __future__ import annotations

import sqlite3
from contextlib import closing
from itertools import product
from pathlib import Path

from files import Row, read_csv, write_export, write_lines
from office import write_xlsx
from seeded import ids, rng, shuffled, untidy

OPENINGS = ["A history of", "Drawing", "The care of", "Notes on", "Living with", "Rethinking"]
SUBJECTS = ["tide mills", "lichens", "night trains", "bell towers", "salt marshes", "paper kites"]
PLACES = ["", " in Orrindale", " of the far north"]
SUBTITLES = ["", "", "a field guide", "essays", "an introduction, with maps"]
LOCATIONS = read_csv("input/locations.csv")

barcodes = iter(ids("0003", 400))
marc: list[str] = []
branch: list[Row] = []
log: list[Row] = []
tables: dict[str, list[Row]] = {"titles": [], "copies": [], "rejects": []}


def isbn13(core: str) -> str:
    digits = f"978{core}"
    return digits + str(-sum(int(d) * w for d, w in zip(digits, [1, 3] * 6)) % 10)


def as_catalogued(core: str, mistyped: bool) -> str:
    ten = core + "0123456789X"[sum(int(d) * w for w, d in enumerate(core, 1)) % 11]
    text = rng.choice([ten, isbn13(core)])
    if mistyped:
        text = text[:-1] + rng.choice("0123456789".replace(text[-1], ""))
    hyphenated = f"{text[:-9]}-{text[-9:-5]}-{text[-5:-1]}-{text[-1]}"
    return rng.choice([text, hyphenated, f"{hyphenated} (pbk.)"])


def add_copy(library: str, core: str, mistyped: bool) -> tuple[str, str]:
    """Decides a copy's fate, and returns its barcode and its old shelf code."""
    barcode = next(barcodes)
    place = rng.choice([row for row in LOCATIONS if row["library"] == library])
    code = rng.choice(["BIND", "TEMP"]) if rng.random() < 0.08 else place["code"]
    history = rng.choice([[]] * 8 + [["withdrawn"], ["withdrawn", "reinstated"]])
    for year, action in enumerate(history, 2029):
        log.append([f"{year}-{rng.randrange(1, 13):02}-11", int(barcode), untidy(action)])
    if history != ["withdrawn"]:
        if mistyped or code != place["code"]:
            tables["rejects"].append([barcode, "isbn" if mistyped else "location"])
        else:
            tables["copies"].append([barcode, isbn13(core), place["location"]])
    return barcode, untidy(code)


def add_record(
    isbn: str, changed: int, title: str, year: int, copies: list[tuple[str, str]]
) -> None:
    name, _, subtitle = title.partition(": ")
    statement = f"$a{name} :$b{subtitle}" if subtitle else f"$a{name}"
    fields = [
        "=LDR  00000nam a2200000 i 4500",
        f"=005  {changed}0{rng.randrange(1, 10)}15093000.0",
        *[rf"=020  \\$z{isbn13(str(rng.randrange(10**8, 10**9)))}"] * (rng.random() < 0.2),
        rf"=020  \\$a{isbn}",
        f"=245  00{statement}" + rng.choice([".", " /$cby the Wrenfield Field Club."]),
        r"=264  \1$bGullet Press,$c" + rng.choice(["{}.", "[{}]", "c{}.", "[{}?]"]).format(year),
        *(rf"=852  \\$b{code.strip()}$p{barcode}" for barcode, code in copies),
    ]
    marc.append("\n".join([*fields, ""]))


def add_book(title: str, kind: str, core: str) -> None:
    year, mistyped = rng.randrange(1975, 2030), kind == "mistyped"
    before, moved = len(tables["copies"]), []
    if kind in ("branch", "both", "moved"):
        barcode, code = add_copy("branch", core, False)
        typed = title if kind == "branch" else title.upper()
        branch.append([int(barcode), as_catalogued(core, False), typed, year, code])
        moved = [(barcode, "GEN")] if kind == "moved" else []
    if kind != "branch":
        copies = moved or [add_copy("main", core, mistyped) for _ in range(rng.randrange(1, 4))]
        add_record(as_catalogued(core, mistyped), 2028, title, year, copies)
    if kind == "twice":
        copies = [add_copy("main", core, False)]
        add_record(as_catalogued(core, False), 2019, "Title to be confirmed", year - 1, copies)
    if len(tables["copies"]) > before:
        tables["titles"].append([isbn13(core), title, year])


def main() -> None:
    kinds = ["main", "main", "branch", "branch", "both", "moved", "twice", "mistyped"] * 10
    names = shuffled(product(OPENINGS, SUBJECTS, PLACES))
    for kind, (opening, subject, place), serial in zip(kinds, names, ids("", len(kinds))):
        subtitle = rng.choice(SUBTITLES)
        title = f"{opening} {subject}{place}" + (f": {subtitle}" if subtitle else "")
        add_book(title, kind, f"{rng.randrange(20_000):05}{serial}")
    write_lines("input/main.mrk", shuffled(marc))
    heading: list[Row] = [["Branch stock"], [], ["Barcode", "ISBN", "Title", "Year", "Shelf"]]
    write_xlsx("input/branch.xlsx", {"Stock": heading + shuffled(branch)})
    write_export("input/withdrawals.csv", "Stock log", "date,barcode,action", shuffled(log))
    with closing(sqlite3.connect("reference/catalogue.db")) as database, database:
        database.executescript(Path("input/schema.sql").read_text())
        for table, rows in tables.items():
            for row in rows:
                database.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)


if __name__ == "__main__":
    main()
