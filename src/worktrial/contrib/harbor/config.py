"""Reads a task.toml, and knows what it may say, in its old spellings and its new."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from worktrial.plugins import InputError
from worktrial.plugins.agents import ShellText, VariableName
from worktrial.plugins.files import MAX_BYTES, Document, Place, mend_of_pasting, read_text
from worktrial.plugins.sandboxes import Execution, Health, Network, Source, as_network
from worktrial.plugins.tasks import Transport
from worktrial.plugins.text import shown, suggest

MAIN = "main"  # The Compose service in which the agent works.
_MEGABYTES = {"G": 1024, "M": 1, "K": 1 / 1024}


def _in_megabytes(size: object) -> float:
    if not (found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([GMK])I?B?", str(size).strip().upper())):
        raise ValueError(f'should be a size such as "2G" or "512M", but is {size!r}.')
    return float(found[1]) * _MEGABYTES[found[2]]


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"[^/\\\x00-\x1f]{1,100}", name) or name in (".", ".."):
        raise ValueError(f"should be the name of a folder in steps/, but is {name!r}.")
    return name


def _container_path(path: str) -> str:
    parts = PurePosixPath("/", path).parts[1:]
    if not parts or ".." in parts or "\0" in path:
        raise ValueError(f"should be a file or folder such as /app/out.csv, but is {path!r}.")
    return "/" + "/".join(parts)


def _plain(text: str) -> str:
    if "\0" in text:
        raise ValueError("holds a NUL character. Delete it.")
    return text


Seconds = Annotated[float, Field(gt=0, le=1e8)]
Pause = Annotated[float, Field(ge=0, le=1e8)]
Megabytes = Annotated[float, Field(gt=0, le=1e9)]
Text = Annotated[ShellText, AfterValidator(_plain)]
Variables = dict[VariableName, Text]


class Table(BaseModel):
    """Harbor passes over keys that it does not know, so here they are only warned of."""

    model_config = ConfigDict(
        frozen=True, extra="allow", coerce_numbers_to_str=True, allow_inf_nan=False
    )

    def unknown_keys(self, place: Place = ()) -> Iterator[tuple[Place, str]]:
        known = type(self).model_fields
        for key in self.model_extra or ():
            yield (*place, key), f"unknown key, passed over. {suggest(key, known)}"
        for key in known:
            value = getattr(self, key)
            for index, inner in enumerate(value if isinstance(value, list) else [value]):
                if isinstance(inner, Table):
                    yield from inner.unknown_keys((*place, key, *[index] * (inner is not value)))


def _hosts(hosts: list[str]) -> list[str]:
    as_network(hosts)
    return hosts


class Networked(Table):
    network_mode: Literal["public", "no-network", "allowlist"] | None = None
    allowed_hosts: Annotated[list[str], AfterValidator(_hosts)] = Field(default_factory=list)

    def network_or(self, other: Network) -> Network:
        if self.network_mode == "allowlist":
            return as_network(self.allowed_hosts)
        return other if self.network_mode is None else Network(self.network_mode == "public")


class HealthTable(Table):
    command: Text
    interval_sec: Pause = 5
    timeout_sec: Seconds = 30
    start_period_sec: Pause = 0
    start_interval_sec: Pause = 5
    retries: int = 3

    def run_as(self, user: str | None) -> Health:
        check = Execution(["bash", "-c", self.command], user, timeout=self.timeout_sec)
        waits = (self.start_period_sec, self.start_interval_sec)
        return Health(check, self.interval_sec, self.retries, *waits)


class McpTable(Table):
    name: str
    transport: Annotated[
        Transport, BeforeValidator(lambda t: "streamable-http" if t == "http" else t)
    ] = "sse"
    url: Text | None = None
    command: Text | None = None
    args: list[Text] = Field(default_factory=list)
    headers: dict[str, Text] = Field(default_factory=dict)


class EnvironmentTable(Networked):
    docker_image: str | None = None
    build_timeout_sec: float | None = None  # A build is made once, and may take two hours.
    os: Annotated[Literal["linux", "windows"], BeforeValidator(lambda v: str(v).lower())] = "linux"
    workdir: Text | None = None
    env: Variables = Field(default_factory=dict)
    cpus: float | None = Field(None, gt=0)
    memory_mb: Megabytes | None = None
    storage_mb: Megabytes | None = None
    gpus: int = Field(0, ge=0)
    gpu_types: list[str] | None = None
    tpu: dict[str, Any] | None = None
    skills_dir: str | None = None
    healthcheck: HealthTable | None = None
    mcp_servers: list[McpTable] = Field(default_factory=list)
    # The old spellings.
    memory: Annotated[Megabytes | None, BeforeValidator(_in_megabytes)] = None
    storage: Annotated[Megabytes | None, BeforeValidator(_in_megabytes)] = None
    allow_internet: bool = True

    @property
    def network(self) -> Network:
        return self.network_or(Network(self.allow_internet))


class AgentTable(Networked):
    timeout_sec: Seconds | None = None
    user: Text | None = None


class CollectTable(Table):
    command: Text
    service: str = MAIN
    timeout_sec: Seconds = 60
    user: Text | None = None

    @property
    def execution(self) -> Execution:
        shell, service = ("bash", None) if self.service == MAIN else ("sh", self.service)
        return Execution([shell, "-c", self.command], self.user, {}, self.timeout_sec, service)


class VerifierTable(Networked):
    timeout_sec: Seconds = 600
    env: Variables = Field(default_factory=dict)
    user: Text | None = None
    environment_mode: Literal["shared", "separate"] | None = None
    environment: EnvironmentTable | None = None
    collect: list[CollectTable] = Field(default_factory=list)

    @property
    def mode(self) -> str | None:
        return self.environment_mode or ("separate" if self.environment else None)


class ArtifactTable(Table):
    source: Annotated[str, AfterValidator(_container_path)]
    destination: str | None = None  # Only where Harbor would put it on the host.
    exclude: list[str] = Field(default_factory=list)
    service: str = MAIN

    @property
    def place(self) -> Source:
        return Source(self.source, None if self.service == MAIN else self.service, self.exclude)


Artifacts = list[
    Annotated[ArtifactTable, BeforeValidator(lambda a: {"source": a} if isinstance(a, str) else a)]
]


class StepTable(Table):
    name: Annotated[str, AfterValidator(_folder_name)]
    agent: AgentTable = AgentTable()
    verifier: VerifierTable = VerifierTable()
    min_reward: Annotated[
        dict[str, float], BeforeValidator(lambda m: m if isinstance(m, dict) else {"reward": m})
    ] = Field(default_factory=dict)
    healthcheck: HealthTable | None = None
    artifacts: Artifacts = Field(default_factory=list)


class SolutionTable(Table):
    env: Variables = Field(default_factory=dict)


class TaskTable(Table):
    schema_version: str | None = None
    version: str | None = None  # Its old name.
    source: str | None = None
    task: dict[str, Any] = Field(default_factory=dict)
    metadata: dict[str, Any] = Field(default_factory=dict)
    environment: EnvironmentTable = EnvironmentTable()
    agent: AgentTable = AgentTable()
    verifier: VerifierTable = VerifierTable()
    solution: SolutionTable = SolutionTable()
    artifacts: Artifacts = Field(default_factory=list)
    steps: list[StepTable] = Field(default_factory=list)
    multi_step_reward_strategy: Literal["mean", "final"] = "mean"


def read_toml(path: Path) -> Document:
    """With the line of each key, for messages."""
    text = read_text(path, MAX_BYTES)
    try:
        return Document(tomllib.loads(text), path, _lines_of(text))
    except tomllib.TOMLDecodeError as error:
        found = re.fullmatch(r"(?s)(.*) \(at line (\d+), column \d+\)", str(error))
        what, line = found.groups() if found else (str(error), text.count("\n") + 1)
        mend = mend_of_pasting(text) or "Put text in straight quotes, and write numbers as 0.5."
        raise InputError(f"{shown(path)}:{line}: not valid TOML: {what}. {mend}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{shown(path)}: nested too deeply, or a number is too long.") from None


def _lines_of(text: str) -> dict[Place, int]:
    """Of plain keys and tables. Any other is blamed on the table that holds it."""
    lines: dict[Place, int] = {}
    lengths: Counter[Place] = Counter()  # Of each array of tables, so far.
    table: Place = ()
    for number, line in enumerate(text.split("\n"), start=1):
        if header := re.match(r"\s*(\[\[?)([\w.-]+)\]", line):
            table, names = (), header[2].split(".")
            for depth, name in enumerate(names, start=1):
                table += (name,)
                lines.setdefault(table, number)
                if header[1] == "[[" and depth == len(names):
                    lengths[table] += 1
                table += (lengths[table] - 1,) if lengths[table] else ()
            lines[table] = number
        elif key := re.match(r"\s*([\w-]+)\s*=", line):
            lines.setdefault((*table, key[1]), number)
    return lines
