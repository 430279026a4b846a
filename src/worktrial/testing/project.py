"""What the suites share: files in a temporary folder, and tasks loaded from there."""

from collections.abc import Mapping
from pathlib import Path

from worktrial.authoring.tester import TaskTester
from worktrial.core.sandbox import RunContext
from worktrial.core.task import Task
from worktrial.runner.placement import Backends
from worktrial.tasks.discover import find_tasks, load_all
from worktrial.tasks.format import LoadOptions

Files = Mapping[str, str | bytes]  # Each one's content, by its path.


def write(folder: Path, files: Files) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def backends_for(sandbox: str | None) -> Backends:
    return Backends.named({"sandbox": sandbox} if sandbox else {}, RunContext())


async def load_task(folder: Path, sandbox: str | None) -> Task:
    options = LoadOptions(provider=backends_for(sandbox).workbench.provider)
    return (await load_all(find_tasks([folder]), options))[0]


async def make_tester(folder: Path, sandbox: str | None, scratch: Path) -> TaskTester:
    placement = backends_for(sandbox).place(await load_task(folder, sandbox))
    return TaskTester(placement, write(scratch, {}))
