"""Runs the command line in a new process, forked from one that has done the slow start-up."""

import contextlib
import functools
import multiprocessing
import multiprocessing.forkserver
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

# Only to end a hang. An emulated machine on a slow, busy host needs minutes.
LONGEST_COMMAND = 900
# A folder's conftest.py may add the slow imports that only its tests need.
PRELOADED = []


@functools.cache
def _context():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([*PRELOADED, "support.warm_up"])
    # Some versions of Python do not pass their path on to the server.
    # It starts in the root, since a project's own support.py would hide this package.
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)), contextlib.chdir("/"):
        multiprocessing.forkserver.ensure_running()
    return context


def run_warm(arguments, cwd, env):
    """Returns the exit status, standard output and standard error."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        process = _context().Process(target=_main, args=(arguments, cwd, env, outputs))
        process.start()
        try:
            process.join(LONGEST_COMMAND)
            assert not process.is_alive(), f"it did not end: {outputs[1].read_text()}"
        finally:
            process.kill()
        return process.exitcode, *(path.read_text() for path in outputs)


def _main(arguments, cwd, env, outputs):
    # If the server could not import this, it said nothing, and here it fails aloud.
    from support.warm_up import add_to_path, main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    if site := env.get("PYTHONPATH"):
        add_to_path(site)
    for number, path in enumerate(outputs, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
    sys.argv = ["worktrial", *map(str, arguments)]
    main()
