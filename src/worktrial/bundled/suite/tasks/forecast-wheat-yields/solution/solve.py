"""Adds up the past harvests, and regresses them on soil, nitrogen and June's greenness."""

from __future__ import annotations

from collections import defaultdict
from statistics import fmean

from files import number, read_csv, records, write_csv
from office import read_xlsx

NITROGEN = {"urea": 0.46, "ammonium nitrate": 0.345, "potash": 0}
MOST_CLOUD = 20
FIELDS = {row["field"]: row for row in records(read_xlsx("input/fields.xlsx"))}


def past_yields() -> dict[tuple[str, str], float]:
    tickets = {row["ticket"]: row for row in read_csv("input/weighbridge.csv")}
    corrected = {row["corrects"] for row in tickets.values()}
    yields: dict[tuple[str, str], float] = defaultdict(float)
    for ticket, row in tickets.items():
        if ticket not in corrected:
            field = FIELDS[row["field"].upper()]
            area = float(field["area"]) - float(field["margin"] or 0)
            hectares = area * (0.404686 if field["unit"] == "acres" else 1)
            wet = (int(row["gross_kg"]) - int(row["tare_kg"])) / 1000
            standard = wet * (100 - number(row["moisture_pct"])) / 86
            yields[field["field"], row["date"][:4]] += standard / hectares
    return yields


def features() -> dict[tuple[str, str], list[float]]:
    nitrogen: dict[tuple[str, str], float] = defaultdict(float)
    for row in read_csv("input/fertiliser.csv"):
        applied = int(row["kg_per_ha"]) * NITROGEN[row["product"].lower()]
        nitrogen[row["field"], row["date"][:4]] += applied
    june = defaultdict(list)
    for row in read_csv("input/ndvi.csv"):
        if row["date"][5:7] == "06" and int(row["cloud_pct"]) <= MOST_CLOUD:
            june[row["field"], row["date"][:4]].append(float(row["ndvi"]))
    soils = ("clay", "loam", "sand")
    return {
        key: [fmean(ndvi), nitrogen[key], *(FIELDS[key[0]]["soil"].lower() == s for s in soils)]
        for key, ndvi in june.items()
    }


def least_squares(rows: list[list[float]]) -> list[float]:
    """Fits each row's last value to its others, by eliminating in the normal equations."""
    size = len(rows[0]) - 1
    system = [[sum(r[i] * r[j] for r in rows) for j in range(size + 1)] for i in range(size)]
    for i in range(size):
        pivot = [value / system[i][i] for value in system[i]]
        system = [[a - row[i] * b for a, b in zip(row, pivot)] for row in system]
        system[i] = pivot
    return [row[-1] for row in system]


def main() -> None:
    yields, known = past_yields(), features()
    weights = least_squares([[*known[key], value] for key, value in yields.items()])
    history = [[*key, f"{value:.2f}"] for key, value in sorted(yields.items())]
    write_csv("output/history.csv", "field,season,yield_t_ha", history)
    forecast = [
        [field, f"{sum(w * x for w, x in zip(weights, known[field, '2031'])):.2f}"]
        for field in FIELDS
    ]
    write_csv("output/forecast.csv", "field,yield_t_ha", forecast)


if __name__ == "__main__":
    main()
