"""Checks a table of 200,000 x 21 values, beside Polars reading and joining the same two files.

The output has its rows in another order and one of them wrong. It is tried as the reference writes
its numbers, and with every number changed within the tolerance, so that none is the same text.
"""

import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from worktrial.core.task import Grading, Hidden, Submission
from worktrial.core.tree import Tree
from worktrial.grading.table import TableCheck, TableSettings

ROWS, REPEATS = 200_000, 5
MAX_RATIO, MAX_MB = 5.0, 1000
FORMS = ("same text", "every number differs")


def write_files(folder: Path, form: str) -> None:
    random = np.random.default_rng(0)
    columns = {"id": pl.select("INV-" + pl.int_range(ROWS).cast(pl.String)).to_series()}
    columns |= {f"tag{n}": pl.Series(random.choice(["north", "south"], ROWS)) for n in range(4)}
    columns |= {f"net{n}": pl.Series(random.uniform(0, 9000, ROWS).round(2)) for n in range(16)}
    reference = pl.DataFrame(columns)
    output = reference.with_columns(net0=pl.col("net0") + (pl.col("id") == "INV-7"))
    if form != "same text":
        output = output.with_columns((pl.col(pl.Float64) + 0.004).round(3))
    for name, table in (
        ("reference", reference),
        ("output", output.sample(ROWS, shuffle=True, seed=0)),
    ):
        (folder / name).mkdir()
        table.write_csv(folder / name / "a.csv")


def check(folder: Path) -> None:
    """All of it: reading the reference, handing it to the worker, and grading."""
    settings = TableSettings(type="table", output="a.csv", key=["id"], tolerance={"": 0.01})
    table = TableCheck(
        settings, Hidden(Tree.scan(folder / "reference"), Tree.scan(folder / "none"))
    )
    grading = Grading(None, Submission(Tree.scan(folder / "output")), None, None, None)  # type: ignore[arg-type]
    verdict = asyncio.run(table.judge(grading))
    assert verdict.reason.startswith(f"{ROWS - 1:,} of {ROWS:,} rows right"), verdict.reason


def join(folder: Path) -> None:
    reference, output = (pl.read_csv(folder / name / "a.csv") for name in ("reference", "output"))
    assert len(reference.join(output, on="id")) == ROWS


def seconds(work: Callable[[Path], None], folder: Path) -> float:
    start = time.perf_counter()
    work(folder)
    return time.perf_counter() - start


def peak_mb() -> float:
    """This process's peak and its worker's, added."""
    children = " ".join(p.read_text() for p in Path("/proc/self/task").glob("*/children"))
    states = (Path(f"/proc/{pid}/status") for pid in ["self", *children.split()])
    return sum(int(state.read_text().split("VmHWM:")[1].split()[0]) for state in states) / 1024


def main() -> None:
    if sys.argv[1:]:
        check(Path(sys.argv[1]))
        print(peak_mb())
        return
    missed = False
    for form in FORMS:
        with tempfile.TemporaryDirectory() as name:
            write_files(folder := Path(name), form)
            memory = float(subprocess.check_output([sys.executable, __file__, name]))
            # The first of each starts a worker, or threads.
            times = [(seconds(check, folder), seconds(join, folder)) for _ in range(REPEATS + 1)]
        ours, theirs = map(statistics.median, zip(*times[1:], strict=True))
        print(f"{form}: {ours:.2f} s, Polars {theirs:.2f} s, {ours / theirs:.1f}x; {memory:.0f} MB")
        missed |= ours / theirs > MAX_RATIO or memory > MAX_MB
    sys.exit(missed)


if __name__ == "__main__":
    main()
