"""Usage: keeper.py ARGUMENTS...

Starts worktrial and prints its process id. Adopts whatever it leaves running, and ends, with
worktrial's status, only when all of that has ended too.
"""

import contextlib
import ctypes
import os
import sys

PR_SET_CHILD_SUBREAPER = 36

if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
    sys.exit("cannot adopt orphans")
argv = [sys.executable, "-m", "worktrial", *sys.argv[1:]]
runner = os.posix_spawn(
    sys.executable, argv, os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)]
)
print(runner, flush=True)
status = 0
with contextlib.suppress(ChildProcessError):
    while True:
        pid, ended = os.wait()
        if pid == runner:
            status = os.waitstatus_to_exitcode(ended)
sys.exit(status if status >= 0 else 128 - status)
