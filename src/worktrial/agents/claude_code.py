"""Anthropic's Claude Code CLI. It is proprietary, so it is installed on use and never shipped."""

import platform
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

from pydantic import Field

from worktrial.agents import npm
from worktrial.core.agent import AgentSettings, Job, Traits
from worktrial.core.errors import SettingError
from worktrial.core.sandbox import Command, Sandbox
from worktrial.core.settings import Settings

PINNED_VERSION = "2.1.358"

_QUIET = dict.fromkeys(
    [
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "DISABLE_AUTOUPDATER",
        "DISABLE_ERROR_REPORTING",
        "DISABLE_TELEMETRY",
    ],
    "1",
)
# Side calls and sub-agents would use other models. A score belongs to one.
_MODEL_VARIABLES = (
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
)
# There is no network, and nobody to ask.
_UNUSABLE_TOOLS = ("WebSearch", "WebFetch", "AskUserQuestion", "EnterPlanMode", "ExitPlanMode")


class ClaudeCodeSettings(Settings):
    effort: Literal["low", "medium", "high", "xhigh", "max"] | None = None
    max_turns: int | None = Field(None, gt=0)
    append_system_prompt: str | None = None
    disallowed_tools: list[str] = Field(default_factory=list)


class ClaudeCode:
    traits = Traits(
        settings=ClaudeCodeSettings,
        keys=frozenset({"version"}),
        apis=("messages",),
        needs_model=True,
    )

    def __init__(self, agent: AgentSettings) -> None:
        self._version = agent.version or PINNED_VERSION
        if not npm.EXACT_VERSION.fullmatch(self._version):
            raise SettingError("version", f"should be an exact one, such as {PINNED_VERSION}.")
        self.version: str | None = self._version
        self._settings = ClaudeCodeSettings.model_validate(agent.settings)

    async def install(self, notify: Callable[[str], None]) -> Mapping[str, Path]:
        return {"claude-code": await npm.install(native_package(), self._version, notify)}

    async def launch(self, job: Job, sandbox: Sandbox) -> Command:
        assert job.model is not None
        argv = [
            f"{sandbox.machine.mounts['claude-code']}/claude",
            *("--print", "--verbose", "--output-format=stream-json"),
            "--dangerously-skip-permissions",
            f"--model={job.model.name}",
            f"--disallowedTools={','.join([*_UNUSABLE_TOOLS, *self._settings.disallowed_tools])}",
        ]
        flags = self._settings.model_dump(exclude_none=True, exclude={"disallowed_tools"})
        argv += [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        env = _QUIET | dict.fromkeys(_MODEL_VARIABLES, job.model.name)
        return Command(argv, env | {"ENABLE_TOOL_SEARCH": "false"}, stdin=job.prompt.encode())


def native_package() -> str:
    """The package that holds the binary itself, which needs no Node to run."""
    processor = "arm64" if platform.machine() in ("aarch64", "arm64") else "x64"
    return f"@anthropic-ai/claude-code-{sys.platform}-{processor}"
