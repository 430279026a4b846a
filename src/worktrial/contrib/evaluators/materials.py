"""What an evaluator keeps of the tasks themselves: where they are, their digests, their limits."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from worktrial.contrib.evaluators.format import (
    Digested,
    Evaluator,
    TaskName,
    digests_of,
    is_named,
    task_in_words,
)
from worktrial.contrib.evaluators.results import Results
from worktrial.core.errors import InputError, first_few, suggest
from worktrial.core.places import BUNDLED
from worktrial.core.settings import Limits
from worktrial.store.run import RunFolder


@dataclass(frozen=True)
class Materials:
    paths: Sequence[str]  # As `run --tasks` takes them.
    digests: dict[str, dict[str, str]]  # By the task's id.

    @classmethod
    def of(cls, paths: Iterable[str], draws: Iterable[Digested]) -> "Materials":
        digests: dict[str, dict[str, str]] = defaultdict(dict)
        for draw in draws:
            digests[draw.key[0]] |= digests_of([draw])
        return cls(list(dict.fromkeys(paths)), dict(digests))

    @classmethod
    def recorded(cls, runs: Sequence[Path]) -> "Materials":
        """The tasks as these runs had them. The paths are those that are still there."""
        paths, draws = [], []
        for run in map(RunFolder.open, runs):
            for task in run.current_plan().tasks:
                places = (os.path.normpath(run.path / task.relative_path), task.path)
                there = [_portable(place) for place in places if os.path.exists(place)]
                paths += [task.path] if "://" in task.path else there[:1]
                draws.append(task)
        return cls.of(paths, draws)

    def id_of(self, name: TaskName) -> str | None:
        return next((each for each in ids_for(name) if each in self.digests), None)

    def among(self, results: Results) -> set[TaskName]:
        """The tasks of these results that can be run."""
        found: dict[str, TaskName] = {}
        for name in results.tasks:
            if (task := self.id_of(name)) and found.setdefault(task, name) != name:
                raise InputError(
                    f"the task '{task}' could be {found[task][0]}'s or {name[0]}'s. "
                    f"Give each an id with its benchmark, such as `id: {name[0]}/{task}`."
                )
        if not found:
            raise InputError(
                f"--tasks: {first_few(list(self.paths))} has none of these sources' tasks, such as "
                f"{first_few([task_in_words(name) for name in results.tasks], 2)}. "
                "A task's id must be what the column `task` calls it."
            )
        return set(found.values())

    def put_into(self, evaluator: Evaluator, out: Path) -> Evaluator:
        def digests(name: TaskName) -> dict[str, str]:
            return self.digests.get(self.id_of(name) or "", {})

        domains = []
        for domain in evaluator.domains:
            tasks = (t.model_copy(update={"digests": digests(t.name)}) for t in domain.tasks)
            domains.append(domain.model_copy(update={"tasks": tuple(tasks)}))
        paths = (
            path if is_named(path) else os.path.relpath(path, out.resolve())
            for path in map(os.path.expanduser, self.paths)
        )
        return evaluator.model_copy(update={"domains": tuple(domains), "task_paths": tuple(paths)})


def ids_for(name: TaskName) -> list[str]:
    """The ids that a task of a results table may have, the likeliest first."""
    benchmark, task = name
    return [] if task is None else [task] if benchmark is None else [f"{benchmark}/{task}", task]


def _portable(path: str) -> str:
    """A bundled task lies somewhere else in every installation."""
    place = Path(path)
    return f"builtin:{place.relative_to(BUNDLED).parts[0]}" if BUNDLED in place.parents else path


def limits_for(results: Results, given: Sequence[str]) -> Limits | None:
    """Those that all the past trials shared, and over them each KEY=VALUE that is given."""
    settings = [set(each.split()) for each in results.frame["limits"].drop_nulls().unique()]
    shared = set.intersection(*settings) if settings else set()
    try:
        past = _limits(sorted(shared))
    except InputError:  # Another tool's table may mean something else by that column.
        past = Limits()
    limits = past.overridden_by(_limits(given))
    return limits if limits.model_fields_set else None


def _limits(pairs: Sequence[str]) -> Limits:
    limits = Limits()
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--limit {pair}: write KEY=VALUE, such as time=10m.")
        if key not in Limits.model_fields:
            raise InputError(f"--limit {pair}: no such limit. {suggest(key, Limits.model_fields)}")
        try:
            one = Limits.model_validate({key: int(value) if value.isdecimal() else value})
        except ValidationError as error:
            why = error.errors()[0]["msg"].removeprefix("Value error, ").rstrip(".")
            raise InputError(f"--limit {pair}: {why}.") from None
        limits = limits.overridden_by(one)
    return limits
