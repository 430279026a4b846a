"""Runs a task's generator in a sandbox, and keeps what it made."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from worktrial.core.cache import filled_once
from worktrial.core.errors import Fault, InputError, SettingError
from worktrial.core.places import private_cache
from worktrial.core.sandbox import (
    Command,
    FileError,
    MachineSpec,
    Provider,
    Sandbox,
    SubmissionRefused,
)
from worktrial.core.task import Draw, stage_shared
from worktrial.core.text import last_lines
from worktrial.core.tree import Tree, digest_of
from worktrial.core.units import GB, duration_in_words
from worktrial.sandbox.client import open_sandbox
from worktrial.tasks.format import LoadOptions

MAX_SECONDS = 600.0
MAX_BYTES = 2 * GB
_MADE = ("input", "reference")


@dataclass(frozen=True)
class Generator:
    command: str
    files: Tree
    shared: Tree | None

    async def make(
        self, given: Tree, reference: Tree, draw: Draw, options: LoadOptions
    ) -> tuple[Tree, Tree]:
        """The task's own input and reference, with all that the generator adds to them."""
        assert options.provider is not None
        trees = {"input": given, "reference": reference, "generator": self.files}
        sources = [tree.digest for tree in (*trees.values(), self.shared) if tree]
        store = options.workbench or private_cache("generated")
        kept = store / digest_of([self.command, sources, draw.variant, draw.seed])[:32]
        await filled_once(
            kept, partial(self._run, options.provider, trees, draw), options.workbench
        )
        made_input, made_reference = (
            replace(Tree.scan(kept / name), root=trees[name].root) for name in _MADE
        )
        return made_input, made_reference

    async def _run(self, provider: Provider, trees: dict[str, Tree], draw: Draw, to: Path) -> None:
        spec = MachineSpec(staged_bytes=sum(tree.size for tree in trees.values()))
        try:
            async with open_sandbox(provider, spec) as sandbox:
                failure = await self._run_in(sandbox, trees, draw, to)
        except Fault as fault:
            why = provider.diagnose(str(fault))
            raise InputError(f"a task's generator needs a sandbox: {why}") from None
        if failure:
            which = f"variant {draw.variant}, seed {draw.seed}"
            raise SettingError("generator", f"`{self.command}` {failure} ({which}).")

    async def _run_in(
        self, sandbox: Sandbox, trees: dict[str, Tree], draw: Draw, to: Path
    ) -> str | None:
        """Returns what went wrong."""
        cwd = sandbox.machine.workspace
        for name, tree in trees.items():
            await sandbox.files.upload(tree, f"{cwd}/{name}")
        env = await stage_shared(self.shared, sandbox, cwd)
        env |= {"WORKTRIAL_SEED": str(draw.seed), "WORKTRIAL_VARIANT": draw.variant or ""}
        argv = sandbox.platform.in_shell(self.command)
        ended = await sandbox.run(Command(argv, env, timeout=MAX_SECONDS))
        await sandbox.kill_all()
        if ended.breach == "time_limit":
            return f"was still running after {duration_in_words(MAX_SECONDS)}"
        if ended.breach or ended.code:
            said = last_lines(ended.stderr or ended.stdout) or ended.breach
            return f"ended with exit status {ended.code}: {said}"
        for name in _MADE:
            try:
                left_out = await sandbox.files.download(f"{cwd}/{name}", to / name, MAX_BYTES)
            except (SubmissionRefused, FileError) as error:
                return f"made a {name}/ that cannot be kept: {error}"
            for path, why in left_out.items():
                return f"made {name}/{path}, which {why}"
        return None
