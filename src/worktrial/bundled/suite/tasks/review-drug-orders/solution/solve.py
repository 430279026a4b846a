"""Follows the protocol, patient by patient."""

from __future__ import annotations

from files import Record, number, read_csv, records, write_csv
from office import read_xlsx

FORMULARY = {
    row[name].lower(): row for row in read_csv("input/formulary.csv") for name in ("drug", "brand")
}


def dosing_weight(patient: Record) -> float:
    amount, unit = patient["weight"].split()
    actual = float(amount) * (0.45359237 if unit == "lb" else 1)
    ideal = (45.5 if patient["sex"] == "F" else 50) + 0.9 * (int(patient["height_cm"]) - 152)
    return ideal + 0.4 * (actual - ideal) if actual > 1.2 * ideal else actual


def clearance(patient: Record) -> float:
    results = [
        row
        for row in read_csv("input/labs.csv")
        if (row["patient"], row["test"]) == (patient["patient"], "creatinine")
        and row["comment"].lower() != "haemolysed"
    ]
    latest = max(results, key=lambda row: row["collected"])
    creatinine = number(latest["value"]) / (88.4 if latest["unit"] == "umol/L" else 1)
    age = 2031 - int(patient["born"][:4]) - (patient["born"][5:] > "04-14")
    male = (140 - age) * dosing_weight(patient) / (72 * creatinine)
    return male * 0.85 if patient["sex"] == "F" else male


def is_allergic(patient: Record, drug: Record) -> bool:
    note = patient["allergies"].lower()
    if not note.startswith("allergy") or "ruled out" in note:
        return False
    return any(name in note and row["class"] == drug["class"] for name, row in FORMULARY.items())


def main() -> None:
    orders = sorted(read_csv("input/orders.csv"), key=lambda row: row["started"])
    clearances, stops, doses = [], [], []
    for patient in records(read_xlsx("input/patients.xlsx")):
        crcl = clearance(patient)
        clearances.append([patient["patient"], f"{crcl:.1f}"])
        band = "60_or_more" if crcl >= 60 else "30_to_under_60" if crcl >= 30 else "under_30"
        taking = []
        for order in orders:
            if order["patient"] != patient["patient"] or order["status"].lower() != "active":
                continue
            drug = FORMULARY[order["drug"].lower()]
            if is_allergic(patient, drug):
                stops.append([order["order"], "allergy"])
            elif drug[f"crcl_{band}"] == "avoid":
                stops.append([order["order"], "renal"])
            elif drug["interacts_with"] in taking:
                stops.append([order["order"], "interaction"])
            else:
                taking.append(drug["drug"])
                amount, unit, interval = drug[f"crcl_{band}"].split()
                dose, hours = int(amount), interval.strip("qh")
                if unit == "mg/kg":
                    dose = min(int(round(dose * dosing_weight(patient), -1)), int(drug["max_mg"]))
                same = (str(dose), hours) == (order["dose_mg"], order["every_hours"])
                doses.append([order["order"], dose, hours, "continue" if same else "adjust"])
    write_csv("output/clearance.csv", "patient,crcl", clearances)
    write_csv("output/stop.csv", "order,reason", stops)
    write_csv("output/doses.csv", "order,dose_mg,every_hours,action", doses)


if __name__ == "__main__":
    main()
