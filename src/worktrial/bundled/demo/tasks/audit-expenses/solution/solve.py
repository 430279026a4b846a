"""Apply the travel policy to each claim, and write the table and the memo."""

from __future__ import annotations

import csv
from datetime import date
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

CATEGORIES = {"hotel", "meal", "rail", "taxi"}
DAYS_TO_CLAIM = 30
RECEIPT_ABOVE = Decimal(25)
MEALS_A_DAY = Decimal(45)
HOTEL_A_NIGHT = Decimal(140)
LONDON_HOTEL_A_NIGHT = Decimal(200)

MEMO = """\
To: Finance manager
Subject: Audit of travel claims

I checked all {count} claims against the travel policy. Those refused were late, lacked a required
receipt, repeated an earlier claim or were for something that we do not cover. Those reduced
included alcohol or went over a meal or hotel cap.

Total to reimburse: EUR {total:.2f}
Refused: {refused}
Reduced: {reduced}
"""


def read(name: str) -> list[dict[str, str]]:
    """Read an input file with its cells trimmed and in lower case."""
    with Path("input", name).open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file)
        return [{column: cell.strip().lower() for column, cell in row.items()} for row in rows]


def euros(amount: Decimal, rate: Decimal) -> Decimal:
    return (amount * rate).quantize(Decimal("0.01"), ROUND_HALF_UP)


def is_admissible(claim: dict[str, str], value: Decimal) -> bool:
    delay = date.fromisoformat(claim["submitted"]) - date.fromisoformat(claim["date"])
    return (
        delay.days <= DAYS_TO_CLAIM
        and (claim["receipt"].startswith("y") or value <= RECEIPT_ABOVE)
        and claim["category"] in CATEGORIES
    )


def audit() -> list[tuple[str, Decimal, Decimal]]:
    """Return each claim's number, its whole value in euros and what we pay of it."""
    rates = {row["month"]: Decimal(row["eur_per_gbp"]) for row in read("rates.csv")}
    seen: set[tuple[object, ...]] = set()
    meals_left: dict[tuple[str, str], Decimal] = {}
    results = []
    for claim in sorted(read("claims.csv"), key=lambda row: row["claim"]):
        rate = rates[claim["date"][:7]] if claim["currency"] == "gbp" else Decimal(1)
        amount = Decimal(claim["amount"])
        value = euros(amount, rate)
        paid = euros(amount - Decimal(claim["alcohol"] or 0), rate)
        day = (claim["staff"], claim["date"])
        expense = (*day, claim["category"], claim["currency"], amount)
        if expense in seen or not is_admissible(claim, value):
            paid = Decimal(0)
        elif claim["category"] == "meal":
            paid = min(paid, meals_left.setdefault(day, MEALS_A_DAY))
            meals_left[day] -= paid
        elif claim["category"] == "hotel":
            cap = LONDON_HOTEL_A_NIGHT if claim["city"] == "london" else HOTEL_A_NIGHT
            paid = min(paid, cap * int(claim["nights"]))
        seen.add(expense)
        results.append((claim["claim"].upper(), value, paid))
    return results


def main() -> None:
    results = audit()
    rows = [f"{claim},{paid:.2f}\n" for claim, _, paid in results]
    Path("output/reimbursable.csv").write_text("claim,reimbursable_eur\n" + "".join(rows))
    memo = MEMO.format(
        count=len(results),
        total=sum(paid for _, _, paid in results),
        refused=", ".join(claim for claim, _, paid in results if paid == 0),
        reduced=", ".join(claim for claim, value, paid in results if 0 < paid < value),
    )
    Path("output/memo.md").write_text(memo)


if __name__ == "__main__":
    main()
