"""Prints what the `task` commands find."""

import json
import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from worktrial.cli.terminal import print_table, say
from worktrial.core.errors import first_few
from worktrial.core.plan import QUESTIONS
from worktrial.core.text import shorten, shown
from worktrial.core.units import format_usd, plural
from worktrial.reports.document import Table, Text
from worktrial.tasks.listing import ListedTask

if TYPE_CHECKING:
    from worktrial.authoring.made import MadeTasks
    from worktrial.authoring.proposals import Proposal
    from worktrial.authoring.scaffold import Materials
    from worktrial.authoring.soundness import CheckedTask


def print_tasks(tasks: Sequence[ListedTask]) -> None:
    rows = [
        [
            task.task,
            task.format,
            "yes" if task.ok else Text("no", "bad"),
            ", ".join(task.variants),
            str(task.labels.get("title", "")),
        ]
        for task in tasks
    ]
    print_table(Table(["Task", "=Format", "=Loads", "=Variants", "Title"], rows))
    broken = [task for task in tasks if not task.ok]
    say(f"\n{plural(len(tasks), 'task')}, of which {len(tasks) - len(broken):,} load.", "dim")
    for problem in (problem for task in broken for problem in task.problems):
        say(problem, "red")


def print_new_task(path: Path, materials: "Materials", proposals: Sequence["Proposal"]) -> None:
    say(f"Wrote {path}, with {plural(len(proposals), 'check')}:", "bold")
    for proposal in proposals:
        check = dict(proposal.check)
        lead = f"{check.pop('type')} {check.pop('output', '')}".strip()
        terms = "; ".join(f"{key} {json.dumps(value)}" for key, value in check.items())
        say(f"  {lead}: {shorten(terms, 200)}" if terms else f"  {lead}")
        if proposal.advice:
            say(f"    {proposal.advice}", "dim")
    unwritten = materials.deliverables and not materials.instruction
    todo = "Say what the work is in" if unwritten else "Read"
    quoted = shlex.quote(str(path))
    first = "task.yaml" if materials.app else "instruction.md"
    say(f"\n{todo} {path / first}. Then:")
    say(f"  worktrial task check {quoted}\n  worktrial run --tasks {quoted} --agent oracle")


def print_made(made: "MadeTasks", out: Path) -> None:
    for skipped in made.skipped:
        say(_item(f"Skipped {skipped.case}: {skipped.reason}"), "yellow")
    for task in made.tasks:
        for doubt in task.doubts:
            say(_item(f"Doubtful {task.task}: {doubt}"))
    new = sum(task.is_new for task in made.tasks)
    counts = {
        "new": new if new < len(made.tasks) else None,
        "doubtful": sum(bool(task.doubts) for task in made.tasks) or None,
    }
    parts = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count is not None)
    total = f"{plural(len(made.tasks), 'task')} in {shown(out)}" + f" ({parts})" * bool(parts)
    say(f"{total}, and {len(made.skipped):,} skipped.", "bold")
    if made.tasks:
        say(f"  worktrial run --tasks {shlex.quote(shown(out))} --agent oracle")


def print_checked(task: "CheckedTask") -> None:
    if task.ok and task.format == QUESTIONS:
        return  # There may be thousands.
    draws = f" ({plural(task.draws, 'draw')})" if task.draws > 1 else ""
    verdict = "sound" if task.ok else plural(len(task.problems), "problem")
    say(f"{task.task}: {verdict}{draws}", "green" if task.ok else "bold red")
    for kind, problem in zip(task.kinds, task.problems, strict=True):
        say(_item(f"[{kind}] {problem}"))
    for note in task.notes:
        say(_item(note), "dim")


def _item(line: str) -> str:
    return textwrap.fill(
        line,
        100,
        initial_indent="  ",
        subsequent_indent="    ",
        break_on_hyphens=False,
        break_long_words=False,
    )


def print_verdict(tasks: Sequence["CheckedTask"]) -> None:
    flawed = sum(not task.ok for task in tasks)
    found = f"{flawed:,} with problems" if flawed else "no problem found"
    say(f"\n{plural(len(tasks), 'task')} checked: {found}.", "bold")
    if costs := [task.judge_cost_usd for task in tasks if task.controls]:
        cost = format_usd(None if None in costs else sum(filter(None, costs)))
        say(f"The judge was tried on {plural(len(costs), 'task')}. Cost: {cost}.")
    for note in dict.fromkeys(n for t in tasks if t.ok and t.format == QUESTIONS for n in t.notes):
        say(note, "dim")


def print_locked(folders: Sequence[Path], listing: Sequence[Path]) -> None:
    say(f"Locked {plural(len(folders), 'task')}. Without the password, the references are lost.")
    if listing:
        where = first_few([shown(folder) for folder in listing])
        mend = "Move them to a file in reference/, and name that in `calls`"
        say(f"The right calls are in task.yaml, which is not locked, in {where}. {mend}.", "yellow")
    if solved := [shown(folder) for folder in folders if (folder / "solution").is_dir()]:
        say(
            f"solution/ is not locked, and gives the answer away, in {first_few(solved)}.", "yellow"
        )
