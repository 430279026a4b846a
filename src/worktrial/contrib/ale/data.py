"""A variant's data in a folder or at a URL, and ALE's encrypted reference archives."""

import contextlib
import os
import shutil
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from worktrial.plugins import Command, Fault, Limits, LoadOptions, MachineSpec, Tree, digest_of
from worktrial.plugins.host import Entry
from worktrial.plugins.records import Expected, PlanRecord, TaskRecord
from worktrial.plugins.sandboxes import ProcessProvider, open_sandbox
from worktrial.plugins.tasks import REMOTE_REFERENCE, Absent, NoReference, fetch, is_url
from worktrial.plugins.text import last_lines

ARCHIVE = "reference.7z"
PASSWORD_VARIABLE = "ALE_REFERENCE_ARCHIVE_PASSWORD"
HUB = "hf://datasets/agents-last-exam/agents-last-exam-data"


@dataclass(frozen=True)
class Data:
    place: PurePosixPath
    input: Tree
    software: Tree
    reference: Tree
    archive: Path | None  # Only where there is no plain reference.

    @classmethod
    def find(cls, place: PurePosixPath, options: LoadOptions) -> "Data":
        input_, software, reference = (
            Tree.scan(found)
            if (found := _fetch(f"{place}/{name}/", options))
            else Tree(Path(place))
            for name in ("input", "software", "reference")
        )
        archive = None if reference.files() else _fetch(f"{place}/{ARCHIVE}", options)
        return cls(place, input_, software, reference, archive)

    @property
    def hidden_digest(self) -> str:
        if self.archive is None:
            return self.reference.digest
        return digest_of([ARCHIVE, Entry(ARCHIVE, self.archive, False).sha256])

    @property
    def private(self) -> tuple[Path, ...]:
        return (self.archive,) if self.archive else self.reference.places()

    def missing(self, name: str) -> Fault:
        return Fault(
            "task",
            f"the task's {name} data is missing. ALE keeps it apart from its tasks, in its "
            f"images and on Hugging Face. Give --task-data {HUB}, or a folder that holds "
            f"{self.place / name}/.",
            lasting=True,
        )


def _fetch(path: str, options: LoadOptions) -> Path | None:
    """Only the tasks that were chosen are fetched, and none just to be listed."""
    root = options.task_data
    if root is None or (is_url(root) and options.provider is None):
        return None
    roots = [root]
    if root.endswith("/agents-last-exam-data") and path.endswith("/reference/"):
        roots.append(root.removesuffix("data") + "reference")  # It is published apart.
    for top in (f"{each}/{within}" for each in roots for within in ("", "tasks/")):
        with contextlib.suppress(Absent):
            return fetch(top + path, notify=options.notify)
    return None


def require_means_to_open() -> tuple[str, str]:
    """The program and the password."""
    if not (password := os.environ.get(PASSWORD_VARIABLE)):
        mend = f"its {ARCHIVE} is encrypted. Give ALE's password: export {PASSWORD_VARIABLE}=..."
        raise Fault("task", mend, lasting=True)
    if not (program := shutil.which("7zz") or shutil.which("7z")):
        raise Fault("task", f"its {ARCHIVE} needs 7-Zip: sudo apt-get install 7zip", lasting=True)
    return program, password


async def open_archive(archive: Path, destination: Path) -> Tree:
    """On the host, so that the password reaches no sandbox, and no command line."""
    program, password = require_means_to_open()
    argv = [program, "x", "-y", "-bd", "-t7z", f"-o{destination}", "--", str(archive)]
    async with open_sandbox(ProcessProvider(), MachineSpec(Limits())) as host:
        ended = await host.run(Command(argv, stdin=f"{password}\n".encode()))
    if ended.code != 0:
        said = last_lines(ended.stderr, 2).replace(password, "...")
        message = f"cannot open its {ARCHIVE} ({said}). Check ${PASSWORD_VARIABLE}, and regrade."
        raise Fault("task", message, lasting=True)
    if link := next(filter(Path.is_symlink, destination.rglob("*")), None):
        message = f"its {ARCHIVE} holds a link, {link.name}. Put the file in its place."
        raise Fault("task", message, lasting=True)
    is_wrapped = [path.name for path in destination.glob("*")] == ["reference"]
    is_wrapped &= (destination / "reference").is_dir()
    return Tree.scan(destination / "reference" if is_wrapped else destination)


def stored_reference(plan: PlanRecord, record: TaskRecord) -> dict[str, Expected]:
    """Loading such a task would run its code, so the plan's digests of its files vouch for them."""
    known = plan.recipe.task_files.get(record.id, {}) if plan.recipe else {}
    prefix = f"{record.labels.get('variant')}/reference/"
    digests = {name: digest for name, digest in known.items() if name.startswith(prefix)}
    if not (digests and plan.task_data):
        raise NoReference("The run records none. It may be encrypted, or on the task's machine.")
    if is_url(plan.task_data):
        raise NoReference(REMOTE_REFERENCE)
    files = {}
    for name, digest in digests.items():
        places = (Path(plan.task_data, within, record.id, name) for within in ("", "tasks"))
        path = next(filter(Path.is_file, places), None)
        if path is None or Entry(name, path, is_folder=False).sha256 != digest:
            raise NoReference("The task's data has been moved or changed since this run.")
        files[f"output/{name.removeprefix(prefix)}"] = Expected(path)
    return files
