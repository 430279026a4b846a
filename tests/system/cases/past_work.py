"""Model-written past cases of four kinds of office work, in files that real libraries save."""

import calendar
import csv
import datetime
import random
from collections import defaultdict

import docx
import openpyxl
import xlsxwriter

FIRMS = ["Acme Ltd", "Birch GmbH", "Cobalt Inc", "Dune plc", "Elm Ltd", "Fjord AG", "Gale Inc"]
HEADER = ["ID", " Instruction ", "Input", "Deliverable", "Region", "Status", "Closed", "Minutes"]
REGIONS = ["North", "South", "West"]


def save_csv(path, rows, delimiter=","):
    path.parent.mkdir(parents=True, exist_ok=True)
    if delimiter == ";":
        rows = [[str(c).replace(".", ",") if isinstance(c, float) else c for c in r] for r in rows]
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


def save_xlsx(path, rows, title="Sheet1"):
    path.parent.mkdir(parents=True, exist_ok=True)
    book = openpyxl.Workbook()
    book.active.title = title
    for row in rows:
        book.active.append(row)
    book.save(path)


def save_docx(path, heading, *paragraphs):
    document = docx.Document()
    document.add_heading(heading, 1)
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    document.save(path)


def _orders(rng, number):
    firms = rng.sample(FIRMS, rng.randint(2, 6))
    rows = [
        [f"INV-{number}{n:02}", rng.choice(firms), rng.randint(900, 99999) / 100]
        for n in range(rng.randint(8, 30))
    ]
    totals = defaultdict(float)
    for _, firm, amount in rows:
        totals[firm] += amount
    return rows, {firm: round(total, 2) for firm, total in totals.items()}


def totals(folder, rng, number):
    rows, sums = _orders(rng, number)
    delimiter = rng.choice(",,;")
    save_csv(folder / "orders.csv", [["invoice", "customer", "amount"], *rows], delimiter)
    header = rng.choice([["customer", "total"], ["Customer", "Total"]])
    save_csv(folder / "totals.csv", [header, *sums.items()], delimiter)
    return "Add up each customer's orders.", ["orders.csv"], "totals.csv"


def monthly_report(folder, rng, number):
    """Its file and its sheet are named for the month. It has a title, and formulas."""
    rows, sums = _orders(rng, number)
    month = calendar.month_name[number // 4 % 12 + 1]
    save_xlsx(folder / "ledger.xlsx", [["Invoice", "Customer", "Net"], *rows])
    with xlsxwriter.Workbook(folder / f"{month.lower()}.xlsx") as book:
        sheet, money = book.add_worksheet(month), book.add_format({"num_format": "#,##0.00"})
        sheet.merge_range("A1:D1", f"Sales in {month}")
        sheet.write_row("A3", ["Customer", "Invoices", "Net", "VAT"])
        for at, (firm, total) in enumerate(sums.items(), 4):
            sheet.write_row(f"A{at}", [firm, sum(row[1] == firm for row in rows)])
            sheet.write(f"C{at}", total, money)
            sheet.write_formula(f"D{at}", f"=C{at}*0.2", money, total * 0.2)
    told = "For {{Region}}, give each customer's invoices, net sales, and VAT at 20%."
    return told, ["ledger.xlsx"], f"{month.lower()}.xlsx"


def reconciliation(folder, rng, number):
    rows, _ = _orders(rng, number)
    paid = [[row[0], rng.choice([row[2], 0, round(row[2] / 3, 2)])] for row in rows]
    save_csv(folder / "invoices.csv", [["invoice", "customer", "amount"], *rows])
    save_csv(folder / "bank.csv", [["reference", "paid"], *(one for one in paid if one[1])])
    open_ones = [
        [row[0], round(row[2] - got, 2), "short" if got else "unpaid"]
        for row, (_, got) in zip(rows, paid, strict=True)
        if got != row[2]
    ]
    save_xlsx(folder / "open.xlsx", [["invoice", "open", "state"], *open_ones], "Open")
    return "List the invoices that are not fully paid.", ["invoices.csv", "bank.csv"], "open.xlsx"


def memo(folder, rng, number):
    rows, sums = _orders(rng, number)
    save_csv(folder / "orders.csv", [["invoice", "customer", "amount"], *rows])
    largest = max(rows, key=lambda row: row[2])
    total = f" All orders come to {sum(sums.values()):,.2f}." if number % 8 == 3 else ""
    save_docx(
        folder / f"memo {number}.docx",
        f"Memo M-{number + 700}",
        f"The largest invoice is {largest[0]}, to {largest[1]}, for {largest[2]:,.2f}.{total}",
    )
    told = "Write a memo that names the largest invoice and its amount"
    return told + ", and the sum of all orders" * bool(total), ["orders.csv"], f"memo {number}.docx"


KINDS = (totals, monthly_report, reconciliation, memo)


def case_row(root, number, kind=None):
    """Writes one case's files. Its paths are as Windows has them."""
    rng, folder = random.Random(number), root / "files" / f"case {number}"
    folder.mkdir(parents=True, exist_ok=True)
    told, given, good = (kind or KINDS[number % 4])(folder, rng, number)
    *given, good = (f"files\\{folder.name}\\{name}" for name in (*given, good))
    closed = datetime.date(2026, 1, 1) + datetime.timedelta(days=number)
    return [
        1000 + number,
        told,
        "; ".join(given),
        good,
        REGIONS[number % 3],
        "done",
        closed,
        20 + number,
    ]


def save_cases(root, rows, header=HEADER):
    lines = [["Past cases of the books team"], [], header, *rows[:2], [], *rows[2:]]
    save_xlsx(root / "cases.xlsx", lines, "Cases")
    return root / "cases.xlsx"


def past_cases(root, count):
    return save_cases(root, [case_row(root, number) for number in range(count)])
