"""Chooses the loan's terms and each quarter's totals, and scatters them over scans and books."""

from __future__ import annotations

from datetime import date, timedelta

from files import Row, write_csv, write_export
from lettering import write_label
from office import write_xlsx
from picture import blank, paste, to_png
from seeded import ids, rng, shuffled, untidy

MONTH_ENDS = [date(2029 + n // 12, n % 12 + 1, 1) - timedelta(1) for n in range(1, 25)]
QUARTER_ENDS = MONTH_ENDS[2::3]
CHOICES: dict[str, list[float]] = {
    "Interest rate": [0.0575, 0.0625, 0.068, 0.0725],
    "Add-back cap": [120_000, 150_000, 175_000, 210_000],
    "Cash cap": [250_000, 300_000, 350_000, 400_000],
    "Maximum leverage": [2.75, 3.0, 3.25, 3.5],
    "Minimum cover": [3.75, 4.0, 4.25, 4.5],
}

journal: list[Row] = []
balances: list[Row] = []


def scan() -> tuple[bytes, dict[str, float]]:
    """Four papers, and the terms in force. The last two papers are one signed and one draft."""
    values = {term: shuffled(choices) for term, choices in CHOICES.items()}
    a, b, c, d, _ = shuffled(CHOICES)
    signed = rng.choice([2, 3])
    papers = [list(CHOICES), [a, b], [b, c], [b, d]]
    picture, terms = blank(500, 230, bytes.fromhex("a0a0a0")), {}
    for index, changed in enumerate(papers):
        x, y, in_force = 127 + index % 2 * 246, 6 + index // 2 * 112, index in (0, 1, signed)
        paste(picture, x - 120, y, blank(240, 106, bytes.fromhex("fbf7ea")))
        write_label(picture, x, y + 10, f"AMENDMENT {index}" if index else "SCHEDULE 2")
        for line, term in enumerate(changed):
            value = values[term][index]
            shown = f"{value:.2%}" if value < 1 else f"{value:.2f}" if value < 9 else f"EUR {value}"
            write_label(picture, x, y + 28 + 12 * line, f"{term.upper()}: {shown}")
            if in_force:
                terms[term] = value
        footer = f"SIGNED {date(2028, 3 * index + 1, 15)}" if in_force else "DRAFT - NEVER EXECUTED"
        write_label(picture, x, y + 96, footer)
    return to_png(picture, zoom=2), terms


def post(end: date, account: int, total: int) -> None:
    """Spreads a quarter's total over journal lines, among some that do not count."""
    parts = [round(total * rng.uniform(0.1, 0.22)) for _ in range(4)]
    for amount in [*parts, total - sum(parts)]:
        journal.append([end - timedelta(rng.randrange(89)), account, amount, untidy("posted")])
    if rng.random() < 0.3:
        journal.append([end, account, total // 7, rng.choice(["draft", "void"])])


def quarter(index: int, end: date) -> Row:
    revenue = rng.randrange(2_400_000, 2_900_000)
    costs = revenue - rng.randrange(380_000, 480_000)
    exceptional = rng.randrange(5_000, 90_000)
    debt = 4_000_000 + 250_000 * index + rng.randrange(200_000)
    cash = rng.randrange(150_000, 520_000)
    rebates, wages, leases = (rng.randrange(low, 2 * low) for low in (30_000, 400_000, 300_000))
    totals = {4000: -revenue - rebates, 4090: rebates, 5000: costs - wages, 6000: wages}
    for account, total in {**totals, 6800: 90_000, 7100: exceptional, 8000: 70_000}.items():
        post(end, account, total)
    held = {1010: cash, 1020: 80_000, 2500: leases - debt, 2510: -leases, 2600: -750_000}
    for day in MONTH_ENDS[3 * index : 3 * index + 3]:
        for account, amount in held.items():
            moved = 0 if day == end or account in (1020, 2600) else rng.randrange(-90_000, 90_000)
            balances.append([day, account, amount + moved])
    return [str(end), revenue, costs, exceptional, debt, cash]


def formulas(row: int) -> Row:
    """Row 2 of Tests covers rows 2 to 5 of Quarters."""
    revenue, costs, exceptional, debt = (f"Quarters!{c}{row}:{c}{row + 3}" for c in "BCDE")
    return [
        str(QUARTER_ENDS[row + 1]),
        f"=SUM({revenue})-SUM({costs})-MAX(0,SUM({exceptional})-Terms!B3)",
        f"=Quarters!E{row + 3}-MIN(Quarters!F{row + 3},Terms!B4)",
        f"=Terms!B2*SUM({debt})/4",
        f"=C{row}/B{row}",
        f"=B{row}/D{row}",
        f'=IF(OR(E{row}>Terms!B5,F{row}<Terms!B6),"BREACH","PASS")',
    ]


def main() -> None:
    png, terms = scan()
    quarters = [quarter(index, end) for index, end in enumerate(QUARTER_ENDS)]
    lines = [[name, *line] for name, line in zip(ids("J", len(journal)), journal)]
    lines = shuffled(lines + rng.sample(lines, 12))
    write_export("input/journal.csv", "General journal", "line,date,account,eur,status", lines)
    write_csv("input/balances.csv", "date,account,eur", balances)

    headers = {
        "Terms": "Term,Value",
        "Quarters": "Quarter end,Revenue,Operating costs,Exceptional costs,Debt,Cash",
        "Tests": "Test date,EBITDA,Net debt,Interest,Leverage,Cover,Result",
    }
    filled: dict[str, list[Row]] = {
        "Terms": [[term, value] for term, value in terms.items()],
        "Quarters": quarters,
        "Tests": [formulas(row) for row in range(2, 7)],
    }
    empty = {n: [headers[n].split(","), *(row[:1] for row in rows)] for n, rows in filled.items()}
    write_xlsx("input/template.xlsx", {"Scans": [], **empty}, png)
    whole = {name: [headers[name].split(","), *rows] for name, rows in filled.items()}
    write_xlsx("reference/covenants.xlsx", whole)


if __name__ == "__main__":
    main()
