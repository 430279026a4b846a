"""An agent's gigabytes never reach the runner's memory."""

import pytest
from support import SOLVE, command

from worktrial.core.units import MB

# The runner's own peak, without that of the sandboxes below it.
MEASURED = """
import atexit, re, sys
from worktrial.cli.app import main
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: print(peak(), file=sys.stderr))
main()
"""


def peak_memory(project, *agents, **settings):
    project.experiment(*agents, **settings)
    ended = project.cli("run", "experiment.yaml", launcher=("-c", MEASURED))
    return int(ended.stderr.split()[-1]) * 1024


@pytest.mark.real
def test_the_runners_memory_does_not_follow_an_agent(project):
    project.task()
    calm = peak_memory(project, command(SOLVE, "calm"))
    forks = "import os\nwhile True:\n  try: os.fork()\n  except OSError: pass"
    wild = {
        "lines": ("yes | head -c 1G", "finished", 1),
        "one line": ("head -c 1G /dev/zero >&2", "finished", 1),
        "shell bomb": (":(){ :|:& };:; sleep 99", "process_limit", 1),
        "busy bomb": (f"python3 -c '{forks}'", "process_limit", 1),
        "full disk": ("cat /dev/zero > /tmp/fill", "crashed", 1),
        "large output": ("head -c 900M /dev/urandom > output/large", "finished", 1),
        "sparse": ("truncate -s 100G output/sparse; mkfifo output/pipe", "finished", 0),
        "bystander": ("sleep 3", "finished", 1),
    }
    agents = [command(f"{SOLVE}; {script}", name) for name, (script, _, _) in wild.items()]
    # A thousand busy processes would starve the tests that run beside this one.
    limits = {"disk": "1GB", "processes": 100}
    assert peak_memory(project, *agents, limits=limits) < calm + 40 * MB
    ends = {row["system"]: (row["stop"], row["score"]) for row in project.trials()}
    assert ends == {name: (stop, score) for name, (_, stop, score) in wild.items()}
    assert max(log.stat().st_size for log in project.stored("try-1/std*.log")) < 9 * MB
    project.stored("try-1/submission/large")[0].unlink()
