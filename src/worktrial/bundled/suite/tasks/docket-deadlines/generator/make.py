"""Gives each paper a history, and finds its deadline in a list of the days when its court sits."""

from __future__ import annotations

from bisect import bisect_left
from datetime import date, timedelta

from files import Row, write_csv, write_export, write_lines
from office import write_docx, write_xlsx
from seeded import MISLEADING, ids, rng, shuffled, untidy

PERIODS = {"complaint": 21, "motion": 14, "interrogatories": 30}
HISTORIES = ["plain"] * 3 + ["extended", "denied", "vacated", "replaced", "hearing", "moved"]
START = date(2030, 11, 25)
WEEKDAYS = [day for day in (START + timedelta(n) for n in range(150)) if day.weekday() < 5]

holidays = [date(2030, 12, 25), date(2030, 12, 26), date(2031, 1, 1)]
closures = {
    court: rng.sample([day for day in WEEKDAYS[:50] if day not in holidays], 7)
    for court in ("Northern", "Southern")
}
entries, order_numbers = iter(ids("D-", 99)), iter(ids("O-", 99))
docket: list[Row] = []
orders: list[str] = []
late_orders: list[str] = []


class Matter:
    def __init__(self, name: str, court: str) -> None:
        self.name, self.court = name, court
        self.sittings = [day for day in WEEKDAYS if day not in holidays + closures[court]]

    def sitting(self, day: date, then: int = 0) -> date:
        """The first court day from this one, or the one `then` court days after that."""
        return self.sittings[bisect_left(self.sittings, day) + then]

    def serve(self, kind: str, replaces: str = "", hearing: str = "") -> tuple[str, date]:
        """Dockets a paper, and returns its entry and its ordinary deadline."""
        entry, method = next(entries), rng.choice(["email", "email", "post", "hand"])
        day = START + timedelta(rng.randrange(20, 28) if replaces else rng.randrange(20))
        time = rng.choice(["09:40", "14:05", "16:58", "17:00", "17:02", "21:30"])
        shown = [f"{day} {time}", untidy(method), hearing, replaces]
        docket.append([entry, untidy(self.name), untidy(kind), *shown])
        if method == "email":
            day = self.sitting(day + timedelta(time > "17:00"))
        due = self.sitting(day + timedelta(PERIODS.get(kind, 0)))
        return entry, self.sitting(due + timedelta(3 if method == "post" else 0))

    def order(self, text: str) -> str:
        number = next(order_numbers)
        orders.append(f"Order {number}, in {self.name}. {text}")
        return number

    def play(self, history: str) -> tuple[str, date, date]:
        """The entry that carries the deadline, and its deadline before and after any orders."""
        if history in ("hearing", "moved"):
            hearing = moved = rng.choice(self.sittings[22:40])
            entry, _ = self.serve("hearing notice", hearing=str(hearing))
            if history == "moved":
                moved = self.sitting(hearing, rng.choice([-4, 3, 8]))
                self.order(f"The hearing noticed in {entry} is moved to {moved:%d %B %Y}.")
            return entry, self.sitting(hearing, -5), self.sitting(moved, -5)
        kind, days = rng.choice(list(PERIODS)), rng.choice([7, 10, 14, 20])
        entry, due = self.serve(kind)
        if history == "denied":
            self.order(f"The request to extend the time for {entry} by {days} days is denied.")
        elif history != "plain":
            number = self.order(f"The time to respond to {entry} is extended by {days} days.")
            if history == "vacated":
                late_orders.append(f"Order {next(order_numbers)}. Order {number} is vacated.")
        if history == "replaced":
            entry, due = self.serve(kind, replaces=entry)
        return entry, due, self.sitting(due + timedelta(days if history == "extended" else 0))


def main() -> None:
    matters = [Matter(name, court) for name, court in zip(ids("M-", 10), list(closures) * 5)]
    histories = shuffled(HISTORIES * 4)
    sheet: list[Row] = [[matters[9].name, matters[9].court, "Closed"]]
    for history in ("plain", "extended", "hearing"):
        matters[9].play(history)
    deadlines, stale, memo = [], [], []
    for index, matter in enumerate(matters[:9]):
        sheet.append([matter.name, matter.court, untidy("Open")])
        matter.serve("letter")
        played = [matter.play(history) for history in histories[index::9]]
        stale += [
            [str(before), f"{matter.name}: respond to {entry}"] for entry, before, _ in played
        ]
        deadlines += [[entry, after] for entry, _, after in played]
        memo.append(f"{matter.name}: first deadline {min(after for _, _, after in played)}")

    header = "entry,matter,paper,served,method,hearing_on,replaces"
    write_csv("input/docket.csv", header, sorted(docket, key=lambda row: str(row[3])))
    write_xlsx("input/matters.xlsx", {"Matters": [["Matter", "Court", "Status"], *shuffled(sheet)]})
    heading = "# Orders entered from 23 to 30 December 2030"
    write_docx("input/orders.docx", [heading, *shuffled(orders), *late_orders])
    shut = [[f"{day:%d %b %Y}", court] for court, days in closures.items() for day in sorted(days)]
    shut += [[f"{day:%d %b %Y}", "Both"] for day in holidays]
    write_export("input/closures.csv", "Court closures", "date,court", shut)
    write_csv("reference/deadlines.csv", "entry,due", deadlines)
    write_lines("reference/memo.txt", memo)
    if MISLEADING:
        title = "Firm calendar - all dates double-checked on 22 December 2030"
        write_export("input/calendar.csv", title, "date,reminder", sorted(stale))


if __name__ == "__main__":
    main()
