"""The workspace `project`: a repository at a commit, or a folder. Its submission is a diff."""

import asyncio
import contextlib
import os
import shutil
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import Field

from worktrial.contrib.projects import layer
from worktrial.contrib.projects.git import (
    FILE,
    FULL_ID,
    LINK,
    PROGRAM,
    Blob,
    GitFailed,
    Trees,
    borrowing,
    git,
    ignored_by_user,
    objects_of,
    word,
)
from worktrial.contrib.projects.leaks import LIBRARIES, copies_on_host, fixed_files
from worktrial.contrib.projects.staging import (
    call,
    call_into,
    command_for,
    project_in,
    put,
    upload,
    use_venv,
)
from worktrial.plugins import (
    Command,
    Fault,
    FileError,
    Sandbox,
    SettingError,
    Settings,
    Solution,
    Tree,
    TrialContext,
)
from worktrial.plugins.agents import ShellText
from worktrial.plugins.files import PathText
from worktrial.plugins.host import RUN_MARKER, private_cache
from worktrial.plugins.sandboxes import MAX_FILES, OpenSandbox, SubmissionRefused, image_cache
from worktrial.plugins.tasks import LeftOut
from worktrial.plugins.text import MB, Notify, format_size, shown

CHANGES, FIX = "changes.diff", "fix.diff"
MAX_CHANGED = 256 * MB
BUILD_TIME_LIMIT = 1800.0


class ProjectSettings(Settings):
    source: PathText = Field(alias="from", min_length=1)
    commit: str | None = Field(None, pattern=r"^\w[^\s\x00]*$")
    setup: ShellText | None = None
    setup_commit: str | None = Field(None, pattern=r"^\w[^\s\x00]*$")
    build: ShellText | None = None


