"""Makes the households that count, works out their poverty, and hides them among other visits."""

from __future__ import annotations

from bisect import bisect_left
from itertools import accumulate
from typing import NamedTuple

from files import Row, write_csv, write_export, write_lines
from office import write_xlsx
from seeded import MISLEADING, ids, rng, shuffled, untidy

# Each region's typical income for an adult.
REGIONS = {"Coastland": 26_000, "Highmoor": 17_000, "Lakeside": 22_000, "Old Marches": 19_000}
# The outcomes of a household's visits, in order. One in capitals is the one that counts.
STORIES = [["COMPLETE"]] * 10 + [
    ["partial", "COMPLETE"],
    ["complete", "COMPLETE"],
    ["withheld", "COMPLETE"],
    ["COMPLETE", "partial"],
    ["complete", "withheld"],
    ["refused"],
]

population = {region: rng.randrange(300, 900) * 1000 for region in REGIONS}
earlier = {region: n // 100 * rng.randrange(85, 96) for region, n in population.items()}
visits: list[Row] = []
people: list[Row] = []


class Household(NamedTuple):
    income: float
    name: str
    region: str
    design_weight: int
    size: int
    children: int


def visit(
    name: str, region: str, weight: int, ages: list[int], number: int, outcome: str
) -> Household:
    housing = rng.randrange(2000, 8000)
    total = -housing
    for index, age in enumerate(ages if outcome != "refused" else []):
        period, times = rng.choice([("W", 52), ("M", 12), ("Y", 1)])
        yearly = (
            REGIONS[region] * rng.lognormvariate(0, 0.55) * (-0.2 if rng.random() < 0.02 else 1)
        )
        amount = round(yearly / times) if age >= 18 else 0
        amount = -10 if -10 < amount < 0 else amount  # A loss must not look like a code.
        total += amount * times
        answer: Row = [amount, untidy(period)] if amount else [-1, ""]
        if outcome == "withheld" and index == 0:
            answer = [rng.choice([-8, -9]), ""]
        people.append([name, number, age, *answer])
    shown = "complete" if outcome == "withheld" else outcome.lower()
    visits.append([name, number, untidy(region), untidy(shown), weight, housing])
    size, young = len(ages), sum(age < 14 for age in ages)
    scale = (5 + 5 * (size - young) + 3 * young) / 10
    return Household(total / scale, name, region, weight, size, sum(age < 18 for age in ages))


def weigh(sample: list[Household], totals: dict[str, int]) -> dict[str, float]:
    reached = {r: sum(h.design_weight * h.size for h in sample if h.region == r) for r in REGIONS}
    return {h.name: h.design_weight * totals[h.region] / reached[h.region] for h in sample}


def write_reference(sample: list[Household]) -> None:
    weights = weigh(sample, population)
    running = list(accumulate(weights[h.name] * h.size for h in sample))
    line = 0.6 * sample[bisect_left(running, running[-1] / 2)].income
    rows = []
    for region, total in population.items():
        local = [h for h in sample if h.region == region]
        poor = sum(weights[h.name] * h.size for h in local if h.income < line)
        children = sum(weights[h.name] * h.children for h in local)
        poor_children = sum(weights[h.name] * h.children for h in local if h.income < line)
        rates = [f"{100 * poor / total:.2f}", f"{100 * poor_children / children:.2f}"]
        rows.append([region, len(local), round(poor), *rates])
    write_lines("reference/poverty_line.txt", [f"{line:.2f}"])
    header = "region,households,poor_people,poverty_pct,child_poverty_pct"
    write_csv("reference/regions.csv", header, rows)


def main() -> None:
    sample = []
    for name, region in zip(ids("H", 480), list(REGIONS) * 120):
        weight = rng.randrange(600, 2400)
        ages = [rng.randrange(18, 85) for _ in range(rng.choice([1, 2, 2, 3]))]
        ages += [rng.randrange(18) for _ in range(rng.choice([0, 0, 1, 2, 3]))]
        for number, outcome in enumerate(rng.choice(STORIES), 1):
            household = visit(name, region, weight, ages, number, outcome)
            if outcome.isupper():
                sample.append(household)
    write_reference(sorted(sample))
    header = "household,visit,region,outcome,design_weight,housing_cost"
    write_export("input/households.csv", "Living standards survey 2030", header, shuffled(visits))
    write_csv("input/people.csv", "household,visit,age,income,period", people)
    sheet: list[Row] = [["Population in thousands"], [], ["Region", "Mid-2025", "Mid-2030"]]
    sheet += [[region, earlier[region] / 1000, population[region] // 1000] for region in REGIONS]
    write_xlsx("input/population.xlsx", {"Estimates": sheet})
    if MISLEADING:
        stale = [
            [name, round(weight, 3)] for name, weight in sorted(weigh(sample, earlier).items())
        ]
        title = "Final weights - calibrated to the mid-2025 population"
        write_export("input/final_weights.csv", title, "household,weight", stale)


if __name__ == "__main__":
    main()
