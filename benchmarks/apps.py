"""What a task's app costs: the time of one tool call, and of a trial beside a plain one.

    .venv/bin/python benchmarks/apps.py

A call is timed by the agent, from its request to the tool's answer, for a tool that does next to
nothing. It exits with 1 if a target is missed.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from measuring import WORKTRIAL, judge, measure, trivial_task, write

CALLS, TRIALS, ROUNDS = 500, 100, 3
APP_TASK = {
    "task.yaml": "app: app\nchecks: [{type: state}]\n",
    "instruction.md": "Put 42 in the app.\n",
    "app/tools.py": "def put(state: dict, n: int) -> str:\n    state['n'] = n\n    return 'ok'\n",
    "app/state.json": "{}",
    "reference/state.json": '{"n": 42}',
}
AGENT = f"""\
import http.client, json, os, statistics, subprocess, sys, time, urllib.parse

def timed(call):
    times = []
    for _ in range({CALLS}):
        began = time.perf_counter()
        assert "ok" in call()
        times.append(time.perf_counter() - began)
    return str(1000 * statistics.median(times))

def by_function(turn):
    return timed(lambda: turn.tools.put(42))

def posting(url, body):
    url = urllib.parse.urlsplit(url)
    server = http.client.HTTPConnection(url.netloc)
    def call():
        server.request("POST", url.path, json.dumps(body).encode())
        return server.getresponse().read().decode()
    return call

def by_url(turn):
    return timed(posting(turn.app_url + "/put", {{"n": 42}}))

if __name__ == "__main__":
    params = {{"name": "put", "arguments": {{"n": 42}}}}
    request = {{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}}
    by_mcp = posting(os.environ["WORKTRIAL_MCP_APP"], request)
    by_command = lambda: subprocess.check_output(sys.argv[1:], text=True)
    print(timed(by_command if sys.argv[1:] else by_mcp))
"""
PUT = """tool put '{"n": 42}'"""
ANY_COMMAND = "any command, such as echo"


def in_sandbox(arguments: str = "") -> dict[str, str]:
    program = f"python3 $WORKTRIAL_AGENT/timing.py {arguments}"
    return {"harness": "command", "command": program, "files": "agent"}


WAYS = {
    "turn.tools": {"harness": "python", "function": "timing:by_function"},
    "a service's URL": {"harness": "python", "function": "timing:by_url"},
    "MCP, from the sandbox": in_sandbox(),
    "the tool command": in_sandbox(PUT),
    ANY_COMMAND: in_sandbox("echo ok"),
}


def run(folder: Path, task: str, agent: dict[str, str], repeats: int) -> tuple[float, Path]:
    out = Path(tempfile.mkdtemp(dir=folder)) / "run"
    experiment = {"tasks": task, "agents": [agent], "repeats": repeats, "concurrency": 1}
    write(folder, {"experiment.json": json.dumps(experiment)})
    passes = ["--fail-under", "1"] * (agent != WAYS[ANY_COMMAND])
    ran = measure([*WORKTRIAL, "run", "experiment.json", "--out", out, *passes], folder, {})
    return ran.seconds, out


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        trivial_task(folder / "plain")
        write(folder / "with-app", APP_TASK)
        write(folder, {"timing.py": AGENT, "agent/timing.py": AGENT})
        calls = {}
        for way, agent in WAYS.items():
            (reply,) = run(folder, "with-app", agent, 1)[1].glob("**/submission/answer.txt")
            calls[way] = float(reply.read_text())
        print(f"Milliseconds to start {ANY_COMMAND}: {calls.pop(ANY_COMMAND):.3g}")
        met = [judge(f"Milliseconds a call, by {way}", ms, most=5) for way, ms in calls.items()]
        commands = {"plain": "echo 42 > output/answer.txt", "with-app": PUT}
        seconds: dict[str, list[float]] = {task: [] for task in commands}
        for _ in range(ROUNDS):
            for task, command in commands.items():
                agent = {"harness": "command", "command": command}
                one, more = (run(folder, task, agent, n)[0] for n in (1, TRIALS + 1))
                seconds[task].append((more - one) / TRIALS)
        plain, with_app = map(statistics.median, seconds.values())
        print(f"Seconds for each further trial: {plain:.3f} plain, {with_app:.3f} with an app")
        met.append(judge("A trial with an app, in plain ones", with_app / plain, most=3))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
