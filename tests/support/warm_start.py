"""Runs the command line in a new process, forked from one that has done the slow imports."""

import gc
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

# Only to end a hang. An emulated machine on a slow, busy host needs minutes.
LONGEST_COMMAND = 900
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        "genai_prices",
        "openpyxl",
        "pydantic_ai.models.anthropic",
        "pydantic_ai.models.openai",
        "scipy.optimize",
        "scipy.special",
        "worktrial.contrib.builtin_agent.harness",
        "worktrial.authoring.soundness",
        "worktrial.bridges.desktop_tools",
        "worktrial.bridges.host",
        "worktrial.cli.app",
        "worktrial.cli.running",
        "worktrial.gateway.server",
        "worktrial.contrib.ale.format",
        "worktrial.contrib.harbor.format",
        "worktrial.tasks.native",
    ]
)


def run_warm(arguments, cwd, env):
    """Returns the exit status, standard output and standard error."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        process = CONTEXT.Process(target=_main, args=(arguments, cwd, env, outputs))
        process.start()
        try:
            process.join(LONGEST_COMMAND)
            assert not process.is_alive(), f"it did not end: {outputs[1].read_text()}"
        finally:
            process.kill()
        return process.exitcode, *(path.read_text() for path in outputs)


def _main(arguments, cwd, env, outputs):
    from worktrial.cli.app import main

    gc.freeze()  # Or the first collection would copy every page of what was imported.
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    for number, path in enumerate(outputs, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
    sys.argv = ["worktrial", *map(str, arguments)]
    main()
