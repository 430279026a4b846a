"""Reads the plan's lettering from its pixels, and measures each room."""

from __future__ import annotations

import re
from math import ceil

from files import number, read_csv, write_csv, write_json
from lettering import Label, read_labels
from office import read_xlsx_png
from picture import from_png

labels = read_labels(from_png(read_xlsx_png("input/plan.xlsx"), zoom=2))


def find(pattern: str) -> list[Label]:
    return [label for label in labels if re.fullmatch(pattern, label.text)]


rooms = find(r"R\d\d")
drawn_on, wall = re.findall(r"DATED (\S+) - WALLS (\d+)", labels[-1].text)[0]


def finish_of(room: Label) -> str:
    finish = next(tag.text for tag in find(r"F\d") if tag.x == room.x and tag.y > room.y)
    for change in sorted(read_csv("input/site_instructions.csv"), key=lambda row: row["date"]):
        holds = change["status"].lower() == "issued" and change["date"] > drawn_on
        if holds and change["room"].upper() == room.text:
            finish = change["new_finish"]
    return finish


def doors_of(room: Label) -> list[str]:
    """A room's doors are in line with its number, with no other room's number between."""

    def between(other: Label, door: Label) -> bool:
        in_row = other.y == room.y and (other.x - room.x) * (other.x - door.x) < 0
        in_column = other.x == room.x and (other.y - room.y) * (other.y - door.y) < 0
        return in_row or in_column

    in_line = [door for door in find(r"D\d") if door.x == room.x or door.y == room.y]
    return [door.text for door in in_line if not any(between(other, door) for other in rooms)]


def main() -> None:
    prices = {row["item"]: row for row in read_csv("input/prices.csv")}
    door_widths = {row["type"]: int(row["width_mm"]) for row in read_csv("input/doors.csv")}
    needed = dict.fromkeys(prices, 0.0)
    rows = []
    for room in rooms:
        width, depth = (
            int(size.text) - int(wall)
            for size in find(r"\d{4}")
            if size.x == room.x or size.y == room.y
        )
        finish, area = finish_of(room), width * depth / 1e6
        skirting = (2 * (width + depth) - sum(door_widths[door] for door in doors_of(room))) / 1e3
        if "coved" in prices[finish]["name"]:
            skirting = 0
        needed[finish] += area
        needed["SK"] += skirting
        rows.append([room.text, finish, f"{area:.2f}", f"{skirting:.2f}"])
    write_csv("output/rooms.csv", "room,finish,area_m2,skirting_m", rows)

    packs, total = {}, 0.0
    for item, row in prices.items():
        with_waste = needed[item] * (1 + int(row["waste_pct"]) / 100)
        packs[item] = ceil(round(with_waste / number(row["pack_size"]), 9))
        total += packs[item] * number(row["eur_per_pack"])
    lengths = packs.pop("SK")
    order = {"packs": packs, "skirting_lengths": lengths, "total_eur": round(total, 2)}
    write_json("output/order.json", order)


if __name__ == "__main__":
    main()
