"""How a run's cost grows with its trials, with trials in flight, and with its input.

    .venv/bin/python benchmarks/scale.py [growth] [waiting] [input]

All trials are on the `local` sandbox. It exits with 1 if a target is missed.
"""

import argparse
import asyncio
import json
import os
import resource
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from aiohttp import web
from measuring import WORKTRIAL, Measured, judge, measure, trivial_task, write

from worktrial.core.units import GB, MB
from worktrial.gateway.loopback import serve
from worktrial.gateway.script import Script
from worktrial.gateway.scripted import ScriptedModel

TASKS = 100
WAITING = 200
ASKS_ONCE = """\
import json, os, urllib.request
body = json.dumps({"model": "slow", "messages": [{"role": "user", "content": "What?"}]}).encode()
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
reply = json.load(urllib.request.urlopen(request))
open("output/answer.txt", "w").write(reply["choices"][0]["message"]["content"])
"""


def passes(folder: Path, trials: int, *options: str) -> Measured:
    ran = measure([*WORKTRIAL, "run", "--json", *options], folder, {})
    (system,) = json.loads(ran.printed)["systems"]
    if (system["score"], system["trials"], system["missing"]) != (1, trials, 0):
        sys.exit(f"all {trials} trials should have passed: {system}")
    return ran


def growth(folder: Path) -> bool:
    for number in range(TASKS):
        trivial_task(folder / f"tasks/{number}")

    def run(trials: int) -> Measured:
        options = f"--tasks tasks --agent oracle --repeats {trials // TASKS} --out runs/{trials}"
        return passes(folder, trials, *options.split())

    run(TASKS)  # Fills the caches of bytecode and of the disk.
    measured = {trials: (run(trials), run(trials)) for trials in (1000, 10_000)}
    for trials, (ran, resumed) in measured.items():
        print(
            f"{trials:>6,} trials: {ran.seconds / trials:.4f} s a trial, {ran.megabytes:.0f} MB. "
            f"Resumed in {resumed.seconds:.1f} s ({resumed.seconds / ran.seconds:.1%}), "
            f"{resumed.megabytes:.0f} MB."
        )
    (small, _), (large, resumed) = measured.values()
    return all(
        [
            judge("Time per trial, times", large.seconds / 10 / small.seconds, most=1.2),
            judge("The runner's memory, times", large.megabytes / small.megabytes, most=1.2),
            judge("Resuming 10,000, as a share", resumed.seconds / large.seconds, most=0.02),
        ]
    )


def waiting(folder: Path) -> bool:
    """The server answers nobody until every trial's agent is waiting on it."""
    model = ScriptedModel(Script.model_validate({"conversations": [{"turns": [{"say": "42"}]}]}))
    trivial_task(folder / "task", "limits: {time: 5m}\n")
    write(folder, {"agent/main.py": ASKS_ONCE})
    in_flight = most = 0
    usual = min(1024, ceiling := resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    resource.setrlimit(resource.RLIMIT_NOFILE, (usual, ceiling))  # As in most people's shells.

    async def run() -> Measured:
        all_there = asyncio.Event()

        async def handle(request: web.Request) -> web.StreamResponse:
            nonlocal in_flight, most
            most = max(most, in_flight := in_flight + 1)
            if in_flight == WAITING:
                all_there.set()
            try:
                await all_there.wait()
                return await model.handle(request)
            finally:
                in_flight -= 1

        async with serve(handle) as port:
            agent = {"harness": "command", "command": "python3 $WORKTRIAL_AGENT/main.py"}
            agent |= {"files": "agent", "model": "openai/slow"}
            agent |= {"base_url": f"http://127.0.0.1:{port}/v1"}
            experiment = {"tasks": ["task"], "agents": [agent], "repeats": WAITING}
            write(folder, {"waiting.yaml": json.dumps(experiment)})
            return await asyncio.to_thread(passes, folder, WAITING, "waiting.yaml", f"-j{WAITING}")

    ran = asyncio.run(run())
    print(
        f"{WAITING} trials at once took {ran.seconds:.1f} s, and the runner {ran.megabytes:.0f} MB."
    )
    return judge("Trials waiting on their model at once", most, least=WAITING)


def large_input(folder: Path, trials: int = 4) -> bool:
    trivial_task(folder / "large")
    (folder / "large/input").mkdir()
    with (folder / "large/input/data.bin").open("wb") as file:
        file.writelines(os.urandom(MB) for _ in range(GB // MB))
    reads = '[ "$(wc -c < input/data.bin)" = 1073741824 ] && echo 42 > output/answer.txt\n'
    write(folder, {"large/solution/solve.sh": reads})
    ran = passes(folder, trials, *f"--tasks large --agent oracle --repeats {trials} -j2".split())
    stored = sum(path.stat().st_blocks * 512 for path in (folder / "runs/large").rglob("*"))
    print(
        f"{trials} trials with 1 GB of input took {ran.seconds:.1f} s and {ran.megabytes:.0f} MB, "
        f"and stored {stored / MB:.2f} MB."
    )
    return judge("Stored, as a share of the input", stored / GB, most=0.01)


def main() -> None:
    parts: dict[str, Callable[[Path], bool]] = {
        "growth": growth,
        "waiting": waiting,
        "input": large_input,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    with tempfile.TemporaryDirectory() as folder:
        met = [parts[name](Path(folder)) for name in parser.parse_args().parts or parts]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
