"""Starts from a legal plan, and sizes each vehicle to leave little room for another."""

from __future__ import annotations

from typing import NamedTuple

from files import Row, write_csv, write_export, write_json, write_lines
from office import write_xlsx
from seeded import ids, rng, shuffled, untidy

ZONES = ["North", "East", "South", "West"]
# The hazards of each kind of product, primary first, and the kinds that can share a vehicle.
HAZARDS = {
    "Solvent": ["flammable"],
    "Wood stain": ["flammable", "toxic"],
    "Descaler": ["corrosive"],
    "Bleach powder": ["oxidiser"],
    "Seed dressing": ["toxic", "oxidiser"],
    "Flavour extract": ["flammable", "foodstuff"],
    "Syrup": ["foodstuff"],
    "Sand": [],
}
MIXES = [
    ["Solvent", "Wood stain", "Descaler", "Sand"],
    ["Bleach powder", "Seed dressing", "Sand"],
    ["Solvent", "Flavour extract", "Syrup"],
    ["Bleach powder", "Syrup", "Sand"],
]

net = {product: rng.choice([20, 25, 50]) for product in HAZARDS}
tare = {product: rng.randrange(2, 7) for product in HAZARDS}
points = {
    product: 0 if product in ("Syrup", "Sand") else rng.choice([20, 30]) for product in HAZARDS
}


class Consignment(NamedTuple):
    name: str
    product: str
    packages: int
    zone: str
    vehicle: str

    @property
    def kg(self) -> int:
        return self.packages * (net[self.product] + tare[self.product])

    @property
    def points(self) -> int:
        return self.packages * points[self.product]


def write_bookings(goods: list[Consignment], cancelled: str) -> None:
    late, grown, moved, *rest = shuffled(goods)
    elsewhere = rng.choice([zone for zone in ZONES if zone != moved.zone])
    booked = [grown._replace(packages=3), moved._replace(zone=elsewhere), *rest]
    booked.append(rest[0]._replace(name=cancelled, packages=12))
    rows = [[c.name, untidy(c.product), c.packages, untidy(c.zone)] for c in sorted(booked)]
    write_csv("input/bookings.csv", "consignment,product,packages,zone", rows)
    changes = [
        f"14:05 {grown.name} is now {grown.packages + 9} packages.",
        f"14:20 {cancelled} is cancelled.",
        f"15:10 Booked {late.name}: {late.packages} packages of {late.product} to {late.zone}.",
        f"15:45 {moved.name} now goes to {moved.zone}.",
        f"16:30 They miscounted: {grown.name} is now {grown.packages} packages.",
    ]
    write_lines("input/changes.txt", changes)


def main() -> None:
    names, (spare, *vehicles) = ids("C-", 33), ids("V-", 9)
    goods: list[Consignment] = []
    fleet: list[Row] = [[spare, 6000, "/".join(ZONES), "2033-01-31", "workshop"]]
    limits = {}
    for vehicle, mix in zip(vehicles, MIXES * 2):
        zones = rng.sample(ZONES, 2)
        load = [
            Consignment(names.pop(), product, rng.randrange(5, 25), rng.choice(zones), vehicle)
            for product in (mix + mix)[:4]
        ]
        goods += load
        payload = (sum(c.kg for c in load) * 112 // 1000 + 1) * 10
        certified = sum(c.points for c in load) > 1000
        until = rng.choice(["2031-06-03", "2032-09-30"] if certified else ["2031-05-31", ""])
        fleet.append([vehicle, payload, "/".join(zones), until, "available"])
        limits[vehicle] = {"kg": payload, "zones": zones, "certified": certified}

    write_bookings(goods, cancelled=names.pop())
    header = "vehicle,payload_kg,zones,driver_certified_until,status"
    write_export("input/fleet.csv", "Fleet for 3 June 2031", header, shuffled(fleet))
    sheet: list[Row] = [
        ["Product", "Contents_kg", "Packaging_kg", "Points", "Primary", "Subsidiary"]
    ]
    sheet += [[name, net[name], tare[name], points[name], *HAZARDS[name]] for name in HAZARDS]
    write_xlsx("input/products.xlsx", {"Per package": sheet})
    facts = {
        c.name: {"kg": c.kg, "points": c.points, "zone": c.zone, "hazards": HAZARDS[c.product]}
        for c in goods
    }
    write_json("reference/facts.json", {"consignments": facts, "vehicles": limits})
    write_csv("reference/plan.csv", "consignment,vehicle", [[c.name, c.vehicle] for c in goods])


if __name__ == "__main__":
    main()
