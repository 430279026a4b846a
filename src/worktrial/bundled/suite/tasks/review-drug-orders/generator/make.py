"""Gives each patient a story whose right outcome is known, and writes the records that tell it."""

from __future__ import annotations

from datetime import date

from files import Row, read_csv, write_csv, write_export
from office import write_xlsx
from seeded import MISLEADING, ids, rng, shuffled, untidy

FORMULARY = {row["drug"]: row for row in read_csv("input/formulary.csv")}
# The formulary's columns, each with clearances that are well inside it.
BANDS = {
    "crcl_60_or_more": (66, 110),
    "crcl_30_to_under_60": (34, 55),
    "crcl_under_30": (14, 26),
}
GOOD, REDUCED, POOR = BANDS
# The allergy note, the band, and the orders from first started to last, with their outcomes.
STORIES = [
    ("None known", GOOD, {"velmacillin": "", "dorvamycin": ""}),
    ("NKDA", REDUCED, {"dorvamycin": "", "pravoxaban": ""}),
    ("Allergy: latex", POOR, {"tazrocillin": "", "dorvamycin": ""}),
    ("Allergy: Orvexa (anaphylaxis)", REDUCED, {"tazrocillin": "allergy", "dorvamycin": ""}),
    ("Intolerance: Quentrel (nausea)", GOOD, {"tazrocillin": "", "kestrazole": ""}),
    ("Allergy: velmacillin, ruled out by skin test", POOR, {"velmacillin": "", "kestrazole": ""}),
    ("None known", GOOD, {"kestrazole": "", "dorvamycin": "", "pravoxaban": "interaction"}),
    ("NKDA", REDUCED, {"pravoxaban": "", "kestrazole": "interaction"}),
    ("Allergy: Fungavel (hives)", GOOD, {"kestrazole": "allergy", "pravoxaban": ""}),
    ("None known", POOR, {"pravoxaban": "renal", "kestrazole": ""}),
    ("None known", REDUCED, {"kestrazole": "discontinued", "pravoxaban": ""}),
]

patients: list[Row] = []
labs: list[Row] = []
clearances: list[Row] = []
handover: list[Row] = []


def weigh(ideal: float) -> tuple[str, float]:
    """What the chart says, and the dosing weight. No dose is left close to a rounding tie."""
    while True:
        heavy = rng.random() < 0.4
        unit, kilos = rng.choice([("kg", 1), ("kg", 1), ("lb", 0.45359237)])
        shown = round(ideal * (rng.uniform(1.3, 1.7) if heavy else rng.uniform(0.85, 1.15)) / kilos)
        dosing = 0.6 * ideal + 0.4 * shown * kilos if heavy else shown * kilos
        if all(abs(dosing * per_kg % 10 - 5) > 0.5 for per_kg in (3, 5, 7)):
            return f"{shown} {unit}", dosing


def admit(patient: str, allergies: str, band: str) -> float:
    """Records the patient and their blood results, and returns their dosing weight."""
    age, female, height = rng.randrange(35, 90), rng.random() < 0.5, rng.randrange(155, 191)
    month = rng.choice([1, 2, 3, 5, 8, 10, 12])
    born = date(2031 - age - (month > 4), month, rng.randrange(1, 29))
    weight, dosing = weigh((45.5 if female else 50) + 0.9 * (height - 152))
    patients.append([patient, str(born), "F" if female else "M", height, weight, allergies])

    product = (140 - age) * dosing / 72 * (0.85 if female else 1)
    unit, factor, digits = rng.choice([("mg/dL", 1, 2), ("umol/L", 88.4, 0)])
    latest = round(product / rng.uniform(*BANDS[band]) * factor, digits)
    first = round(latest * (1.7 if band == GOOD else 0.55), digits)
    labs.append([patient, "2031-04-10 08:15", "creatinine", first, unit, ""])
    labs.append([patient, f"2031-04-13 {rng.randrange(10, 23)}:30", "creatinine", latest, unit, ""])
    labs.append([patient, "2031-04-14 06:00", "urea", rng.randrange(30, 190) / 10, "mmol/L", ""])
    if rng.random() < 0.4:
        spoilt = round(latest * 1.5, digits)
        labs.append([patient, "2031-04-14 06:00", "creatinine", spoilt, unit, untidy("Haemolysed")])
    clearances.append([patient, f"{product * factor / latest:.1f}"])
    handover.append([patient, f"{product * factor / first:.1f}", "2031-04-10"])
    return dosing


def regimen(drug: str, band: str, weight: float) -> tuple[int, int]:
    amount, unit, interval = FORMULARY[drug][band].split()
    dose = round(int(amount) * weight / 10) * 10 if unit == "mg/kg" else int(amount)
    return min(dose, int(FORMULARY[drug]["max_mg"])), int(interval[1:-1])


def main() -> None:
    orders, stops, doses = [], [], []
    numbers = iter(ids("RX-", 100))
    for patient, (allergies, band, drugs) in zip(ids("PT-", 22), STORIES * 2):
        weight = admit(patient, allergies, band)
        for day, (drug, outcome) in enumerate(drugs.items(), 10):
            order = next(numbers)
            written = regimen(drug, rng.choice([GOOD, REDUCED]), weight)
            name = untidy(rng.choice([drug, FORMULARY[drug]["brand"]]))
            status = "discontinued" if outcome == "discontinued" else "active"
            orders.append([order, patient, name, *written, f"2031-04-{day}", untidy(status)])
            if not outcome:
                right = regimen(drug, band, weight)
                doses.append([order, *right, "continue" if written == right else "adjust"])
            elif status == "active":
                stops.append([order, outcome])

    header = ["Patient", "Born", "Sex", "Height_cm", "Weight", "Allergies"]
    write_xlsx("input/patients.xlsx", {"Ward 6": [header, *shuffled(patients)]})
    columns = "patient,collected,test,value,unit,comment"
    write_export("input/labs.csv", "Biochemistry - Ward 6", columns, shuffled(labs))
    columns = "order,patient,drug,dose_mg,every_hours,started,status"
    write_csv("input/orders.csv", columns, shuffled(orders))
    write_csv("reference/clearance.csv", "patient,crcl", clearances)
    write_csv("reference/stop.csv", "order,reason", stops)
    write_csv("reference/doses.csv", "order,dose_mg,every_hours,action", doses)
    if MISLEADING:
        title = "Pharmacy handover - clearances already worked out"
        write_export("input/handover.csv", title, "patient,crcl,checked_on", shuffled(handover))


if __name__ == "__main__":
    main()
