"""Git on the host. Trees are made in a scratch repository that borrows another's objects.

So nothing is added to the user's repository, and neither its settings nor theirs can change a
file on its way into a sandbox.
"""

import contextlib
import os
import re
import subprocess
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from worktrial.plugins import InputError
from worktrial.plugins.host import scratch_folder
from worktrial.plugins.text import last_lines

LINK, FILE, PROGRAM = "120000", "100644", "100755"
FULL_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_ENV = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_OPTIONAL_LOCKS": "0",
    "LC_ALL": "C",
    **{
        f"GIT_{role}_{key}": value
        for role in ("AUTHOR", "COMMITTER")
        for key, value in (("NAME", "worktrial"), ("EMAIL", ""), ("DATE", "2000-01-01T00:00:00Z"))
    },
}
_AS_STORED = "* -export-ignore -export-subst -text -eol -ident -filter -working-tree-encoding !diff"
# What running a project leaves in it, whether or not its .gitignore says so.
LITTER = """\
__pycache__/
*.pyc
*.egg-info/
.*_cache/
.hypothesis/
.coverage
.tox/
.venv/
node_modules/
.DS_Store
"""


class GitFailed(Exception):
    """The message is the end of what it printed."""


class Blob(NamedTuple):
    mode: str
    id: str


def git(folder: Path, *arguments: str | Path, stdin: bytes = b"", allow: int = 0) -> bytes:
    """`allow` is one more exit status that is no failure."""
    env = {"PATH": os.environ.get("PATH", os.defpath), **_ENV}
    argv = ["git", "-c", "safe.directory=*", "-c", "core.quotePath=false", "-C", folder, *arguments]
    try:
        ended = subprocess.run(argv, input=stdin, capture_output=True, env=env, check=False)
    except FileNotFoundError:
        raise InputError("git is needed. Install it: sudo apt-get install git") from None
    if ended.returncode not in (0, allow):
        raise GitFailed(re.sub(r"(fatal|error): ", "", last_lines(ended.stderr, 2)))
    return ended.stdout


def word(output: bytes) -> str:
    return os.fsdecode(output).strip()


def split(output: bytes) -> list[str]:
    return list(map(os.fsdecode, output.split(b"\0")[:-1]))


def joined(items: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(item) + b"\0" for item in items)


def objects_of(repository: Path) -> Path:
    """It may also be a folder that holds only objects/, as `task mine` writes."""
    if (repository / "objects/pack").is_dir():
        return repository.resolve() / "objects"
    return (repository / word(git(repository, "rev-parse", "--git-path", "objects"))).resolve()


def ignored_by_user(folder: Path, paths: Iterable[str]) -> list[str]:
    """In a clone, all its rules count and the user's own too. They often keep a key out of git."""
    ask = ["git", "-c", "core.fsmonitor=", "-C", str(folder), "check-ignore", "-z", "--stdin"]
    asked = joined(f"./{path}" for path in ("", *paths))
    found = split(subprocess.run(ask, input=asked, capture_output=True, check=False).stdout)
    return [] if "./" in found else [path.removeprefix("./") for path in found]


@contextlib.contextmanager
def borrowing(objects: Path, like: str = "") -> Iterator["Trees"]:
    """`like` is one of their ids, whose length shows which hash they use."""
    with scratch_folder() as scratch:
        kind = "sha256" if len(like) == 64 else "sha1"
        git(scratch, "init", "-q", "--template=", f"--object-format={kind}", "-b", "main", "work")
        (own := scratch / "work/.git/info").mkdir()
        (own / "attributes").write_text(_AS_STORED)
        (own / "exclude").write_text(LITTER)
        (own / "../objects/info/alternates").write_bytes(os.fsencode(objects))
        yield Trees(scratch)


