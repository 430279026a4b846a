"""Puts 5,000 questions to an instant function beside Inspect, and to a service beside promptfoo.

    python3 -m venv build/inspect && build/inspect/bin/pip install inspect-ai
    mkdir build/promptfoo && (cd build/promptfoo && npm init -y && npm install promptfoo)
    .venv/bin/python benchmarks/own_agent.py --inspect build/inspect/bin/inspect \\
        --promptfoo build/promptfoo/node_modules/.bin/promptfoo

It moves itself into a network namespace that has only loopback. Each tool starts with an empty
home and environment, and is timed from its start to its exit, by turns.
"""

import argparse
import asyncio
import json
import os
import re
import runpy
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

from aiohttp import web
from measuring import WORKTRIAL, Measured, go_offline, judge, measure, write

from worktrial.gateway.loopback import serve

AT_ONCE = 4  # The default of worktrial and of promptfoo.
# It gets one sum in ten wrong, so that every tool must report 0.9.
AGENT = """\
import re

def add(question):
    first, second = map(int, re.findall(r"\\d+", question)[:2])
    return f"ANSWER: {first + second + (first % 10 == 0)}"

def answer(turn):
    return add(turn.message)
"""
INSPECT_TASK = """\
from adder import add
from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import match
from inspect_ai.solver import solver

@solver
def mine():
    async def solve(state, generate):
        state.output = ModelOutput.from_content("mine", add(state.input_text))
        return state
    return solve

@task
def sums():
    questions = json_dataset("sums.jsonl", FieldSpec(input="question", target="answer"))
    return Task(questions, solver=mine(), scorer=match(numeric=True))
"""
PROMPTFOO_ENV = {
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_SHARING": "1",
    "PROMPTFOO_FAILED_TEST_EXIT_CODE": "0",
}
Run = Callable[[], tuple[Measured, float]]  # With the score that it reported.


def ours(folder: Path, agent: dict[str, object]) -> tuple[Measured, float]:
    write(folder, {"eval.yaml": json.dumps({"tasks": ["sums.jsonl"], "agents": [agent]})})
    out = tempfile.mkdtemp(dir=folder)
    ran = measure([*WORKTRIAL, "run", "eval.yaml", "--out", out, "--json"], folder, {})
    return ran, json.loads(ran.printed)["systems"][0]["score"]


def by_inspect(folder: Path, inspect: Path) -> tuple[Measured, float]:
    logs = Path(tempfile.mkdtemp(dir=folder))
    flags = ["--model", "none", "--display", "none", "--log-dir", str(logs)]
    ran = measure([inspect, "eval", "sums.py", *flags], folder, {})
    dump = measure([inspect, "log", "dump", "--header-only", *logs.glob("*.eval")], folder, {})
    return ran, json.loads(dump.printed)["results"]["scores"][0]["metrics"]["accuracy"]["value"]


def by_promptfoo(folder: Path, promptfoo: Path, url: str, count: int) -> tuple[Measured, float]:
    service = {"url": url, "method": "POST", "body": {"message": "{{prompt}}"}}
    service["transformResponse"] = "json.text"
    config = {
        "prompts": ["{{question}}"],
        "providers": [{"id": "http", "config": service}],
        "defaultTest": {"assert": [{"type": "equals", "value": "ANSWER: {{answer}}"}]},
        "tests": [{"vars": row} for row in questions(count)],
    }
    write(folder, {"promptfooconfig.json": json.dumps(config)})
    flags = ["--no-cache", "--no-table", "--no-progress-bar", "-j", str(AT_ONCE)]
    env = PROMPTFOO_ENV | {"PATH": f"{Path(shutil.which('node') or '').parent}:{os.defpath}"}
    ran = measure([promptfoo, "eval", "-c", "promptfooconfig.json", *flags], folder, env)
    passed = re.search(r"([\d,]+) passed", ran.printed)
    return ran, int(passed[1].replace(",", "")) / count if passed else float("nan")


def questions(count: int) -> list[dict[str, str]]:
    return [{"question": f"What is {n} plus 17?", "answer": str(n + 17)} for n in range(count)]


def race(what: str, peer: str, runs: tuple[Run, Run], rounds: int) -> bool:
    results = [[run() for run in runs] for _ in range(rounds)]
    seconds = []
    for name, own in zip(("worktrial", peer), zip(*results, strict=True), strict=True):
        seconds.append(median(ran.seconds for ran, _ in own))
        each = ", ".join(f"{ran.seconds:.1f}" for ran, _ in own)
        memory, scores = max(ran.megabytes for ran, _ in own), {round(s, 4) for _, s in own}
        work = median(ran.processor_seconds for ran, _ in own)
        used = f"{work:.1f} s of processor, {memory:.0f} MB"
        print(f"{what}, {name:<10} {seconds[-1]:6.1f} s ({each}), {used}, score {scores}")
    agree = all(abs(score - 0.9) < 1e-9 for pair in results for _, score in pair)
    return (
        judge(f"{what}: worktrial's time over {peer}'s", seconds[0] / seconds[1], most=1) and agree
    )


async def compare(folder: Path, given: argparse.Namespace) -> bool:
    rows = "".join(json.dumps(row) + "\n" for row in questions(given.questions))
    write(folder, {"sums.jsonl": rows, "adder.py": AGENT, "sums.py": INSPECT_TASK})
    add = runpy.run_path(str(folder / "adder.py"))["add"]

    async def handle(request: web.Request) -> web.Response:
        return web.json_response({"text": add((await request.json())["message"])})

    met = []
    async with serve(handle) as port:
        url = f"http://127.0.0.1:{port}/chat"
        function: dict[str, object] = {"harness": "python", "function": "adder:answer"}
        service: dict[str, object] = {"harness": "http", "url": url, "reply": "text"}
        service["request"] = {"message": "{{message}}"}
        if given.inspect:
            runs = lambda: ours(folder, function), lambda: by_inspect(folder, given.inspect)
            met.append(await asyncio.to_thread(race, "function", "Inspect", runs, given.rounds))
        if given.promptfoo:
            runs = (
                lambda: ours(folder, service),
                lambda: by_promptfoo(folder, given.promptfoo, url, given.questions),
            )
            met.append(await asyncio.to_thread(race, "service", "promptfoo", runs, given.rounds))
    return all(met)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for peer in ("--inspect", "--promptfoo"):
        parser.add_argument(peer, type=lambda path: Path(path).absolute(), help="its command")
    parser.add_argument("--questions", type=int, default=5000, help="a multiple of ten")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    if not (given.inspect or given.promptfoo):
        parser.error("give --inspect, --promptfoo or both")
    go_offline()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if asyncio.run(compare(Path(folder), given)) else 1)


if __name__ == "__main__":
    main()
