"""All that decides a run's result, in a form that holds on another machine."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

from pydantic import Field

from worktrial.core import registry
from worktrial.core.plan import QUESTIONS, ExperimentAsGiven, SystemRecord, TaskRecord
from worktrial.core.records import Record, Score

# What an agent is shown anyway. Any other file may be a short answer, which its digest gives away.
_SEEN = re.compile(
    r"(?!(reference|grader|solution|tests|generator)/)((variants|steps)/)?([^/]+/)?"
    r"((input|environment|software|setup|workdir)/.*|instruction\.md)"
)
_MAY_BE_SECRET = re.compile(r"^\$|^\.\./|(^|/)\.\w")  # Variables, other folders and hidden files.
# Any other label is a column or a key of the user's own, which may explain the answer.
DESCRIBING_LABELS = ("title", "tier", "industry", "occupation", "human_minutes", "benchmark")


class LockedTrial(NamedTuple):
    task: str
    variant: str | None
    system: str
    repeat: int
    score: float | None


class Lock(Record):
    """Every path is relative to the project: the experiment file's folder, or where `run` ran."""

    version: Literal[1] = 1
    name: str
    worktrial: list[str]  # The versions that ran and graded its trials.
    project: str | None = None  # Such as builtin:demo, if it is one that comes with worktrial.
    experiment: ExperimentAsGiven
    file: str | None = None
    task_data: str | None = None
    drawn_seed: int | None = None
    positions: dict[str, tuple[int, ...]]
    tasks: list[TaskRecord]
    systems: list[SystemRecord]
    task_files: dict[str, dict[str, str]]
    agent_files: dict[str, dict[str, str]]
    images: dict[str, list[str]]  # By task, the digests of what its image turned out to be.
    # By function, the fingerprint of each file, package and variable that it was seen to use.
    uses: dict[str, dict[str, str | None]] = Field(default_factory=dict)
    trials: list[LockedTrial]
    # If people labelled any: each trial's `label_order` and `human_score`, in the same order.
    labels: list[tuple[float | None, Score | None]] = Field(default_factory=list)
    public: bool = False

    def for_publishing(self) -> "Lock":
        """Without what would give away an answer, or the user's own machines."""
        files = {
            key: {name: digest for name, digest in own.items() if _is_public(key, name)}
            for key, own in self.task_files.items()
        }
        experiment = {k: v for k, v in self.experiment.items() if not _names_a_cluster(k)}
        if "sandbox" in experiment:
            experiment["sandbox"] = _public_sandbox(experiment["sandbox"])
        changed = {"tasks": list(map(_public_task, self.tasks)), "task_files": files}
        changed["uses"] = {
            system: {name: found for name, found in own.items() if not _MAY_BE_SECRET.search(name)}
            for system, own in self.uses.items()
        }
        return self.model_copy(update={**changed, "experiment": experiment, "public": True})


def sandboxes_in(given: Any) -> Iterator[dict[str, Any]]:
    """An experiment's `sandbox` may be a name, keys with values, or a list of either."""
    for entry in given if isinstance(given, list) else [given]:
        yield entry if isinstance(entry, dict) else {"provider": entry}


def is_on_this_host(provider: object) -> bool:
    """Whether its settings name no machine and no account of the user's."""
    if not isinstance(provider, str) or provider not in registry.installed("sandbox"):
        return False
    return bool(getattr(registry.load("sandbox", provider), "on_this_host", False))


def _names_a_cluster(key: str) -> bool:
    return key == "executor" or key.endswith("_address")


def _is_public(key: str, name: str) -> bool:
    return key.endswith("/") or _SEEN.fullmatch(name) is not None


def _public_task(task: TaskRecord) -> TaskRecord:
    # A question's grader is little more than its answer. The digest of its whole file stands in.
    hidden = {"grading_digest": "", "solution_digest": None} if task.format == QUESTIONS else {}
    image = task.image and (PurePath(task.image).name if task.image[0] == "/" else task.image)
    labels = {name: value for name, value in task.labels.items() if name in DESCRIBING_LABELS}
    return task.model_copy(update={**hidden, "image": image, "labels": labels})


def _public_sandbox(given: Any) -> Any:
    entries = list(sandboxes_in(given))
    if all(is_on_this_host(entry.get("provider")) for entry in entries):
        return given
    return [{k: v for k, v in e.items() if k in ("provider", "name", "tasks")} for e in entries]
