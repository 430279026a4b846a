"""A diff with every kind of change, as the real git writes it."""

import subprocess

from support import write
from support.viewer import ATTACK

CODE = "".join(f"def step_{n}(rows):\n    return sorted(rows)[:{n}]\n" for n in range(20))
ODD_NAME = 'notes/naïve "b" one.txt'
BEFORE = {
    "src/steps.py": CODE,
    "old name.py": CODE.replace("step", "stage"),
    "gone.txt": "a\n-- b\n",
    "run.sh": "echo\n",
    "logo.png": b"\x89PNG\0\1",
    "dos.txt": "one\r\ntwo\r\n",
    "ends.txt": "one\r\n",
    "latin.txt": b"caf\xe9\n",
    ODD_NAME: "x\n",
}
AFTER = {
    "src/steps.py": CODE.replace("[:1]\n", f"[:1] or {'[rows] + ' * 20}[]\n").replace("18]", "8]"),
    "logo.png": b"\x89PNG\0\2",
    "dos.txt": "one\r\n2\r\n",
    "ends.txt": "one\n",
    "latin.txt": b"caf\xe9s\n",
    ODD_NAME: "y",
    "new file.md": f"++ b/fake\ndiff --git a/x b/x\n{ATTACK}\x1b[2J\n",
    "empty": "",
}


def git(folder, *arguments):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    bare = {"PATH": "/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(
        ["git", *who, *arguments], cwd=folder, env=bare, capture_output=True, check=True
    )
    return done.stdout


def every_change(folder):
    git(write(folder, BEFORE), "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Start")
    write(folder, AFTER)
    (folder / "old name.py").rename(folder / "src/stages.py")
    (folder / "gone.txt").unlink()
    (folder / "run.sh").chmod(0o755)
    git(folder, "add", "--all")
    return git(folder, "diff", "--cached", "--binary")
