"""Measures tasks that are mined from a repository.

    .venv/bin/python benchmarks/projects.py          # 20 made-up commits, and then 200
    .venv/bin/python benchmarks/projects.py TASKS    # tasks that you have mined

The first sees that time and disk grow in step. The second runs the oracle, which must pass all,
and the scripted cheats of the tests, which must pass none. It also times the trials.
"""

import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path
from statistics import median

from measuring import WORKTRIAL, judge, measure

FEW, MANY = 20, 200
MAX_GROWTH = 1.25  # Of the cost of one commit.
MAX_OVERHEAD = 2.0  # Seconds.
BALLAST = 5_000_000  # Bytes of the made-up repository that no commit changes.


def costs(count: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        importlib.import_module("system.projects.repositories").grow(
            folder / "shop", count, BALLAST
        )
        flags = "--test", "python -m unittest", "--out", "tasks", "--json"
        mined = measure([*WORKTRIAL, "task", "mine", "shop", *flags], folder, {})
        if (made := len(json.loads(mined.printed)["tasks"])) != count:
            sys.exit(f"Only {made} of {count} commits became tasks.")
        files = (path for path in (folder / "tasks").rglob("*") if path.is_file())
        written = sum(path.stat().st_size for path in files)
    print(f"{count} commits: {mined.seconds:.0f} s, {written / 1e6:.2f} MB of tasks")
    return {"Time": mined.seconds / count, "Disk beyond one copy": (written - BALLAST) / count}


def growth() -> list[bool]:
    few, many = costs(FEW), costs(MANY)
    return [
        judge(f"{what} a commit, at {MANY} over at {FEW}", many[what] / few[what], most=MAX_GROWTH)
        for what in few
    ]


def run(tasks: Path, folder: Path, agents: list[object], *flags: str) -> None:
    """It has this shell's variables, since a set-up may need an index."""
    (folder / "all.yaml").write_text(json.dumps({"tasks": [str(tasks)], "agents": agents}))
    command = [*WORKTRIAL, "run", "all.yaml", "--out", "run", *flags]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def soundness(tasks: Path, folder: Path) -> list[bool]:
    run(tasks, folder, ["oracle"], "--concurrency", "1")
    overheads = []
    for trial in folder.glob("run/trials/*/oracle.*"):
        began = json.loads((trial / "try-1/phases.jsonl").read_text().split("\n")[0])["time"]
        ended = json.loads((trial / "grade-1/grade.json").read_text())["ended"]
        whole = (datetime.fromisoformat(ended) - datetime.fromisoformat(began)).total_seconds()
        tests = re.findall(
            r"^The tests took ([\d.]+) s", (trial / "grade-1/check-1.log").read_text(), re.M
        )
        overheads.append(whole - float(tests[-1]))
    print(f"Seconds that a trial takes beyond its tests: at most {max(overheads):.2f}")
    met = [judge("Their median", median(overheads), most=MAX_OVERHEAD)]

    cheats = importlib.import_module("system.projects.cheats").CHEATS
    agents = [{"harness": "command", "name": n, "command": c} for n, c in cheats.items()]
    run(tasks, folder, ["oracle", "noop", *agents], "--concurrency", str(os.cpu_count()))
    for system in json.loads(measure([*WORKTRIAL, "report", "run", "--json"], folder, {}).printed)[
        "systems"
    ]:
        what, rate = (
            f"{system['system']}, of {system['tasks_graded']} tasks, passes",
            system["pass_rate"],
        )
        met.append(
            judge(what, rate, least=1)
            if system["system"] == "oracle"
            else judge(what, rate, most=0)
        )
    return met


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
    with tempfile.TemporaryDirectory() as name:
        met = soundness(Path(sys.argv[1]).resolve(), Path(name)) if sys.argv[1:] else growth()
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
