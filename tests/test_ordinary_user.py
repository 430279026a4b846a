"""CI runs as root, and most users do not."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support import NO_DOCKER, require

from worktrial.core.places import scratch_folder
from worktrial.sandbox.host_view import closed_to_strangers

ROOT = Path(__file__).resolve().parent.parent
USER = 4217


def opening(folders, stash):
    """A script that lets any user reach these folders, in its own mount namespace alone."""
    behind = {folder: closed for folder in folders if (closed := closed_to_strangers(folder))}
    places = [(str(folder), f"{stash}/{number}") for number, folder in enumerate(behind)]
    steps = [["mount", "--mkdir", "--rbind", folder, aside] for folder, aside in places]
    steps += [["mount", "-t", "tmpfs", "tmpfs", str(closed)] for closed in set(behind.values())]
    steps += [["mount", "--mkdir", "--rbind", aside, folder] for folder, aside in places]
    return "".join(shlex.join(step) + "\n" for step in steps)


@pytest.mark.real
def test_local_conforms_for_an_ordinary_user(bubblewrap):
    require(os.geteuid() == 0, "as an ordinary user, the conformance suite itself shows it")
    with scratch_folder() as home:
        os.chown(home, USER, USER)
        suite = [sys.executable, "-m", "pytest", ROOT / "tests/test_sandbox_conformance.py"]
        suite += ["-q", "-p", "no:cacheprovider", "-m", "not real", "-k", "local"]
        script = "umask 022\n" + opening({ROOT, Path(sys.base_prefix).resolve()}, home / "stash")
        script += f'exec setpriv --reuid {USER} --regid {USER} --clear-groups "$@"'
        env = {"PATH": "/usr/bin:/bin", "HOME": str(home), "TMPDIR": str(home)}
        env |= {"CI": "true", "DOCKER_HOST": NO_DOCKER}
        argv = ["unshare", "--mount", "sh", "-ec", script, "sh", *suite]
        ended = subprocess.run(argv, cwd=home, env=env, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert int(re.search(r"(\d+) passed", ended.stdout)[1]) > 15
