"""Writes the task that a researcher is given. Nothing of a sealed system or target goes into it."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import polars as pl

from worktrial.contrib.evaluators.research.drafts import CHECKS, DRAFT_FILE
from worktrial.contrib.evaluators.research.inputs import DOMAIN, StudyInputs
from worktrial.plugins import SettingError, Tree
from worktrial.plugins.host import Entry
from worktrial.plugins.runs import copy_agent_files, scan_agent_files
from worktrial.plugins.text import MB, first_few, format_usd, plural, shown, slug

_MAX_SEARCHED = 16 * MB
_TASK_FILE = f"""\
id: research
title: Build a compact evaluator
checks:
  - {{type: text, name: left a draft, output: {DRAFT_FILE}, contains: domains}}
"""
_INSTRUCTION = """\
Build a small evaluator that orders AI systems as some expensive benchmarks, the targets, do.

It gives one score in each domain ({domains}). That score is the weighted mean over the
tasks that a system completes. Once you freeze it, it is run on systems that you cannot see, and
compared with targets that you cannot see, as well as with those that you can. It is judged by how
many pairs of systems it orders as each target does, and by how near its scores are to theirs. A
cheaper evaluator is a better one, other things being equal.

## What you have

- input/targets.json describes the development targets. Any materials are in input/targets/.
- input/references.csv has the development candidates' scores on them, from 0 to 1.
- input/tasks.jsonl lists the {permitted} that you may select.

## The draft

Write output/{draft_file}:

    domains:                  # Each task's id, or a pattern, and its weight. A later line wins.
      {domain}:
        "puzzles/*": 1
        puzzles/hardest: 2
    max_output_tokens: 2000   # Optional. An answer that is cut off is graded as it stands.
    limits: {{time: 5m}}        # Optional, for each trial: time, tokens, cost_usd.

It needs every domain, and at least {min_tasks}. Put new questions in output/tasks/NAME.jsonl, one
a line. The id of each is NAME/ID:

    {{"id": "hardest", "question": "What is 17 * 23?", "answer": "391"}}

A question may have "choices" (a list), a "tolerance", and a "grade": {grades}.
Candidates are told how to end their reply.
{folders}
## Tools

Each is an MCP tool, and a shell command too, such as `research pilot tasks='puzzles/*'`.

- `status`: what is left of your budgets, and whether the draft loads.
- `pilot`: runs the draft on the development candidates. What has not changed is not paid for twice.
- `answers`: what they answered to one task, and why it got its score.
- `audit`: looks for cut-off answers, a budget that will not last, a few tasks that dominate,
  scores that are bunched, and faulty graders. Pilot the draft as it stands, first.
- `freeze`: audits, and makes the draft final. Unless you call it, you have built nothing.

## Budgets

- Your own model calls: {research}. You are stopped when that is spent.
- Pilots: {pilots}.
- The frozen evaluator: so much for each system as `status` says. Tasks beyond that are left undone.
"""
_FOLDERS = """
A task for an agent with a shell is a folder, output/tasks/ID/, with instruction.md, task.yaml, and
any of input/, reference/, grader/ and solution/solve.sh. The agent sees input/, writes to output/,
and has no network. task.yaml lists checks, of the types {checks}:

    checks:
      - {{type: text, output: total.txt}}   # It must equal reference/total.txt.
      - {{type: script, run: python3 grader/grade.py, weight: 2}}

