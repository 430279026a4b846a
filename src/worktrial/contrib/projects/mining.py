"""`task mine`: turns a repository's past commits into tasks."""

import asyncio
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from worktrial.contrib.projects import recipes
from worktrial.contrib.projects.check import DEFAULT_TIMEOUT, TESTS
from worktrial.contrib.projects.commit import Candidate, candidates_in, change_of, diffs_of
from worktrial.contrib.projects.git import GitFailed, Trees, borrowing, git, objects_of, word
from worktrial.contrib.projects.instruction import Instruction, Writer, open_writer
from worktrial.contrib.projects.ledger import Mined, note, read_ledger
from worktrial.contrib.projects.protected import Protected
from worktrial.contrib.projects.proving import Failing, NoReport, Proof, Prover, Unfit
from worktrial.contrib.projects.running import TestRun
from worktrial.contrib.projects.workspace import FIX, Project, ProjectSettings
from worktrial.plugins import (
    BadOutput,
    Fault,
    InputError,
    RunContext,
    SettingError,
    Task,
    Tree,
    digest_of,
)
from worktrial.plugins.host import cancel_and_wait, remove_tree, scratch_folder, try_lock
from worktrial.plugins.runs import Backends, Placement
from worktrial.plugins.sandboxes import why_unusable
from worktrial.plugins.tasks import MadeTask, MadeTasks, SkippedCase, new_canary, write_files
from worktrial.plugins.text import Notify, format_usd, plural, printable, shown, slug

STORE = "repository"  # Beside the tasks. It holds each version of a file once.
_DRAFTS = ".drafts"
_GIVE_UP_AFTER = 4  # Candidates whose tests cannot be run, while no other's could.
_CLOSING = """\
The project is in the current folder, with its dependencies installed. Make the change there. \
Its tests are run with `{command}`. Hidden tests will be added to them, and your changes to tests \
or their configuration will be left out."""


@dataclass(frozen=True, kw_only=True)
class MineOptions:
    repository: Path
    test: str
    out: Path
    limit: int | None = None
    setup: str | None = None
    build: str | None = None
    branch: str = "HEAD"
    protect: Sequence[str] = ()
    editable: Sequence[str] = ()
    repeats: int = 2
    issues: Path | None = None
    model: str | None = None
    image: str | None = None
    sandbox: str | None = None
    concurrency: int | None = None


class _Recipe(NamedTuple):
    commit: str  # At which the set-up runs.
    setup: str | None


async def mine(options: MineOptions, notify: Notify) -> MadeTasks:
    repository, head = _open(options)
    options.out.mkdir(parents=True, exist_ok=True)
    if (lock := try_lock(options.out / ".lock")) is None:
        raise InputError(f"{shown(options.out)}: another `task mine` is writing there.")
    with lock:
        remove_tree(options.out / _DRAFTS)  # Of a run that was killed.
        (options.out / _DRAFTS).mkdir()
        async with open_writer(options.issues, options.model) as writer:
            try:
                made = await _Miner(options, repository, head, writer, notify).run()
            except GitFailed as failure:
                mend = "If it is a partial clone, clone it whole."
                raise InputError(f"{shown(repository)}: {failure}. {mend}") from None
            finally:
                remove_tree(options.out / _DRAFTS)
            if options.model:
                notify(f"{options.model} cost {format_usd(writer.cost_usd)}.")
    return made


def _open(options: MineOptions) -> tuple[Path, str]:
    repository, out = options.repository.resolve(), options.out
    if not options.test.strip():
        raise InputError("--test: is empty. Give the command that runs the project's tests.")
    if out.exists() and not out.is_dir():
        raise InputError(f"--out: {shown(out)} is a file. Give a folder.")
    try:
        if above := word(git(repository, "rev-parse", "--show-cdup")):
            top = shown((repository / above).resolve())
            raise InputError(
                f"{shown(repository)}: is only a folder of the repository {top}. Give that, and "
                "start the commands with `cd` if they need it."
            )
    except GitFailed:
        mend = "Give the folder of a clone."
        raise InputError(f"{shown(options.repository)}: is no git repository. {mend}") from None
    try:
        ask = "rev-parse", "--verify", "--end-of-options", f"{options.branch}^{{commit}}"
        return repository, word(git(repository, *ask))
    except GitFailed:
        raise InputError(
            f"{shown(repository)}: has no commit or branch {options.branch}."
        ) from None


