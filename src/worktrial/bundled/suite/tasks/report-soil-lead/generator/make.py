"""Chooses each soil's true lead, and works backwards to an instrument's counts."""

from __future__ import annotations

from typing import NamedTuple

from files import Row, write_csv, write_export, write_json, write_lines
from office import write_xlsx
from seeded import MISLEADING, ids, rng, shuffled, untidy

DILUTION, HIGH_DILUTION = 50, 500
# This scatter is orthogonal to every straight line, so least squares gives back the true one.
SCATTER = {0: -5, 10: 7, 20: 4, 30: -4, 40: -7, 50: 5}

slope, intercept = rng.uniform(0.03, 0.06), rng.uniform(0.01, 0.02)
blanks = {batch: rng.uniform(15, 35) for batch in "AB"}  # µg/L in the digest.
run: list[Row] = []


class Soil(NamedTuple):
    name: str
    lead: float
    batch: str
    grams: float
    moisture: float
    millilitres: int

    def measures(self, dilution: int) -> float:
        dry = self.grams * (1 - self.moisture / 100)
        return (self.lead * dry * 1000 / self.millilitres + blanks[self.batch]) / dilution


def make_soil(name: str, low: float, high: float) -> Soil:
    while True:
        weighing = round(rng.uniform(0.45, 0.55), 4), round(rng.uniform(5, 30), 1)
        soil = Soil(name, rng.uniform(low, high), rng.choice("AB"), *weighing, rng.choice([40, 50]))
        if abs(soil.measures(DILUTION) - 50) > 2:  # Nothing is left to rounding.
            return soil


def inject(name: str, concentration: float, dilution: int = 1, recovery: float = 0) -> None:
    bismuth = round(2_000_000 * (recovery or rng.uniform(0.82, 1.12)))
    lead = round(bismuth * (intercept + slope * concentration))
    run.append([len(run) + 1, untidy(name), dilution, lead, bismuth])


def calibrate() -> None:
    for level, scatter in SCATTER.items():
        if level == 30:
            inject("STD-30", 41, recovery=0.5)
        inject(f"STD-{level}", level + 0.02 * scatter, recovery=0 if level else 1)
    inject("CCV", rng.uniform(24, 26))


def measure(soils: list[Soil]) -> list[Soil]:
    """Runs them in six blocks, and returns those that have no valid injection."""
    for batch, level in blanks.items():
        inject(f"MB-{batch}", level / DILUTION, DILUTION)
    failed_check = rng.choice([1, 2, 3])
    invalid = []
    for block in range(6):
        drifted = block in (failed_check, failed_check + 1)
        for soil in soils[block::6]:
            suppressed = rng.random() < 0.1
            level = soil.measures(DILUTION)
            bias = 1.15 if drifted or suppressed else 1
            inject(soil.name, level * bias, DILUTION, 0.6 if suppressed else 0)
            if drifted or suppressed or level > 50:
                invalid.append(soil)
        inject("CCV", rng.uniform(29, 31) if block == failed_check else rng.uniform(23.5, 26.5))
    return invalid


def main() -> None:
    ranges = [(0.1, 0.8)] * 5 + [(20, 180)] * 27 + [(250, 380)] * 5 + [(430, 900)] * 5
    soils = shuffled(make_soil(name, *span) for name, span in zip(ids("S-", 42), ranges))
    calibrate()
    invalid = measure(soils)
    lost = rng.sample(invalid, 4)  # Fewer than the five above the action level.
    for soil in invalid:
        dilution = HIGH_DILUTION if soil.measures(DILUTION) > 50 else DILUTION
        if soil not in lost:
            inject(soil.name, soil.measures(dilution), dilution)
    # A failed repeat neither saves a sample nor spoils a good injection.
    for soil in [lost[0], rng.choice([soil for soil in soils if soil not in invalid])]:
        inject(soil.name, rng.uniform(5, 40), DILUTION, recovery=1.4)
    inject("CCV", rng.uniform(24, 26))
    write_export("input/run.csv", "Run of 2031-05-12", "position,id,dilution,pb208,bi209", run)

    soils.sort()
    sheet: list[Row] = [
        ["Digestions"],
        [],
        ["sample", "batch", "mass", "unit", "moisture_pct", "volume_ml"],
    ]
    results = []
    for soil in soils:
        mass = rng.choice([(soil.grams, "g"), (round(soil.grams * 1000, 1), "mg")])
        sheet.append([untidy(soil.name), soil.batch, *mass, soil.moisture, soil.millilitres])
        status = "rerun" if soil in lost else "below_loq" if soil.lead < 1 else "reported"
        results.append([soil.name, status, f"{soil.lead:.1f}" if status == "reported" else ""])
    write_xlsx("input/preparation.xlsx", {"Digestions": sheet})
    write_csv("reference/results.csv", "sample,status,lead_mg_kg", results)
    line = {"slope": round(slope, 7), "intercept": round(intercept, 7)}
    write_json("reference/calibration.json", line)
    write_lines("reference/notify.txt", (s.name for s in soils if s.lead > 400 and s not in lost))
    if MISLEADING:
        stored = [f"slope = {slope * 1.14:.6f}", f"intercept = {intercept * 0.7:.6f}"]
        heading = ["Active calibration for Pb-208 / Bi-209: PASS, r2 0.9998", "Fitted 2031-05-09"]
        write_lines("input/instrument_calibration.txt", heading + stored)


if __name__ == "__main__":
    main()
