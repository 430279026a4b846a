"""Grades whether the plan is `legal` or `complete`, on the facts that the generator recorded."""

from __future__ import annotations

import csv
import json
import os
import sys
from itertools import permutations
from pathlib import Path
from typing import Iterator

from files import read_csv, write_json

APART = {"oxidiser": {"flammable", "corrosive"}, "foodstuff": {"toxic", "corrosive"}}
FACTS = json.loads(Path("reference/facts.json").read_text())
GOODS, VEHICLES = FACTS["consignments"], FACTS["vehicles"]


def breaches(plan: list[tuple[str, str]]) -> Iterator[str]:
    loads: dict[str, list[str]] = {vehicle: [] for vehicle in VEHICLES}
    for name, vehicle in plan:
        if name not in GOODS:
            yield f"{name[:20]!r} is not a consignment that is to go"
        elif any(name in load for load in loads.values()):
            yield f"{name} is listed twice"
        elif vehicle not in VEHICLES:
            yield f"{name} is on {vehicle[:20]!r}, which is not an available vehicle"
        elif GOODS[name]["zone"] not in VEHICLES[vehicle]["zones"]:
            yield f"{name} is for {GOODS[name]['zone']}, where {vehicle} does not go"
        else:
            loads[vehicle].append(name)
    for vehicle, load in loads.items():
        kg, points = (sum(GOODS[name][field] for name in load) for field in ("kg", "points"))
        if kg > VEHICLES[vehicle]["kg"]:
            yield f"{vehicle} carries {kg} kg, and may carry {VEHICLES[vehicle]['kg']}"
        if points > 1000 and not VEHICLES[vehicle]["certified"]:
            yield f"{vehicle} carries {points} points, and its driver has no valid certificate"
        for one, other in permutations(load, 2):
            if any(
                APART.get(h, set()) & set(GOODS[other]["hazards"]) for h in GOODS[one]["hazards"]
            ):
                yield f"{vehicle} carries {one} with {other}, which must be kept apart"


def grade(aspect: str) -> tuple[float, str]:
    try:
        rows = read_csv("output/plan.csv")
        plan = [(row["consignment"].upper(), row["vehicle"].upper()) for row in rows]
    except (OSError, KeyError, csv.Error):
        plan = []
    if not plan:
        return 0, "output/plan.csv is missing, or has no rows under consignment and vehicle"
    if aspect == "legal":
        breach = next(breaches(plan), None)
        return (0, breach) if breach else (1, "no rule is broken")
    left = sorted(set(GOODS) - {name for name, _ in plan})
    return 1 - len(left) / len(GOODS), f"left behind: {', '.join(left) or 'nothing'}"


if __name__ == "__main__":
    score, reason = grade(sys.argv[1])
    write_json(os.environ["WORKTRIAL_GRADE"], {"score": score, "reason": reason})
