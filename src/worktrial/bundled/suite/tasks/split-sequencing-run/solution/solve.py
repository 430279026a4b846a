"""Follows the protocol, read by read."""

from __future__ import annotations

import gzip
import re

from files import read_csv, read_lines, records, write_csv, write_lines
from office import read_xlsx

ADAPTER = "AGATCGGAAGAGC"
LEAST_OVERLAP = 5
NOTES = read_lines("input/bench_notes.txt")


def sample_indexes() -> dict[str, tuple[str, str]]:
    """As the instrument reports them."""
    sheet = records(read_xlsx("input/samples.xlsx"))
    wells = {row["sample"].upper(): row["well"].upper() for row in sheet}
    for note in NOTES:
        for sample, well in re.findall(r"Moved (\S+) to (\w+)", note):
            wells[sample] = well
        for one, other in re.findall(r"swapped (\S+) and ([\w-]+)", note):
            wells[one], wells[other] = wells[other], wells[one]
    plate = {
        row["well"]: (row["i7"], row["i5"][::-1].translate(str.maketrans("ACGT", "TGCA")))
        for row in read_csv("input/plate.csv")
    }
    return {sample: plate[well] for sample, well in wells.items()}


def is_near(seen: str, index: str) -> bool:
    return sum(a != b for a, b in zip(seen, index)) <= 1


def trim(read: str, quality: str) -> str:
    starts = range(len(read) - LEAST_OVERLAP + 1)
    end = next((at for at in starts if ADAPTER.startswith(read[at : at + len(ADAPTER)])), len(read))
    while end and ord(quality[end - 1]) - 33 < 20:
        end -= 1
    return read[:end]


def main() -> None:
    with gzip.open("input/lane1.fastq.gz", "rt") as packed:
        lines = packed.read().splitlines() + read_lines("input/lane2.fastq")
    counts = []
    for sample, indexes in sample_indexes().items():
        assigned = {}
        for header, read, quality in zip(lines[::4], lines[1::4], lines[3::4]):
            name, details = header[1:].split()
            _, filtered, _, seen = details.split(":")
            if filtered == "N" and all(map(is_near, seen.split("+"), indexes)):
                assigned[name] = trim(read, quality)
        kept = [
            f">{name}\n{read}"
            for name, read in sorted(assigned.items())
            if len(read) >= 40 and read.count("N") <= 2
        ]
        write_lines(f"output/reads/{sample}.fasta", kept)
        counts.append([sample, len(assigned), len(kept)])
    write_csv("output/counts.csv", "sample,assigned,kept", counts)


if __name__ == "__main__":
    main()
