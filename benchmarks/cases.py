"""Imports 20 past cases and then 200, to see that time and disk grow in step with their number.

    .venv/bin/python benchmarks/cases.py

The cases are those of the tests: CSV, xlsx and docx, of four kinds of work.
"""

import importlib
import json
import sys
import tempfile
from pathlib import Path

from measuring import WORKTRIAL, judge, measure

FEW, MANY = 20, 200
MAX_GROWTH = 1.25  # Of the cost of one case.


def costs(count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = importlib.import_module("system.cases.past_work").past_cases(folder, count)
        command = [*WORKTRIAL, "task", "import", table, "--out", "tasks", "--json"]
        first, again = (measure(command, folder, {}) for _ in range(2))
        if (made := len(json.loads(first.printed)["tasks"])) != count:
            sys.exit(f"Only {made} of {count} cases became tasks.")
        given, written = (
            sum(path.stat().st_size for path in (folder / part).rglob("*") if path.is_file()) / 1e6
            for part in ("files", "tasks")
        )
    print(
        f"{count} cases of {given:.2f} MB: {first.seconds:.1f} s, {first.processor_seconds:.1f} s "
        f"of processor, {first.megabytes:.0f} MB of memory, {written:.2f} MB of tasks; "
        f"again, with nothing new, {again.seconds:.1f} s"
    )
    return {"Time": first.seconds / count, "Disk": written / count}


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
    few, many = costs(FEW), costs(MANY)
    met = [
        judge(f"{what} a case, at {MANY} over at {FEW}", many[what] / few[what], most=MAX_GROWTH)
        for what in few
    ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