@dataclass
class _Miner:
    options: MineOptions
    repository: Path
    head: str
    writer: Writer
    notify: Notify
    _storing: asyncio.Lock = field(default_factory=asyncio.Lock)
    _broken: dict[_Recipe, Fault] = field(default_factory=dict)
    _has_run_tests: bool = False
    _have_issues: list[bool] = field(default_factory=list)  # Of each new task.

    def __post_init__(self) -> None:
        options = self.options
        self._objects, self._store = objects_of(self.repository), options.out.resolve() / STORE
        self._test, self._setup = map(recipes.portable, (options.test, options.setup or ""))
        self._build = recipes.build_steps(self._setup) if options.build is None else options.build
        commands = f"{self._test}\n{self._build or ''}"
        self._protected = Protected(commands, options.protect, options.editable)
        said = (
            options.test,
            options.setup,
            options.build,
            options.protect,
            options.editable,
            options.image,
        )
        self._commands = digest_of(said)[:16]
        self._machines = {k: v for k in ("sandbox", "image") if (v := getattr(options, k))}

    async def run(self) -> MadeTasks:
        options = self.options
        [backend] = self._backends(()).all
        if "own_root" not in backend.provider.abilities:
            mend = "a project needs a file system of its own. Choose local, docker or qemu."
            raise InputError(f"--sandbox {backend.name}: {mend}")
        if why := await why_unusable(backend.provider):
            raise InputError(f"the sandbox cannot run here: {why}")
        candidates, recipe_of = await asyncio.to_thread(self._candidates)
        known = read_ledger(options.out)
        done = {c.commit: entry for c in candidates if (entry := self._earlier(c, known))}
        self._has_run_tests = any(entry.task for entry in done.values())
        todo = [candidate for candidate in candidates if candidate.commit not in done]
        self.notify(
            f"Found {plural(len(candidates), 'commit')} with changes to source and tests."
            + f" {len(done):,} were tried before." * bool(done)
        )
        queue, unrun = iter(todo), list[str]()

        async def work() -> None:
            for candidate in queue:
                began = time.monotonic()
                entry = await self._try(candidate, recipe_of[candidate.commit], unrun)
                done[candidate.commit] = entry
                what = f"made {entry.task}" if entry.task else "skipped"
                count, seconds = f"{len(done)}/{len(candidates)}", time.monotonic() - began
                self.notify(f"[{count}] {candidate.commit[:8]}: {what} ({seconds:.0f} s)")
                if len(unrun) >= _GIVE_UP_AFTER and not self._has_run_tests:
                    raise InputError(f"the first {len(unrun)} commits all failed. {unrun[0]}")

        workers = [asyncio.create_task(work()) for _ in range(options.concurrency or _cores())]
        try:
            await asyncio.gather(*workers)
        finally:
            await cancel_and_wait(*workers)
        if options.issues and not all(self._have_issues):
            self.notify(
                f"{shown(options.issues)} has no issue for {self._have_issues.count(False):,} of "
                f"{plural(len(self._have_issues), 'new task')}. Their commits' messages were used."
            )
        return self._result([done[candidate.commit] for candidate in candidates], todo)

    def _result(self, entries: Sequence[Mined], tried: Sequence[Candidate]) -> MadeTasks:
        new, made = {candidate.commit for candidate in tried}, MadeTasks(tasks=[], skipped=[])
        for entry in entries:
            if entry.task and (path := self.options.out / entry.task).is_dir():
                facts: Any = {"is_new": entry.commit in new, "doubts": entry.doubts}
                made.tasks.append(MadeTask(task=entry.task, path=str(path), **facts))
            else:
                reason = entry.reason or "Its task was made before, and has been deleted or moved."
                made.skipped.append(SkippedCase(case=entry.commit[:8], reason=reason))
        return made

    def _name(self, candidate: Candidate) -> str:
        folder = self.repository.parent if self.repository.name == ".git" else self.repository
        return f"{slug(folder.name.removesuffix('.git'))}-{candidate.commit[:8]}"

    def _earlier(self, candidate: Candidate, known: dict[str, Mined]) -> Mined | None:
        entry, name = known.get(candidate.commit), self._name(candidate)
        if not (entry and entry.task) and (self.options.out / name).exists():
            return Mined(commit=candidate.commit, commands="", task=name)
        return entry if entry and (entry.task or entry.commands == self._commands) else None

    def _candidates(self) -> tuple[list[Candidate], dict[str, Candidate]]:
        """With, for each, the oldest that has the same dependencies. It holds none of the fixes."""
        with borrowing(self._objects, self.head) as trees:
            every = candidates_in(self.repository, self.head, trees, self._protected)
            found = list(islice(every, self.options.limit))
            keys = [_files(trees, c.commit).dependencies_digest() for c in found]
        if not found:
            raise InputError(
                f"{shown(self.repository)}: no commit changes both source and tests. If the clone "
                "is shallow, fetch its history. If its tests have unusual names, give --protect."
            )
        oldest = dict(zip(keys, found, strict=True))
        return found, {c.commit: oldest[key] for c, key in zip(found, keys, strict=True)}

    def _backends(self, private: Sequence[Path]) -> Backends:
        hidden = [self.repository, self._objects, self.options.out.resolve(), *private]
        return Backends.named(self._machines, RunContext(hidden, notify=self.notify))

    async def _try(self, candidate: Candidate, oldest: Candidate, unrun: list[str]) -> Mined:
        entry = Mined(commit=candidate.commit, commands=self._commands)
        try:
            try:
                doubts = await self._make(candidate, oldest)
            except (Failing, Fault) as error:
                if oldest is candidate or getattr(error, "kind", "task") != "task":
                    raise
                doubts = await self._make(candidate, candidate)
            entry.task, entry.doubts = self._name(candidate), doubts
        except (NoReport, Fault, BadOutput) as error:  # It is not noted, so it is tried again.
            entry.reason = f"{str(error)[0].upper()}{str(error)[1:].rstrip('.')}."
            unrun.append(entry.reason)
            return entry
        except (Unfit, SettingError) as unfit:
            entry.reason = str(unfit)
        self._has_run_tests = True
        note(self.options.out, entry)
        return entry

    def _stored(self, candidate: Candidate, oldest: Candidate) -> tuple[_Recipe, str, bytes, bytes]:
        """Keeps what the task needs. Returns its set-up, test command, fix and tests."""
        store = self._store / "objects"
        with borrowing(self._objects, self.head) as theirs:
            for each in {oldest.parent, oldest.commit, candidate.parent, candidate.commit}:
                theirs.keep(each, store)
        # To make a tree that the user's repository has, git would touch that file.
        with borrowing(store, self.head) as trees:
            needs = {p: b for p, b in oldest.changes.items() if recipes.is_about_dependencies(p)}
            commit = oldest.parent
            if needs:  # The fix may need a new dependency.
                tree = trees.changed(trees.of_commit(commit), needs)
                commit = word(trees.git("commit-tree", "-m", "To set up", tree))
                trees.keep(commit, store)
            setup = self._setup
            if self.options.setup is None:
                setup = recipes.usual_setup(_files(trees, commit), self._test) or ""
            elif "pytest" in self._test and "pytest" not in setup:
                setup += " && { command -v pytest || pip install pytest; }"
            command = recipes.reporting(self._test, _files(trees, candidate.commit))
            diffs = diffs_of(candidate, trees, self._protected)
        return _Recipe(commit, setup.removeprefix(" && ") or None), command, *diffs

    async def _make(self, candidate: Candidate, oldest: Candidate) -> tuple[str, ...]:
        async with self._storing:
            recipe, command, fix, tests = await asyncio.to_thread(self._stored, candidate, oldest)
        workspace = {"from": f"../{STORE}", "commit": candidate.parent, "setup": recipe.setup}
        workspace |= {"setup_commit": recipe.commit, "build": self._build}
        with scratch_folder(self.options.out / _DRAFTS) as scratch:
            draft = scratch / "task"
            write_files(draft, {f"solution/{FIX}": fix, f"reference/{TESTS}": tests})
            settings = ProjectSettings.model_validate(workspace | {"from": str(self._store)})
            project = await asyncio.to_thread(Project, settings, draft, self.notify)
            run = TestRun(project, command, tests, self._protected, DEFAULT_TIMEOUT)
            placement = await self._placement(project, draft, recipe)
            proof = await Prover(placement, run, scratch).prove(self.options.repeats)
            change = change_of(self.repository, candidate, self._protected, fix, tests)
            told = await self.writer.write(change, proof.fail_to_pass)
            told.doubts.extend(proof.doubts)
            write_files(draft, self._task_files(candidate, workspace, command, proof, told))
            draft.rename(self.options.out / self._name(candidate))
        self._have_issues.append(told.has_issue)
        return tuple(told.doubts)

    async def _placement(self, project: Project, draft: Path, recipe: _Recipe) -> Placement:
        """Its set-up is tried first, so that one which fails is not run again for each commit."""
        solution = project.solution(Tree.scan(draft / "solution"), None)
        task = Task("", "", draft, "", project, (), "", "", solution=solution, workspace=project)
        placement = self._backends(project.private).place(task)
        if recipe not in self._broken:
            try:
                async with placement.open(placement.spec(task.limits)):
                    return placement
            except Fault as fault:
                self._broken[recipe] = fault
        raise self._broken[recipe].copy()

    def _task_files(
        self,
        candidate: Candidate,
        workspace: dict[str, Any],
        command: str,
        proof: Proof,
        told: Instruction,
    ) -> dict[str, bytes]:
        options, canary = self.options, new_canary()
        lists = {"fail_to_pass": proof.fail_to_pass, "pass_to_pass": proof.pass_to_pass}
        check = {"type": "project_tests", "run": command} | {key: f"{key}.txt" for key in lists}
        more = {"protect": [*options.protect], "editable": [*options.editable]}
        labels = {"repo": self._name(candidate)[:-9], "commit": candidate.commit}
        labels |= {"date": candidate.date, "doubtful": "yes" if told.doubts else "no"}
        image = options.image
        if image and os.path.exists(image):
            image = os.path.relpath(image, options.out / self._name(candidate))
        keys = {
            "version": 1,
            "title": told.title,
            "labels": labels,
            "canary": canary,
            "image": image,
            "workspace": {"type": "project", **_given(workspace)},
            "limits": {"time": "1h"},
            "checks": [check | _given(more) | {"timeout": f"{proof.timeout // 60}m"}],
        }
        remarks = "".join(f"# Doubtful: {' '.join(printable(d).split())}\n" for d in told.doubts)
        settings = yaml.safe_dump(_given(keys), sort_keys=False, allow_unicode=True, width=200)
        closing = _CLOSING.format(command=self._test)
        texts = {
            "task.yaml": remarks + settings,
            "instruction.md": f"<!-- {canary} -->\n\n{told.text}\n\n{closing}\n",
            **{f"reference/{k}.txt": "".join(f"{n}\n" for n in v) for k, v in lists.items()},
        }
        return {name: text.encode(errors="replace") for name, text in texts.items()}


def _given(keys: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value}


def _cores() -> int:
    return min(os.cpu_count() or 1, 8)


def _files(trees: Trees, commit: str) -> recipes.Files:
    blobs = trees.files(commit)
    return recipes.Files(blobs, lambda path: trees.read(blobs.get(path)))
