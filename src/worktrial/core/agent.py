"""An agent as an experiment describes it, and the harness that starts it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, runtime_checkable

from pydantic import BeforeValidator, Field, JsonValue, PlainSerializer, StringConstraints

from worktrial.core.picture import MAX_IMAGES
from worktrial.core.records import Feedback, RunsIn
from worktrial.core.sandbox import Command, Platform, Sandbox
from worktrial.core.settings import PathText, Settings
from worktrial.core.task import Solution

Api = Literal["messages", "chat", "responses", "gemini"]
API_IN_WORDS: dict[Api, str] = {
    "messages": "Anthropic Messages",
    "chat": "OpenAI Chat Completions",
    "responses": "OpenAI Responses",
    "gemini": "Google's Gemini API",
}
# `task` stands for the MCP servers that a task brings.
Bridge = Literal["shell", "desktop", "task", "submit", "research", "app"]

# A harness may send this with a sub-agent's calls, naming the tool call that started it.
PARENT_HEADER = "x-worktrial-parent"


def is_openais_own(model: str) -> bool:
    """Whether PROVIDER/NAME is served by OpenAI or Azure, whatever proxy stands between."""
    return re.match(r"azure/|openai/(gpt-(?!oss)|o\d|codex|chatgpt)", model) is not None


def _flag_as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


# `command: true` and `DEBUG: true` mean the word.
ShellText = Annotated[str, BeforeValidator(_flag_as_text)]
Submissions = Annotated[int, Field(ge=1, le=1000)]
VariableName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]


# Far past any real price, and low enough that the cost of any real usage fits a record.
_Dollars = Annotated[float, Field(ge=0, le=10**9)]
_Factor = Annotated[float, Field(ge=0, le=1000)]


class Price(Settings):
    """Dollars per million tokens. Cached tokens cost as other input does, unless given."""

    input: _Dollars
    output: _Dollars
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None
    tiers: dict[str, _Factor] = Field(default_factory=dict)  # Times the standard price.
    fees: dict[str, _Dollars] = Field(default_factory=dict)  # Dollars for each use.

    def record(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


class AskSettings(Settings):
    """For a model that is asked directly: the `model` harness, a judge or a user."""

    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    max_output_tokens: int | None = Field(None, gt=0)
    temperature: float | None = Field(None, ge=0, le=2)


class ModelSettings(Settings):
    model: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    api_key_command: str | None = Field(None, min_length=1)
    api_key_header: HeaderName | None = None
    headers: dict[HeaderName, str] = Field(default_factory=dict)
    proxy: str | None = None
    api: Api | None = None
    price: Price | None = None
    script: PathText | None = None


class JudgeSettings(ModelSettings):
    model: str
    settings: AskSettings = AskSettings()
    max_images: int = Field(MAX_IMAGES, ge=0, le=MAX_IMAGES)


def judge_names(models: Sequence[str]) -> list[str]:
    """A model that sits on a panel again is numbered, as in "openai/gpt-5.5 #2"."""
    seats = (models[: place + 1].count(model) for place, model in enumerate(models))
    return [model + f" #{seat}" * (seat > 1) for model, seat in zip(models, seats, strict=True)]


def function_name(function: object) -> str:
    """As an experiment file names it."""
    if isinstance(function, str):
        return function
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{getattr(named, '__qualname__', '')}"


# The keys that only some harnesses take. `headers` is among them where there is no model.
OWN_KEYS = ("command", "version", "function", "url", "request", "reply", "usage", "traces")


class AgentSettings(ModelSettings):
    harness: str
    name: str | None = Field(None, min_length=1, max_length=200)
    version: str | None = None
    side_models: list[str] = Field(default_factory=list)
    allow_features: list[str] = Field(default_factory=list)
    command: ShellText | None = None
    function: Annotated[str | Callable[..., Any], PlainSerializer(function_name)] | None = None
    # A service's. Its harness checks what they hold.
    url: str | None = None
    request: JsonValue = None
    reply: str | None = None
    usage: dict[str, Any] | None = None
    traces: JsonValue = None
    files: PathText | None = None
    runs_in: RunsIn | None = None
    bridges: list[Literal["shell"]] = Field(default_factory=list)
    feedback: Feedback | None = None
    submissions: Submissions | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    env: dict[VariableName, ShellText] = Field(default_factory=dict)


@dataclass(frozen=True)
class ModelAccess:
    """The gateway as seen from inside the sandbox. The key is good for this try only."""

    name: str
    apis: tuple[Api, ...]  # Those that both the harness and the server speak, the best first.
    url: str  # Without /v1 or /v1beta.
    key: str

    def variables(self) -> dict[str, str]:
        """The variables that each API's own client libraries read."""
        openai = {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": self.key}
        by_api: dict[Api, dict[str, str]] = {
            "messages": {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": self.key},
            "chat": openai,
            "responses": openai,
            "gemini": {"GOOGLE_GEMINI_BASE_URL": self.url, "GEMINI_API_KEY": self.key},
        }
        return {name: value for api in self.apis for name, value in by_api[api].items()}


@dataclass(frozen=True)
class Job:
    """What a harness is told about a trial. It never sees the task itself."""

    prompt: str
    cwd: str
    model: ModelAccess | None
    solution: Solution | None  # Only for a harness that says it needs one.
    bridges: Mapping[str, str]  # The URL of each MCP server to offer, by streamable HTTP.
    # In a later turn with a user, for a harness whose traits say that it resumes. The prompt
    # is then only what is new, and the agent's home is as it left it.
    resumes: bool = False
    has_user: bool = False


@dataclass(frozen=True)
class Traits:
    """What planning must know about a harness."""

    settings: type[Settings] | None = Settings  # Checks `settings:`. None accepts anything.
    keys: frozenset[str] = frozenset()  # Which of `OWN_KEYS`, `headers` and `proxy` it takes.
    apis: tuple[Api, ...] = ()  # Empty if it uses no model.
    needs_model: bool = False  # Failing without one call is then the harness's fault.
    needs_solution: bool = False
    runs_in: tuple[RunsIn, ...] = ("sandbox",)  # Where it can run. The first is the default.
    speaks_mcp: bool = True
    # It keeps its context between turns with a user. Any other is told all again at each turn.
    resumes: bool = False
    meets_user: bool = True  # False if it only stands in for an agent, and can hear nobody.
    # How it ends at a limit on turns of its own: the exit status, and words in its last output.
    turn_limit_exit: tuple[int, str] | None = None


class Harness(Protocol):
    traits: Traits
    version: str | None

    def __init__(self, agent: AgentSettings) -> None:
        """Raises a `SettingError` for what it cannot honour."""

    async def install(
        self, notify: Callable[[str], None], platform: Platform
    ) -> Mapping[str, Path]:
        """Called once for each platform of a run. Returns the host folders to mount, by name."""

    async def launch(self, job: Job, sandbox: Sandbox) -> Command:
        """Write any files that the agent needs, and return the command that starts it.

        For an agent that runs on the host, `sandbox` is a temporary folder there.
        """


@runtime_checkable
class FindsReply(Protocol):
    """A harness whose agent prints more than its reply. For any other, all that it prints is."""

    def reply(self, printed: str) -> str:
        """The agent's words to the user, from the end of its standard output in this turn."""
