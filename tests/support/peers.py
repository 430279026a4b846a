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
