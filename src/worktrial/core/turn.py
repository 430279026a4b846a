"""What an agent that is called is given. A function's worker imports it, so it stays light."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Turn:
    """One message to your agent. Return the reply as text."""

    message: str  # The task's instruction, or what the user has just said.
    messages: Sequence[dict[str, str]]  # The conversation so far, each with `role` and `content`.
    session: str  # The same for all turns of one try, and different for every other.
    input: Path  # The folder of the task's files.
    output: Path  # An empty folder, for the files that are to be graded.
    tools: Mapping[str, Callable[..., str]] = field(default_factory=dict)
    model: str | None = None  # The name by which to ask for the experiment's model.
    instruction: str = ""  # With a user, these are your standing orders. Else it is `message`.
    app_url: str | None = None  # Where the task's app is served by MCP, if it has one.
