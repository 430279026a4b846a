"""Reads the scans from their pixels, adds up the books, and fills in the template."""

from __future__ import annotations

from collections import Counter

from files import Row, read_csv
from lettering import read_labels
from office import read_xlsx, read_xlsx_png, write_xlsx
from picture import from_png

TEMPLATE = "input/template.xlsx"
# For each kind of account, its column of Quarters, and its sign there.
COLUMNS = {
    "revenue": ("B", -1),
    "operating cost": ("C", 1),
    "exceptional cost": ("D", 1),
    "bank loan": ("E", -1),
    "lease": ("E", -1),
    "cash": ("F", 1),
}
# In row 2 of Tests, {row} is 2 and {last} is 5.
FORMULAS = [
    "=SUM(Quarters!B{row}:B{last})-SUM(Quarters!C{row}:D{last})"
    "+MIN(SUM(Quarters!D{row}:D{last}),Terms!$B$3)",
    "=Quarters!E{last}-MIN(Quarters!F{last},Terms!$B$4)",
    "=AVERAGE(Quarters!E{row}:E{last})*Terms!$B$2",
    "=C{row}/B{row}",
    "=B{row}/D{row}",
    '=IF(AND(E{row}<=Terms!$B$5,F{row}>=Terms!$B$6),"PASS","BREACH")',
]


def is_in_force(footer: str) -> bool:
    return footer.startswith("SIGNED")


def read_terms() -> dict[str, float]:
    terms = {}
    papers: dict[int, dict[str, float]] = {}  # The paper being read in each column of the scan.
    for x, _, text in read_labels(from_png(read_xlsx_png(TEMPLATE), zoom=2)):
        if text.startswith(("SCHEDULE", "AMENDMENT")):
            papers[x] = {}
        elif ":" in text:
            value = float(text.split()[-1].rstrip("%"))
            papers[x][text.split(":")[0]] = value / 100 if text.endswith("%") else value
        elif is_in_force(text):
            terms.update(papers[x])
    return terms


def add_up(end: str) -> Row:
    start = f"{end[:5]}{int(end[5:7]) - 2:02}-01"
    kinds = {row["account"]: row["kind"] for row in read_csv("input/accounts.csv")}
    journal = {row["line"]: row for row in read_csv("input/journal.csv")}.values()
    rows = [r for r in journal if r["status"].lower() == "posted" and start <= r["date"] <= end]
    rows += [row for row in read_csv("input/balances.csv") if row["date"] == end]
    totals: Counter[str] = Counter()
    for row in rows:
        column, sign = COLUMNS.get(kinds[row["account"]], ("", 0))
        totals[column] += sign * int(row["eur"])
    return [end, *(totals[column] for column in "BCDEF")]


def main() -> None:
    terms, quarters, tests = (read_xlsx(TEMPLATE, sheet) for sheet in (2, 3, 4))
    values = read_terms()
    test_rows = [
        [day, *(formula.format(row=row, last=row + 3) for formula in FORMULAS)]
        for row, (day,) in enumerate(tests[1:], 2)
    ]
    sheets: dict[str, list[Row]] = {
        "Scans": [],
        "Terms": [terms[0], *([term, values[term.upper()]] for (term,) in terms[1:])],
        "Quarters": [quarters[0], *(add_up(end) for (end,) in quarters[1:])],
        "Tests": [tests[0], *test_rows],
    }
    write_xlsx("output/covenants.xlsx", sheets, read_xlsx_png(TEMPLATE))


if __name__ == "__main__":
    main()