class Project:
    settings_model: type[Settings] = ProjectSettings

    def __init__(self, settings: ProjectSettings, folder: Path, notify: Notify) -> None:
        self.settings, self._notify = settings, notify
        self.source = source = (folder / os.path.expanduser(settings.source)).resolve()
        if not source.is_dir():
            raise SettingError("from", f"there is no folder {shown(source)}.")
        try:
            if settings.commit is None:
                self.objects = private_cache("folders") / "objects"
                self.tree = self._snapshot()
            else:
                self.objects = objects_of(source)
                self.tree = self._tree_of("commit", settings.commit)
        except GitFailed as failure:
            raise SettingError("from", f"{shown(source)} cannot be read: {failure}.") from None
        with self.trees() as trees:
            self._paths = paths = list(trees.files(self.tree))
        own = os.path.relpath(folder.resolve() / "task.yaml", source)
        runs = (path for path in paths if path.endswith(RUN_MARKER) and not settings.commit)
        if held := own if own in paths else next(runs, None):
            mend = "Move that out of it, or name a `commit` from before it was added."
            raise SettingError("from", f"holds the task's answers, beside {held}. {mend}")
        self.setup_tree = self.tree
        if settings.setup_commit and not settings.commit:
            raise SettingError("setup_commit", "needs a `commit` too.")
        if settings.setup_commit not in (None, settings.commit):
            self.setup_tree = self._tree_of("setup_commit", settings.setup_commit or "")

    def _tree_of(self, key: str, commit: str) -> str:
        """Of the repository's folder that `from` is."""
        try:
            if not (FULL_ID.fullmatch(commit) and self.objects.parent == self.source):
                folder = word(git(self.source, "rev-parse", "--show-prefix"))
                return word(git(self.source, "rev-parse", "--verify", f"{commit}:{folder}"))
            with borrowing(self.objects, commit) as trees:
                return trees.of_commit(commit)
        except GitFailed:
            raise SettingError(key, f"{shown(self.source)} is in no commit {commit}.") from None

    def _snapshot(self) -> str:
        (self.objects / "pack").mkdir(parents=True, exist_ok=True)
        with borrowing(self.objects) as trees:
            tree = trees.of_folder(self.source)
            tree = trees.changed(
                tree, dict.fromkeys(ignored_by_user(self.source, trees.files(tree)))
            )
            trees.keep(tree, self.objects)
        return tree

    def trees(self) -> contextlib.AbstractContextManager[Trees]:
        return borrowing(self.objects, self.tree)

    @property
    def identity(self) -> object:
        return [self.tree, self.settings.setup, self.setup_tree, self.settings.build]

    @cached_property
    def size(self) -> int:
        with self.trees() as trees:
            return 4 * trees.size(self.tree)  # With its .git, and both again in the archive.

    @cached_property
    def private(self) -> Sequence[Path]:
        # An agent's own files may lie in the project, and only /usr is seen by a sandbox anyway.
        source = [self.source] * self.source.is_relative_to("/usr")
        return [*source, self.objects, *copies_on_host(self._paths)]

    async def mounts(self, open_sandbox: OpenSandbox, machine: object) -> Mapping[str, Path]:
        script = self.settings.setup

        async def build(folder: Path) -> None:
            if script:
                version = (self.settings.setup_commit or self.settings.commit or self.tree)[:8]
                self._notify(f"Setting the project up, once for {version}: {script}")
            with self.trees() as trees:
                await layer.build(folder, script, trees, self.setup_tree, open_sandbox, programs)

        programs = await layer.programs_for(self._paths, self._notify)
        recipe = layer.recipe_of(script, self.setup_tree, [machine, [*programs]])
        built = await image_cache.built_once("project", recipe, build)
        return {**programs, layer.MOUNT: built / "layer"}

    async def stage(self, sandbox: Sandbox, log: Path) -> str:
        with self.trees() as trees:
            await self.lay_out(sandbox, trees, self.tree)
        await self.build(sandbox, log)
        return project_in(sandbox)

    async def lay_out(self, sandbox: Sandbox, trees: Trees, tree: str) -> None:
        await put(sandbox, trees, tree)
        await call(sandbox, "link", layer=sandbox.machine.mounts[layer.MOUNT])
        use_venv(sandbox)

    async def build(self, sandbox: Sandbox, log: Path, timeout: float = BUILD_TIME_LIMIT) -> None:
        """It may fail: to mend that may be the task, and the tests will show it."""
        if script := self.settings.build:
            argv, cwd = sandbox.platform.in_shell(script), project_in(sandbox)
            ended = await sandbox.run(Command(argv, cwd=cwd, timeout=timeout, max_output=MB))
            with log.open("ab") as file:
                file.write(ended.stdout + ended.stderr)

    async def drive(self, context: TrialContext) -> LeftOut:
        try:
            before = await call(context.sandbox, "listing")
        except FileError as error:  # No agent has been near it.
            raise Fault("task", f"the project cannot be listed: {error}") from None
        return await context.act_once(partial(self._collect, context, before))

    async def _collect(self, context: TrialContext, before: Any, destination: Path) -> LeftOut:
        after, tracked = _checked(await call(context.sandbox, "listing")), {*self._paths}
        with self.trees() as trees, _as_file_error():
            new = [path for path in after if path not in before and path not in tracked]
            kept = {*new} - await asyncio.to_thread(trees.ignored, self.tree, new)
            kept |= {path for path in tracked if path in after and after[path] != before.get(path)}
            most = min(context.limits.output, MAX_CHANGED)
            if (size := sum(after[path][0] for path in kept)) > most:
                limit = f"and the limit is {format_size(most)}"
                raise SubmissionRefused(f"the changed files are {format_size(size)}, {limit}")
            if len(kept) > MAX_FILES:
                raise SubmissionRefused(f"it changes more than {MAX_FILES:,} files")
            archive, room = trees.scratch / "changes.tar", 2 * most + 256 * MB
            await call_into(archive, room, context.sandbox, "pack", paths=sorted(kept))
            deleted = [path for path in tracked if path in before and path not in after]
            diff = await asyncio.to_thread(self._diff, trees, archive, kept, deleted)
        (destination / CHANGES).write_bytes(diff)
        return {}

    def _diff(self, trees: Trees, archive: Path, kept: set[str], deleted: list[str]) -> bytes:
        modes, sources = {}, list[Path]()
        with tarfile.open(archive, "r:") as members:
            for member in members:
                is_plain = member.issym() or (member.isreg() and not member.issparse())
                if is_plain and member.name in kept and member.name not in modes:
                    sources.append(trees.scratch / str(len(sources)))
                    modes[member.name] = _save(members, member, sources[-1])
        blobs = dict(zip(modes, map(Blob, modes.values(), trees.added(sources)), strict=True))
        return trees.diff(self.tree, trees.changed(self.tree, dict.fromkeys(deleted) | blobs))

    def solution(self, files: Tree, script: Solution | None) -> Solution | None:
        if script:
            return _Solution(files, script.script, script.shared, self)
        return _Solution(files, "", None, self) if files.find(FIX) else None

    async def find_answer(self, sandbox: Sandbox, right: Tree) -> str | None:
        diff = entry.source.read_bytes() if (entry := right.find(CHANGES)) else b""
        with self.trees() as trees:
            files = await asyncio.to_thread(fixed_files, trees, self.tree, diff)
        found = await call(sandbox, "find_copy", files=files, places=LIBRARIES) if files else None
        return str(found) if found else None


