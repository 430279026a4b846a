"""Puts Wine's cmd.exe and Windows Python behind a real sshd, in place of Windows' own."""

import contextlib
import platform
import shutil

from support import require, write
from support.conda_forge import from_conda_forge
from system.ssh.rig import pool

from worktrial.core.places import remove_tree

# Windows' sshd puts the command between quotes, and escapes nothing.
_AS_SSHD = """\
import os, subprocess, sys
del os.environ["TMPDIR"]  # The Linux one.
line = '"%s" /c "%s"' % (os.environ["COMSPEC"], os.environ["SSH_ORIGINAL_COMMAND"])
sys.exit(subprocess.call(line, stdin=0, stdout=1, stderr=2))
"""
_LOGIN = """\
export WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml,winemenubuilder.exe= LANG=C.UTF-8
export WINEPREFIX={folder}/wine WINEPATH=Z:{python}
if [ ! -e "$WINEPREFIX" ]; then
    mkdir "$WINEPREFIX"
    {{ wineserver -p; wine winecfg -v win10; }} </dev/null >/dev/null 2>&1
fi
exec wine {python}/python.exe {folder}/as_sshd.py
"""


@contextlib.contextmanager
def windows_machine(folder):
    """Yields the sandbox's settings, and a function that lists the trials' folders."""
    require(shutil.which("wine") and platform.machine() == "x86_64", "needs Wine, on x86-64")
    python = from_conda_forge("windows-python", "python=3.12", platform="win-64")
    write(folder, {"as_sshd.py": _AS_SSHD, "login": _LOGIN.format(folder=folder, python=python)})
    try:
        with pool(folder, 1, config=f"ForceCommand sh {folder}/login") as (settings, _):
            trials = "wine/drive_c/users/*/**/worktrial-trial-*"
            yield settings | {"os": "windows"}, lambda: sorted(folder.glob(trials))
    finally:
        remove_tree(folder / "wine")  # It is 700 MB.
