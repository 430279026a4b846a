"""Starts with any plan that has the right zones, and changes it until every load is legal."""

from __future__ import annotations

import random
import re
from typing import NamedTuple

from files import Record, read_csv, read_lines, records, write_csv
from office import read_xlsx

APART = {"oxidiser": ["flammable", "corrosive"], "foodstuff": ["toxic", "corrosive"]}
CHANGES = "\n".join(read_lines("input/changes.txt"))
FLEET = {row["vehicle"]: row for row in read_csv("input/fleet.csv") if row["status"] == "available"}


class Consignment(NamedTuple):
    kg: int
    name: str
    points: int
    zone: str
    hazards: tuple[str, str]


def bookings() -> dict[str, Record]:
    booked = {row["consignment"]: row for row in read_csv("input/bookings.csv")}
    for name, count, product, zone in re.findall(
        r"(\S+): (\d+) packages of (.+) to (\w+)", CHANGES
    ):
        booked[name] = {"product": product, "packages": count, "zone": zone}
    for name, count in re.findall(r"(\S+) is now (\d+)", CHANGES):
        booked[name]["packages"] = count
    for name, zone in re.findall(r"(\S+) now goes to (\w+)", CHANGES):
        booked[name]["zone"] = zone
    return {name: row for name, row in booked.items() if f"{name} is cancelled" not in CHANGES}


def consignments() -> list[Consignment]:
    products = {row["product"].lower(): row for row in records(read_xlsx("input/products.xlsx"))}
    goods = []
    for name, row in bookings().items():
        product, count = products[row["product"].lower()], int(row["packages"])
        kg = count * (int(product["contents_kg"]) + int(product["packaging_kg"]))
        points, hazards = (
            count * int(product["points"]),
            (product["primary"], product["subsidiary"]),
        )
        goods.append(Consignment(kg, name, points, row["zone"].title(), hazards))
    return sorted(goods, reverse=True)


def may_take(vehicle: str, item: Consignment) -> bool:
    return item.zone in FLEET[vehicle]["zones"] and not trouble(vehicle, [item])


def trouble(vehicle: str, load: list[Consignment]) -> float:
    """0 for a legal load, and more the further it is from one."""
    hazards = [hazard for item in load for hazard in item.hazards]
    clashes = sum(min(hazards.count(a), hazards.count(b)) for a in APART for b in APART[a])
    too_heavy = max(0, sum(item.kg for item in load) - int(FLEET[vehicle]["payload_kg"]))
    certified = FLEET[vehicle]["driver_certified_until"] >= "2031-06-03"
    too_risky = 0 if certified else max(0, sum(item.points for item in load) - 1000)
    return 300 * clashes + too_heavy + too_risky


def search(goods: list[Consignment]) -> dict[str, list[Consignment]]:
    """Moves or swaps consignments at random, and now and then accepts a change for the worse."""
    rng = random.Random(0)
    options = {item: [vehicle for vehicle in FLEET if may_take(vehicle, item)] for item in goods}
    loads = {vehicle: [item for item in goods if options[item][0] == vehicle] for vehicle in FLEET}
    troubles = {vehicle: trouble(vehicle, load) for vehicle, load in loads.items()}
    while any(troubles.values()):
        item = rng.choice(goods)
        old, new = next(v for v in options[item] if item in loads[v]), rng.choice(options[item])
        back = [other for other in loads[new] if old in options[other] and rng.random() < 0.3]
        changed = {
            old: [other for other in loads[old] if other != item] + back,
            new: [other for other in loads[new] if other not in back] + [item],
        }
        after = {vehicle: trouble(vehicle, load) for vehicle, load in changed.items()}
        worse_by = sum(after.values()) - troubles[old] - troubles[new]
        if old != new and worse_by <= rng.expovariate(1 / 80):
            loads.update(changed)
            troubles.update(after)
    return loads


def main() -> None:
    loads = search(consignments())
    rows = [[item.name, vehicle] for vehicle, load in loads.items() for item in load]
    write_csv("output/plan.csv", "consignment,vehicle", rows)


if __name__ == "__main__":
    main()
