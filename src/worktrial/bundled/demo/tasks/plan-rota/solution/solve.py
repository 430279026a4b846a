"""Find a rota by backtracking, always filling the shift with the fewest possible teams next."""

from __future__ import annotations

import csv
from datetime import datetime, timedelta
from itertools import combinations
from pathlib import Path

SHIFT_HOURS = 8
BETWEEN_STARTS = timedelta(hours=SHIFT_HOURS + 11)


def read(name: str) -> list[dict[str, str]]:
    """Read an input file, trimmed and in lower case."""
    lines = Path("input", name).read_text(encoding="utf-8").lower().splitlines()
    return [{column: cell.strip() for column, cell in row.items()} for row in csv.DictReader(lines)]


class Planner:
    def __init__(self) -> None:
        self.staff = {row["staff"]: row for row in read("staff.csv")}
        self.leave = [row for row in read("leave.csv") if row["status"] == "approved"]
        self.shifts = {
            datetime.fromisoformat(f"{row['date']} {row['start']}"): row
            for row in read("shifts.csv")
        }

    def can_work(self, who: str, start: datetime, rota: dict[datetime, tuple[str, ...]]) -> bool:
        shift, person = self.shifts[start], self.staff[who]
        worked = [other for other, team in rota.items() if who in team]
        return (
            bool({"any", shift["shift"]} & set(person[shift["day"]].split("/")))
            and (len(worked) + 1) * SHIFT_HOURS <= int(person["max_hours"])
            and all(abs(start - other) >= BETWEEN_STARTS for other in worked)
            and not any(
                row["staff"] == who and row["first_day"] <= shift["date"] <= row["last_day"]
                for row in self.leave
            )
        )

    def teams(
        self, start: datetime, rota: dict[datetime, tuple[str, ...]]
    ) -> list[tuple[str, ...]]:
        shift = self.shifts[start]
        free = [who for who in self.staff if self.can_work(who, start, rota)]
        skilled = {who for who in free if shift["skill"] in self.staff[who]["skills"]}
        teams = [team for team in combinations(free, int(shift["people"])) if skilled & set(team)]
        # Skilled people are scarce, so try first the teams that use the fewest.
        return sorted(teams, key=lambda team: sum(bool(self.staff[who]["skills"]) for who in team))

    def complete(
        self, rota: dict[datetime, tuple[str, ...]]
    ) -> dict[datetime, tuple[str, ...]] | None:
        options = {start: self.teams(start, rota) for start in self.shifts if start not in rota}
        if not options:
            return rota
        tightest = min(options, key=lambda start: len(options[start]))
        for team in options[tightest]:
            found = self.complete({**rota, tightest: team})
            if found:
                return found
        return None


def main() -> None:
    planner = Planner()
    rota = planner.complete({})
    if rota is None:
        raise SystemExit("No rota keeps every rule.")
    rows = [
        f"{shift['date']},{shift['shift']},{who.upper()}\n"
        for start, shift in planner.shifts.items()
        for who in rota[start]
    ]
    Path("output/rota.csv").write_text("date,shift,staff\n" + "".join(rows))


if __name__ == "__main__":
    main()