class Trees:
    """Each tree is named by its id."""

    def __init__(self, scratch: Path) -> None:
        self.scratch, self._work = scratch, scratch / "work"

    def git(self, *arguments: str | Path, stdin: bytes = b"", allow: int = 0) -> bytes:
        return git(self._work, *arguments, stdin=stdin, allow=allow)

    def of_commit(self, commit: str) -> str:
        return word(self.git("rev-parse", "--verify", f"{commit}^{{tree}}"))

    def of_folder(self, folder: Path) -> str:
        """Without what its .gitignore files name."""
        self.git("--work-tree", folder, "add", "--all", "--", folder)
        return word(self.git("write-tree"))

    def files(self, tree: str) -> dict[str, Blob]:
        rows = (row.partition("\t") for row in split(self.git("ls-tree", "-rz", tree)))
        return {path: Blob(*facts.split()[::2]) for facts, _, path in rows}

    def size(self, tree: str) -> int:
        sizes = (row.split()[3] for row in split(self.git("ls-tree", "-rzl", tree)))
        return sum(int(size) for size in sizes if size.isdigit())

    def read(self, blob: Blob | None) -> bytes:
        is_file = blob is not None and blob.mode in (FILE, PROGRAM)
        return self.git("cat-file", "blob", blob.id) if blob and is_file else b""

    def added(self, sources: Iterable[Path]) -> list[str]:
        """The ids that these files' contents now have."""
        paths = b"".join(os.fsencode(source) + b"\n" for source in sources)
        ids = self.git("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=paths)
        return word(ids).split()

    def changed(self, tree: str, changes: Mapping[str, Blob | None]) -> str:
        """None deletes a file. A new file takes the place of whatever is in its way."""
        gone = Blob("0", "0" * len(tree))
        ordered = sorted(changes.items(), key=lambda change: change[1] is not None)
        rows = ("{} {}\t".format(*blob or gone) + path for path, blob in ordered)
        self.git("read-tree", tree)
        self.git("update-index", "-z", "--index-info", stdin=joined(rows))
        return word(self.git("write-tree"))

    def patched(self, tree: str, diff: bytes) -> str:
        if not diff.strip():
            return tree
        self.git("read-tree", tree)
        self.git("apply", "--cached", "--whitespace=nowarn", stdin=diff)
        return word(self.git("write-tree"))

    def changes(self, old: str, new: str) -> dict[str, Blob | None]:
        rows = split(self.git("diff-tree", "-r", "-z", old, new))
        return {
            path: None if facts.endswith("D") else Blob(*facts.split()[1:4:2])
            for facts, path in zip(rows[::2], rows[1::2], strict=True)
        }

    def diff(self, old: str, new: str) -> bytes:
        return self.git("diff-tree", "-r", "-p", "-M", "--binary", old, new)

    def ignored(self, tree: str, paths: Iterable[str]) -> set[str]:
        """By the tree's own .gitignore files."""
        rules = (path for path in self.files(tree) if path.rpartition("/")[2] == ".gitignore")
        self.git("read-tree", tree)
        self.git("checkout-index", "-fz", "--stdin", stdin=joined(rules))
        asked = joined(f"./{path}" for path in paths)  # A leading colon would be magic.
        found = self.git("check-ignore", "--no-index", "-z", "--stdin", stdin=asked, allow=1)
        return {path.removeprefix("./") for path in split(found)}

    def archive(self, tree: str) -> Path:
        """A tar file of the tree, and of a .git whose only commit is that tree."""
        own, archive = self._work / ".git", self.scratch / "project.tar"
        self.git("archive", "--format=tar", "-o", archive, tree)
        commit = word(self.git("commit-tree", "-m", "The project as the task starts", tree))
        pack = "pack-objects", "-q", "--revs", "--window=0", own / "objects/pack/pack"
        self.git(*pack, stdin=f"{commit}\n".encode())
        self.git("update-ref", "--no-create-reflog", "refs/heads/main", commit)
        self.git("read-tree", tree)
        self.git("config", "user.name", "agent")
        self.git("config", "user.email", "agent@sandbox.invalid")
        with tarfile.open(archive, "a") as members:
            for name in ("HEAD", "config", "index", "info/exclude", "refs", "objects/pack"):
                members.add(own / name, f".git/{name}")
        return archive

    def keep(self, name: str, objects: Path) -> None:
        """Adds to these objects what they lack of a tree, or of a commit without its history."""
        listed = self.git("rev-list", "--objects", "--no-object-names", f"{name}^{{tree}}")
        (objects / "pack").mkdir(parents=True, exist_ok=True)
        with borrowing(objects.resolve(), name) as there:
            known = there.git("cat-file", "--batch-check", stdin=listed + f"{name}\n".encode())
        if lacking := re.findall(rb"(\w+) missing\n", known):
            # Git would first write it in the scratch repository, which may be on another disk.
            pack = self.git("pack-objects", "-q", "--stdout", stdin=b"\n".join([*lacking, b""]))
            with scratch_folder(objects) as draft:
                stem = draft / f"pack-{pack[-len(name) // 2 :].hex()}"
                stem.with_suffix(".pack").write_bytes(pack)
                self.git("index-pack", "--no-rev-index", stem.with_suffix(".pack"))
                for made in (stem.with_suffix(".pack"), stem.with_suffix(".idx")):
                    made.rename(objects / "pack" / made.name)
