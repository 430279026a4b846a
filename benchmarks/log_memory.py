"""Measures the memory that `worktrial report` takes on Inspect logs of 1 GB.

Exits with 1 if any takes over 700 MB, or is not read in full. It needs 1 GB of disk.
"""

import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from worktrial.core.units import GB, KB, MB

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

MAX_MEMORY = 700 * MB
SHAPES = [(10, 10 * KB), (50_000, GB // 50_000), (1000, GB // 1000), (20, GB // 20)]
HEADER = {"version": 2, "status": "success", "eval": {"task": "long", "model": "lab/toy"}}


def samples(count: int, size: int) -> Iterator[tuple[int, str]]:
    """Each is a dialogue of about `size` bytes, with an event for every answer."""
    chance = random.Random(0)
    usage = {"input_tokens": 900, "output_tokens": 100, "total_tokens": 1000}
    messages: list[dict[str, Any]] = []
    events = []
    for turn in range(size // 4096 + 1):
        answer = {"id": str(turn), "role": "assistant", "content": chance.randbytes(500).hex()}
        messages += [{"role": "user", "content": chance.randbytes(925).hex()}, answer]
        output = {"choices": [{"message": answer}], "usage": usage}
        events.append({"event": "model", "model": "lab/toy", "output": output})
    rest = json.dumps({"messages": messages, "events": events, "model_usage": {"lab/toy": usage}})
    for number in range(count):
        start = {"id": number, "epoch": 1, "scores": {"match": {"value": "CI"[number % 2]}}}
        yield number, f"{json.dumps(start)[:-1]}, {rest[1:]}"


def write_json(path: Path, count: int, size: int) -> int:
    with path.open("w") as file:
        file.write(f'{json.dumps(HEADER)[:-1]}, "samples": [')
        for number, sample in samples(count, size):
            file.write(f",\n{sample}" if number else sample)
        file.write("]}")
    return path.stat().st_size


def write_eval(path: Path, count: int, size: int) -> int:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_ZSTANDARD, compresslevel=1) as archive:
        for number, sample in samples(count, size):
            archive.writestr(f"samples/{number}_epoch_1.json", sample)
        archive.writestr("header.json", json.dumps(HEADER))
        return sum(member.file_size for member in archive.infolist())


def report(path: Path) -> tuple[dict[str, Any], int, float]:
    """The system's standing, the peak of memory and the CPU seconds."""
    # A child starts from its parent's peak, so one that is still small starts the command.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(used.ru_maxrss, used.ru_utime + used.ru_stime)"
    )
    command = [sys.executable, "-m", "worktrial", "report", str(path), "--json"]
    printed = subprocess.check_output([sys.executable, "-c", measure, *command], text=True)
    board, _, used = printed.rstrip().rpartition("\n")
    peak, seconds = used.split()
    return json.loads(board)["systems"][0], int(peak) * KB, float(seconds)


def main() -> int:
    writers: dict[str, Callable[[Path, int, int], int]] = {"json": write_json, "eval": write_eval}
    failed = False
    print(
        "| Form | Samples | Unpacked, MB | Peak memory, MB | CPU seconds |\n|---|---|---|---|---|"
    )
    for form, write in writers.items():
        for count, size in SHAPES:
            with tempfile.TemporaryDirectory() as folder:
                unpacked = write(path := Path(folder, f"log.{form}"), count, size)
                standing, peak, seconds = report(path)
            print(
                f"| {form} | {count:,} | {unpacked / MB:,.1f} | {peak / MB:.0f} | {seconds:.0f} |"
            )
            failed |= peak > MAX_MEMORY or (standing["trials"], standing["score"]) != (count, 0.5)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
