"""What a frozen evaluator stores.

A change here is a change of format: see docs/reference/evaluators.md.
"""

from collections.abc import Iterable
from typing import Literal, Protocol, Self

from pydantic import Field, model_validator

from worktrial.contrib.evaluators.stats.design import Design, Method
from worktrial.plugins import InputError, Limits, Settings, digest_of
from worktrial.plugins.records import Record, TaskKey

FORMAT_VERSION = 1
ONE_DOMAIN = "all"

TaskName = tuple[str | None, str | None]  # The benchmark and the task, as results name them.
Defect = Literal["cut_off", "budget", "dominance", "bunching", "graders"]


def task_in_words(name: TaskName) -> str:
    return "/".join(filter(None, name))


def ids_for(name: TaskName) -> list[str]:
    """The ids that a task of a results table may have, the likeliest first."""
    benchmark, task = name
    return [] if task is None else [task] if benchmark is None else [f"{benchmark}/{task}", task]


def claim_id(names: dict[str, TaskName], task_id: str, name: TaskName) -> None:
    """Records whose id this is. Two benchmarks' tasks cannot share one."""
    if names.setdefault(task_id, name) != name:
        raise InputError(
            f"the task '{task_id}' could be {names[task_id][0]}'s or {name[0]}'s. "
            f"Give each an id with its benchmark, such as `id: {name[0]}/{task_id}`."
        )


class Digested(Protocol):
    """One draw of a task, as it is loaded or as a run recorded it."""

    @property
    def key(self) -> TaskKey: ...
    @property
    def seen_digest(self) -> str: ...
    @property
    def grading_digest(self) -> str: ...


def is_named(source: str) -> bool:
    """Whether a source of tasks is found in the same way from any folder."""
    return source.startswith("builtin:") or "://" in source


def digests_of(draws: Iterable[Digested]) -> dict[str, str]:
    """By variant and seed: what the agent sees, and how it is graded."""
    return {
        "/".join("" if part is None else str(part) for part in draw.key[1:]): digest_of(
            [draw.seen_digest, draw.grading_digest]
        )
        for draw in draws
    }


class PoolTask(Settings):
    benchmark: str | None = None
    task: str | None  # None where a table has one score a benchmark, which then counts as a task.
    weight: float = Field(1.0, ge=0)  # Only a domain without a design uses it.
    digests: dict[str, str] = Field(default_factory=dict)  # From `digests_of`, where known.

    @property
    def name(self) -> TaskName:
        return self.benchmark, self.task

    def differs_from(self, draws: Iterable[Digested]) -> bool:
        return any(self.digests.get(key, new) != new for key, new in digests_of(draws).items())


class Domain(Settings):
    """Without a design, every task with a weight is asked, and the score is their weighted mean."""

    name: str = ONE_DOMAIN
    tasks: tuple[PoolTask, ...] = Field(min_length=1)
    design: Design | None = None  # It knows the tasks by their places in `tasks`.
    targets: tuple[str | None, ...] = ()  # The development benchmarks whose mean it predicts.

    @model_validator(mode="after")
    def _has_tasks_to_ask(self) -> Self:
        if self.design and not all(0 <= task < len(self.tasks) for task in self.design.tasks):
            raise ValueError(f"the design of '{self.name}' asks for a task that it does not list")
        if not any(task.weight for task in self.tasks):
            raise ValueError(f"every weight in '{self.name}' is 0. Give some task a weight")
        return self

    def askable(self) -> list[int]:
        """Fixed weights are asked heaviest first, so that a budget's end costs the least."""
        if self.design:
            return list(self.design.tasks)
        weighted = (place for place, task in enumerate(self.tasks) if task.weight)
        return sorted(weighted, key=lambda place: -self.tasks[place].weight)


class Evaluator(Settings):
    """It holds no system's name and no reference score. Its domains count equally."""

    version: Literal[1] = 1
    domains: tuple[Domain, ...] = Field(min_length=1)
    by: str | None = None  # The column of results that says which domain a benchmark is in.
    budget_usd: float | None = Field(None, gt=0)  # What one system may really spend.
    limits: Limits | None = None  # Of each trial. Those that were set override the task's own.
    max_output_tokens: int | None = Field(None, gt=0)  # Of each answer of a `model` harness.
    untrusted: bool = False  # An agent wrote its tasks, so they are only graded in isolation.
    task_paths: tuple[str, ...] = ()  # Relative to the folder, or `builtin:NAME`.
    built_from: tuple[str, ...] = ()  # A fingerprint of each development system's results.

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = [task.name for task in self.tasks]
        if len(set(names)) < len(names):
            raise ValueError("a task is listed twice. List each once, in one domain")
        if len({domain.name for domain in self.domains}) < len(self.domains):
            raise ValueError("two domains have one name. Rename one")
        return self

    @property
    def tasks(self) -> list[PoolTask]:
        return [task for domain in self.domains for task in domain.tasks]

    def askable(self) -> list[PoolTask]:
        return [domain.tasks[place] for domain in self.domains for place in domain.askable()]

    @property
    def method(self) -> Method | Literal["weighted"]:
        design = self.domains[0].design
        return design.method if design else "weighted"


class Finding(Record):
    """It is frozen with the evaluator, so it counts systems and never names or scores one."""

    check: Defect
    status: Literal["ok", "defect", "not_checked"]
    message: str


class Audit(Record):
    findings: tuple[Finding, ...]
    override: str | None = None  # Why it was frozen in spite of its defects.

    @property
    def defects(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.status == "defect"]