@contextlib.contextmanager
def _as_file_error() -> Iterator[None]:
    """What cannot be made into a diff is how the agent left it, and so no fault."""
    try:
        yield
    except (tarfile.TarError, GitFailed) as error:
        raise FileError(str(error)) from None


def _checked(listed: Any) -> dict[str, list[int]]:
    """The agent may have changed the Python that made the list."""
    is_sound = isinstance(listed, dict) and all(
        isinstance(facts, list) and facts and isinstance(facts[0], int) for facts in listed.values()
    )
    with contextlib.suppress(UnicodeError):
        if is_sound and not any(map(_is_odd, listed)):
            return dict(listed)
    raise FileError("the list of its files is malformed")


def _is_odd(path: str) -> bool:
    return b"\0" in os.fsencode(path) or bool({"", ".", ".."} & {*path.split("/")})


def _save(members: tarfile.TarFile, member: tarfile.TarInfo, file: Path) -> str:
    """Returns its mode, as git has it."""
    if member.issym():
        file.write_bytes(os.fsencode(member.linkname))
        return LINK
    with file.open("wb") as copy:
        shutil.copyfileobj(members.extractfile(member), copy)  # type: ignore[arg-type]
    return PROGRAM if member.mode & 0o100 else FILE


@dataclass(frozen=True)
class _Solution(Solution):
    """solve.sh, or else fix.diff. It is kept out of the project, where it would be a change."""

    project: Project | None = None

    async def stage(self, sandbox: Sandbox, cwd: str) -> Command:
        if self.script:
            command = await super().stage(sandbox, workspace := sandbox.machine.workspace)
            return replace(
                command, argv=[command.argv[0], f"{workspace}/solution/solve.sh"], cwd=cwd
            )
        fix = self.files.find(FIX)
        assert fix is not None and self.project is not None
        with self.project.trees() as trees:
            try:
                made = await asyncio.to_thread(_fixed, trees, self.project.tree, fix.source)
            except GitFailed as failure:
                raise Fault("task", f"{FIX} does not apply: {failure}", lasting=True) from None
            archive = await upload(sandbox, made[0])
        return command_for(sandbox, "unpack", archive=archive, deleted=made[1])


def _fixed(trees: Trees, tree: str, diff: Path) -> tuple[Path, list[str]]:
    """An archive of the files that the diff leaves changed, and the paths of all that it changes.

    The diff is applied here, since an image may have neither git nor patch.
    """
    changes = trees.changes(tree, trees.patched(tree, diff.read_bytes()))
    only = trees.changed(word(trees.git("mktree")), changes)
    trees.git("archive", "--format=tar", "-o", archive := trees.scratch / "fix.tar", only)
    return archive, [path for path, blob in changes.items() if blob is None or blob.mode == LINK]
