"""Other tools, from PyPI, each in an environment of its own."""

import fcntl
import subprocess

from support.conda_forge import from_conda_forge

HARBOR = "harbor==0.26.0"


def python_with(name, requirement):
    """They need Python 3.12."""
    prefix = from_conda_forge(name, "python=3.12", "pip")
    with (prefix / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done := prefix / requirement).exists():
            install = ["-m", "pip", "install", "--quiet", "--no-compile", requirement]
            ended = subprocess.run(
                [prefix / "bin/python", *install], capture_output=True, check=False
            )
            assert ended.returncode == 0, ended.stderr[-2000:]
            done.touch()
    return prefix / "bin/python"


LONGEST_STEP = 1800


def output_of(*argv, **options):
    ended = subprocess.run(
        argv, capture_output=True, text=True, timeout=LONGEST_STEP, check=False, **options
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def run_peer(python, *arguments, cwd):
    ended = subprocess.run(
        ["unshare", "--net", python, *map(str, arguments)],
        cwd=cwd,
        env={"HOME": str(cwd), "HARBOR_TELEMETRY": "0", "COLUMNS": "200"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout
