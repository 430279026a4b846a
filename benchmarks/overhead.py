"""Runs the same trivial trials through worktrial, Harbor and Inspect: the tools' own cost.

    python3.12 -m venv build/harbor && build/harbor/bin/pip install harbor
    python3 -m venv build/inspect && build/inspect/bin/pip install inspect-ai
    sudo .venv/bin/python benchmarks/overhead.py build/harbor/bin/harbor build/inspect/bin/inspect

On every side a shell script writes a file, and then the file is checked. Harbor has its fastest
settings: an image that is already there, no network to set up, an init process, and its grader in
the agent's own container. Inspect has no isolation, no model and no display.

It starts the tests' own Docker daemon. Each tool has an empty home and environment and no network,
and is timed from its start to its exit. It exits with 1 if a target is missed.
"""

import argparse
import importlib
import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from measuring import OWN_NETWORK, WORKTRIAL, Measured, judge, measure, trivial_task, write

IMAGE = "benchmark-base:1"
SCRIPT_GRADED = {
    "task.yaml": "checks: [{type: script, run: bash grader/test.sh}]\n",
    "grader/test.sh": (
        '[ "$(cat output/answer.txt)" = 42 ] && score=1 || score=0\n'
        'echo "{\\"score\\": $score, \\"reason\\": \\"compared\\"}" > "$WORKTRIAL_GRADE"\n'
    ),
}
HARBOR_TASK = {
    "task.toml": f'[environment]\ndocker_image = "{IMAGE}"\n',
    "instruction.md": "Write 42 in the answer file.\n",
    "environment/docker-compose.yaml": "services: {main: {init: true, network_mode: none}}\n",
    "solution/solve.sh": "#!/bin/bash\necho 42 > /tmp/answer.txt\n",
    "tests/test.sh": (
        '#!/bin/bash\n[ "$(cat /tmp/answer.txt)" = 42 ] && score=1 || score=0\n'
        "echo $score > /logs/verifier/reward.txt\n"
    ),
}
INSPECT_TASK = """\
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

@solver
def writes():
    async def solve(state, generate):
        await sandbox().exec(["bash", "-c", "echo 42 > answer.txt"])
        return state
    return solve

@scorer(metrics=[mean()])
def compares():
    async def score(state, target):
        return Score(value=int((await sandbox().read_file("answer.txt")).strip() == "42"))
    return score

@task
def trivial():
    return Task([Sample("Write 42.")], solver=writes(), scorer=compares(), sandbox="local")
"""


@dataclass(frozen=True)
class Bench:
    folder: Path
    env: Mapping[str, str]
    harbor: Path
    inspect: Path
    at_once: int

    def run(self, *argv: str | Path) -> Measured:
        return measure([*OWN_NETWORK, *argv], self.folder, self.env)

    def ours(self, task: str, sandbox: str, out: Path, trials: int) -> tuple[Measured, float]:
        """Each of these returns the count of trials that passed, too."""
        options = f"--tasks {task} --agent oracle --sandbox {sandbox} --repeats {trials} --json"
        ran = self.run(*WORKTRIAL, "run", *options.split(), f"-j{self.at_once}", f"--out={out}")
        (system,) = json.loads(ran.printed)["systems"]
        return ran, system["score"] * (system["trials"] - system["missing"])

    def with_harbor(self, out: Path, trials: int) -> tuple[Measured, float]:
        options = f"-p harbor -a oracle -k {trials} -n {self.at_once} --quiet --yes"
        ran = self.run(self.harbor, "run", *options.split(), "-o", out)
        results = [
            json.loads(p.read_text())["verifier_result"] for p in out.glob("*/*/result.json")
        ]
        return ran, sum(result["rewards"]["reward"] for result in results if result)

    def with_inspect(self, out: Path, trials: int) -> tuple[Measured, float]:
        options = f"--model none --epochs {trials} --max-samples {self.at_once} --display none"
        ran = self.run(self.inspect, "eval", "trivial.py", *options.split(), "--log-dir", out)
        dump = self.run(self.inspect, "log", "dump", "--header-only", next(out.glob("*.eval")))
        results = json.loads(dump.printed)["results"]
        return ran, results["scores"][0]["metrics"]["mean"]["value"] * results["completed_samples"]


def compare(bench: Bench, trials: int, rounds: int) -> bool:
    Tool = Callable[[Path, int], tuple[Measured, float]]
    quick: dict[str, Tool] = {
        "local": partial(bench.ours, "compared", "local"),
        "local, graded by a script": partial(bench.ours, "scripted", "local"),
        "Inspect, no isolation": bench.with_inspect,
    }
    slow: dict[str, Tool] = {
        "docker, graded by a script": partial(bench.ours, "scripted", "docker"),
        "Harbor, Docker": bench.with_harbor,
    }

    def seconds(name: str, count: int) -> float:
        ran, passed = (quick | slow)[name](Path(tempfile.mkdtemp(dir=bench.folder)) / "out", count)
        if passed != count:
            sys.exit(f"{name} should have passed {count} trials, and passed {passed}")
        return ran.seconds

    for name in quick | slow:
        seconds(name, 1)  # Fills the caches of bytecode and of the disk.
    turns = [{name: seconds(name, trials) for name in quick} for _ in range(rounds)]
    took = {name: statistics.median(turn[name] for turn in turns) for name in quick}
    took |= {name: seconds(name, trials) for name in slow}
    helps = [
        [bench.run(*tool, "--help").seconds for tool in (WORKTRIAL, [bench.harbor])]
        for _ in range(9)
    ]
    our_help, their_help = map(statistics.median, zip(*helps, strict=True))

    versions = (
        bench.run(tool, "--version").printed.strip() for tool in (bench.harbor, bench.inspect)
    )
    print("{} trials, {} at once. Harbor {}, Inspect {}.".format(trials, bench.at_once, *versions))
    for name, total in took.items():
        print(f"{name:<28}{total:7.1f} s {total / trials:7.3f} s a trial")
    print(f"--help takes {our_help:.3f} s, and Harbor's {their_help:.3f} s")
    print(f"local takes {took['local'] / took['Inspect, no isolation']:.2f} of Inspect's time")
    targets = {"local": 25, "local, graded by a script": 25, "docker, graded by a script": 3}
    met = [
        judge(f"{name}: times Harbor's rate", took["Harbor, Docker"] / took[name], least=least)
        for name, least in targets.items()
    ]
    return judge("--help, as a share of Harbor's time", our_help / their_help, most=0.25) and all(
        met
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("harbor", type=Path, help="the path of Harbor's command")
    parser.add_argument("inspect", type=Path, help="the path of Inspect's command")
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--at-once", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3, help="of those that take seconds")
    given = parser.parse_args()
    sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
    rig, roots = map(importlib.import_module, ("system.docker.rig", "support.root_archive"))
    with rig.daemon() as daemon, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rig.docker(daemon, "import", roots.root_archive(), IMAGE)
        for task in ("compared", "scripted"):
            trivial_task(folder / task)
        write(folder / "scripted", SCRIPT_GRADED)
        write(folder / "harbor", HARBOR_TASK)
        write(folder, {"trivial.py": INSPECT_TASK})
        env = {**daemon, "WORKTRIAL_IMAGE": IMAGE, "HARBOR_TELEMETRY": "0"}
        peers = given.harbor.absolute(), given.inspect.absolute()
        met = compare(Bench(folder, env, *peers, given.at_once), given.trials, given.rounds)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
