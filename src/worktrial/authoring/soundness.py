"""`task check`: inspects every draw of every task, and gathers the flaws by task."""

import asyncio
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from worktrial.authoring.inspection import Inspection
from worktrial.authoring.judging import Judged, JudgeTester, open_judge_tester
from worktrial.authoring.tester import Flaw, TaskTester
from worktrial.core import registry
from worktrial.core.errors import InputError
from worktrial.core.flag import Flags
from worktrial.core.places import absolute_paths, scratch_folder
from worktrial.core.plan import QUESTIONS
from worktrial.core.records import Record
from worktrial.core.sandbox import ABILITY_IN_WORDS, RunContext
from worktrial.core.task import Task
from worktrial.runner.placement import Backends
from worktrial.sandbox.client import why_unusable
from worktrial.store.controls import ControlResult
from worktrial.tasks.data import checked_root
from worktrial.tasks.discover import find_tasks, private_places, repeated_ids, resolve_source
from worktrial.tasks.format import FoundTask, LoadOptions
from worktrial.tasks.installed import settings_from_flags

_AT_ONCE = 4


@dataclass(frozen=True)
class CheckOptions:
    paths: Sequence[str]
    seeds: int
    sandbox: str | None
    task_data: str | None
    plugins: Sequence[str] = ()
    flags: Flags = field(default_factory=dict)
    judge: Sequence[Any] = ()  # Each a model's name, or its settings.
    only: Collection[str] | None = None  # Ids. By default, all that the paths hold.
    backends: Backends | None = None  # In place of `sandbox`.


class CheckedTask(Record):
    task: str
    format: str
    ok: bool
    problems: list[str]
    kinds: list[str]  # Of each problem.
    notes: list[str]
    path: str
    draws: int  # The variants and seeds that were tried.
    controls: dict[str, tuple[ControlResult, ...]]  # By the name of a `judge` check.
    judge_cost_usd: float | None


async def check_tasks(
    options: CheckOptions, on_checked: Callable[[CheckedTask], None] = lambda _: None
) -> list[CheckedTask]:
    options = replace(options, task_data=checked_root(options.task_data))
    if options.plugins:
        registry.use_files(absolute_paths(options.plugins))
    places = [resolve_source(source, Path.cwd()) for source in options.paths]
    found = find_tasks(places, settings_from_flags(options.flags))
    backends = options.backends or Backends.named(
        {"sandbox": options.sandbox} if options.sandbox else {},
        RunContext(list(private_places(found))),
    )
    found = [task for task in found if options.only is None or task.id in options.only]
    provider = backends.workbench.provider
    if any(task.format_name != QUESTIONS for task in found) and (
        why := await why_unusable(provider)
    ):
        raise InputError(f"the sandbox cannot run here: {why}")
    wanted = LoadOptions(options.task_data, provider, repeats=options.seeds)
    repeated, checked, queue = repeated_ids(found), {}, enumerate(found)

    async def check_next(judge: JudgeTester | None) -> None:
        for position, task in queue:
            with scratch_folder() as scratch:
                checker = _Checker(task, backends, replace(wanted, workbench=scratch), scratch)
                if task.folder in repeated:
                    checker.add(Flaw("load", "", repeated[task.folder]))
                checked[position] = await checker.check(judge)
            on_checked(checked[position])

    async with open_judge_tester(options.judge, found, wanted, backends) as judge:
        await asyncio.gather(*(check_next(judge) for _ in range(_AT_ONCE)))
    return [checked[position] for position in range(len(found))]


