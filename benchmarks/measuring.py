"""Times one command of ours or of a peer's, from its start to its exit."""

import fcntl
import os
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

WORKTRIAL = (sys.executable, "-m", "worktrial")
OWN_NETWORK = ("unshare", "--net", "sh", "-c", 'ip link set lo up; exec "$@"', "sh")


@dataclass(frozen=True)
class Measured:
    seconds: float
    processor_seconds: float
    megabytes: float  # The peak of its largest process.
    printed: str


def measure(argv: Sequence[str | Path], folder: Path, env: Mapping[str, str]) -> Measured:
    """It has an empty home, and no variables but these."""
    env = {"HOME": tempfile.mkdtemp(dir=folder), "PATH": f"{os.defpath}:/usr/sbin", **env}
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        process = subprocess.Popen(argv, cwd=folder, env=env, stdout=out, stderr=err)
        _, status, used = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, status
        out.seek(0)
        err.seek(0)
        if status:
            sys.exit(f"{list(map(str, argv))} failed:\n{out.read()[-2000:]}{err.read()[-2000:]}")
        return Measured(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, out.read())


def go_offline() -> None:
    """Start this script again in a network namespace that has only loopback."""
    if not os.environ.get("WORKTRIAL_OFFLINE"):
        argv = ["unshare", "--map-root-user", "--net", sys.executable, *sys.argv]
        os.execvpe(argv[0], argv, os.environ | {"WORKTRIAL_OFFLINE": "1"})
    set_flags, up = 0x8914, 0x1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def write(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def trivial_task(folder: Path, more: str = "") -> None:
    """A script writes 42 into a file, and a check compares that with the reference."""
    files = {
        "task.yaml": f"checks: [{{type: text, output: answer.txt}}]\n{more}",
        "instruction.md": "Write 42 in the answer file.\n",
        "solution/solve.sh": "echo 42 > output/answer.txt\n",
        "reference/answer.txt": "42\n",
    }
    write(folder, files)


def judge(
    what: str, value: float, *, most: float | None = None, least: float | None = None
) -> bool:
    met = (most is None or value <= most) and (least is None or value >= least)
    target = f"at least {least:g}" if most is None else f"at most {most:g}"
    print(f"{what}: {value:.3g} ({target}: {'met' if met else 'MISSED'})", flush=True)
    return met
