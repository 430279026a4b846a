"""A task, whatever format it was written in."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Protocol, Self

from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from worktrial.core.driver import Course
from worktrial.core.environment import Hardware, Image, Network
from worktrial.core.records import TaskKey
from worktrial.core.sandbox import Ability, Command, OpenSandbox, Provider, Sandbox
from worktrial.core.settings import Limits, PathText, Settings, as_list
from worktrial.core.tree import Entry, Tree, digest_of
from worktrial.core.units import GB

ANSWER_FILE = "answer.txt"  # Where, in a submission, the reply to a question lies.
# In a submission that holds its input, if the agent changed that: the runner's own folder, with
# input/ for the originals, and a JSON list of the files that were added.
ORIGINALS = ".worktrial"
ADDED_INPUT = f"{ORIGINALS}/added.json"

# Takes the standing orders, the message and any JSON schema for the reply, and returns the reply.
AskJudge = Callable[[str, str, dict[str, Any] | None], Awaitable[str]]


class JudgeAccess(NamedTuple):
    """The gateway, for a grader that calls the judge by itself."""

    port: int  # On the host's loopback.
    key: str
    model: str


# Takes further models that may be called. Leaving the context raises a fault if the judge failed.
LendJudge = Callable[[Sequence[str]], AbstractAsyncContextManager[JudgeAccess]]


@dataclass(frozen=True)
class Workplace:
    """Where, in the sandbox, the agent starts and leaves its work."""

    cwd: str
    submission: str
    exclude: tuple[str, ...] = ()  # Names directly in `submission` that are never sealed.
    holds_input: bool = False  # In input/. What the agent changes there is sealed as it was too.
    original_input: Tree | None = None  # The runner's copy, made before the agent starts.


class Stager(Protocol):
    @property
    def size(self) -> int:
        """The bytes that staging puts into a sandbox."""

    async def stage(self, sandbox: Sandbox, log: Path) -> Workplace:
        """Make a fresh sandbox ready for the agent."""


async def stage_shared(shared: Tree | None, sandbox: Sandbox, cwd: str) -> dict[str, str]:
    """Put in place the code that a task's own programs share. Returns their variables."""
    if shared is None:
        return {}
    await sandbox.files.upload(shared, f"{cwd}/shared")
    return {"PYTHONPATH": f"{cwd}/shared"}


@dataclass(frozen=True)
class Solution:
    """A folder that holds `solve.sh`. Only the oracle and grading ever see it."""

    files: Tree
    script: str  # The text of solve.sh, with the line ends that a shell needs.
    shared: Tree | None = None

    @property
    def digest(self) -> str:
        own = self.files.digest
        return own if self.shared is None else digest_of([own, self.shared.digest])

    async def stage(self, sandbox: Sandbox, cwd: str) -> Command:
        await sandbox.files.upload(self.files, f"{cwd}/solution")
        await sandbox.files.write(f"{cwd}/solution/solve.sh", self.script.encode())
        env = await stage_shared(self.shared, sandbox, cwd)
        shell = "sh" if sandbox.platform.shell[0] == "sh" else "bash"
        return Command([shell, "solution/solve.sh"], env, cwd=cwd)


@dataclass(frozen=True)
class Submission:
    """What the agent left: plain files and folders only, and untrusted."""

    files: Tree
    left_out: Mapping[str, str] = field(default_factory=dict)  # Path to the reason.


@dataclass(frozen=True)
class Grading:
    """All that a check may use."""

    task: "Task"
    submission: Submission
    limits: Limits
    open_sandbox: OpenSandbox  # Always a fresh one, where the agent never ran.
    log: Path
    ask_judge: AskJudge | None = None
    lend_judge: LendJudge | None = None


@dataclass(frozen=True)
class Verdict:
    score: float
    reason: str
    broke_grader: bool = False  # A 0 given because the grader failed on this submission alone.
    rewards: Mapping[str, float] | None = None  # Those that a Harbor task's tests gave.
    no_answer: bool = False  # A 0 given because no answer could be found in a reply.


def is_about_the_data(error: str) -> bool:
    """Whether a Python error, as a traceback's last line gives it, is what bad data causes.

    A KeyError in capitals is more likely a variable that is missing from the environment.
    """
    kinds = (
        r"([\w.]*(Value|Decode|Parse|Index|Key|ZeroDivision)Error|[\w.]*(csv\.Error|BadZipFile))"
    )
    return re.match(rf"(?!KeyError: '[A-Z_]+'){kinds}\b", error) is not None


@dataclass(frozen=True)
class Hidden:
    """What only grading sees of a task. It may be generated, or opened for one grade only."""

    reference: Tree
    grader: Tree
    shared: Tree | None = None


class Check(Protocol):
    async def judge(self, grading: Grading) -> Verdict:
        """A bad submission gets 0 and a reason. Only the check's own failure raises."""


@dataclass(frozen=True)
class WeightedCheck:
    name: str
    check: Check
    weight: float = 1.0
    gate: bool = False
    serious: bool = False
    floor: float = 0.0
    settings: Settings | None = None  # As a task.yaml declared it.
    asks_judge: bool = False


class Draw(NamedTuple):
    """One of the forms that a task takes."""

    variant: str | None = None
    seed: int | None = None  # From which a generator makes its input and reference.
    repeat: int | None = None  # The only one that it serves, if each has a seed of its own.


@dataclass(frozen=True)
class TaskContents:
    """What `task check` looks into, as far as the task's format shows it."""

    input: Tree
    reference: Tree
    waived: frozenset[str] = frozenset()
    variants: Sequence[str] = ()
    answers: Sequence[str] = ()  # The right replies to a question, where they are known.