class _Checker:
    def __init__(
        self, found: FoundTask, backends: Backends, options: LoadOptions, scratch: Path
    ) -> None:
        self._found = found
        self._backends = backends
        self._options = options
        self._scratch = scratch
        self._flaws: dict[tuple[str, str], tuple[Flaw, list[Task]]] = {}

    def add(self, flaw: Flaw, *draws: Task) -> None:
        _, seen_in = self._flaws.setdefault((flaw.kind, flaw.subject), (flaw, []))
        seen_in += [draw for draw in draws if not any(draw is known for known in seen_in)]

    async def check(self, judge: JudgeTester | None) -> CheckedTask:
        found, draws, notes = self._found, [], []
        try:
            draws = list(await found.format.load(found.folder, self._options))
            await self._check_generator(draws)
        except InputError as error:
            for problem in error.problems:
                self.add(Flaw("load", problem, problem))
        for number, task in enumerate(draws):
            placement = self._backends.place(task)
            # No solution is given a desktop, so a sandbox need not have one.
            if lacking := set(placement.lacks) - {"desktop"}:
                notes.append(f"It was only loaded: it needs {ABILITY_IN_WORDS[min(lacking)]}.")
            elif task.unmet:
                notes.append(f"It was only loaded: it {task.unmet[0]}")
            else:
                (place := self._scratch / f"draw-{number}").mkdir()
                await (inspection := Inspection(TaskTester(placement, place))).run()
                for flaw in inspection.flaws:
                    self.add(flaw, task)
                notes += inspection.notes
        judged = await judge.test(found, self._scratch) if judge else Judged()
        for flaw in judged.flaws:
            self.add(flaw)
        if any(task.needs_judge for task in draws) and not (judged.controls or judged.flaws):
            why = ": none has a rubric." if judge else ", since a judge costs money. Add --judge."
            notes.insert(0, f"Judge checks were not tried{why}")
        return CheckedTask(
            task=found.id,
            format=found.format_name,
            ok=not self._flaws,
            problems=[_in_words(*pair, len(draws)) for pair in self._flaws.values()],
            kinds=[flaw.kind for flaw, _ in self._flaws.values()],
            notes=list(dict.fromkeys(notes + judged.notes)),
            path=found.place,
            draws=len(draws),
            controls=judged.controls,
            judge_cost_usd=judged.spend.cost_usd,
        )

    async def _check_generator(self, draws: Sequence[Task]) -> None:
        seeded = [task for task in draws if task.draw.seed is not None]
        if not seeded:
            return
        (again := self._scratch / "again").mkdir()
        firsts = {task.draw.variant: task for task in reversed(seeded)}.values()
        chosen = {self._found.id: [task.draw for task in firsts]}
        options = replace(self._options, workbench=again, draws=chosen)
        remade = await self._found.format.load(self._found.folder, options)
        for one, other in zip(firsts, remade, strict=True):
            if (one.seen_digest, one.grading_digest) != (other.seen_digest, other.grading_digest):
                problem = "The generator makes different files from one seed."
                mend = "Take all chance from $WORKTRIAL_SEED. Mind the clock, and sets' order."
                self.add(Flaw("unrepeatable", "", problem, mend), one)
        for first in firsts:
            fresh = [task for task in seeded if task.draw.variant == first.draw.variant]
            # The answer to a task may lie in its input alone, for a script that checks rules.
            varies = len({task.grading_digest for task in fresh}) > 1 or (
                not first.contents.reference.entries
                and len({task.seen_digest for task in fresh}) > 1
            )
            waived = "seeds" in first.contents.waived
            if len(fresh) > 2 and not varies and not waived:
                problem = f"{len(fresh)} seeds give one answer, which an agent could remember."
                mend = "Make the answer depend on $WORKTRIAL_SEED, or add `waive: seeds`."
                self.add(Flaw("seeds", "", problem, mend), *fresh)


def _in_words(flaw: Flaw, seen_in: list[Task], draws: int) -> str:
    where = ""
    if seen_in and (draw := seen_in[0].draw).variant:
        seed = "" if draw.seed is None else f", seed {draw.seed}"
        where = f"(In {len(seen_in)} of {draws} draws, first variant {draw.variant}{seed}.)"
    return " ".join(filter(None, (re.sub(r"(?<!\.)\.\.$", ".", flaw.problem), where, flaw.mend)))
