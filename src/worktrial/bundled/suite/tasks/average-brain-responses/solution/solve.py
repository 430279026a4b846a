"""Follows the analysis plan."""

from __future__ import annotations

from statistics import fmean

from files import Record, read_csv, records, write_csv
from office import read_xlsx

LEAST_TARGETS = 8
SESSIONS = records(read_xlsx("input/sessions.xlsx"))


def correct_trials(session: Record) -> list[tuple[int, bool]]:
    """The sample at which each picture appeared, and whether it was a target."""
    rows = read_csv(f"input/recordings/{session['participant']}_events.csv")
    events = [(int(row["sample"]), row["code"]) for row in rows]
    start = next(sample for sample, code in events if code == "99")
    trials = []
    for sample, code in events:
        if code in ("11", "12") and sample > start:
            onset = sample + int(session["screen_delay_ms"]) // 10
            target = code == session["target_code"]
            presses = [(at - onset) * 10 for at, other in events if other == "1"]
            if any((200 if target else 0) <= ms <= 900 for ms in presses) == target:
                trials.append((onset, target))
    return trials


def epochs(session: Record) -> list[list[list[float]]]:
    """The kept standards, and the kept targets."""
    eeg = read_csv(f"input/recordings/{session['participant']}_eeg.csv")
    scale = 1000 if session["eeg_unit"] == "mV" else 1
    mastoids = [name for name in ("m1", "m2") if f"{name} bad" not in session["note"].lower()]
    kept: list[list[list[float]]] = [[], []]
    for onset, target in correct_trials(session):
        rows = eeg[onset - 10 : onset + 60]
        eye = [float(row["veog"]) * scale for row in rows]
        if max(eye) - min(eye) <= 100:
            wave = [float(row["pz"]) - fmean(float(row[m]) for m in mastoids) for row in rows]
            baseline = fmean(wave[:10])
            kept[target].append([(value - baseline) * scale for value in wave])
    return kept


def average(waves: list[list[float]]) -> list[float]:
    return [fmean(values) for values in zip(*waves)]


def main() -> None:
    table, standards, targets = [], [], []
    for session in SESSIONS:
        kept = epochs(session)
        standard, target = map(average, kept)
        included = "yes" if len(kept[1]) >= LEAST_TARGETS else "no"
        effect = fmean(target[40:61]) - fmean(standard[40:61])
        table.append([session["participant"], *map(len, kept), included, f"{effect:.2f}"])
        if included == "yes":
            standards.append(standard)
            targets.append(target)
    write_csv("output/participants.csv", "participant,standards,targets,included,p3_uv", table)
    rows = (
        [f"{value:.2f}" for value in pair] for pair in zip(average(standards), average(targets))
    )
    write_csv("output/grand_average.csv", "", rows)


if __name__ == "__main__":
    main()