@dataclass(frozen=True)
class Task:
    id: str
    format: str
    path: Path
    instruction: str
    stager: Stager
    checks: tuple[WeightedCheck, ...]
    seen_digest: str  # Of what the agent is given. A change makes new trials.
    grading_digest: str  # Of the checks, grader and reference. A change makes new grades.
    grading_method: str  # In words, for the record.
    private: tuple[Path, ...]  # Host paths that hold its answers.
    limits: Limits = field(default_factory=Limits)
    needs: frozenset[Ability] = frozenset()  # Besides those that the next three imply.
    with_setup: Stager | None = None  # Does what `stager` does, and then what only agents need.
    image: Image | None = None
    network: Network = field(default_factory=Network)
    hardware: Hardware = field(default_factory=Hardware)
    labels: Mapping[str, str | float] = field(default_factory=dict)
    solution: Solution | None = None
    draw: Draw = field(default_factory=Draw)
    question: str | None = None  # For a task that a model can answer with no tools.
    url: str | None = None  # Where it was fetched from. `path` is then in the cache.
    canary: str | None = None
    contents: TaskContents | None = None
    # All that it is made from, by their paths in its folder, so that a change can be named.
    files: Mapping[str, Entry] = field(default_factory=dict)
    # Its grader needs the agent's software and network, so takes a machine even from a fleet.
    graded_on_its_machines: bool = False
    course: Course | None = None  # It then has the agent work, and makes the submission.
    cautions: tuple[str, ...] = ()  # For the user, before any trial.
    unmet: tuple[str, ...] = ()  # What the user has yet to give it, before it can be run.

    @property
    def key(self) -> TaskKey:
        return self.id, self.draw.variant, self.draw.seed

    @property
    def agents_stager(self) -> Stager:
        return self.with_setup or self.stager

    @property
    def reference(self) -> Tree:
        return self.contents.reference if self.contents else Tree(self.path)

    def room_beyond(self, limits: Limits, name: Literal["output", "disk"]) -> int:
        """Bytes on top of a default limit, so that it holds twice the reference.

        In whole gigabytes, or the size of an agent's disk would give away that of the answer.
        """
        is_default = getattr(limits, name) == getattr(Limits(), name)
        return 2 * self.reference.size // GB * GB if is_default else 0

    @property
    def needs_judge(self) -> bool:
        return any(check.asks_judge for check in self.checks)


class AleSettings(Settings):
    """An experiment's `ale` key: how ALE's tasks are run."""

    prompt_suffix: str = ""
    true_exit_codes: bool = False
    desktop: bool = False
    own_judge_models: bool = False


class HarborSettings(Settings):
    """An experiment's `harbor` key: how Harbor's tasks are run."""

    verifier: Literal["snapshot", "exposed"] = "snapshot"
    allow_env: Annotated[list[str], BeforeValidator(as_list)] = Field(default_factory=list)
    base_images: dict[str, PathText] = Field(default_factory=dict)
    reward: str | None = None
    scale: Annotated[list[FiniteFloat], Field(min_length=2, max_length=2)] | None = None

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.scale and self.scale[0] == self.scale[1]:
            raise ValueError("scale should be the worst reward and the best, such as [0, 100].")
        return self


class Columns(Settings):
    """An experiment's `columns` key: what the columns of its question files are for."""

    question: str | None = None  # A name, names joined by +, or a template with {{names}}.
    answer: str | None = None
    answer_text: str | None = None  # In place of `answer`: the right choice's text,
    index0: str | None = None  # or its index from 0,
    index1: str | None = None  # or from 1.
    choices: str | None = None
    id: str | None = None
    label: Annotated[list[str], BeforeValidator(as_list)] = Field(default_factory=list)
    ignore: Annotated[list[str], BeforeValidator(as_list)] = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_one_answer(self) -> Self:
        if sum(map(bool, (self.answer, self.answer_text, self.index0, self.index1))) > 1:
            raise ValueError("give only one of answer, answer_text, index0 and index1.")
        return self


@dataclass(frozen=True)
class LoadOptions:
    task_data: str | None = None  # A folder or a URL, for data that is kept apart from its tasks.
    # For generators. With none, tasks are only to be listed: nothing is generated or unlocked.
    provider: Provider | None = None
    variants: Sequence[str] = ()  # By default, all.
    seed: int = 0
    drawn_seed: int | None = None  # Takes the place of `seed` for fresh variants.
    repeats: int = 1
    draws: Mapping[str, Sequence[Draw]] = field(default_factory=dict)  # By id: exactly these.
    workbench: Path | None = None  # To generate and unlock into, in place of the cache.
    notify: Callable[[str], None] = lambda _: None  # Of slow work, such as a download.
    positions: Sequence[int] = ()  # Of the variants that one of ALE's task lists asks for.
    ale: AleSettings = field(default_factory=AleSettings)
    harbor: HarborSettings = field(default_factory=HarborSettings)  # Its paths are absolute.


class TaskFormat(Protocol):
    def recognises(self, folder: Path) -> bool: ...

    def task_id(self, folder: Path) -> str:
        """Never raises: a task that does not load still needs a name."""

    def hidden_places(self, folder: Path) -> Iterable[Path]:
        """Where else than in its folder its answers lie. Never raises, and runs nothing."""

    async def load(self, folder: Path, options: LoadOptions) -> Sequence[Task]:
        """One for each draw. Raises an `InputError` with every problem that it can find."""
