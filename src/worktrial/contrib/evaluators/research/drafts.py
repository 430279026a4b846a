"""Turns what a researcher left in output/ into a draft. All of it is untrusted."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from worktrial.contrib.evaluators.format import Domain, Evaluator, PoolTask, digests_of
from worktrial.contrib.evaluators.frozen import Draft
from worktrial.contrib.evaluators.research.inputs import DOMAIN, StudyInputs
from worktrial.plugins import InputError, Limits, LoadOptions, Settings, Task
from worktrial.plugins.files import Document, read_yaml
from worktrial.plugins.host import is_litter
from worktrial.plugins.tasks import LABELS, FoundTask, find_tasks, load_all
from worktrial.plugins.text import Duration, Problems, duration_in_words, first_few, shown, suggest

DRAFT_FILE, WRITTEN = "evaluator.yaml", "tasks"
# Scripts and tests run in a sandbox, and the others only compare text. Left out are those in which
# a task's author writes a query or a schema that the host would follow.
CHECKS = ("script", "tests", "answer", "text", "number", "judge")
# Other keys name places on the host or the network, or claim more of the machine.
_KEYS = {"version", "checks", "waive", *LABELS}
_PARTS = {"task.yaml", "instruction.md", "input", "reference", "grader", "solution"}
_QUESTION_SUFFIXES = (".jsonl", ".csv")
_MAX_GRADING = 600.0  # Seconds. No deadline holds in the assessment.
_MAX_TASKS, _MAX_PATTERNS = 10_000, 200


def _equal_weights(given: object) -> object:
    listed = [given] if isinstance(given, str) else given
    return dict.fromkeys(map(str, listed), 1) if isinstance(listed, list) else given


_Weight = Annotated[float, Field(ge=0, le=1e6)]
_Weights = Annotated[dict[str, _Weight], BeforeValidator(_equal_weights)]


class _TrialLimits(Settings):
    time: Duration | None = None
    tokens: int | None = Field(None, gt=0)
    cost_usd: float | None = Field(None, gt=0)


class _DraftFile(Settings):
    domains: dict[str, _Weights] = Field(min_length=1)
    max_output_tokens: int | None = Field(None, gt=0, le=10_000_000)
    limits: _TrialLimits = _TrialLimits()


@dataclass(frozen=True)
class Proposal:
    """A draft that loads. Its evaluator does not yet say where its tasks are."""

    evaluator: Evaluator
    tasks: dict[str, Task]
    written: list[Path]  # The files and folders of those that the researcher wrote.
    selected: list[str]  # The sources of the others.

    @property
    def sources(self) -> list[str]:
        return [*map(str, self.written), *self.selected]

    def to_freeze_in(self, out: Path) -> Draft:
        """Of the researcher's files, only the tasks that it uses go in: no notes, no scores."""
        files = {f"{WRITTEN}/{path.name}": path for path in self.written}
        outside = (
            s if s.startswith("builtin:") else os.path.relpath(s, out) for s in self.selected
        )
        return Draft(self.evaluator.model_copy(update={"task_paths": (*files, *outside)}), files)


async def read_draft(folder: Path, inputs: StudyInputs) -> Proposal:
    """`folder` holds only plain files and folders, as all that comes out of a sandbox does."""
    study = inputs.study
    document = read_yaml(folder / DRAFT_FILE)
    given = document.validate(_DraftFile, document.data)
    found = {task.id: task for task in _find_written(folder / WRITTEN, inputs)}
    weights = _weights(given, document, [*inputs.permitted, *found], study.settings.domains)
    used = {task for its in weights.values() for task in its}
    own = [task for task in found.values() if task.id in used]
    loaded = {task.id: task for task in await load_all(own, LoadOptions())}
    _refuse_costly_checks(loaded, has_judge=bool(study.settings.judge))
    tasks = {task: loaded.get(task) or inputs.permitted[task] for task in sorted(used)}
    domains = [
        Domain(
            name=name,
            tasks=tuple(
                PoolTask(task=task, weight=weight, digests=digests_of([tasks[task]]))
                for task, weight in its.items()
            ),
            targets=tuple(t.name for t in study.settings.open_targets if t.domain == name),
        )
        for name, its in weights.items()
    ]
    evaluator = Evaluator(
        domains=tuple(domains),
        by=DOMAIN,
        budget_usd=study.settings.candidate_usd,
        limits=_limits(given.limits, study.settings.limits, document),
        max_output_tokens=given.max_output_tokens,
        untrusted=bool(own),
    )
    written = list(dict.fromkeys(task.folder for task in own))
    return Proposal(evaluator, tasks, written, study.task_sources if used - found.keys() else [])


