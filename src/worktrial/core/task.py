"""A task, whatever format it was written in."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from worktrial.core.app import App, ToolTrouble, User
from worktrial.core.conversation import SEALED_FOLDER
from worktrial.core.driver import Driver
from worktrial.core.environment import Hardware, Image, Network
from worktrial.core.marks import Mark
from worktrial.core.picture import Picture
from worktrial.core.records import CriterionResult, TaskKey
from worktrial.core.sandbox import Ability, Command, OpenSandbox, Sandbox
from worktrial.core.settings import Limits, Settings
from worktrial.core.trajectory import Trajectory
from worktrial.core.tree import Entry, Tree, digest_of
from worktrial.core.units import GB
from worktrial.core.workspace import Workspace

ANSWER_FILE = "answer.txt"  # Where, in a submission, the reply to a question lies.
NO_FILES = Tree(Path("/nothing"))


class AskJudge(Protocol):
    """One judge, which may be of a panel."""

    name: str
    max_images: int  # In one request. It falls to 0 once the judge has refused them.

    async def ask(
        self,
        system: str,
        message: str,
        schema: dict[str, Any] | None,
        images: Sequence[Picture] = (),
    ) -> str:
        """The reply, which is to fit the JSON schema. May raise `JudgeRefused`."""


class JudgeAccess(NamedTuple):
    """The gateway, for a grader that calls the judge by itself."""

    port: int  # On the host's loopback.
    key: str
    model: str


# Takes further models that may be called. Leaving the context raises a fault if the judge failed.
LendJudge = Callable[[Sequence[str]], AbstractAsyncContextManager[JudgeAccess]]


async def stage_input(files: Tree, sandbox: Sandbox) -> str:
    """Put input/ and an empty output/ in the workspace, which is returned."""
    workspace = sandbox.machine.workspace
    await sandbox.files.upload(files, f"{workspace}/input")
    await sandbox.files.make_folder(f"{workspace}/output")
    return workspace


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
        if not self.files.find("solve.sh"):  # The script was made for it.
            own = digest_of([own, self.script])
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
    judges: Sequence[AskJudge] = ()
    lend_judge: LendJudge | None = None
    # Reads what the agent did. It raises, where some of its calls may not have been seen.
    trajectory: Callable[[], Trajectory] | None = None
    # Takes the task's solution through a whole trial, given a new folder and a log.
    solve: Callable[[Path, Path], Awaitable[tuple[Tree, str | None]]] | None = None


@dataclass(frozen=True)
class Verdict:
    score: float
    reason: str
    broke_grader: bool = False  # A 0 given because the grader failed on this submission alone.
    rewards: Mapping[str, float] | None = None  # By name, if its grader gives several.
    no_answer: bool = False  # A 0 given because no answer could be found in a reply.
    criteria: Sequence[CriterionResult] = ()  # Of a rubric, on which people can label the work.
    certain: bool = False  # The check may ask a judge, and had no need to.
    pending: bool = False  # It has no score until people have labelled its criteria.
    marks: Sequence[Mark] = ()  # The places that lost points.
    more_marks: int = 0  # How many further ones there are, which it does not list.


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

    @property
    def asks_people(self) -> bool:
        return getattr(self.settings, "type", None) == "human"


class Draw(NamedTuple):
    """One of the forms that a task takes."""

    variant: str | None = None
    seed: int | None = None  # From which a generator makes its input and reference.
    repeat: int | None = None  # The only one that it serves, if each has a seed of its own.


@dataclass(frozen=True)
class TaskContents:
    """What graders and `task check` can look into, as far as the task's format shows it."""

    input: Tree = NO_FILES
    reference: Tree = NO_FILES
    waived: frozenset[str] = frozenset()
    variants: Sequence[str] = ()
    answers: Sequence[str] = ()  # The right replies to a question, where they are known.
    steps: Sequence[str] = ()  # Their instructions, if its driver has its own.
    # What `task check` advises if the solution does not pass.
    solution_mend: str = "Mend solution/solve.sh or the reference, whichever is out of date."
    noop_passes: bool = False  # By design: what is asked of the agent is to leave things alone.


