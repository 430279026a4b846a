"""The OpenCode CLI, on any of the four APIs."""

import json
from collections.abc import Mapping
from pathlib import Path

from pydantic import Field

from worktrial.contrib.agent_clis import packages
from worktrial.contrib.agent_clis.config import PATIENCE_MS, Effort, events_in, write_at_home
from worktrial.plugins import AgentSettings, Command, Job, Platform, Sandbox, Settings, Traits
from worktrial.plugins.agents import Api
from worktrial.plugins.text import Notify

PINNED_VERSION = "1.19.5"
# Its glob and grep tools run ripgrep, which it would otherwise try to download.
_RIPGREP_VERSION = "1.18.0"

# Under a vendor's own name, OpenCode knows each model's context window and levels of effort.
_PROVIDERS: dict[Api, tuple[str, str, str]] = {
    "messages": ("anthropic", "@ai-sdk/anthropic", "/v1"),
    "chat": ("gateway", "@ai-sdk/openai-compatible", "/v1"),
    "responses": ("openai", "@ai-sdk/openai", "/v1"),
    "gemini": ("google", "@ai-sdk/google", "/v1beta"),
}
_OFF = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
_ENV = {f"OPENCODE_DISABLE_{name}": "1" for name in _OFF} | {"npm_config_offline": "true"}
_WAITS = {"headerTimeout": PATIENCE_MS, "chunkTimeout": PATIENCE_MS}
# There may be no network, and there is nobody to ask.
_PERMISSION = {"*": "allow"} | dict.fromkeys(["webfetch", "websearch", "question"], "deny")


class OpenCodeSettings(Settings):
    effort: Effort | None = None
    context_window: int | None = Field(None, gt=0)


class OpenCode:
    traits = Traits(
        OpenCodeSettings,
        keys=frozenset({"version"}),
        apis=tuple(_PROVIDERS),
        needs_model=True,
        resumes=True,
    )

    def __init__(self, agent: AgentSettings) -> None:
        self.version = packages.exact_version(agent.version, PINNED_VERSION)
        self._settings = OpenCodeSettings.model_validate(agent.settings)

    async def install(self, notify: Notify, platform: Platform) -> Mapping[str, Path]:
        packages.require_platform(platform, "opencode")
        build = packages.npm_suffix(platform, with_libc=True).replace("win32", "windows")
        opencode = await packages.native_from_npm(f"opencode-{build}", self.version, notify)
        searcher = f"@vscode/ripgrep-{packages.npm_suffix(platform)}"
        ripgrep = await packages.native_from_npm(searcher, _RIPGREP_VERSION, notify)
        return {"opencode": opencode / "bin", "ripgrep": ripgrep / "bin"}

    async def launch(self, job: Job, sandbox: Sandbox) -> Command:
        assert job.model is not None
        settings, machine = self._settings, sandbox.machine
        provider, library, path = _PROVIDERS[job.model.apis[0]]
        model: dict[str, object] = {}
        if "desktop" in job.bridges:  # It withholds pictures from a model that it does not know.
            model["modalities"] = {"input": ["text", "image"], "output": ["text"]}
        if window := settings.context_window:
            model["limit"] = {"context": window, "output": min(32_000, window // 4)}
        if settings.effort and provider in ("gateway", "openai"):
            model["variants"] = {settings.effort: {"reasoningEffort": settings.effort}}
        options = {"baseURL": job.model.url + path, "apiKey": job.model.key} | _WAITS
        config = {
            **dict.fromkeys(["model", "small_model"], f"{provider}/{job.model.name}"),
            "enabled_providers": [provider],
            "provider": {
                provider: {"npm": library, "options": options, "models": {job.model.name: model}}
            },
            "mcp": {
                name: {"type": "remote", "url": url, "oauth": False, "timeout": PATIENCE_MS}
                for name, url in job.bridges.items()
            },
            "permission": _PERMISSION,
            "share": "disabled",
            "snapshot": False,
        }
        ours = await write_at_home(sandbox, ".config/opencode/opencode.json", json.dumps(config))
        program = packages.executable(sandbox.platform, f"{machine.mounts['opencode']}/opencode")
        # Without a title, it spends a model call on one.
        argv = [program, "run", "--format=json", "--continue" if job.resumes else "--title=trial"]
        argv += [f"--variant={settings.effort}"] if settings.effort else []
        separator = ";" if sandbox.platform.system == "windows" else ":"
        search_path = machine.env["PATH"] + separator + machine.mounts["ripgrep"]
        env = _ENV | {"PATH": search_path, "OPENCODE_CONFIG": ours}  # Windows does not go by HOME.
        return Command(argv, env, stdin=job.prompt.encode())

    def reply(self, printed: str) -> str:
        parts: list[str] = []
        for event in events_in(printed):
            match event:
                case {"type": "step_start"}:
                    parts.clear()
                case {"type": "text", "part": {"text": str(text)}}:
                    parts.append(text)
        return "\n".join(parts)
