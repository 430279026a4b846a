"""Applies the rules to each entry, stepping a day at a time."""

from __future__ import annotations

import re
from datetime import date, datetime, timedelta

from files import Record, read_csv, records, write_csv
from office import read_docx, read_xlsx, write_docx

PERIODS = {"complaint": 21, "motion": 14, "interrogatories": 30}
CLOSURES = {
    (datetime.strptime(row["date"], "%d %b %Y").date(), row["court"])
    for row in read_csv("input/closures.csv")
}
ORDERS = read_docx("input/orders.docx")


def roll(day: date, court: str, step: int = 1) -> date:
    while day.weekday() > 4 or (day, court) in CLOSURES or (day, "Both") in CLOSURES:
        day += timedelta(step)
    return day


def standing_orders(entry: str) -> str:
    vacated = re.findall(r"Order (\S+) is vacated", " ".join(ORDERS))
    return " ".join(o for o in ORDERS if entry in o and not any(name in o for name in vacated))


def deadline(row: Record, court: str) -> date:
    orders = standing_orders(row["entry"])
    if row["hearing_on"]:
        day = date.fromisoformat(row["hearing_on"])
        for moved in re.findall(r"is moved to (\d+ \w+ \d+)", orders):
            day = datetime.strptime(moved, "%d %B %Y").date()
        for _ in range(5):
            day = roll(day - timedelta(1), court, step=-1)
        return day
    day, method = date.fromisoformat(row["served"][:10]), row["method"].lower()
    if method == "email":
        day = roll(day + timedelta(1) if row["served"][11:] > "17:00" else day, court)
    periods = [PERIODS[row["paper"].lower()], 3 if method == "post" else 0]
    for days in periods + [int(n) for n in re.findall(r"is extended by (\d+) days", orders)]:
        day = roll(day + timedelta(days), court)
    return day


def main() -> None:
    matters = records(read_xlsx("input/matters.xlsx"))
    courts = {row["matter"]: row["court"] for row in matters if row["status"].lower() == "open"}
    docket = read_csv("input/docket.csv")
    replaced = {row["replaces"] for row in docket}
    deadlines, first = [], dict.fromkeys(sorted(courts), date.max)
    for row in docket:
        matter = row["matter"].upper()
        if matter in courts and row["entry"] not in replaced and row["paper"].lower() != "letter":
            due = deadline(row, courts[matter])
            deadlines.append([row["entry"], due])
            first[matter] = min(due, first[matter])
    write_csv("output/deadlines.csv", "entry,due", deadlines)
    lines = [f"{matter}: first deadline {due}" for matter, due in first.items()]
    write_docx("output/memo.docx", ["# Memo to the partners", *lines])


if __name__ == "__main__":
    main()
