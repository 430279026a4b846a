"""Turns a Harbor task's folder into a `Task`."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from worktrial.contrib.harbor.config import TaskTable, read_toml
from worktrial.contrib.harbor.driver import HarborDriver
from worktrial.contrib.harbor.environment import COMPOSE
from worktrial.contrib.harbor.folder import TaskFolder
from worktrial.contrib.harbor.reader import TaskReader
from worktrial.contrib.harbor.settings import HarborSettings
from worktrial.contrib.harbor.steps import HarborStep, StepPlan
from worktrial.contrib.harbor.variables import HostVariables
from worktrial.contrib.harbor.verifier import Verifier
from worktrial.plugins import Environment, InputError, LoadOptions, Task, WeightedCheck, digest_of
from worktrial.plugins.host import loose_files
from worktrial.plugins.tasks import TaskContents
from worktrial.plugins.text import MB, shown

_METHODS = {
    "separate": "tests in a container of their own, on the sealed artifacts",
    "snapshot": "tests in a snapshot of the agent's container, which shares only its network",
    "exposed": "exposed: tests in the agent's own container, beside what it left running",
}
_SEES_LIVE_STATE = re.compile(
    rb"\b(pgrep|pidof|psutil|tmux|supervisorctl|systemctl)\b|\bps\W{1,4}(aux|-ef)"
    rb"|\w\.sock\b|/dev/shm"
)
_SOLUTION_MEND = (
    "Mend solve.sh or the tests. If they look at the agent's processes or sockets, "
    "run it with `harbor: {verifier: exposed}`."
)
_MAX_LABELS = 30
_TYPED_COLUMNS = ("human_minutes", "release_date")  # Of the results table. Metadata is free-form.


class HarborFormat:
    settings_model = HarborSettings
    task_file = "task.toml"
    seen_in_words = (
        "instruction, task.toml or shared verifier"  # That tests a machine which is gone.
    )

    def __init__(self, settings: HarborSettings) -> None:
        self._settings = settings

    def recognises(self, folder: Path) -> bool:
        return (folder / "task.toml").is_file() and not (folder / "task.yaml").exists()

    def task_id(self, folder: Path) -> str:
        return folder.resolve().name

    async def load(self, folder: Path, options: LoadOptions) -> list[Task]:
        return [await asyncio.to_thread(_load, self.task_id(folder), folder, self._settings)]


def _load(task_id: str, folder: Path, settings: HarborSettings) -> Task:
    document = read_toml((files := TaskFolder(folder)).inside("task.toml"))
    table, variables = (
        document.validate(TaskTable, document.data),
        HostVariables(settings.allow_env),
    )
    if (earlier := folder / "trajectory.json").exists():
        raise InputError(f"{shown(earlier)}: an earlier conversation is not supported.")
    reader = TaskReader(document, table, files, settings, variables)
    environment, steps = reader.environment, list(reader.steps())
    exposed = settings.verifier == "exposed"
    plan = StepPlan(steps, exposed, reader.agent[0], table.environment.network)
    tool_servers, strategy = list(reader.tool_servers()), table.multi_step_reward_strategy
    ways = sorted({"separate" if s.verifier.environment else settings.verifier for s in steps})
    sign = next(_signs_of_live_state(reader, steps), None) if "snapshot" in ways else None
    driver = HarborDriver(environment, plan, strategy, settings.reward, settings.scale, sign)
    seen = digest_of([_stated(table, steps), environment.files.digest, ways, list(_files(steps))])
    verifier = table.verifier.model_dump(mode="json", exclude_defaults=True)
    return Task(
        id=task_id,
        format="harbor",
        path=folder,
        instruction="\n\n".join(step.work.instruction for step in steps),
        driver=driver,
        checks=(WeightedCheck("tests/test.sh", driver),),
        seen_digest=seen,
        grading_digest=digest_of(
            [seen, verifier, _tests(steps[-1].verifier), strategy, settings.reward]
            + (settings.scale or [])
        ),
        grading_method="; ".join(_METHODS[way] for way in ways),
        private=(folder.resolve(),),
        limits=environment.limits,
        environment=Environment(
            frozenset({"containers"}),
            environment.image,
            environment.network,
            environment.hardware,
            tool_servers,
            default_sandbox="docker",
            graded_on="live",
        ),
        labels=_labels(table) | {"verifier": ways[0]},
        solution=steps[0].work.solution,
        contents=TaskContents(
            steps=[step.work.instruction for step in steps], solution_mend=_SOLUTION_MEND
        ),
        files=loose_files(folder, "task.toml") | files.used,
        cautions=tuple(_cautions(reader, steps, ways, sign)),
        unmet=tuple(variables.unmet),
    )


def _stated(table: TaskTable, steps: Sequence[HarborStep]) -> object:
    """All of task.toml that bears on what is sealed."""
    keys = {"environment", "agent", "verifier", "artifacts", "steps"}
    stated = table.model_dump(mode="json", include=keys, exclude_defaults=True)
    if len(steps) == 1 and steps[0].verifier.environment:
        stated["verifier"] = stated.get("verifier", {}).get("collect")
    return stated


def _files(steps: Sequence[HarborStep]) -> Iterator[object]:
    """Tests that run while the machine lives cannot be run again, so they are part of a trial."""
    for step in steps:
        regradable = step is steps[-1] and step.verifier.environment
        yield [
            step.work.instruction,
            step.files.digest,
            None if regradable else _tests(step.verifier),
        ]


def _tests(verifier: Verifier) -> list[str]:
    own = verifier.environment
    return [verifier.tests.digest, *([own.image.digest, own.files.digest] if own else [])]


def _labels(table: TaskTable) -> dict[str, str | float]:
    labels: dict[str, str | float] = {}
    for key, value in table.metadata.items():
        if key.startswith("author") or key in _TYPED_COLUMNS:
            continue
        if isinstance(value, str) and len(value) <= 100:
            labels[key] = value
        elif isinstance(value, int | float) and abs(value) < 1e15:
            labels["human_minutes" if key == "expert_time_estimate_min" else key] = float(value)
    return dict(list(labels.items())[:_MAX_LABELS])


def _cautions(
    reader: TaskReader, steps: Sequence[HarborStep], ways: Sequence[str], sign: str | None
) -> Iterator[str]:
    table, problem = reader.table, reader.document.problem
    for place, message in table.unknown_keys():
        yield problem(place, message)
    if table.environment.skills_dir:
        yield problem(("environment", "skills_dir"), "no harness is told of these skills.")
    if table.environment.gpu_types:
        yield problem(("environment", "gpu_types"), "the kind of GPU is not checked.")
    for name in sorted(reader.variables.withheld):
        yield f"${name} is kept from the tasks. To pass it on: `harbor: {{allow_env: [{name}]}}`."
    if "exposed" in ways:
        yield "With `verifier: exposed`, agents can read tests and write rewards. Results say so."
    if sign and steps[0].work.solution is None:
        yield (
            f"{sign}, which a snapshot lacks. It has no solution that could show whether that "
            "matters. If it does, run it with `harbor: {verifier: exposed}`."
        )


def _signs_of_live_state(reader: TaskReader, steps: Sequence[HarborStep]) -> Iterator[str]:
    """That shared tests may need more of the agent's container than its disk and its network."""
    shared = (step.verifier for step in steps if not step.verifier.environment)
    tests = {e.source for verifier in shared for e in verifier.tests.files() if e.size < MB}
    for file in sorted(tests):
        if found := _SEES_LIVE_STATE.search(file.read_bytes()):
            seen = f"the agent's processes, sockets or shared memory ({found[0].decode()})"
            yield f"{shown(file)} seems to look for {seen}"
    context = reader.environment.image.context
    if context and (compose := context.find(COMPOSE)) and b"tmpfs" in compose.source.read_bytes():
        yield f"{shown(compose.source)} may have the agent keep files in a tmpfs"
