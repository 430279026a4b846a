"""Asks one scripted server the same questions through worktrial and through Inspect.

    python3 -m venv build/inspect && build/inspect/bin/pip install inspect-ai openai
    .venv/bin/python benchmarks/questions.py build/inspect/bin/inspect

It moves itself into a network namespace that has only loopback. Each tool starts with an empty
home and environment, and is timed from its start to its exit.
"""

import argparse
import asyncio
import json
import re
import sys
import tempfile
from pathlib import Path

from measuring import WORKTRIAL, go_offline, measure

from worktrial.gateway.loopback import serve
from worktrial.gateway.script import Script, Turn
from worktrial.gateway.scripted import ScriptedModel

AT_ONCE = 20
INSPECT_TASK = """\
from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import match
from inspect_ai.solver import generate

@task
def sums():
    questions = json_dataset("sums.jsonl", FieldSpec(input="question", target="answer"))
    return Task(questions, solver=generate(), scorer=match(numeric=True))
"""


class Adder(Script):
    """It gets one sum in ten wrong, so that both tools must report 0.9."""

    def turn(self, prompt: str, answers_so_far: int) -> Turn:
        first, second = map(int, re.findall(r"\d+", prompt)[:2])
        return Turn(say=f"I add them.\nANSWER: {first + second + (first % 10 == 0)}")


async def compare(inspect: str, count: int, folder: Path) -> bool:
    rows = ({"question": f"What is {n} plus 17?", "answer": str(n + 17)} for n in range(count))
    (folder / "sums.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (folder / "sums.py").write_text(INSPECT_TASK)
    ours = f"run --tasks sums.jsonl --agent model:openai/adder -j {AT_ONCE} --json".split()
    theirs = f"eval sums.py --model openai/adder --max-connections {AT_ONCE}".split()
    theirs += ["-M", "responses_api=false", "--display", "none"]
    script = Adder.model_validate({"conversations": [{"turns": [{}]}]})
    async with serve(ScriptedModel(script).handle) as port:
        env = {"OPENAI_API_KEY": "made-up-key", "OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1"}
        worktrial = await asyncio.to_thread(measure, [*WORKTRIAL, *ours], folder, env)
        peer = await asyncio.to_thread(measure, [inspect, *theirs], folder, env)
        dump = [inspect, "log", "dump", "--header-only", str(next(folder.glob("logs/*.eval")))]
        log = json.loads((await asyncio.to_thread(measure, dump, folder, env)).printed)
    scores = {
        "worktrial": json.loads(worktrial.printed)["systems"][0]["score"],
        "Inspect": log["results"]["scores"][0]["metrics"]["accuracy"]["value"],
    }
    print(
        f"{count:,} questions, {AT_ONCE} at once, Inspect {log['eval']['packages']['inspect_ai']}"
    )
    for (name, score), one in zip(scores.items(), (worktrial, peer), strict=True):
        print(
            f"{name:<10} {one.seconds:6.1f} s  {one.processor_seconds:6.1f} s of processor  "
            f"{one.megabytes:5.0f} MB  score {score:.4f}"
        )
    time_ratio, memory_ratio = (
        worktrial.seconds / peer.seconds,
        worktrial.megabytes / peer.megabytes,
    )
    print(f"worktrial takes {time_ratio:.2f} of the time and {memory_ratio:.2f} of the memory")
    agree = abs(scores["worktrial"] - scores["Inspect"]) < 1e-9
    return agree and time_ratio <= 1 / 3 and memory_ratio <= 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inspect", type=Path, help="the path of Inspect's command")
    parser.add_argument("--questions", type=int, default=10_000)
    arguments = parser.parse_args()
    go_offline()
    with tempfile.TemporaryDirectory() as folder:
        work = compare(str(arguments.inspect.absolute()), arguments.questions, Path(folder))
        sys.exit(0 if asyncio.run(work) else 1)


if __name__ == "__main__":
    main()