A script runs in a sandbox, beside input/, output/, reference/ and grader/. It writes
{{"score": 0.5, "reason": "..."}} to the file that $WORKTRIAL_GRADE names, and must give 0 to what
it cannot read. The solution must pass, and doing nothing must not.
"""


def write_brief(
    inputs: StudyInputs, folder: Path, keys: Collection[str], notify: Callable[[str], None]
) -> None:
    study, given = inputs.study, folder / "input"
    (given / "targets").mkdir(parents=True)
    (folder / "task.yaml").write_text(_TASK_FILE)
    (folder / "instruction.md").write_text(_instruction(inputs))
    targets = []
    for index, target in enumerate(study.settings.targets):
        if target.sealed:
            continue
        targets.append(target.model_dump(include={"name", "domain", "description"}))
        if target.materials:
            with study.document.blaming(("targets", index)):
                tree = _materials(study.locate(target.materials), study.sealed_places, keys)
            copy_agent_files(tree, given / "targets" / slug(target.name))
            targets[-1]["materials"] = f"input/targets/{slug(target.name)}"
    (given / "targets.json").write_text(json.dumps(targets, indent=1) + "\n")
    _open_references(inputs).write_csv(given / "references.csv")
    (given / "tasks.jsonl").write_text("".join(f"{line}\n" for line in _catalogue(inputs)))
    warn_of_mentions(inputs, Tree.scan(given), Path("input"), notify)


def warn_of_mentions(
    inputs: StudyInputs, given: Tree, known_as: Path, notify: Callable[[str], None]
) -> None:
    if mentions := list(_mentions_of_the_sealed(inputs, given, known_as)):
        notify(f"A researcher can read the name of something sealed: {first_few(mentions)}.")


def _instruction(inputs: StudyInputs) -> str:
    """A change here begins a new episode, which adding a sealed candidate must not."""
    settings = inputs.study.settings
    judged = ["judge"] if settings.judge else []
    folders = "\nWrite no task folders: some systems have no tools.\n"
    if not inputs.questions_only:
        folders = _FOLDERS.format(checks=", ".join(c for c in CHECKS if c != "judge" or judged))
    return _INSTRUCTION.format(
        domains=", ".join(settings.domains),
        domain=settings.domains[0],
        permitted=plural(len(inputs.permitted), "existing task"),
        draft_file=DRAFT_FILE,
        min_tasks=plural(settings.min_tasks, "task"),
        grades=", ".join(["exact", "numeric", "choice", "pattern", *judged]),
        folders=folders,
        research=format_usd(settings.budgets.research_usd),
        pilots=format_usd(settings.budgets.pilots_usd),
    )


def _materials(path: Path, hidden: set[Path], keys: Collection[str]) -> Tree:
    """Left out of a folder is what is left out of an agent's own files."""
    if not hidden.isdisjoint((path, *path.parents)):
        raise SettingError("materials", f"{shown(path)} is sealed, or holds what is. Copy a part.")
    if not path.exists():
        raise SettingError("materials", f"there is no file or folder {shown(path)}.")
    beside = set() if path.is_dir() else set(path.parent.iterdir()) - {path}
    try:
        tree = scan_agent_files(path if path.is_dir() else path.parent, hidden | beside, keys)
    except SettingError as error:
        raise SettingError("materials", str(error)) from None
    if not tree.entries:
        raise SettingError("materials", f"{shown(path)} has nothing to show. Tasks go in `tasks`.")
    return tree


def _open_references(inputs: StudyInputs) -> pl.DataFrame:
    """Only columns whose meaning is known: any other could tell of what is sealed."""
    study = inputs.study
    aliases = {inputs.names[index]: alias for alias, index in study.open_candidates.items()}
    targets = [target.name for target in study.settings.open_targets]
    return (
        inputs.references.filter(
            pl.col("system").is_in(list(aliases)), pl.col("benchmark").is_in(targets)
        )
        .select(pl.col("system").replace(aliases), DOMAIN, "benchmark", "task", "score", "cost_usd")
        .sort(pl.all())
    )


def _catalogue(inputs: StudyInputs) -> Iterator[str]:
    for task in inputs.permitted.values():
        files = [entry.path for entry in task.contents.input.files()] if task.contents else []
        told = {"id": task.id, "instruction": task.question or task.instruction}
        yield json.dumps(told | {"labels": dict(task.labels), "input": files[:100]})


def _mentions_of_the_sealed(inputs: StudyInputs, given: Tree, known_as: Path) -> Iterator[str]:
    """A paper about a target may well list other systems' scores. Only the user can tell."""
    names = [*inputs.sealed_names, *(t.name for t in inputs.study.settings.targets if t.sealed)]
    for entry in given.files():
        text = _beginning(entry)
        for name in names:
            if re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text):
                yield f"'{name}' in {known_as / entry.path}"


def _beginning(entry: Entry) -> str:
    with entry.source.open("rb") as file:
        return file.read(_MAX_SEARCHED).decode(errors="replace")
