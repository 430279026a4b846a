"""Runs as root in a container's process 1, just before the guest does. It says one line of JSON."""

from __future__ import annotations

import contextlib
import grp
import json
import os
import pwd
import sys


def identify(user: str) -> tuple[int, int, list[int], pwd.struct_passwd | None]:
    """`user` is as in a Dockerfile: a name or a number, perhaps with a group after a colon."""
    name, _, group = (user or "0").partition(":")
    entry = None
    if name.isdigit():
        with contextlib.suppress(KeyError):
            entry = pwd.getpwuid(int(name))
    else:
        entry = pwd.getpwnam(name)
    uid = entry.pw_uid if entry else int(name)
    if group:
        return uid, int(group) if group.isdigit() else grp.getgrnam(group).gr_gid, [], entry
    if entry:
        return uid, entry.pw_gid, os.getgrouplist(entry.pw_name, entry.pw_gid), entry
    return uid, 0, [], None


def prepare(wanted: dict[str, str]) -> dict[str, str]:
    uid, gid, groups, entry = identify(wanted["user"])
    home = wanted["home"] or (entry.pw_dir if entry else "")
    if not wanted["home"] and not (os.path.isdir(home) and os.stat(home).st_uid == uid):
        home = "/home/user"  # Agents keep their settings there, so it must be their own.
    os.umask(0o022)
    for folder in (wanted["workspace"], home, wanted["temporary"]):
        if (folder == wanted["workspace"] and wanted["owns_workspace"]) or not os.path.isdir(
            folder
        ):
            os.makedirs(folder, exist_ok=True)
            os.chown(folder, uid, gid)
    if not os.path.exists("/sys/class/net/eth0"):  # Docker writes this file only with a network.
        with contextlib.suppress(OSError), open("/etc/hosts", "w") as file:
            file.write(f"127.0.0.1 localhost {os.uname().nodename}\n::1 localhost\n")
    os.setgroups(groups)
    # Only a process whose one group id equals all three of ours may lower our resource limits.
    # Now none does, not even root's. A program that we start loses the third.
    os.setresgid(gid, gid, 65533 if gid == 65534 else 65534)
    os.setresuid(uid, uid, uid)
    shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    return {"HOME": home, "USER": entry.pw_name if entry else str(uid), "SHELL": shell}


def greet() -> None:
    wanted, mounts = json.loads(sys.argv[1]), sys.argv[2:]
    if not all(map(os.path.isdir, mounts)):
        sys.exit("a cached volume was removed during the run")
    try:
        reply: dict[str, object] = {"env": prepare(wanted)}
    except KeyError:
        reply = {"error": f"it has no user {wanted['user']}"}
    except OSError as error:
        reply = {"error": str(error)}
    os.write(1, json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    greet()
