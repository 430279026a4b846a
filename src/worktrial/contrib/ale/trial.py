"""Stages one variant of a task for its agent, and grades what the agent left."""

import asyncio
import contextlib
import re
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from worktrial.contrib.ale.card import Card
from worktrial.contrib.ale.data import ARCHIVE, Data, open_archive, require_means_to_open
from worktrial.contrib.ale.hooks import TIME_LIMITS, Conversation, HookFailed, Hooks
from worktrial.contrib.ale.inputs import (
    ORIGINALS,
    add_originals,
    with_input_restored,
    without_originals,
)
from worktrial.contrib.ale.needs import UnmetNeeds, why_refused
from worktrial.contrib.ale.session import file_tool
from worktrial.contrib.ale.variant import Variant
from worktrial.plugins import (
    Fault,
    FileError,
    Grading,
    MachineSpec,
    Sandbox,
    Tree,
    TrialContext,
    Verdict,
)
from worktrial.plugins.host import MAX_ENTRIES, remove_tree, scratch_folder
from worktrial.plugins.tasks import JudgeAccess, LeftOut
from worktrial.plugins.text import MB, as_fault, first_few, shorten

_PIECE = 16 * MB
_HIDDEN = ("reference", ARCHIVE)
# Programs, and the environment that many prompts tell the agent to build. They are large and full
# of links, so grading has the task's own in place of the agent's.
_PROGRAMS = ("software", "input/runtime_env/.venv")


