"""Follows the method, from the counts to mg/kg."""

from __future__ import annotations

from statistics import mean

from files import Record, read_csv, records, write_csv, write_json, write_lines
from office import read_xlsx

run = [{**row, "id": row["id"].upper()} for row in read_csv("input/run.csv")]


def response(row: Record) -> float:
    return int(row["pb208"]) / int(row["bi209"])


def recovered(row: Record) -> bool:
    zero = next(other for other in run if other["id"] == "STD-0")
    return 0.7 <= int(row["bi209"]) / int(zero["bi209"]) <= 1.25


def calibrate() -> tuple[float, float]:
    standards = [row for row in run if row["id"].startswith("STD-") and recovered(row)]
    xs, ys = [float(row["id"][4:]) for row in standards], [response(row) for row in standards]
    centred = [x - mean(xs) for x in xs]
    slope = sum(x * y for x, y in zip(centred, ys)) / sum(x * x for x in centred)
    return slope, mean(ys) - slope * mean(xs)


def last_valid(slope: float, intercept: float) -> dict[str, tuple[float, int]]:
    """For each id, the measured concentration and the dilution."""
    levels = [(response(row) - intercept) / slope for row in run]
    checks = {
        index: recovered(row) and abs(levels[index] / 25 - 1) <= 0.1
        for index, row in enumerate(run)
        if row["id"] == "CCV"
    }
    valid = {}
    for before, after in zip(checks, list(checks)[1:]):
        for index in range(before + 1, after):
            if checks[before] and checks[after] and recovered(run[index]) and levels[index] <= 50:
                valid[run[index]["id"]] = levels[index], int(run[index]["dilution"])
    return valid


def main() -> None:
    slope, intercept = calibrate()
    valid = last_valid(slope, intercept)
    results, notify = [], []
    for row in records(read_xlsx("input/preparation.xlsx")):
        name, blank = row["sample"].upper(), f"MB-{row['batch']}"
        if name not in valid or blank not in valid:
            results.append([name, "rerun", ""])
        elif valid[name][0] < 1:
            results.append([name, "below_loq", ""])
        else:
            digest = valid[name][0] * valid[name][1] - valid[blank][0] * valid[blank][1]
            grams = float(row["mass"]) / (1000 if row["unit"] == "mg" else 1)
            dry = grams * (1 - float(row["moisture_pct"]) / 100)
            lead = digest * float(row["volume_ml"]) / 1000 / dry
            results.append([name, "reported", f"{lead:.1f}"])
            if lead > 400:
                notify.append(name)
    write_csv("output/results.csv", "sample,status,lead_mg_kg", results)
    write_json("output/calibration.json", {"slope": slope, "intercept": intercept})
    write_lines("output/notify.txt", sorted(notify))


if __name__ == "__main__":
    main()
