"""The protocol under which one system was measured, in the same terms whatever tool measured it."""

from typing import Any

from pydantic import Field

from worktrial.core.records import Record

# For a setting that is known not to have been sent, which is more than that it is undisclosed.
LEFT_TO_PROVIDER = "provider default"
HOST_NETWORK = "host"  # Of an agent that is not isolated: all that its machine can reach.


class Conditions(Record):
    """None, or an empty map, means that the source does not disclose it. Nothing is guessed."""

    library: str | None = None  # The tool that ran the trials: worktrial, inspect_ai, harbor.
    library_version: str | None = None
    harness: str | None = None  # The agent, solver or scaffold.
    harness_version: str | None = None
    model: str | None = None
    # `temperature`, `top_p`, `top_k`, `max_tokens`, `reasoning_effort`, `reasoning_tokens` and
    # `seed` go by those names. Any others keep their own.
    settings: dict[str, Any] = Field(default_factory=dict)
    # For each trial: `time` in seconds, `tokens`, `messages`, `cost_usd`, and any others.
    limits: dict[str, float | str] = Field(default_factory=dict)
    sandbox: str | None = None
    image: str | None = None
    network: str | None = None
    tools: list[str] | None = None
    context: str | None = None  # What is done when the history outgrows the model's window.
    repeats: int | None = None
    submissions: int | None = None  # How many the agent may make in one trial.
    feedback: str | None = None  # `none`, or `oracle` if it is told its scores as it works.
    split: str | None = None  # Which of the benchmark's tasks: a split, a subset or a version.
    tasks: int | None = None  # How many were planned.
    metric: str | None = None  # What gave each trial its score.
    judge: str | None = None  # The model that judged, if one did.
    user: str | None = None  # The model that played the user, as MODEL#DIGEST of its settings.
    agentic: bool | None = None  # It worked with tools, over several turns.
    generates: bool = True  # False if answers were scored by their log-probabilities.
    reasons: bool | None = None  # The model spent tokens on reasoning.
    organization: str | None = None  # Who ran the trials.
    relationship: str | None = None  # To the model's maker: first_party, third_party, and so on.
    source_type: str | None = None  # evaluation_run, or documentation for a figure only quoted.
    dataset: str | None = None  # Where the tasks come from: a name or a URL.
