"""OpenAI's Codex CLI."""

import json
from collections.abc import Mapping
from pathlib import Path

from pydantic import Field

from worktrial.contrib.agent_clis import packages
from worktrial.contrib.agent_clis.config import (
    PATIENCE_MS,
    PATIENCE_SECONDS,
    Effort,
    events_in,
    write_at_home,
)
from worktrial.plugins import AgentSettings, Command, Job, Platform, Sandbox, Settings, Traits
from worktrial.plugins.agents import is_openais_own
from worktrial.plugins.text import Notify

PINNED_VERSION = "0.177.3"

_CONFIG = {
    "model_provider": "gateway",
    "model_providers.gateway.env_key": "OPENAI_API_KEY",
    "model_providers.gateway.wire_api": "responses",
    "model_providers.gateway.stream_idle_timeout_ms": PATIENCE_MS,
    "check_for_update_on_startup": False,
    "allow_login_shell": False,  # An image's /etc/profile would replace the PATH.
    "analytics.enabled": False,
    "feedback.enabled": False,
    # There may be no network, and there is nobody to ask.
    "web_search": "disabled",
    "tools.experimental_request_user_input.enabled": False,
    "features.apps": False,
    "features.plugins": False,
    "features.image_generation": False,
}


class CodexSettings(Settings):
    """Each goes by Codex's own name in its configuration."""

    effort: Effort | None = Field(None, serialization_alias="model_reasoning_effort")
    context_window: int | None = Field(None, gt=0, serialization_alias="model_context_window")
    append_system_prompt: str | None = Field(None, serialization_alias="developer_instructions")


class Codex:
    traits = Traits(
        settings=CodexSettings,
        keys=frozenset({"version"}),
        apis=("responses",),
        needs_model=True,
        resumes=True,
    )

    def __init__(self, agent: AgentSettings) -> None:
        self.version: str | None = packages.exact_version(agent.version, PINNED_VERSION)
        self._settings = CodexSettings.model_validate(agent.settings)
        # Only under these names does it have the service compact its history, as it is shipped to.
        model = agent.model or ""
        own_name = "Azure" if model.startswith("azure/") else "OpenAI"
        self._provider = own_name if is_openais_own(model) else "worktrial"

    async def install(self, notify: Notify, platform: Platform) -> Mapping[str, Path]:
        packages.require_platform(platform, "codex")
        # Each platform's binary, which needs no Node, is published as a version of its own.
        native = f"{self.version}-{packages.npm_suffix(platform)}"
        package = await packages.native_from_npm("@openai/codex", native, notify)
        (folder,) = package.glob("vendor/*")
        return {"codex": folder}

    async def launch(self, job: Job, sandbox: Sandbox) -> Command:
        assert job.model is not None
        config = _CONFIG | self._settings.model_dump(by_alias=True, exclude_none=True)
        config["model"] = job.model.name
        config["model_providers.gateway.name"] = self._provider
        config["model_providers.gateway.http_headers.version"] = self.version
        config["model_providers.gateway.base_url"] = f"{job.model.url}/v1"
        for name, url in job.bridges.items():
            server = {
                "url": url,
                "required": True,  # So that it is ready before the first call.
                "startup_timeout_sec": 120,
                "tool_timeout_sec": PATIENCE_SECONDS,
                "omit_tools_from": ["deferred"],  # Or the model must search for its tools.
            }
            config |= {f"mcp_servers.{name}.{key}": value for key, value in server.items()}
        # For values such as these, JSON is also TOML.
        lines = (f"{key} = {json.dumps(v, ensure_ascii=False)}\n" for key, v in config.items())
        path = await write_at_home(sandbox, ".codex/config.toml", "".join(lines))
        argv = [
            packages.executable(sandbox.platform, f"{sandbox.machine.mounts['codex']}/bin/codex"),
            *("exec", "--json", "--skip-git-repo-check"),
            "--dangerously-bypass-approvals-and-sandbox",
        ]
        if self.version == PINNED_VERSION:  # Another may not know every key, and must still run.
            argv.append("--strict-config")
        argv += ["resume", "--last"] * job.resumes
        env = {"CODEX_HOME": path.rpartition("/")[0]}  # On Windows, it does not go by HOME.
        return Command([*argv, "-"], env, stdin=job.prompt.encode())

    def reply(self, printed: str) -> str:
        said = ""
        for event in events_in(printed):
            match event:
                case {"item": {"type": "agent_message", "text": str(text)}}:
                    said = text
        return said
