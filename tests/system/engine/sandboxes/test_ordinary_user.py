"""CI runs as root, and most users do not."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import NO_DOCKER, ROOT, require
from support.ordinary_user import USER, as_ordinary_user

from worktrial.core.places import scratch_folder


@pytest.mark.real
def test_local_conforms_for_an_ordinary_user(bubblewrap):
    require(os.geteuid() == 0, "as an ordinary user, the conformance suite itself shows it")
    with scratch_folder() as home:
        os.chown(home, USER, USER)
        suite = [
            sys.executable,
            "-m",
            "pytest",
            ROOT / "tests/integration/sandbox/test_sandbox_conformance.py",
        ]
        suite += ["-q", "-p", "no:cacheprovider", "-m", "not real", "-k", "local"]
        user = as_ordinary_user({ROOT, Path(sys.base_prefix).resolve()}, home / "stash")
        env = {"PATH": "/usr/bin:/bin", "HOME": str(home), "TMPDIR": str(home)}
        env |= {"CI": "true", "DOCKER_HOST": NO_DOCKER}
        argv = [*user, *suite]
        ended = subprocess.run(argv, cwd=home, env=env, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert int(re.search(r"(\d+) passed", ended.stdout)[1]) > 15
