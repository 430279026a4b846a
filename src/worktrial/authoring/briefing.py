"""Whether the agent is told too much, such as the answer, or too little to meet the checks."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from worktrial.authoring import leaks
from worktrial.authoring.bench import Bench, outputs_of
from worktrial.authoring.flaws import Flaw
from worktrial.authoring.leaks import Material
from worktrial.core.check import Convention, HasConventions
from worktrial.core.errors import first_few
from worktrial.core.task import Task, TaskContents
from worktrial.core.tree import Tree

UNWRITTEN = "TODO: say what the agent must do"
_MAX_ANSWERS = 200
_MAX_READ = 200_000  # Characters of each input file, in which a convention is looked for.


async def inspect_briefing(
    bench: Bench, contents: TaskContents, right: Tree | None
) -> tuple[list[Flaw], list[str]]:
    """The flaws, and notes on what could not be searched. `right` is a passing submission."""
    task, history, notes = bench.task, [], []
    for repository in leaks.repositories(contents.input):
        if (objects := await leaks.history_of(bench, repository)) is None:
            notes.append(f"The history of {repository} was not searched. Is git installed?")
        history += objects or []

    def search() -> list[Flaw]:
        given = list(leaks.given_files(contents.input))
        answers = _answers(task, right, contents.reference)
        return [*_leaks(task, answers, given, history), *_unstated(task, given)]

    return await asyncio.to_thread(search), notes


def _answers(task: Task, right: Tree | None, reference: Tree) -> list[Material]:
    folder, entries = ("output", right.files()) if right else ("reference", reference.files())
    checks = [check for check in task.checks if getattr(check.settings, "type", "") != "files"]
    if len(checks) < len(task.checks):  # Files that are to be filed are rightly in the input.
        named = {name for check in checks for name in outputs_of(check)}
        entries = [entry for entry in entries if entry.path in named]
    found = [Material.read(f"{folder}/{entry.path}", entry) for entry in entries[:_MAX_ANSWERS]]
    if any(getattr(check.settings, "ordered", False) for check in checks):
        found = [replace(answer, ordered=True) for answer in found]
    stated = ((c.name, getattr(c.settings, "equals", None)) for c in checks if not right)
    return found + [Material.of(f"of '{n}'", str(value).encode()) for n, value in stated if value]


def _leaks(
    task: Task, answers: Sequence[Material], given: Sequence[Material], history: Sequence[Material]
) -> Iterator[Flaw]:
    told = Material.of("the instruction", task.instruction.encode())
    for answer in answers:
        if where := leaks.leak_of(answer, told, given, history):
            mend = "Take it out of there."
            if where.startswith("the history"):
                mend = "Copy the files into a new repository that has one commit."
            yield Flaw(
                kind="leak",
                subject=answer.where,
                problem=f"The answer {answer.where}{leaks.quoted(answer)} is in {where}.",
                mend=f"{mend} If it belongs there, add `waive: leak`.",
            )
    if where := next((one.where for one in given if task.canary and task.canary in one.text), None):
        mend = "Take it out: an agent that writes it is reported to have seen hidden files."
        yield Flaw(kind="leak", subject="canary", problem=f"The canary is in {where}.", mend=mend)


def _unstated(task: Task, given: Sequence[Material]) -> Iterator[Flaw]:
    if UNWRITTEN in task.instruction:
        problem = "instruction.md still has its TODO."
        yield Flaw(kind="load", subject="TODO", problem=problem, mend="Say there what the work is.")
    # A template or a house style in the input can state a convention too.
    told = "\n".join([task.instruction, *(f"{m.where}\n{m.text[:_MAX_READ]}" for m in given)])
    for check in task.checks:
        demands = [
            Convention(what=f"the name output/{name}", stated_by=re.escape(Path(name).name))
            for name in outputs_of(check)
        ]
        demands += check.check.conventions() if isinstance(check.check, HasConventions) else []
        if unstated := [d.what for d in demands if not re.search(d.stated_by, told, re.IGNORECASE)]:
            yield Flaw(
                kind="unstated",
                subject=check.name,
                problem=f"'{check.name}' demands {first_few(unstated, 5)}, which nothing states.",
                mend="Say so in the instruction. If it does, add `waive: unstated`.",
            )
