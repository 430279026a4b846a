"""Makes clean epochs and averages them, then buries them in a recording with all its nuisances."""

from __future__ import annotations

from math import exp

from files import Row, write_csv
from office import write_xlsx
from seeded import ids, rng, shuffled

TRIAL, ONSET = 110, 10  # Samples in a trial, and before its picture appears.
EPOCH, P3_WINDOW = 70, slice(40, 61)
NOISE = range(-60, 61)  # Voltages are whole tenths of a microvolt until they are written.


def mean_wave(waves: list[list[float]]) -> list[float]:
    return [sum(values) / len(values) for values in zip(*waves)]


def brain(target: bool) -> list[int]:
    """One trial's true signal, with a baseline of exactly zero."""
    height = rng.uniform(80, 150) if target else rng.uniform(10, 40)
    wave = [
        round(height * exp(-(((at - 49) / 9) ** 2)) - 40 * exp(-(((at - 24) / 3) ** 2))) + noise
        for at, noise in enumerate(rng.choices(NOISE, k=TRIAL))
    ]
    wave[0] -= sum(wave[:ONSET])
    return wave


def electrodes(wave: list[int], fate: str, bad: str) -> list[list[int]]:
    """Pz, M1, M2 and VEOG. The mastoids' mean, or the good one, is the noise that Pz shares."""
    offset = rng.randrange(-300, 300)
    blink = {"blink": rng.randrange(15, 60), "late blink": 90}.get(fate, -99)
    samples = []
    for at, (shared, own) in enumerate(
        zip(rng.choices(NOISE, k=TRIAL), rng.choices(NOISE, k=TRIAL))
    ):
        eye = max(0, 1800 - 300 * abs(at - blink))
        left, right = {"": (own, -own), "M1": (9 * own, 0), "M2": (0, 9 * own)}[bad]
        pz = wave[at] + shared + offset + eye // 6
        samples.append([pz, shared + left, shared + right, eye + 2 * own])
    return samples


def record(name: str, session: Row, blinks: int) -> list[list[list[float]]]:
    """Writes one session, and returns its kept standards and kept targets."""
    target_code, delay, unit, note = map(str, session)
    bad = note[:2] if "bad" in note else ""
    fates = ["good"] * 3 + ["late blink", "wrong key", "blink", "too fast"]
    trials = [(False, rng.choice(fates)) for _ in range(22)] + [(False, "good")] * 4
    targets = [
        "wrong key",
        "too fast",
        "late blink",
        *["blink"] * blinks,
        *["good"] * (11 - blinks),
    ]
    trials = shuffled(trials + [(True, fate) for fate in targets])
    samples = electrodes([0] * TRIAL, "good", bad)
    events: list[Row] = []
    kept: list[list[list[float]]] = [[], []]
    for target, fate in [(True, "practice"), (False, "practice"), *trials]:
        onset, wave = len(samples) + ONSET, brain(target)
        samples += electrodes(wave, fate, bad)
        events.append([onset - int(delay) // 10, target_code if target else 23 - int(target_code)])
        if fate == "too fast":
            events.append([onset + rng.randrange(15, 20), 1])
        elif target != (fate == "wrong key"):
            events.append([onset + rng.randrange(25, 85), 1])
        if fate == "practice" and not target:
            events.append([onset + 92, 99])
        if fate in ("good", "late blink"):
            kept[target].append([value / 10 for value in wave[:EPOCH]])
    scale = 10 if unit == "uV" else 10_000
    rows = ([at, *(value / scale for value in sample)] for at, sample in enumerate(samples))
    write_csv(f"input/recordings/{name}_eeg.csv", "sample,Pz,M1,M2,VEOG", rows)
    write_csv(f"input/recordings/{name}_events.csv", "sample,code", events)
    return kept


def main() -> None:
    notes = shuffled(["", "M1 bad throughout", "M2 bad throughout", "M1 checked and fine"])
    units = shuffled(["uV", "uV", "uV", "mV"])
    blinks = shuffled([1, 2, 4, 6])  # 4 leaves just enough targets, and 6 too few.
    sessions: list[Row] = [["participant", "target_code", "screen_delay_ms", "eeg_unit", "note"]]
    table, included = [], []
    for index, name in enumerate(sorted(ids("P", 4))):
        session = [11 + index % 2, rng.choice([20, 30, 50]), units[index], notes[index]]
        sessions.append([name, *session])
        kept = record(name, session, blinks[index])
        standard, target = map(mean_wave, kept)
        effect = (sum(target[P3_WINDOW]) - sum(standard[P3_WINDOW])) / 21
        table.append(
            [name, *map(len, kept), "yes" if blinks[index] <= 4 else "no", f"{effect:.4f}"]
        )
        if blinks[index] <= 4:
            included.append((standard, target))
    write_xlsx("input/sessions.xlsx", {"Sessions": sessions})
    write_csv("reference/participants.csv", "participant,standards,targets,included,p3_uv", table)
    grand = zip(*(mean_wave(list(waves)) for waves in zip(*included)))
    write_csv("reference/grand_average.csv", "", ([f"{v:.4f}" for v in row] for row in grand))


if __name__ == "__main__":
    main()
