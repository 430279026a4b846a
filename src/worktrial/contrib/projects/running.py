"""Runs a project's own tests on an agent's changes, in a fresh sandbox."""

import asyncio
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from worktrial.contrib.projects.git import FILE, PROGRAM, Blob, GitFailed, Trees
from worktrial.contrib.projects.junit import Outcome, outcomes_in
from worktrial.contrib.projects.leaks import source_root, top_of
from worktrial.contrib.projects.protected import Protected
from worktrial.contrib.projects.staging import call, project_in
from worktrial.contrib.projects.workspace import Project
from worktrial.plugins import (
    BadOutput,
    Command,
    Exit,
    Fault,
    FileError,
    Limits,
    MachineSpec,
    Sandbox,
    Tree,
)
from worktrial.plugins.sandboxes import OpenSandbox
from worktrial.plugins.text import MB, duration_in_words, last_lines

_MAX_REPORT = 64 * MB
# One test's trouble must not keep the others from running. Only this family names tests' files.
_PYTEST = "--continue-on-collection-errors --maxfail=0 -o junit_family=xunit1 --junitxml="


class Ran(NamedTuple):
    outcomes: Mapping[str, Outcome]
    ending: str  # How the command ended, in words.
    seconds: float = 0.0
    undone: tuple[str, ...] = ()  # The changed files that were put back.

    @property
    def passed(self) -> set[str]:
        return {name for name, outcome in self.outcomes.items() if outcome.trouble is None}


@dataclass(frozen=True)
class TestRun:
    __test__ = False

    project: Project
    command: str
    hidden: bytes | Tree  # A diff, or files to lay over the project.
    protected: Protected
    timeout: float

    async def on(self, diff: bytes, open_sandbox: OpenSandbox, limits: Limits, log: Path) -> Ran:
        project = self.project
        with project.trees() as trees:
            tree, undone, new = await asyncio.to_thread(self._tree, trees, diff)
            spec = MachineSpec(limits.for_grading(), project.size + 4 * len(diff))
            async with open_sandbox(spec) as sandbox:
                try:
                    await project.lay_out(sandbox, trees, tree)
                    shadows = await call(sandbox, "drop_shadows", new=new) if new else []
                    await project.build(sandbox, log, self.timeout)
                    ran = await self._run(sandbox, log)
                except FileError as error:
                    return Ran({}, f"could not be run or read ({error})")
        return ran._replace(undone=(*undone, *shadows))

    def _tree(self, trees: Trees, diff: bytes) -> tuple[str, list[str], list[str]]:
        """What is tested, the changes that are left out of it, and its new top-level names."""
        base = self.project.tree
        try:
            tests = trees.changes(base, self._with_hidden(trees, base))
        except GitFailed as failure:
            raise Fault("grader", f"its tests do not apply: {failure}", lasting=True) from None
        try:
            changes = trees.changes(base, trees.patched(base, diff))
        except GitFailed as failure:
            raise BadOutput(f"the changes do not apply: {failure}") from None
        protected, files = replace(self.protected, hidden=tests), trees.files(base)
        own = {path: blob for path, blob in changes.items() if path not in protected}
        # These come last, or a file could take the place of their folder.
        kept = {path: files.get(path) for path in changes.keys() - own.keys()} | tests
        tree = trees.changed(trees.changed(base, own), kept)
        root = source_root(files)
        new = {top_of(path, root) for path in own} - {top_of(p, root) for p in (*files, *tests)}
        return tree, sorted(changes.keys() - own.keys()), sorted(new)

    def _with_hidden(self, trees: Trees, base: str) -> str:
        if isinstance(self.hidden, bytes):
            return trees.patched(base, self.hidden)
        files = self.hidden.files()
        ids = zip(files, trees.added(entry.source for entry in files), strict=True)
        blobs = {entry.path: Blob(PROGRAM if entry.executable else FILE, id) for entry, id in ids}
        return trees.changed(base, blobs)

    async def _run(self, sandbox: Sandbox, log: Path) -> Ran:
        folder = f"{sandbox.machine.env['TMPDIR']}/{secrets.token_hex(8)}"
        since = await call(sandbox, "begin", folder=folder)
        env = {
            "WORKTRIAL_JUNIT": f"{folder}/junit.xml",
            "PYTEST_ADDOPTS": f"{_PYTEST}{folder}/pytest-$WORKTRIAL_RUN.xml",
            "CI": "true",  # Runners then neither watch for changes nor write snapshots.
        }
        argv, began = sandbox.platform.in_shell(self.command), time.monotonic()
        ended = await sandbox.run(Command(argv, env, cwd=project_in(sandbox), timeout=self.timeout))
        seconds = time.monotonic() - began
        await sandbox.kill_all()
        with log.open("ab") as file:
            file.write(ended.stdout[-MB:] + ended.stderr[-MB:])
            file.write(f"\nThe tests took {seconds:.2f} s.\n".encode())
        if ended.breach:
            return Ran({}, self._ending(ended), seconds)
        texts = await call(sandbox, "reports", folder=folder, since=since, max_bytes=_MAX_REPORT)
        reports = [str(text).encode("latin-1", "replace") for text in texts or ()]
        outcomes = await asyncio.to_thread(outcomes_in, reports, ended.stdout)
        return Ran(outcomes, self._ending(ended), seconds)

    def _ending(self, ended: Exit) -> str:
        if ended.breach == "time_limit":
            return f"was still running after {duration_in_words(self.timeout)}"
        if ended.breach:
            return f"broke its {ended.breach.replace('_', ' ')}"
        said = last_lines(ended.stderr or ended.stdout)
        return f"ended with exit status {ended.code}" + f" ({said})" * bool(said)
