"""Opens a finished run of 100,000 trials, by turns with the same table as Parquet.

    .venv/bin/python benchmarks/opening.py [--trials N] [--keep FOLDER]

It exits with 1 if opening the run again takes over three times as long, or gives other figures.
"""

import argparse
import asyncio
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from measuring import WORKTRIAL, judge, measure, write

from worktrial.runner.experiment import RunOptions
from worktrial.runner.plan import make_plan
from worktrial.runner.run import Preview

MAX_RATIO, ROUNDS = 3, 5
SYSTEMS, REPEATS = 10, 2
RUN, TABLE = "run", "same.parquet"
LOADS = """\
import sys, time
from pathlib import Path
from worktrial.results.sources import load_sources
began = time.perf_counter(), time.process_time()
load_sources([Path(sys.argv[1])])
print(time.perf_counter() - began[0], time.process_time() - began[1])
"""

Seconds = tuple[float, float]  # On the clock, and of the processor.


def write_experiment(folder: Path, tasks: int) -> None:
    rows = ({"question": f"What is {n} plus 17?", "answer": str(n + 17)} for n in range(tasks))
    agent = {"harness": "model", "script": "script.json", "price": {"input": 3, "output": 15}}
    agents = [agent | {"name": f"s{n}", "model": f"scripted/m{n}"} for n in range(SYSTEMS)]
    experiment = {"tasks": ["sums.jsonl"], "agents": agents, "repeats": REPEATS}
    files = {
        "sums.jsonl": "".join(json.dumps(row) + "\n" for row in rows),
        "script.json": json.dumps({"conversations": [{"turns": [{"say": "ANSWER: 17"}]}]}),
        "experiment.yaml": json.dumps(experiment),
    }
    write(folder, files)


def write_run(folder: Path, trials: int) -> None:
    """One trial is run, and the others are copies, each with its own score, time and cost."""
    write_experiment(folder, 1)
    measure([*WORKTRIAL, "run", "experiment.yaml", "--out", "real"], folder, {})
    real = next(folder.glob("real/trials/*/*"))
    files = {str(p.relative_to(real)): p.read_text() for p in real.rglob("*") if p.is_file()}
    tried, graded = json.loads(files["try-1/try.json"]), json.loads(files["grade-1/grade.json"])
    write_experiment(folder, trials // SYSTEMS // REPEATS)
    plan = asyncio.run(make_plan(RunOptions(folder / "experiment.yaml", out=folder / RUN)))
    preview, chance = Preview.of(plan), random.Random(0)
    with plan.run.writing():
        plan.run.add_plan(preview.record)
    for trial in preview.trials:
        score = float(chance.random() < 0.3 + 0.04 * int(trial.record.system[1:]))
        tokens = chance.randrange(200, 5000)
        tried["seconds"] = round(chance.uniform(1, 60), 3)
        tried["spend"] |= {"tokens": tokens, "cost_usd": tokens * 5e-6}
        graded["score"] = graded["checks"][0]["score"] = score
        graded["grading_digest"] = trial.task.grading_digest
        own = {"try-1/try.json": tried, "grade-1/grade.json": graded}
        records = {name: json.dumps(record, indent=1) for name, record in own.items()}
        write(plan.run.trial(trial.record).path, files | records)
    time.sleep(3)  # What was written a moment ago is always read again.


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder, self.cache = folder, folder / "cache"
        self.env = {"WORKTRIAL_CACHE": str(self.cache)}
        self.printed: dict[tuple[str, ...], set[str]] = {}

    def command(self, *arguments: str) -> Seconds:
        done = measure([*WORKTRIAL, *arguments], self.folder, self.env)
        self.printed.setdefault(arguments, set()).add(done.printed)
        return done.seconds, done.processor_seconds

    def report(self, source: str) -> Seconds:
        return self.command("report", source, "--json")

    def load(self, source: str) -> Seconds:
        printed = measure([sys.executable, "-c", LOADS, source], self.folder, self.env).printed
        clock, processor = map(float, printed.split())
        return clock, processor

    def view(self, source: str) -> Seconds:
        """Until the whole of the first leaderboard has come."""
        began, argv = time.perf_counter(), [*WORKTRIAL, "view", source, "--port", "0", "--no-open"]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        viewer = subprocess.Popen(argv, cwd=self.folder, env=os.environ | self.env, **streams)  # type: ignore[call-overload]
        try:
            address = urlsplit(viewer.stdout.readline().decode().strip())
            connection, page = HTTPConnection(address.netloc), f"/?{address.query}"
            headers: dict[str, str] = {}
            while page:
                connection.request("GET", page, headers=headers)
                body = (answer := connection.getresponse()).read()
                headers = {"cookie": answer.getheader("set-cookie", "").partition(";")[0]}
                page = answer.getheader("location", "")
            seconds = time.perf_counter() - began
            assert answer.status == 200 and b"s9" in body, (answer.status, body[-500:])
        finally:
            viewer.send_signal(signal.SIGKILL)
            used = os.wait4(viewer.pid, 0)[2]
        return seconds, used.ru_utime + used.ru_stime


def by_turns(what: str, run: Callable[[], Seconds], table: Callable[[], Seconds]) -> float:
    """Returns the ratio of the medians on the clock."""
    rounds = [(*run(), *table()) for _ in range(ROUNDS)]
    clock, processor, its_clock, its_processor = map(median, zip(*rounds, strict=True))
    print(
        f"{what:14}{clock:7.2f}{its_clock:9.2f}{clock / its_clock:7.1f}"
        f"{processor:16.2f}{its_processor:9.2f}{processor / its_processor:7.1f}",
        flush=True,
    )
    return float(clock / its_clock)


def compare(folder: Path, trials: int) -> bool:
    if not (folder / RUN).exists():
        write_run(folder, trials)
    bench = Bench(folder)
    shutil.rmtree(bench.cache, ignore_errors=True)
    clock, processor = bench.report(RUN)
    print(f"The first report, with no index: {clock:.1f} s, and {processor:.1f} s of processor.")
    size = sum(file.stat().st_size for file in bench.cache.glob("index-*/*"))
    print(f"The index has {size / 2**20:.1f} MB.")
    export = f"import worktrial; worktrial.load('{RUN}').write_parquet('{TABLE}')"
    measure([sys.executable, "-c", export], folder, bench.env)
    print(f"{'Seconds':11}Clock: run  Parquet  ratio  Processor: run  Parquet  ratio")
    ways = {"report": bench.report, "view": bench.view, "load_sources": bench.load}
    ratios = {
        what: by_turns(what, partial(way, RUN), partial(way, TABLE)) for what, way in ways.items()
    }
    resume = partial(bench.command, "run", "experiment.yaml", "--out", RUN, "--json")
    by_turns("run (resumed)", resume, partial(bench.report, TABLE))
    met = [judge(f"{what}, times", ratio, most=MAX_RATIO) for what, ratio in ratios.items()]
    reports = len(bench.printed["report", RUN, "--json"])
    return all([*met, judge("Different reports, with the index and without", reports, most=1)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, help="Where to write the run, or to find it again.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        met = compare((given.keep or Path(folder)).resolve(), given.trials)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
