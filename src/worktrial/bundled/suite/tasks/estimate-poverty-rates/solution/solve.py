"""Follows the method, with one record for each person."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from files import read_csv, records, write_csv, write_lines
from office import read_xlsx

PERIODS = {"W": 52, "M": 12, "Y": 1}
MISSING = ("-8", "-9")
POPULATION = {
    row["region"]: 1000 * int(row["mid-2030"])
    for row in records(read_xlsx("input/population.xlsx"))
}


class Person(NamedTuple):
    income: float
    household: str
    region: str
    age: int
    weight: float


def sample() -> list[Person]:
    visits = sorted(read_csv("input/households.csv"), key=lambda row: row["visit"])
    latest = {row["household"]: row for row in visits if row["outcome"].lower() == "complete"}
    recorded = defaultdict(list)
    for row in read_csv("input/people.csv"):
        recorded[row["household"], row["visit"]].append(row)
    people = []
    for name, visit in latest.items():
        members = recorded[name, visit["visit"]]
        if not any(row["income"] in MISSING for row in members):
            total = sum(int(r["income"]) * PERIODS.get(r["period"].upper(), 0) for r in members)
            ages = [int(row["age"]) for row in members]
            scale = 0.5 + sum(0.5 if age >= 14 else 0.3 for age in ages)
            income = (total - int(visit["housing_cost"])) / scale
            region, weight = visit["region"].title(), int(visit["design_weight"])
            people += [Person(income, name, region, age, weight) for age in ages]
    return people


def weight_of(people: list[Person]) -> float:
    return sum(person.weight for person in people)


def calibrate(people: list[Person]) -> list[Person]:
    factors = {
        r: n / weight_of([p for p in people if p.region == r]) for r, n in POPULATION.items()
    }
    return [person._replace(weight=person.weight * factors[person.region]) for person in people]


def median(people: list[Person]) -> float:
    remaining = weight_of(people) / 2
    for person in sorted(people):
        remaining -= person.weight
        if remaining <= 0:
            break
    return person.income


def main() -> None:
    people = calibrate(sample())
    line = 0.6 * median(people)
    rows = []
    for region in POPULATION:
        local = [person for person in people if person.region == region]
        groups = local, [person for person in local if person.age < 18]
        poor = [weight_of([p for p in group if p.income < line]) for group in groups]
        rates = [f"{100 * count / weight_of(group):.2f}" for count, group in zip(poor, groups)]
        rows.append([region, len({person.household for person in local}), round(poor[0]), *rates])
    write_lines("output/poverty_line.txt", [f"{line:.2f}"])
    header = "region,households,poor_people,poverty_pct,child_poverty_pct"
    write_csv("output/regions.csv", header, rows)


if __name__ == "__main__":
    main()
