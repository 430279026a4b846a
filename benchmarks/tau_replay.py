"""Replays τ-bench's 200 recorded airline conversations through `worktrial run`.

    python benchmarks/tau_replay.py CHECKOUT

A server on loopback plays the agent's model and the user's, each from the recording.
"""

import ast
import json
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from measuring import WORKTRIAL

Json = dict[str, Any]
# Some recordings begin alike, so the first message of number n ends with n + 1 of these.
MARK = "\N{ZERO WIDTH SPACE}"


def goals_in(path: Path) -> list[str]:
    keywords = (n for n in ast.walk(ast.parse(path.read_bytes())) if isinstance(n, ast.keyword))
    return [ast.literal_eval(one.value) for one in keywords if one.arg == "instruction"]


class Replay:
    def __init__(self, checkout: Path) -> None:
        recorded = checkout / "historical_trajectories/gpt-4o-airline.json"
        self.recordings: list[Json] = json.loads(recorded.read_bytes())
        self.goals = goals_in(checkout / "tau_bench/envs/airline/tasks_test.py")
        self.unused = list(range(len(self.recordings)))
        self.lock = threading.Lock()

    def reply(self, role: str, messages: list[Json]) -> Json:
        marks = sum(json.dumps(message, ensure_ascii=False).count(MARK) for message in messages)
        number = marks - 1 if marks else self.claim(messages[0]["content"])
        turns = [m for m in self.recordings[number]["traj"] if m["role"] == role]
        turn = sum(message["role"] == "assistant" for message in messages)
        if turn >= len(turns):  # Their runner stopped it at its limit of steps.
            return {"content": "###STOP###" if role == "user" else "The recording ends here."}
        if not marks:
            return {"content": turns[0]["content"] + MARK * (number + 1)}
        return {key: turns[turn].get(key) for key in ("content", "tool_calls")}

    def claim(self, orders: str) -> int:
        """Tasks can share most of a goal, so it is the longest that fits."""
        goal = max((goal for goal in self.goals if goal in orders), key=len)
        with self.lock:
            fits = (n for n in self.unused if self.goals[self.recordings[n]["task_id"]] == goal)
            self.unused.remove(number := next(fits))
        return number


def serve(replay: Replay) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            message = {"role": "assistant"} | replay.reply(request["model"], request["messages"])
            reason = "tool_calls" if message.get("tool_calls") else "stop"
            choices = [{"index": 0, "message": message, "finish_reason": reason}]
            usage = {"prompt_tokens": 1, "completion_tokens": 1}
            body = json.dumps({"model": request["model"], "choices": choices, "usage": usage})
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def worktrial(*arguments: object) -> Any:
    argv = [*WORKTRIAL, *map(str, arguments), "--json"]
    return json.loads(subprocess.run(argv, stdout=subprocess.PIPE, check=False).stdout)


def compare(replay: Replay, run: Path) -> None:
    counts = Counter[str]()
    for row in worktrial("trials", run):
        (sealed,) = run.glob(f"trials/*/*{row['trial']}/try-1/submission/.worktrial/conv*.json")
        events = json.loads(sealed.read_bytes())["events"]
        recording = replay.recordings[events[0]["text"].count(MARK) - 1]
        theirs = [message["content"] for message in recording["traj"] if message["role"] == "tool"]
        ours = [event["result"] for event in events if event["kind"] == "called"]
        counts["conversations"] += 1
        counts["with the recorded reward"] += (is_same := row["score"] == recording["reward"])
        counts["missing, as after an alarm about the user"] += row["score"] is None
        counts["calls"] += len(theirs)
        counts["with the recorded result"] += sum(map(str.__eq__, ours, theirs))
        renamed = (result.replace('"province"', '"state"') for result in theirs)
        counts["with it, but for a field since renamed"] += sum(map(str.__eq__, ours, renamed))
        if not is_same:
            print(f"{row['task']} ({row['trial']}): {row['score']}, not {recording['reward']}")
    print(*(f"{count} {what}" for what, count in counts.items()), sep="\n")


def main(checkout: Path, folder: Path) -> None:
    server = serve(replay := Replay(checkout))
    service = {"base_url": f"http://127.0.0.1:{server.server_port}/v1", "api": "chat"}
    experiment = {
        "tasks": [str(checkout)],
        "tau": {"domain": "airline"},
        "agents": [{"harness": "model", "model": "openai/assistant", **service}],
        "user": {"model": "openai/user", **service},
        "repeats": 4,
        "retries": 0,  # A second try would take another trial's recording.
    }
    (folder / "replay.yaml").write_text(json.dumps(experiment))
    report = worktrial("run", folder / "replay.yaml", "--out", folder / "run")
    for k, chance in report["systems"][0]["pass_all_k"].items():
        print(f"all of {k} pass: {chance:.3f}")
    compare(replay, folder / "run")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(tempfile.mkdtemp(prefix="tau-replay-")))
