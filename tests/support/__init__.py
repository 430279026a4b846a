"""A throwaway project, driven through the real command line."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from support.warm_start import LONGEST_COMMAND, run_warm

from worktrial.core.places import BUNDLED
from worktrial.reports.account import account_of
from worktrial.results.index import index_of

ROOT = Path(__file__).resolve().parents[2]
SUPPORT = ROOT / "tests/support"
FIXTURES = ROOT / "tests/fixtures"
ANSWER = "the-answer-is-4217"
SOLVE = f"echo {ANSWER} > output/answer.txt"
TEXT_CHECK = {"type": "text", "output": "answer.txt"}
SCRIPT_CHECK = {"type": "script", "run": "python3 grader/grade.py"}
GRADER = """\
import json, os
right = open("output/answer.txt").read() == open("reference/answer.txt").read()
json.dump({"score": int(right), "reason": "compared"}, open(os.environ["WORKTRIAL_GRADE"], "w"))
"""
# What installing from npm may need. No key or login of this machine is passed on.
PASSED_ON = ("PATH", "HOME", "NODE_EXTRA_CA_CERTS", "WORKTRIAL_CACHE", "XDG_CACHE_HOME")
# No test may reach a daemon that it did not start.
NO_DOCKER = "unix:///nonexistent/docker.sock"


def require(condition, reason):
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def copy_released(root):
    """What the first release stored: a run with votes, its exports, and an evaluator."""
    shutil.copytree(FIXTURES / "format-1", root, dirs_exist_ok=True)
    copies = {"reviews-1": "run/reviews", "export-1": "export", "evaluator-1": "past"}
    for fixture, place in copies.items():
        shutil.copytree(FIXTURES / fixture, root / place)


def command(script, name="agent", **more):
    return {"harness": "command", "name": name, "command": script, **more}


def unique_sleep():
    """A long sleep that can be told from every other process on the machine."""
    return f"sleep 1000.{secrets.randbelow(10**12)}"


def processes():
    """Each living process, with its parent and its command line."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            state, parent = (folder / "stat").read_text().rpartition(")")[2].split()[:2]
            line = (folder / "cmdline").read_bytes().replace(b"\0", b" ").decode(errors="replace")
        except OSError:
            continue
        if state != "Z":
            found[int(folder.name)] = (int(parent), line.strip())
    return found


def is_running(command_line):
    return any(line == command_line for _, line in processes().values())


def descendants(pid):
    table, found = processes(), [pid]
    for parent in found:
        found.extend(child for child, (its, _) in table.items() if its == parent)
    return set(found[1:])


class Project:
    def __init__(self, root):
        self.root = root
        self.out = root / "runs/experiment"
        self.env = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
        self.env["DOCKER_HOST"] = NO_DOCKER
        self.prefix = []  # A command that starts the runner somewhere else.
        self.defaults = {}  # For every experiment.
        self._site = None

    def install(self, site):
        """Commands find the plugins in this folder, as if pip had put them there."""
        self._site = self.env["PYTHONPATH"] = str(site)

    def task(self, name="sum", files=None, checks=(TEXT_CHECK,), **settings):
        standard = {
            "task.yaml": yaml.safe_dump({"checks": list(checks), **settings}),
            "instruction.md": f"Write the answer to {name} in output/answer.txt.\n",
            "input/numbers.txt": "4000\n217\n",
            "reference/answer.txt": ANSWER + "\n",
            "solution/solve.sh": SOLVE + "\n",
        }
        wanted = {
            path: text for path, text in (standard | (files or {})).items() if text is not None
        }
        return write(self.root / "tasks" / name, wanted)

    def script_task(self, grader=GRADER, name="sum", files=None, **check):
        return self.task(name, {"grader/grade.py": grader, **(files or {})}, [SCRIPT_CHECK | check])

    def experiment(self, *agents, **settings):
        content = {"tasks": ["tasks"], "agents": list(agents), **self.defaults, **settings}
        (self.root / "experiment.yaml").write_text(yaml.safe_dump(content))

    def looping_agent(self, server, **more):
        """The demo's agent, which runs the commands that this server's model asks for."""
        files, price = str(BUNDLED / "demo/agent"), {"input": 3, "output": 15}
        settings = {"files": files, "price": price, **server.settings(), **more}
        return command("python3 $WORKTRIAL_AGENT/main.py", **settings)

    def start(self, *arguments, launcher=("-m", "worktrial")):
        return subprocess.Popen(
            [*self.prefix, sys.executable, *launcher, *map(str, arguments)],
            cwd=self.root,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def cli(self, *arguments, status=0, launcher=None):
        if launcher or self.prefix or self.env.get("PYTHONPATH") != self._site:
            process = self.start(*arguments, launcher=launcher or ("-m", "worktrial"))
            try:
                stdout, stderr = process.communicate(timeout=LONGEST_COMMAND)
            finally:
                process.kill()
            ended = process.returncode
        else:
            ended, stdout, stderr = run_warm(arguments, self.root, self.env)
        assert ended == status, stdout + stderr
        assert "Traceback (most recent call last)" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def json(self, *arguments, status=0):
        return json.loads(self.cli(*arguments, "--json", status=status).stdout)

    def run(self, *agents, status=0, flags=(), **settings):
        """Run, with these agents if any are given, and return the trials."""
        if agents:
            self.experiment(*agents, **settings)
        self.cli("run", "experiment.yaml", *flags, status=status)
        return self.trials()

    # These two call what `trials` and `show` call, to save starting Python once more.
    def trials(self):
        return [result.model_dump() for result in index_of(self.out).trials.results()]

    def show(self, row):
        return account_of(self.out, row["trial"]).model_dump(mode="json")

    def reasons(self, row):
        return " ".join(check["reason"] for check in self.show(row)["grade"]["checks"])

    def stored(self, pattern, row=None):
        return sorted(self.out.glob(f"trials/*/*{row['trial'] if row else ''}/{pattern}"))

    def stdout_of(self, row):
        return self.stored("try-*/stdout.log", row)[-1].read_text()


def by(field, rows):
    return {row[field]: row for row in rows}


def scores(rows):
    return {row["system"]: row["score"] for row in rows}
