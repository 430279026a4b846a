"""Grade a rota by the share of its shifts that keep every rule.

An unfilled shift is wrong, so an empty rota scores 0. A breach of the hours or the rest rule counts
against the shift that causes it, in time order. A row for no known shift counts as one more wrong
shift.
"""

from __future__ import annotations

import csv
import json
import os
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

COLUMNS = ("date", "shift", "staff")
MAX_BYTES = 100_000
SHIFT_HOURS = 8
REST_HOURS = 11


class UnusableError(Exception):
    """The rota cannot be graded at all, and scores 0."""


def parse(text: str) -> list[list[str]]:
    """Split comma- or semicolon-separated text into trimmed, lower-case cells."""
    lines = text.strip().lower().splitlines()
    delimiter = ";" if lines and ";" in lines[0] else ","
    rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter)]
    return [row for row in rows if any(row)]


def read_input(name: str) -> list[dict[str, str]]:
    header, *rows = parse(Path("input", name).read_text(encoding="utf-8"))
    return [{column: row[index] for index, column in enumerate(header)} for row in rows]


def read_rota(path: Path) -> dict[tuple[str, str], list[str]]:
    """Return the people listed for each date and shift."""
    if not path.is_file():
        raise UnusableError("is missing")
    if path.stat().st_size > MAX_BYTES:
        raise UnusableError(f"is larger than {MAX_BYTES} bytes")
    try:
        table = parse(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError, csv.Error):
        raise UnusableError("is not readable UTF-8 CSV") from None
    if not table:
        raise UnusableError("is empty")
    header, *rows = table
    if any(header.count(column) != 1 for column in COLUMNS):
        raise UnusableError(f"needs the header {','.join(COLUMNS)}")
    if not rows:
        raise UnusableError("has no rows")
    teams: dict[tuple[str, str], list[str]] = {}
    for number, row in enumerate(rows, start=1):
        if len(row) != len(header):
            raise UnusableError(f"has {len(row)} cells in row {number}, not {len(header)}")
        day, shift, who = (row[header.index(column)] for column in COLUMNS)
        teams.setdefault((day, shift), []).append(who)
    return teams


def items(cell: str) -> set[str]:
    return {item.strip() for item in re.split(r"[,/]", cell)}


def start_of(shift: dict[str, str]) -> datetime:
    return datetime.fromisoformat(f"{shift['date']} {shift['start']}")


class Rules:
    """Checks shifts one after another, and must be given them in time order."""

    def __init__(self) -> None:
        self.staff = {row["staff"]: row for row in read_input("staff.csv")}
        self.leave = [row for row in read_input("leave.csv") if row["status"] == "approved"]
        self.ends: dict[str, list[datetime]] = {who: [] for who in self.staff}

    def check_shift(self, shift: dict[str, str], team: list[str]) -> Iterator[str]:
        if len(team) != int(shift["people"]):
            yield f"has {len(team)} listed and needs {shift['people']}"
        known = sorted(set(team) & self.staff.keys())
        if team and not any(shift["skill"] in items(self.staff[who]["skills"]) for who in known):
            yield f"nobody has the skill {shift['skill']}"
        for who in sorted(set(team) - self.staff.keys()):
            yield f"{who[:20].upper()!r} is not on the staff list"
        for who in known:
            if team.count(who) > 1:
                yield f"{who.upper()} is listed more than once"
            for problem in self.check_person(shift, who):
                yield f"{who.upper()} {problem}"
            self.ends[who].append(start_of(shift) + timedelta(hours=SHIFT_HOURS))

    def check_person(self, shift: dict[str, str], who: str) -> Iterator[str]:
        person, ends = self.staff[who], self.ends[who]
        if not {"any", shift["shift"]} & items(person[shift["day"]]):
            yield "did not offer this shift"
        for row in self.leave:
            if row["staff"] == who and row["first_day"] <= shift["date"] <= row["last_day"]:
                yield f"is on leave ({row['request'].upper()})"
        hours = (len(ends) + 1) * SHIFT_HOURS
        if hours > int(person["max_hours"]):
            yield f"reaches {hours} hours with a cap of {person['max_hours']}"
        if ends:
            rest = (start_of(shift) - ends[-1]) / timedelta(hours=1)
            if rest < REST_HOURS:
                yield f"has rested {rest:g} hours and needs {REST_HOURS}"


def grade() -> tuple[float, str]:
    try:
        teams = read_rota(Path("output/rota.csv"))
    except UnusableError as error:
        return 0, f"output/rota.csv {error}."
    shifts = sorted(read_input("shifts.csv"), key=start_of)
    rules = Rules()
    violations = []
    for shift in shifts:
        team = teams.pop((shift["date"], shift["shift"]), [])
        problems = list(rules.check_shift(shift, team))
        if problems:
            violations.append(f"{shift['date']} {shift['shift']}: {'; '.join(problems)}.")
    right = len(shifts) - len(violations)
    strays = sum(len(team) for team in teams.values())
    violations += [f"{' '.join(key)[:40]!r} is not a shift of this week." for key in teams]
    summary = f"{right} of {len(shifts)} shifts keep every rule."
    return right / (len(shifts) + strays), "\n".join([summary, *violations])


def main() -> None:
    score, reason = grade()
    Path(os.environ["WORKTRIAL_GRADE"]).write_text(json.dumps({"score": score, "reason": reason}))


if __name__ == "__main__":
    main()
