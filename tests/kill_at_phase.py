"""Usage: kill_at_phase.py PHASE ARGUMENTS...

Runs worktrial, and kills it with SIGKILL a moment into that phase of its second trial.
It first prints the processes that it had started.
"""

import asyncio
import os
import signal
import sys

from support import descendants

from worktrial.cli.app import main
from worktrial.store.trial import TryFolder

fatal_phase = sys.argv.pop(1)
begin = TryFolder.begin
times_begun = 0


def die():
    print(*descendants(os.getpid()), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


def begin_and_die(folder, phase):
    global times_begun  # noqa: PLW0603
    begin(folder, phase)
    times_begun += phase == fatal_phase
    if phase == fatal_phase and times_begun == 2:
        delay = {"provision": 0.01, "stage": 0, "act": 0.3, "seal": 0, "grade": 0.3}[phase]
        asyncio.get_running_loop().call_later(delay, die)


TryFolder.begin = begin_and_die
main()