def _find_written(folder: Path, inputs: StudyInputs) -> list[FoundTask]:
    """Each is vetted before any task format sees it: some formats run code even to list a task."""
    paths = [p for p in sorted(folder.iterdir()) if not is_litter(p)] if folder.is_dir() else []
    problems = Problems()
    for path in paths:
        with problems.gathering():
            if path.is_dir() and inputs.questions_only:
                problems.add(f"{shown(path)}: some systems have no tools. Write only questions.")
            elif path.is_dir():
                problems.add(*_objections(path))
            elif path.suffix not in _QUESTION_SUFFIXES:
                problems.add(f"{shown(path)}: is no task folder, .jsonl or .csv. Move it out.")
    problems.raise_if_any()
    found, taken = find_tasks(paths), set(inputs.permitted)
    for task in found:
        if task.id in taken:
            raise InputError(f"{shown(task.folder)}: the id '{task.id}' is taken. Rename it.")
        taken.add(task.id)
    if len(found) > _MAX_TASKS:
        raise InputError(f"{shown(folder)}: holds more than {_MAX_TASKS:,} tasks.")
    return found


def _objections(folder: Path) -> Iterator[str]:
    for path in sorted(folder.iterdir()):
        if path.name not in _PARTS and not is_litter(path):
            yield f"{shown(path)}: a task holds only {', '.join(sorted(_PARTS))}. Move it."
    for path in folder.rglob(".git"):
        yield f"{shown(path)}: would not be frozen with the task. Delete it."
    document = read_yaml(folder / "task.yaml")
    keys: dict[str, Any] = document.data if isinstance(document.data, dict) else {}
    for key in sorted(keys.keys() - _KEYS):
        yield document.problem((key,), "is not allowed in a task that a researcher writes.")
    checks = keys.get("checks")
    for index, check in enumerate(checks if isinstance(checks, list) else []):
        if isinstance(check, dict) and check.get("type") not in CHECKS:
            yield document.problem(("checks", index), f"its type should be in {', '.join(CHECKS)}.")


def _refuse_costly_checks(tasks: Mapping[str, Task], has_judge: bool) -> None:
    if not has_judge and (judged := [name for name, task in tasks.items() if task.needs_judge]):
        raise InputError(f"{first_few(judged)}: there is no judge. Grade it in another way.")
    for name, task in tasks.items():
        if any((getattr(c.settings, "timeout", 0) or 0) > _MAX_GRADING for c in task.checks):
            raise InputError(f"{name}: a check may take {duration_in_words(_MAX_GRADING)} at most.")


def _weights(
    given: _DraftFile, document: Document, ids: list[str], domains: list[str]
) -> dict[str, dict[str, float]]:
    problems, found, known = Problems(), {}, set(ids)
    homes: dict[str, str] = {}
    if sum(key not in known for keys in given.domains.values() for key in keys) > _MAX_PATTERNS:
        message = f"more than {_MAX_PATTERNS} entries are no task's id. Use fewer patterns."
        raise InputError(document.problem(("domains",), message))
    for domain, patterns in given.domains.items():
        place = ("domains", domain)
        weights: dict[str, float] = {}
        if domain not in domains:
            problems.add(document.problem(place, f"no such domain. {suggest(domain, domains)}"))
        for pattern, weight in patterns.items():
            matched = [pattern] if pattern in known else [i for i in ids if fnmatchcase(i, pattern)]
            if not matched:  # At once, since suggesting is slow among many ids.
                message = f"matches no task. {suggest(pattern, ids) if ids else 'Write some.'}"
                raise InputError(*problems.found, document.problem((*place, pattern), message))
            weights |= dict.fromkeys(matched, weight)
        found[domain] = {task: weight for task, weight in weights.items() if weight}
        if not found[domain]:
            problems.add(document.problem(place, "should have a task with a weight above 0."))
        if twice := [task for task in found[domain] if homes.setdefault(task, domain) != domain]:
            problems.add(document.problem(place, f"{first_few(twice)}: is in another domain too."))
    problems.raise_if_any()
    return found


def _limits(asked: _TrialLimits, most: Limits, document: Document) -> Limits:
    wanted = asked.model_dump(exclude_none=True)
    for key, amount in wanted.items():
        if amount > (allowed := getattr(most, key) or amount):
            raise InputError(document.problem(("limits", key), f"may be {allowed:g} at most."))
    return Limits.model_validate(most.model_dump(exclude_unset=True) | wanted)
