"""Google's Gemini CLI. The gateway sends its side calls, which name other models, to ours."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import Field

from worktrial.contrib.agent_clis import packages
from worktrial.contrib.agent_clis.config import PATIENCE_MS, events_in, write_at_home
from worktrial.plugins import AgentSettings, Command, Job, Platform, Sandbox, Settings, Traits
from worktrial.plugins.text import MB, Notify

PINNED_VERSION = "0.72.0"
_PACKAGE = "@google/gemini-cli"

_CONFIG = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {
        "enableAutoUpdate": False,
        "enableAutoUpdateNotification": False,
        "plan": {"enabled": False},
    },
    # There may be no network, and there is nobody to ask.
    "tools": {"exclude": ["google_web_search", "web_fetch", "ask_user"]},
}
# It would start itself a second time, to claim half of the host's memory.
_ENV = {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"}


class GeminiCliSettings(Settings):
    effort: Literal["minimal", "low", "medium", "high"] | None = None
    temperature: float | None = Field(None, ge=0)
    max_turns: int | None = Field(None, gt=0)


class GeminiCli:
    traits = Traits(
        settings=GeminiCliSettings,
        keys=frozenset({"version"}),
        apis=("gemini",),
        needs_model=True,
        resumes=True,
        turn_limit_exit=(53, ""),
    )

    def __init__(self, agent: AgentSettings) -> None:
        self.version = packages.exact_version(agent.version, PINNED_VERSION)
        self._settings = GeminiCliSettings.model_validate(agent.settings)

    async def install(self, notify: Notify, platform: Platform) -> Mapping[str, Path]:
        packages.require_platform(platform, "gemini-cli", bash=True)
        node = await packages.node(platform, notify)
        modules = await packages.from_npm(_PACKAGE, self.version, platform, notify)
        return {"gemini-cli": modules, "node": node}

    async def launch(self, job: Job, sandbox: Sandbox) -> Command:
        assert job.model is not None
        settings, mounts = self._settings, sandbox.machine.mounts
        generation: dict[str, object] = settings.model_dump(
            include={"temperature"}, exclude_none=True
        )
        if settings.effort:
            generation["thinkingConfig"] = {"thinkingLevel": settings.effort.upper()}
        override = {
            "match": {"overrideScope": "core", "isChatModel": True},  # The main conversation.
            "modelConfig": {"generateContentConfig": generation},
        }
        config = _CONFIG | {
            "model": {"maxSessionTurns": settings.max_turns or -1, "requestTimeoutMs": PATIENCE_MS},
            "modelConfigs": {"customOverrides": [override]},
            "mcpServers": {
                name: {"httpUrl": url, "timeout": PATIENCE_MS, "trust": True}
                for name, url in job.bridges.items()
            },
        }
        await write_at_home(sandbox, ".gemini/settings.json", json.dumps(config))
        package = f"{mounts['gemini-cli']}/node_modules/{_PACKAGE}"
        manifest = json.loads(await sandbox.files.read(f"{package}/package.json", 1 * MB))
        argv = [
            packages.executable(sandbox.platform, f"{mounts['node']}/bin/node"),
            f"{package}/{manifest['bin']['gemini']}",
            *(f"--model={job.model.name}", "--yolo", "--output-format=stream-json"),
        ]
        argv += ["--resume=latest"] * job.resumes
        home = {"GEMINI_CLI_HOME": sandbox.machine.env["HOME"]}  # Windows does not go by HOME.
        return Command(argv, _ENV | home, stdin=job.prompt.encode())

    def reply(self, printed: str) -> str:
        pieces: list[str] = []
        for event in events_in(printed):
            match event:
                case {"type": "tool_use"}:
                    pieces.clear()
                case {"type": "message", "role": "assistant", "content": str(text)}:
                    pieces.append(text)
        return "".join(pieces)
