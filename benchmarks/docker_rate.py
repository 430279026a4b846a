"""Runs the same trivial trials through worktrial and through Harbor, on one Docker daemon.

    python3.12 -m venv build/harbor && build/harbor/bin/pip install harbor
    sudo .venv/bin/python benchmarks/docker_rate.py build/harbor/bin/harbor

On both sides a solution script writes a file, and a shell script grades it. Harbor has its fastest
settings: an image that is already there, no network to set up, an init process, and its grader in
the agent's own container. worktrial grades in a second container, as it always does.

It starts the tests' own daemon. Each tool has an empty home and environment and no network, and is
timed from its start to its exit. It exits with 1 below three times Harbor's rate.
"""

import argparse
import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

TARGET = 3
IMAGE = "benchmark-base:1"
INSTRUCTION = "Write 42 in the answer file.\n"
OURS = {
    "task.yaml": f"image: {IMAGE}\nchecks: [{{type: script, run: bash grader/test.sh}}]\n",
    "instruction.md": INSTRUCTION,
    "solution/solve.sh": "echo 42 > output/answer.txt\n",
    "grader/test.sh": (
        '[ "$(cat output/answer.txt)" = 42 ] && score=1 || score=0\n'
        'echo "{\\"score\\": $score, \\"reason\\": \\"compared\\"}" > "$WORKTRIAL_GRADE"\n'
    ),
}
THEIRS = {
    "task.toml": f'[environment]\ndocker_image = "{IMAGE}"\n',
    "instruction.md": INSTRUCTION,
    "environment/docker-compose.yaml": "services: {main: {init: true, network_mode: none}}\n",
    "solution/solve.sh": "#!/bin/bash\necho 42 > /tmp/answer.txt\n",
    "tests/test.sh": (
        '#!/bin/bash\n[ "$(cat /tmp/answer.txt)" = 42 ] && score=1 || score=0\n'
        "echo $score > /logs/verifier/reward.txt\n"
    ),
}

Run = Callable[[list[str]], str]


def with_worktrial(run: Run, out: Path, trials: int, at_once: int) -> list[float]:
    options = f"--tasks ours --agent oracle --sandbox docker --repeats {trials} -j {at_once}"
    printed = run(
        [sys.executable, "-m", "worktrial", "run", *options.split(), f"--out={out}", "--json"]
    )
    (system,) = json.loads(printed)["systems"]
    return [float(system["score"])] * int(system["trials"] - system["missing"])


def with_harbor(run: Run, harbor: str, out: Path, trials: int, at_once: int) -> list[float]:
    options = f"-p theirs -a oracle -k {trials} -n {at_once} --quiet --yes"
    run([harbor, "run", *options.split(), "-o", str(out)])
    results = [json.loads(path.read_text()) for path in out.glob("*/*/result.json")]
    return [r["verifier_result"]["rewards"]["reward"] for r in results if r["verifier_result"]]


def compare(harbor: str, env: Mapping[str, str], folder: Path, given: argparse.Namespace) -> float:
    def run(argv: list[str]) -> str:
        own = {"HOME": str(folder / "home"), "HARBOR_TELEMETRY": "0"}
        argv = ["unshare", "--net", "sh", "-c", 'ip link set lo up; exec "$@"', "sh", *argv]
        ended = subprocess.run(
            argv, cwd=folder, env={**env, **own}, capture_output=True, text=True, check=False
        )
        if ended.returncode:
            sys.exit(f"{argv[6]} failed:\n{ended.stdout[-2000:]}{ended.stderr[-2000:]}")
        return ended.stdout

    tools: dict[str, Callable[[Path, int], list[float]]] = {
        "worktrial": lambda out, trials: with_worktrial(run, out, trials, given.at_once),
        "Harbor": lambda out, trials: with_harbor(run, harbor, out, trials, given.at_once),
    }

    def rate(name: str, trials: int) -> float:
        began = time.perf_counter()
        scores = tools[name](Path(tempfile.mkdtemp(dir=folder)) / "out", trials)
        seconds = time.perf_counter() - began
        if scores != [1] * trials:
            sys.exit(f"{name} should have passed {trials} trials, and scored {scores}")
        return trials / seconds

    for name in tools:
        rate(name, 1)  # Fills the caches of bytecode and of the disk.
    version = run([harbor, "--version"]).strip()
    print(f"{given.trials} trials, {given.at_once} at once, Harbor {version}. Trials a second:")
    ratios = []
    for _ in range(given.rounds):
        ours, theirs = (rate(name, given.trials) for name in tools)
        ratios.append(ours / theirs)
        print(
            f"worktrial {ours:5.2f}   Harbor {theirs:5.2f}   ratio {ours / theirs:5.2f}", flush=True
        )
    return statistics.median(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("harbor", type=Path, help="the path of Harbor's command")
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--at-once", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
    rig, support, roots = map(importlib.import_module, ("rigs.docker", "support", "root_archive"))
    with rig.daemon() as env, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rig.docker(env, "import", roots.root_archive(), IMAGE)
        support.write(folder / "ours", OURS)
        support.write(folder / "theirs", THEIRS)
        (folder / "home").mkdir()
        ratio = compare(str(given.harbor.absolute()), env, folder, given)
    print(f"worktrial has {ratio:.1f} times Harbor's rate, by the median")
    sys.exit(0 if ratio >= TARGET else 1)


if __name__ == "__main__":
    main()
