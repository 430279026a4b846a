"""Why bubblewrap does not run on this machine, and how to mend that."""

import os
import shutil
import sys
from pathlib import Path

# An interpreter elsewhere, such as pyenv's, is not visible inside the sandbox.
PYTHONS = ("/usr/bin/python3", "/usr/local/bin/python3")

_APPARMOR = """\
Ubuntu 23.10 and later let a program make user namespaces only if AppArmor allows it.
To allow bubblewrap, and no other program:
    sudo tee /etc/apparmor.d/worktrial-bwrap <<< 'abi <abi/4.0>,
      profile worktrial-bwrap {bwrap} flags=(unconfined) {{ userns, }}'
    sudo apparmor_parser --replace /etc/apparmor.d/worktrial-bwrap"""

_CONTAINER = """\
This is a container, and by default containers forbid the namespaces that bubblewrap needs.
Run worktrial on the host, or start the container with:
    --security-opt seccomp=unconfined --security-opt apparmor=unconfined \\
    --security-opt systempaths=unconfined"""


def diagnose(failure: str, root: Path = Path("/")) -> str:
    """`root` is where /proc and the marks of a container are looked for."""
    if sys.platform != "linux":
        return "bubblewrap needs Linux. Use a Linux machine, a virtual one, or WSL 2."
    bwrap = shutil.which("bwrap")
    if bwrap is None:
        return "bubblewrap is not installed. Install it:\n    sudo apt-get install bubblewrap"
    if not any(map(os.path.exists, PYTHONS)):
        return f"there is no {PYTHONS[0]}. Install it:\n    sudo apt-get install python3"
    if failure.endswith(("exit status -9", "exit status 137")):
        return (
            f"{failure}. Something killed it, as the kernel does when memory is short. Try again."
        )
    if not any(sign in failure for sign in ("bwrap", "the sandbox ended")):
        return failure  # Such as an image's, which comes with its own mend.
    return f"{failure}\n{_likely_cause(root, os.path.realpath(bwrap))}"


def _likely_cause(root: Path, bwrap: str) -> str:
    def setting(name: str) -> str | None:
        try:
            return (root / "proc/sys" / name.replace(".", "/")).read_text().strip()
        except OSError:
            return None

    for name, wanted in (
        ("kernel.unprivileged_userns_clone", 1),
        ("user.max_user_namespaces", 15000),
    ):
        if setting(name) == "0":
            return f"User namespaces are turned off. Turn them on:\n    sudo sysctl {name}={wanted}"
    if (root / ".dockerenv").exists() or (root / "run/.containerenv").exists():
        return _CONTAINER
    if setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
        return _APPARMOR.format(bwrap=bwrap)
    return (
        "bubblewrap needs a kernel that lets ordinary users make user namespaces. To test that:\n"
        "    bwrap --unshare-all --ro-bind / / true"
    )
