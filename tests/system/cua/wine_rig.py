"""A Windows machine of a kind: the real cua-computer-server on Windows Python, under Wine."""

import contextlib
import platform
import shutil

from support import require
from support.conda_forge import from_conda_forge
from support.rigs import Rig
from system.cua import rig as cua

from worktrial.core.places import remove_tree

HEAVY = True
# Without Mono and Gecko, which Wine would offer to download.
_ENV = {"WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe="}
_AS_WINDOWS_10 = 'wine winecfg -v win10 && exec wine "$@"'  # A new prefix says Windows 7.


@contextlib.contextmanager
def start(folder):
    require(shutil.which("wine") and platform.machine() == "x86_64", "needs Wine, on x86-64")
    python = from_conda_forge("windows-python", "python=3.12", platform="win-64")
    site = cua.packages("windows", "--platform", "win_amd64")
    prefix = folder / "wine"
    env = {"HOME": folder, "TMPDIR": folder, "WINEPREFIX": prefix, "WINEPATH": _as_seen(python)}
    command = ["sh", "-c", _AS_WINDOWS_10, "sh", python / "python.exe"]
    home = prefix / "drive_c/users/root"
    try:
        with cua.machine(folder, command, _as_seen(site), _ENV | env) as address:
            settings = {"sandbox": {"provider": "cua", "hosts": [address], "os": "windows"}}
            yield Rig(settings, leftovers=lambda: cua.leftovers(home, home / "Temp"))
    finally:
        remove_tree(prefix)  # It is 700 MB.


def _as_seen(path):
    return "Z:" + str(path).replace("/", "\\")
