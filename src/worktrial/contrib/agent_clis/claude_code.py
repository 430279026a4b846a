"""Anthropic's Claude Code CLI. It is proprietary, so it is installed on use and never shipped."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import Field

from worktrial.contrib.agent_clis import packages
from worktrial.contrib.agent_clis.config import PATIENCE_MS, events_in
from worktrial.plugins import AgentSettings, Command, Job, Platform, Sandbox, Settings, Traits
from worktrial.plugins.text import Notify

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
# The bridges' tools are in the first request, however slow a busy machine is to list them.
_MCP = {"ENABLE_TOOL_SEARCH": "false", "MCP_CONNECT_TIMEOUT_MS": "120000", "MCP_TIMEOUT": "120000"}
# The gateway may hold a call for ten minutes, to wait out a rate limit.
_PATIENT = dict.fromkeys(["CLAUDE_STREAM_IDLE_TIMEOUT_MS", "API_TIMEOUT_MS"], str(PATIENCE_MS))
# Side calls and sub-agents would use other models. A score belongs to one.
_MODEL_VARIABLES = (
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
)
# There may be no network, and there is nobody to ask.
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
        resumes=True,
        turn_limit_exit=(1, '"subtype":"error_max_turns"'),
    )

    def __init__(self, agent: AgentSettings) -> None:
        self.version = packages.exact_version(agent.version, PINNED_VERSION)
        self._settings = ClaudeCodeSettings.model_validate(agent.settings)
        self._in_a_cloud = (agent.model or "").startswith(("bedrock/", "vertex/"))

    async def install(self, notify: Notify, platform: Platform) -> Mapping[str, Path]:
        packages.require_platform(platform, "claude-code", bash=True)
        # The package that holds the binary itself, which needs no Node to run.
        package = f"@anthropic-ai/claude-code-{packages.npm_suffix(platform, with_libc=True)}"
        return {"claude-code": await packages.native_from_npm(package, self.version, notify)}

    async def launch(self, job: Job, sandbox: Sandbox) -> Command:
        assert job.model is not None
        servers = {
            name: {"type": "http", "url": url, "timeout": PATIENCE_MS, "alwaysLoad": True}
            for name, url in job.bridges.items()
        }
        argv = [
            packages.executable(
                sandbox.platform, f"{sandbox.machine.mounts['claude-code']}/claude"
            ),
            *("--print", "--verbose", "--output-format=stream-json"),
            "--dangerously-skip-permissions",
            *("--strict-mcp-config", f"--mcp-config={json.dumps({'mcpServers': servers})}"),
            f"--model={job.model.name}",
            f"--disallowedTools={','.join([*_UNUSABLE_TOOLS, *self._settings.disallowed_tools])}",
        ]
        flags = self._settings.model_dump(exclude_none=True, exclude={"disallowed_tools"})
        argv += [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        argv += ["--continue"] * job.resumes
        env = _QUIET | _MCP | _PATIENT | dict.fromkeys(_MODEL_VARIABLES, job.model.name)
        if self._in_a_cloud:  # They refuse betas that Anthropic's own service takes.
            env["CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"] = "1"
        if not sandbox.platform.has_host_programs:
            env["IS_SANDBOX"] = "1"  # Or as root, it would refuse to skip its permissions.
        return Command(argv, env, stdin=job.prompt.encode())

    def reply(self, printed: str) -> str:
        said = ""
        for event in events_in(printed):
            match event:
                case {"type": "result", "result": str(text)}:
                    said = text
        return said
