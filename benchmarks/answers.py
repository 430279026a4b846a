"""Measures how often worktrial grades real replies as their publishers did.

    .venv/bin/python benchmarks/answers.py math_replies.jsonl.gz choice_replies.jsonl.gz

Each line of a file has `question`, `answer`, perhaps `choices`, a model's `reply`, and the
publisher's verdict in `right`. The questions become a question set, a server on loopback plays the
replies back, and `worktrial run` grades them. Each disagreement is printed, to be read.
"""

import argparse
import asyncio
import gzip
import json
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

from measuring import WORKTRIAL, judge, measure

from worktrial.gateway.loopback import serve
from worktrial.gateway.script import Script, Turn
from worktrial.gateway.scripted import ScriptedModel

TARGET = 0.98


class Playback(Script):
    replies: list[str]

    def turn(self, prompt: str, answers_so_far: int) -> Turn:
        return Turn(say=self.replies[int(re.findall(r"\[row_(\d+)\]", prompt)[0])])


async def graded(rows: list[dict[str, Any]], folder: Path) -> list[dict[str, Any]]:
    """One trial for each row, in the rows' order."""
    with (folder / "replies.jsonl").open("w") as questions:
        for n, row in enumerate(rows):
            asked = {"id": n, "question": f"[row_{n}]\n{row['question']}", "answer": row["answer"]}
            print(json.dumps(asked | {"choices": row.get("choices")}), file=questions)
    script = Playback.model_validate(
        {"conversations": [{"turns": [{}]}], "replies": [row["reply"] for row in rows]}
    )
    run = [
        "run",
        "--tasks",
        "replies.jsonl",
        "--agent",
        "model:openai/playback",
        "-j",
        "20",
        "--out",
        "run",
    ]
    async with serve(ScriptedModel(script).handle) as port:
        env = {"OPENAI_API_KEY": "made-up-key", "OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1"}
        await asyncio.to_thread(measure, [*WORKTRIAL, *run], folder, env)
    listed = measure([*WORKTRIAL, "trials", "run", "--json"], folder, {}).printed
    trials = {trial["task"]: trial for trial in json.loads(listed)}
    return [trials[f"replies/{n}"] for n in range(len(rows))]


def agrees(path: Path) -> bool:
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as lines:
        rows = [json.loads(line) for line in lines]
    with tempfile.TemporaryDirectory() as folder:
        trials = asyncio.run(graded(rows, Path(folder)))
    pairs = list(zip(rows, trials, strict=True))
    differing = [(row, trial) for row, trial in pairs if trial["score"] != row["right"]]
    for row, trial in differing:
        print(
            f"{row.get('id', trial['task'])}: we give {trial['score']}, they give {row['right']}; "
            f"the key is {row['answer']!r}, and the reply ends {row['reply'][-100:]!r}"
        )
    ours, theirs = sum(trial["score"] for trial in trials), sum(row["right"] for row in rows)
    print(f"{path.name}: of {len(rows):,} replies we pass {ours:g}, and the publisher {theirs}")
    return judge("agreement", (len(rows) - len(differing)) / len(rows), least=TARGET)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="JSON Lines, plain or gzipped")
    met = [agrees(path) for path in parser.parse_args().files]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