Transport = Literal["stdio", "sse", "streamable-http"]


@dataclass(frozen=True)
class ToolServer:
    """An MCP server that a task offers to its agents. It is reached from inside the sandbox."""

    name: str
    transport: Transport
    argv: Sequence[str] = ()
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Environment:
    """What a task asks of the machines on which it is done and graded."""

    needs: frozenset[Ability] = frozenset()  # Besides those that the next three imply.
    image: Image | None = None
    network: Network = field(default_factory=Network)
    hardware: Hardware = field(default_factory=Hardware)
    tool_servers: Sequence[ToolServer] = ()
    default_sandbox: str | None = None  # The provider to take if the experiment names none.
    # `any`: a closed sandbox with the task's image. `alike`: one with the agent's software and
    # network, even from a fleet. `live`: the agent's own, whose processes are left running.
    graded_on: Literal["any", "alike", "live"] = "any"

    @property
    def is_live(self) -> bool:
        return self.graded_on == "live"


@dataclass(frozen=True)
class Task:
    id: str
    format: str
    path: Path
    instruction: str
    driver: Driver
    checks: tuple[WeightedCheck, ...]
    seen_digest: str  # Of what the agent is given. A change makes new trials.
    grading_digest: str  # Of the checks, grader and reference. A change makes new grades.
    grading_method: str = "the sealed output/, away from the agent's sandbox"  # For the record.
    private: tuple[Path, ...] = ()  # Where else on the host than in `path` its answers lie.
    limits: Limits = field(default_factory=Limits)
    environment: Environment = Environment()
    contents: TaskContents = TaskContents()
    labels: Mapping[str, str | float] = field(default_factory=dict)
    solution: Solution | None = None
    draw: Draw = field(default_factory=Draw)
    question: str | None = None  # For a task that a model can answer with no tools.
    url: str | None = None  # Where it was fetched from. `path` is then in the cache.
    canary: str | None = None
    # All that it is made from, by their paths in its folder, so that a change can be named.
    files: Mapping[str, Entry] = field(default_factory=dict)
    cautions: tuple[str, ...] = ()  # For the user, before any trial.
    unmet: tuple[str, ...] = ()  # What the user has yet to give it, before it can be run.
    # A task with either needs a `ConversationDriver`.
    app: App | None = None
    user: User | None = None
    tool_trouble: ToolTrouble | None = None  # The runner sets it, for a disturbed trial.
    workspace: Workspace | None = None  # Its driver stages it, and its checks may too.

    @property
    def is_done_in_place(self) -> bool:
        """Whether the agent must work the machine itself, and not only fill output/."""
        return self.workspace is not None or self.environment.graded_on != "any"

    @property
    def converses(self) -> bool:
        return self.app is not None or self.user is not None

    def writes_itself(self, path: str) -> bool:
        """Whether worktrial puts this file into a submission, from the conversation."""
        return self.converses and (path == ANSWER_FILE or path.partition("/")[0] == SEALED_FOLDER)

    @property
    def key(self) -> TaskKey:
        return self.id, self.draw.variant, self.draw.seed

    @property
    def private_paths(self) -> tuple[Path, ...]:
        return self.path, *self.private

    def max_output(self, limits: Limits) -> int:
        return limits.output + self.room_beyond(limits, "output")

    def room_beyond(self, limits: Limits, name: Literal["output", "disk"]) -> int:
        """Bytes on top of a default limit, so that it holds twice the reference.

        In whole gigabytes, or the size of an agent's disk would give away that of the answer.
        """
        is_default = getattr(limits, name) == getattr(Limits(), name)
        return 2 * self.contents.reference.size // GB * GB if is_default else 0

    @property
    def needs_judge(self) -> bool:
        return any(check.asks_judge for check in self.checks)
