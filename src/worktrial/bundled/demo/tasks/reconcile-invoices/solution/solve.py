"""Work out each invoice's open balance at the month's end."""

from __future__ import annotations

import csv
import re
from datetime import date
from decimal import Decimal
from pathlib import Path

MONTH_END = date(2025, 3, 31)


def read(name: str) -> list[dict[str, str]]:
    with Path("input", name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def money(text: str) -> Decimal:
    return Decimal(text.replace(",", ""))


def bank_date(line: dict[str, str]) -> date:
    day, month, year = map(int, line["Date"].split("/"))
    return date(year, month, day)


def settle(balances: dict[str, Decimal], reference: str, amount: Decimal) -> None:
    """Spread an amount over the invoices that a reference names, lowest number first."""
    named = {f"INV-{number}" for number in re.findall(r"\d+", reference)}
    for invoice in sorted(named & balances.keys()):
        applied = min(amount, balances[invoice])
        balances[invoice] -= applied
        amount -= applied


def main() -> None:
    balances = {
        row["invoice"]: money(row["amount"])
        for row in read("invoices.csv")
        if row["status"].lower() != "void"
    }
    for note in read("credit_notes.csv"):
        if note["status"].lower() == "issued" and date.fromisoformat(note["date"]) <= MONTH_END:
            settle(balances, note["invoice"], money(note["amount"]))
    transactions = {line["Transaction"]: line for line in read("bank.csv")}
    for line in sorted(transactions.values(), key=bank_date):
        if bank_date(line) <= MONTH_END:
            settle(balances, line["Reference"], money(line["Amount"]))

    rows = [f"{invoice},{balance:.2f}\n" for invoice, balance in balances.items() if balance]
    Path("output/open.csv").write_text("invoice,open_amount\n" + "".join(rows))
    Path("output/total.txt").write_text(f"{sum(balances.values()):.2f}\n")


if __name__ == "__main__":
    main()
