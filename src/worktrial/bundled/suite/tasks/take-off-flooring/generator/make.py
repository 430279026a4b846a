"""Draws a floor of twelve rooms, and measures it from the numbers that it was drawn from."""

from __future__ import annotations

from datetime import date, timedelta
from fractions import Fraction
from itertools import accumulate
from math import ceil

from files import Row, write_csv, write_export, write_json
from lettering import write_label
from office import write_xlsx
from picture import blank, paste, to_png
from seeded import ids, rng, shuffled, untidy

WALL_COLOUR, RULE_COLOUR = bytes.fromhex("708090"), bytes.fromhex("c04030")
MM_PER_PIXEL = 55
# Name, what one pack holds in mm² (for skirting, in mm), and per cent of waste.
ITEMS = {
    "F1": ("Carpet tile", 4_970_000, 5),
    "F2": ("Oak plank", 2_230_000, 10),
    "F3": ("Safety vinyl (coved)", 9_910_000, 15),
    "F4": ("Porcelain tile", 1_430_000, 12),
    "SK": ("Skirting", 2_390, 8),
}
FINISHES = ["F1", "F2", "F3", "F4"]

widths = [rng.randrange(3400, 6000, 50) for _ in range(4)]
depths = [rng.randrange(2900, 4000, 50) for _ in range(3)]
wall = rng.choice([100, 150, 200])
drawn_on = date(2031, 3, 1) + timedelta(rng.randrange(60))
door_widths = {"D1": rng.choice([810, 860]), "D2": rng.choice([910, 1010]), "D3": 1510}
bays = [(column, row) for row in range(3) for column in range(4)]
names = {(column, row): f"R{row + 1}{column + 1}" for column, row in bays}
drawn = dict(zip(bays, shuffled(FINISHES * 3)))
# Each room has a door to its left or above it. A bay at -1 is outside.
doors = {
    ((column, row), neighbour): rng.choice(list(door_widths))
    for column, row in bays
    for neighbour in rng.sample([(column - 1, row), (column, row - 1)], rng.choice([1, 1, 2]))
}


def draw() -> bytes:
    plan = blank(520, 275)
    xs = list(accumulate([45, *(width // MM_PER_PIXEL for width in widths)]))
    ys = list(accumulate([28, *(depth // MM_PER_PIXEL for depth in depths)]))
    middle_x = [(a + b) // 2 for a, b in zip(xs, xs[1:])]
    middle_y = [(a + b) // 2 for a, b in zip(ys, ys[1:])]
    paste(plan, xs[0], 15, blank(xs[-1] - xs[0], 1, RULE_COLOUR))
    paste(plan, 31, ys[0], blank(1, ys[-1] - ys[0], RULE_COLOUR))
    for x in xs:
        paste(plan, x - 1, ys[0] - 1, blank(3, ys[-1] - ys[0] + 3, WALL_COLOUR))
        paste(plan, x, 11, blank(1, 9, RULE_COLOUR))
    for y in ys:
        paste(plan, xs[0], y - 1, blank(xs[-1] - xs[0], 3, WALL_COLOUR))
        paste(plan, 27, y, blank(9, 1, RULE_COLOUR))
    for x, width in zip(middle_x, widths):
        write_label(plan, x, 8, str(width))
    for y, depth in zip(middle_y, depths):
        write_label(plan, 16, y, str(depth))
    for column, row in bays:
        write_label(plan, middle_x[column], middle_y[row], names[column, row])
        write_label(plan, middle_x[column], middle_y[row] + 10, drawn[column, row])
    for ((column, row), neighbour), kind in doors.items():
        x, y = (xs[column], middle_y[row]) if neighbour[1] == row else (middle_x[column], ys[row])
        paste(plan, x - 9, y - 8, blank(18, 17))
        write_label(plan, x, y, kind)
    write_label(plan, 220, ys[-1] + 16, f"GROUND FLOOR - DATED {drawn_on} - WALLS {wall} THICK")
    return to_png(plan, zoom=2)


def instruct() -> dict[tuple[int, int], str]:
    """Writes the site instructions, and returns the finishes to be laid."""
    laid = dict(drawn)
    rows: list[Row] = []
    # Each step is the days after the plan, a status, and whether it is the one that holds.
    stories = [
        [(5, "issued", True)],
        [(3, "issued", False), (20, "issued", True)],
        [(8, "issued", True), (25, "withdrawn", False)],
        [(-9, "issued", False)],
        [(-2, "issued", False), (12, "proposed", False)],
    ]
    for bay, story in zip(shuffled(bays), stories):
        others = shuffled(finish for finish in FINISHES if finish != drawn[bay])
        for finish, (days, status, holds) in zip(others, story):
            rows.append([drawn_on + timedelta(days), untidy(names[bay]), finish, untidy(status)])
            if holds:
                laid[bay] = finish
    numbered = [[name, *row] for name, row in zip(ids("SI-", len(rows)), shuffled(rows))]
    write_csv("input/site_instructions.csv", "instruction,date,room,new_finish,status", numbered)
    return laid


def main() -> None:
    write_xlsx("input/plan.xlsx", {"Plan": []}, draw())
    write_csv(
        "input/doors.csv", "type,width_mm,height_mm", [[*d, 2040] for d in door_widths.items()]
    )
    cents = {item: rng.randrange(900, 16_000) for item in ITEMS}
    prices: list[Row] = []
    for item, (name, pack, waste) in ITEMS.items():
        size = [pack / 1e3, "m"] if item == "SK" else [pack / 1e6, "m2"]
        prices.append([item, name, *size, waste, cents[item] / 100])
    header = "item,name,pack_size,unit,waste_pct,eur_per_pack"
    write_export("input/prices.csv", "Tollowby Trade Floors", header, prices)

    needed = dict.fromkeys(ITEMS, 0)
    rooms = []
    for bay, finish in instruct().items():
        width, depth = widths[bay[0]] - wall, depths[bay[1]] - wall
        openings = sum(door_widths[kind] for sides, kind in doors.items() if bay in sides)
        skirting = 0 if finish == "F3" else 2 * (width + depth) - openings
        needed[finish] += width * depth
        needed["SK"] += skirting
        rooms.append([names[bay], finish, f"{width * depth / 1e6:.2f}", f"{skirting / 1e3:.2f}"])
    write_csv("reference/rooms.csv", "room,finish,area_m2,skirting_m", rooms)
    packs = {
        item: ceil(Fraction(needed[item] * (100 + waste), pack * 100))
        for item, (_, pack, waste) in ITEMS.items()
    }
    total = sum(packs[item] * cents[item] for item in ITEMS) / 100
    lengths = packs.pop("SK")
    order = {"packs": packs, "skirting_lengths": lengths, "total_eur": total}
    write_json("reference/order.json", order)


if __name__ == "__main__":
    main()
