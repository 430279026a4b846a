"""mini-swe-agent: one bash tool, no MCP, and any API that LiteLLM speaks."""

from collections.abc import Mapping
from pathlib import Path

import yaml
from pydantic import Field

from worktrial.contrib.agent_clis import packages
from worktrial.contrib.agent_clis.config import Effort, events_in, write_at_home
from worktrial.plugins import (
    AgentSettings,
    Command,
    InputError,
    Job,
    Platform,
    Sandbox,
    Settings,
    Traits,
)
from worktrial.plugins.agents import Api
from worktrial.plugins.sandboxes import downloaded, from_pip, portable_python
from worktrial.plugins.text import Notify

PINNED_VERSION = "2.4.6"
_PINS = ("litellm==1.114.2",)  # It writes every request, so it is half of what is measured.
_OLDEST_PYTHON = (3, 10)

# LiteLLM's provider, the path that it expects in the address, and mini's class of model.
_ROUTES: dict[Api, tuple[str, str, str]] = {
    "messages": ("anthropic", "", "litellm"),
    "chat": ("openai", "/v1", "litellm"),
    "responses": ("openai", "/v1", "litellm_response"),
    "gemini": ("gemini", "/v1beta", "litellm"),
}
_ENV = {"MSWEA_CONFIGURED": "true", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
# PYTHONPATH would also reach the Python that the model's commands run. And by itself, mini exits
# with 0 however it ended.
_START = """\
import json, site, sys
site.addsitedir(sys.argv.pop(1))
from minisweagent.run.mini import app
messages = app(standalone_mode=False).messages
said = [m["content"] for m in messages if m.get("role") == "assistant" and m.get("content")]
reply = messages[-1]["extra"].get("submission") or (said or [""])[-1]
print("\\n" + json.dumps({"reply": reply}))
ending = messages[-1]["extra"]["exit_status"]
sys.exit({"Submitted": 0, "LimitsExceeded": 53}.get(ending, ending))
"""


class MiniSweAgentSettings(Settings):
    effort: Effort | None = None
    temperature: float | None = Field(None, ge=0)
    max_turns: int | None = Field(None, gt=0)
    command_timeout: int = Field(30, gt=0)  # Seconds. The default is mini's own.


class MiniSweAgent:
    traits = Traits(
        settings=MiniSweAgentSettings,
        keys=frozenset({"version"}),
        apis=tuple(_ROUTES),
        needs_model=True,
        speaks_mcp=False,
        turn_limit_exit=(53, ""),
    )

    def __init__(self, agent: AgentSettings) -> None:
        self.version = packages.exact_version(agent.version, PINNED_VERSION)
        self._settings = MiniSweAgentSettings.model_validate(agent.settings)

    async def install(self, notify: Notify, platform: Platform) -> Mapping[str, Path]:
        packages.require_platform(platform, "mini-swe-agent", windows=False)
        pins = _PINS if self.version == PINNED_VERSION else ()
        wanted = [f"mini-swe-agent=={self.version}", *pins]
        new_enough = packages.version_numbers(platform.python_version) >= _OLDEST_PYTHON
        if platform.has_host_programs and new_enough:
            return {"mini": await from_pip(wanted, platform, notify, portable=False)}
        if platform.system != "linux":
            raise InputError("mini-swe-agent runs on Linux alone, unless it runs on the host.")
        python = await downloaded(portable_python(platform.processor, notify))
        modules = await from_pip(wanted, platform, notify, portable=True)
        return {"mini-python": python, "mini": modules}

    async def launch(self, job: Job, sandbox: Sandbox) -> Command:
        assert job.model is not None
        settings, api = self._settings, job.model.apis[0]
        provider, path, model_class = _ROUTES[api]
        arguments: dict[str, object] = {"api_base": job.model.url + path, "api_key": job.model.key}
        if settings.temperature is not None:
            arguments["temperature"] = settings.temperature
        if settings.effort and api == "responses":
            arguments["reasoning"] = {"effort": settings.effort}
        elif settings.effort and api == "messages":
            # Once allowed as below, LiteLLM would send OpenAI's name too, which Anthropic refuses.
            arguments["reasoning_effort"] = settings.effort
            arguments["output_config"] = {"effort": settings.effort}
        elif settings.effort:
            # LiteLLM would silently drop it for a model that it does not know.
            arguments["allowed_openai_params"] = ["reasoning_effort"]
            arguments["reasoning_effort"] = settings.effort
        config = {
            "run": {"task": job.prompt},
            "agent": {"cost_limit": 0, "step_limit": settings.max_turns or 0},
            "environment": {"timeout": settings.command_timeout},
            "model": {
                "model_name": f"{provider}/{job.model.name}",
                "model_class": model_class,
                "model_kwargs": arguments,
                "cost_tracking": "ignore_errors",
            },
        }
        ours = await write_at_home(sandbox, ".config/mini.yaml", yaml.safe_dump(config))
        modules, brought = sandbox.machine.mounts["mini"], sandbox.machine.mounts.get("mini-python")
        python = f"{brought}/bin/python3" if brought else sandbox.platform.python
        argv = [python, "-I", "-S", "-u", "-c", _START, modules]
        argv += ["--config", f"{modules}/minisweagent/config/mini.yaml", "--config", ours]
        return Command([*argv, "--yolo", "--exit-immediately"], _ENV)

    def reply(self, printed: str) -> str:
        """What it submitted, or failing that, its model's last words."""
        said = [event["reply"] for event in events_in(printed) if "reply" in event]
        return str(said[-1]) if said else ""
