"""The `model` harness: one message to the model and one reply, with no tools and no sandbox."""

from collections.abc import Mapping
from pathlib import Path

from worktrial.core.agent import AgentSettings, AskSettings, Traits
from worktrial.core.sandbox import Platform
from worktrial.core.text import Notify


class DirectSettings(AskSettings):
    system: str = ""  # The system prompt.


class DirectModel:
    """It launches nothing: the runner asks the model itself, with these settings."""

    traits = Traits(
        settings=DirectSettings,
        apis=("messages", "chat", "responses", "gemini"),
        needs_model=True,
        speaks_mcp=False,
    )
    version: str | None = None

    def __init__(self, agent: AgentSettings) -> None:
        self.settings = DirectSettings.model_validate(agent.settings)

    async def install(self, notify: Notify, platform: Platform) -> Mapping[str, Path]:
        return {}
