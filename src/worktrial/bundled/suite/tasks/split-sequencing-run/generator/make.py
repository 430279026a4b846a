"""Builds each read around a known insert, so that the right trimming is known without doing it."""

from __future__ import annotations

import gzip

from files import Row, write_bytes, write_csv, write_lines
from office import write_xlsx
from seeded import ids, rng, shuffled, untidy

ADAPTER = "AGATCGGAAGAGC"
CYCLES = 75
GOOD, POOR = "5:?DFI", "#+04"  # Qualities from 20 up, and up to 19.


def bases(count: int) -> str:
    return "".join(rng.choices("ACGT", k=count))


def make_indexes(count: int) -> list[str]:
    """So far apart that two errors never bring one within a mismatch of another."""
    found: list[str] = []
    while len(found) < count:
        new = bases(8)
        if all(sum(a != b for a, b in zip(new, old)) >= 4 for old in found):
            found.append(new)
    return found


def miscall(sequence: str, errors: int, alphabet: str = "ACGTN") -> str:
    letters = list(sequence)
    for place in rng.sample(range(len(letters)), errors):
        letters[place] = rng.choice(alphabet.replace(letters[place], ""))
    return "".join(letters)


def make_read() -> tuple[str, str, str]:
    """The insert, and the bases and qualities that the instrument gives for it."""
    adapter = rng.choice([0, 0, 5, 8, 12, 13, 20, 30, 33, 38])
    poor = rng.choice([0, 0, 2, 5, 6])
    while True:
        insert = miscall(bases(CYCLES - adapter - poor), rng.choice([0, 0, 0, 0, 1, 2, 3]), "N")
        body = insert + bases(poor)
        if ADAPTER[:5] not in body:
            break
    quality = rng.choices(GOOD * 5 + POOR, k=len(insert) - 1) + rng.choices(GOOD)
    quality += rng.choices(POOR, k=poor) + rng.choices(GOOD, k=adapter)
    return insert, (body + ADAPTER + bases(30))[:CYCLES], "".join(quality)


def write_sheet(samples: list[str], wells: list[str]) -> None:
    """Each sample is truly in the well at its index. The sheet is wrong about three."""
    listed = [wells[1], wells[0], wells[-1], *wells[3:]]
    rows: list[Row] = [[untidy(sample), untidy(well)] for sample, well in zip(samples, listed)]
    write_xlsx("input/samples.xlsx", {"Run": [["Run 88"], [], ["Sample", "Well"], *shuffled(rows)]})
    notes = [
        f"09:10 Seal torn over {wells[-1]}. Moved {samples[2]} to {wells[-2]}.",
        f"09:25 Pipetted in the wrong order: swapped {samples[0]} and {samples[1]}.",
        f"10:40 {samples[3]} is low on volume. Thought about {wells[-3]}, but left it where it is.",
        f"11:05 No index mix left in {wells[-2]}. Moved {samples[2]} to {wells[2]}.",
    ]
    write_lines("input/bench_notes.txt", notes)


def main() -> None:
    i7s, i5s = make_indexes(4), make_indexes(3)
    plate = {f"{r}{c}": (i7, i5) for r, i5 in zip("ABC", i5s) for c, i7 in enumerate(i7s, 1)}
    write_csv("input/plate.csv", "well,i7,i5", [[well, *pair] for well, pair in plate.items()])
    samples, wells = ids("LIB-", 8), shuffled(plate)
    write_sheet(samples, wells)

    lanes: dict[int, list[str]] = {1: [], 2: []}
    assigned = dict.fromkeys(samples, 0)
    kept: dict[str, list[str]] = {sample: [] for sample in samples}
    for cluster in ids("", 900):
        place = rng.randrange(len(samples) if rng.random() < 0.9 else len(wells))
        lane, filtered = rng.choice([1, 2]), rng.random() < 0.06
        name = f"FW88:{lane}:{cluster}"
        i7, i5 = plate[wells[place]]
        i5 = i5[::-1].translate(str.maketrans("ACGT", "TGCA"))
        errors = rng.choices([0, 1, 2], [15, 4, 1], k=2)
        indexes = f"{miscall(i7, errors[0])}+{miscall(i5, errors[1])}"
        insert, read, quality = make_read()
        lanes[lane] += [f"@{name} 1:{'Y' if filtered else 'N'}:0:{indexes}", read, "+", quality]
        if place < len(samples) and not filtered and max(errors) < 2:
            assigned[samples[place]] += 1
            if len(insert) >= 40 and insert.count("N") <= 2:
                kept[samples[place]].append(f">{name}\n{insert}")

    write_bytes("input/lane1.fastq.gz", gzip.compress("\n".join([*lanes[1], ""]).encode(), mtime=1))
    write_lines("input/lane2.fastq", lanes[2])
    for sample in samples:
        write_lines(f"reference/reads/{sample}.fasta", sorted(kept[sample]))
    counts = [[sample, assigned[sample], len(kept[sample])] for sample in sorted(samples)]
    write_csv("reference/counts.csv", "sample,assigned,kept", counts)


if __name__ == "__main__":
    main()