@dataclass
class Trial:
    hooks: Hooks
    variant: Variant
    card: Card
    data: Data
    has_start: bool
    judge_models: Sequence[str] | None  # Those that it may call besides. None if it has no judge.
    _size_in_image: int = 0

    @property
    def size(self) -> int:
        """Sealing allows for this much besides the agent's own files."""
        return self.data.input.size + self.data.software.size + self._size_in_image

    async def stage(self, sandbox: Sandbox, log: Path) -> str:
        folder, found = await self._settle(sandbox)
        self._size_in_image = sum(size for name, size in found.items() if name not in _HIDDEN)
        await self._check_reference(sandbox, found)
        lacks_input = not (self.data.input.files() or found.get("input"))
        lacks_input &= self.variant.requires_task_data
        if lacks_input and self.card.lists_input:
            raise self.data.missing("input")
        await sandbox.files.make_folder(self.variant.inside("output"))
        if self.data.input.entries:
            await sandbox.files.upload(self.data.input, self.variant.inside("input"))
        await self._put_software(sandbox)
        try:
            if self.has_start:
                await self.hooks.call("start", Conversation(sandbox, log))
        except HookFailed as failure:
            if lacks_input and not failure.lasting:
                why = f"{failure}. Perhaps that is because {self.data.missing('input')}"
                raise Fault("task", why, lasting=True) from None
            raise Fault("task", str(failure), lasting=failure.lasting) from None
        # Every task declares data unless it says otherwise, even one whose start() makes its own.
        if lacks_input and self._prompt_names_input:
            after = await file_tool(sandbox, "survey", folder)
            if not after.get("input"):
                raise self.data.missing("input")
        return folder

    async def drive(self, context: TrialContext) -> LeftOut:
        copy = context.submission.with_name("staged")
        try:
            with as_fault("task"):
                original = await _copy_input(context, copy)
            return await context.act_once(partial(self._collect, context, original))
        finally:
            await asyncio.to_thread(remove_tree, copy)

    async def _collect(self, context: TrialContext, original: Tree, destination: Path) -> LeftOut:
        """The input gets room of its own. A reference/ that the agent made is never sealed."""
        exclude = (*_HIDDEN, *_PROGRAMS, ORIGINALS)
        more = max(self.size, original.size), len(original.entries)
        left_out = await context.download(context.cwd, destination, exclude, *more)
        await asyncio.to_thread(add_originals, original, destination)
        return left_out

    async def judge(self, grading: Grading) -> Verdict:
        async with contextlib.AsyncExitStack() as stack:
            judge = None
            if self.judge_models is not None and grading.lend_judge:
                judge = await stack.enter_async_context(grading.lend_judge(self.judge_models))
            try:
                return await self._grade(grading, judge)
            except HookFailed as error:
                failure = error
        raise Fault("grader", str(failure), lasting=failure.lasting)

    async def _grade(self, grading: Grading, judge: JudgeAccess | None) -> Verdict:
        """The lower of two grades, if the agent changed input that it was not asked to.

        Some graders take their truth from there, and others give 0 for any change to it.
        """
        sealed = grading.submission.files
        verdict, needs = await self._evaluate_or_blame(grading, without_originals(sealed), judge)
        if not (verdict.score and needs.may_have_read_input):
            return verdict
        restored, changed = await asyncio.to_thread(with_input_restored, sealed, self.variant)
        if not changed:
            return verdict
        fair, _ = await self._evaluate_or_blame(grading, restored, judge)
        if fair.score >= verdict.score:
            return verdict
        note = (
            f" (That is with the task's own input. The agent changed {first_few(changed)}, which "
            f"the prompt does not ask for, and with that evaluate() gives {verdict.score:g}.)"
        )
        return replace(fair, reason=fair.reason + note)

    async def _evaluate_or_blame(
        self, grading: Grading, files: Tree, judge: JudgeAccess | None
    ) -> tuple[Verdict, UnmetNeeds]:
        """Otherwise an agent could leave its failures missing by handing in junk."""
        try:
            return await self._evaluate(grading, files, judge)
        except HookFailed as failure:
            if not (failure.may_be_the_agents and await self._is_sound(grading, judge, failure)):
                raise
        try:  # Once more, in case the first failure was chance.
            return await self._evaluate(grading, files, judge)
        except HookFailed as failure:
            if not failure.may_be_the_agents:
                raise
            return Verdict(0.0, f"on this output alone, {failure}", broke_grader=True), UnmetNeeds()

    async def _is_sound(
        self, grading: Grading, judge: JudgeAccess | None, failure: HookFailed
    ) -> bool:
        """Whether the grader works on no work at all."""
        started = time.monotonic()
        try:
            await self._evaluate(grading, None, judge)
        except HookFailed as control:
            if not control.lacks_output:
                return False
        # A time-out says nothing about the submission if the control came close to one.
        return not failure.timed_out or time.monotonic() - started < TIME_LIMITS["evaluate"] / 2

    async def _evaluate(
        self, grading: Grading, sealed: Tree | None, judge: JudgeAccess | None
    ) -> tuple[Verdict, UnmetNeeds]:
        async with contextlib.AsyncExitStack() as stack:
            scratch, reference = stack.enter_context(scratch_folder()), self.data.reference
            if self.data.archive:
                reference = await open_archive(self.data.archive, scratch / "reference")
            staged = self.size + reference.size + (sealed.size if sealed else 0)
            spec = MachineSpec(grading.limits.for_grading(), staged)
            sandbox = await stack.enter_async_context(grading.open_sandbox(spec))
            folder, found = await self._settle(sandbox)
            if not reference.files() and found.get(ARCHIVE):
                archive = await _copy_out(sandbox, self.variant.inside(ARCHIVE), scratch / ARCHIVE)
                reference = await open_archive(archive, scratch / "reference")
            await self._restore(sandbox, folder, sealed, grading.log)
            if reference.files():
                # A machine of a pool goes on to other agents.
                stack.push_async_callback(self._remove_reference, sandbox)
                await sandbox.files.upload(reference, self.variant.reference)
            lacks_reference = self.variant.requires_task_data and not reference.files()
            return await self._call_evaluate(sandbox, grading.log, judge, lacks_reference)

    async def _call_evaluate(
        self, sandbox: Sandbox, log: Path, judge: JudgeAccess | None, lacks_reference: bool
    ) -> tuple[Verdict, UnmetNeeds]:
        outside = self.variant.places_outside
        needs = UnmetNeeds(self.variant.reference if lacks_reference else "", outside)
        needs.reference = lacks_reference and self.card.lists_reference
        try:
            result = await self.hooks.call("evaluate", Conversation(sandbox, log, needs), judge)
        except HookFailed:
            await self._check_nothing_lacked(sandbox, needs, 0)
            raise
        score = result.get("score")
        # Junk can cause these, as it can a crash. `run_check` refuses a score above 1.
        if not isinstance(score, int | float) or not score > -1e-9:
            await self._check_nothing_lacked(sandbox, needs, 0)
            message = f"evaluate() gave the score {shorten(repr(score), 40)}, not one from 0 to 1"
            raise HookFailed(message, lasting=True, may_be_the_agents=True)
        await self._check_nothing_lacked(sandbox, needs, score)
        reason = str(result.get("logged") or f"evaluate() gave {score}")
        if outside:
            reason += f" (What the agent left in {first_few(outside)} was not sealed.)"
        return Verdict(score, reason), needs

    async def _check_nothing_lacked(
        self, sandbox: Sandbox, needs: UnmetNeeds, score: float
    ) -> None:
        """A grader that lacks something gives a low score, which would pass for the agent's."""
        if needs.reference:
            raise self.data.missing("reference")
        if score == 0 and needs.software:
            message = f"evaluate() needs {needs.software} in the sandbox. Use an image that has it."
            raise Fault("grader", message, lasting=True)
        if score == 0 and needs.network:
            message = (
                f"evaluate() runs {needs.network}, which could not reach the network. Give the "
                "experiment `network: public`, or use an image that has what it fetches."
            )
            raise Fault("grader", message, lasting=True)
        if score < 1 and (asked := needs.running_program):
            raise Fault("task", why_refused(asked), lasting=True)
        place = needs.place_outside
        if score < 1 and place and not await file_tool(sandbox, "exists", place):
            message = (
                f"evaluate() looks for the agent's work in {place}. Only the task's folder is "
                "sealed, so this task cannot be graded. Choose other tasks."
            )
            raise Fault("task", message, lasting=True)

    async def _settle(self, sandbox: Sandbox) -> tuple[str, dict[str, int]]:
        """The task's real folder, and the size of each thing that the machine has there."""
        try:
            folder = await file_tool(
                sandbox, "settle", self.variant.task_dir, *self.variant.aliases
            )
            return folder, await file_tool(sandbox, "survey", folder)
        except FileError as error:
            message = f"the machine must let its user write in {self.variant.task_dir} ({error})"
            raise Fault("task", message, lasting=True) from None

    async def _check_reference(self, sandbox: Sandbox, found: dict[str, int]) -> None:
        """Before an agent is paid for."""
        is_plain = bool(self.data.reference.files())
        is_locked = not is_plain and bool(self.data.archive or found.get(ARCHIVE))
        if is_locked:
            require_means_to_open()
        if found.get("reference") and not (is_plain or is_locked):
            raise Fault(
                "task",
                f"the machine has {self.variant.inside('reference')} in the clear, where the agent "
                f"would read it. Move it to --task-data, or into an encrypted {ARCHIVE}.",
                lasting=True,
            )
        if found.get("reference"):
            await file_tool(sandbox, "remove", self.variant.inside("reference"))
        if self.variant.requires_task_data and not (is_plain or is_locked):
            has_input = self.data.input.files() or found.get("input") or not self.card.lists_input
            if self.card.lists_reference and has_input:
                raise self.data.missing("reference")

    async def _put_software(self, sandbox: Sandbox) -> None:
        software = self.data.software
        if software.entries:  # A bucket keeps no modes.
            entries = tuple(replace(entry, executable=True) for entry in software.entries)
            await sandbox.files.upload(
                Tree(software.root, entries), self.variant.inside("software")
            )

    async def _restore(self, sandbox: Sandbox, folder: str, sealed: Tree | None, log: Path) -> None:
        if sealed is None:
            await self.stage(sandbox, log)
            return
        # An image has files of its own there, and the agent may have removed some.
        await file_tool(sandbox, "empty", folder, ARCHIVE, *_PROGRAMS)
        await self._put_software(sandbox)
        try:
            await sandbox.files.upload(sealed, folder)
        except FileError as error:  # Such as a name that Windows takes for a device.
            message = f"the task's folder could not be restored: {error}"
            raise HookFailed(message, may_be_the_agents=True) from None

    async def _remove_reference(self, sandbox: Sandbox) -> None:
        if sandbox.machine.name:
            with contextlib.suppress(Fault, FileError):
                await file_tool(sandbox, "remove", self.variant.reference)

    @property
    def _prompt_names_input(self) -> bool:
        prompt = self.variant.description
        return self.variant.inside("input") in prompt or bool(re.search(r"\binput[/\\]", prompt))


async def _copy_input(context: TrialContext, copy: Path) -> Tree:
    """Input may come from an image or a set-up step, so only the sandbox knows what it was."""
    exclude = [path.removeprefix("input/") for path in _PROGRAMS if path.startswith("input/")]
    folder = f"{context.cwd}/input"
    await context.sandbox.files.download(folder, copy, sys.maxsize, exclude, MAX_ENTRIES)
    return await asyncio.to_thread(Tree.scan, copy)


async def _copy_out(sandbox: Sandbox, path: str, destination: Path) -> Path:
    with destination.open("wb") as file:
        while piece := await sandbox.files.read(path, _PIECE, file.tell()):
            file.write(piece)
    return destination
