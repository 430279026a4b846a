"""Draws each yield from a hidden formula, and writes the records that it would leave behind."""

from __future__ import annotations

from files import Row, write_csv, write_export
from office import write_xlsx
from seeded import ids, rng, shuffled, untidy

SOILS = dict(zip(["Clay", "Loam", "Sand"], shuffled([-0.7, 0.0, 0.6])))
per_ndvi, per_kg_nitrogen = rng.uniform(9, 12), rng.uniform(0.012, 0.016)
ticket_numbers = iter(ids("T", 1500))
tickets: list[Row] = []
fertiliser: list[Row] = []
readings: list[Row] = []


def grow(field: str, season: int, soil: str) -> float:
    """Records a season's fertiliser and satellite passes, and returns its yield."""
    nitrogen = 0.0
    for month in (3, 4, 5):
        product, share = rng.choice([("Urea", 0.46), ("Ammonium nitrate", 0.345), ("Potash", 0)])
        rate = rng.randrange(100, 220, 10)
        fertiliser.append([field, f"{season}-0{month}-12", untidy(product), rate])
        nitrogen += rate * share
    june = rng.uniform(0.6, 0.9)
    clear = rng.sample([3, 11, 19, 27], 2)
    for month, day in [(4, 16), (5, 10), (6, 3), (6, 11), (6, 19), (6, 27)]:
        cloud = rng.randrange(15) if day in clear or rng.random() < 0.3 else rng.randrange(30, 95)
        ndvi = june + rng.uniform(-0.01, 0.01) if month == 6 else rng.uniform(0.3, 0.6)
        ndvi *= rng.uniform(0.2, 0.8) if cloud > 20 else 1
        readings.append([field, f"{season}-0{month}-{day:02}", f"{ndvi:.3f}", cloud])
    # No forecast can know the last term. Alone, it gives an error of about 0.17.
    return per_ndvi * june + per_kg_nitrogen * nitrogen + SOILS[soil] - 2 + rng.uniform(-0.3, 0.3)


def harvest(field: str, season: int, tonnes: float) -> None:
    loads = int(tonnes // 22) + 1
    for _ in range(loads):
        moisture, tare = rng.randrange(120, 215) / 10, rng.randrange(9000, 13_000, 20)
        gross = tare + round(tonnes / loads * 1000 * 86 / (100 - moisture))
        day, corrected = f"{season}-08-{rng.randrange(1, 29):02}", ""
        if rng.random() < 0.07:
            corrected = next(ticket_numbers)
            tickets.append([corrected, day, field, gross, tare - 4000, moisture, ""])
        ticket = [next(ticket_numbers), day, untidy(field), gross, tare, moisture, corrected]
        tickets.extend([ticket] * (2 if rng.random() < 0.05 else 1))


def main() -> None:
    fields: list[Row] = [["Field", "Soil", "Area", "Margin", "Unit"]]
    history, forecast = [], []
    for field, soil in zip(sorted(ids("F-", 48)), shuffled(list(SOILS) * 16)):
        unit, hectares = rng.choice([("ha", 1), ("ha", 1), ("acres", 0.404686)])
        area, margin = round(rng.uniform(4, 11) / hectares, 1), rng.choice([0, 0, 0.3, 0.5])
        fields.append([field, untidy(soil), area, margin or "", unit])
        for season in (2029, 2030):
            tonnes_per_hectare = grow(field, season, soil)
            harvest(field, season, tonnes_per_hectare * (area - margin) * hectares)
            history.append([field, season, f"{tonnes_per_hectare:.3f}"])
        forecast.append([field, f"{grow(field, 2031, soil):.3f}"])
    write_xlsx("input/fields.xlsx", {"Fields": fields})
    header = "ticket,date,field,gross_kg,tare_kg,moisture_pct,corrects"
    by_date = sorted(tickets, key=lambda row: str(row[1]))
    write_export("input/weighbridge.csv", "Ashcombe weighbridge", header, by_date)
    write_csv("input/fertiliser.csv", "field,date,product,kg_per_ha", shuffled(fertiliser))
    write_csv("input/ndvi.csv", "field,date,ndvi,cloud_pct", readings)
    write_csv("reference/history.csv", "field,season,yield_t_ha", history)
    write_csv("reference/forecast.csv", "field,yield_t_ha", forecast)


if __name__ == "__main__":
    main()
