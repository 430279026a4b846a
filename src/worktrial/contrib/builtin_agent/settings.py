"""What a user may set, and what the harness hands to the agent's process."""

from typing import Literal

from pydantic import Field

from worktrial.plugins import ModelAccess, Settings

OUT_OF_STEPS = 53  # The exit status at `max_steps`.
REPLY = "reply: "  # How its last line starts. The rest is JSON.


class BuiltinSettings(Settings):
    effort: Literal["minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    max_output_tokens: int | None = Field(None, gt=0)
    temperature: float | None = Field(None, ge=0, le=2)
    context_window: int | None = Field(None, ge=2048)
    max_steps: int | None = Field(None, gt=0)
    max_subagent_steps: int = Field(50, gt=0)
    tools: list[str] | None = Field(None, min_length=1)  # Names of tools, or of whole bridges.


class AgentInput(Settings):
    prompt: str
    cwd: str
    model: ModelAccess
    bridges: dict[str, str]
    context_window: int
    settings: BuiltinSettings
    memory: str | None = None  # With a user, the file that keeps its history between turns.
    resumes: bool = False
