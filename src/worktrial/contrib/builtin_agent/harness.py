"""Starts the agent. Planning imports this file, so it loads no model or MCP library."""

import json
import os
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from worktrial.contrib.builtin_agent.settings import (
    OUT_OF_STEPS,
    REPLY,
    AgentInput,
    BuiltinSettings,
)
from worktrial.plugins import AgentSettings, Command, Job, Platform, Sandbox, SettingError, Traits
from worktrial.plugins.records import Pricing, Usage
from worktrial.plugins.text import Notify, how_to_install

# Part of a system's identity. Raise it with any change to what the model is told or offered.
VERSION = "1"
DEFAULT_WINDOW = 128_000
_EXTRA = ("pydantic_ai", "anthropic", "openai", "google", "google.genai")


class Builtin:
    traits = Traits(
        settings=BuiltinSettings,
        apis=("messages", "responses", "gemini", "chat"),
        needs_model=True,
        runs_in=("host",),
        resumes=True,
        turn_limit_exit=(OUT_OF_STEPS, ""),
    )
    version: str | None = VERSION

    def __init__(self, agent: AgentSettings) -> None:
        if not all(find_spec(name) for name in _EXTRA):
            mend = how_to_install("builtin")
            raise SettingError("harness", f"builtin needs more packages. {mend}")
        self._settings = BuiltinSettings.model_validate(agent.settings)
        listed = self._settings.context_window or _listed_window(agent.model or "")
        self._window = listed or DEFAULT_WINDOW

    async def install(self, notify: Notify, platform: Platform) -> Mapping[str, Path]:
        return {}

    async def launch(self, job: Job, sandbox: Sandbox) -> Command:
        assert job.model is not None
        given = AgentInput(
            prompt=job.prompt,
            cwd=job.cwd,
            model=job.model,
            bridges=dict(job.bridges),
            context_window=self._window,
            settings=self._settings,
            memory=f"{sandbox.machine.env['HOME']}/memory.json" if job.has_user else None,
            resumes=job.resumes,
        )
        # With another HOME, Python would not find what was installed with `pip install --user`.
        env = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        argv = [sys.executable, "-m", "worktrial.contrib.builtin_agent"]
        return Command(argv, env, stdin=given.model_dump_json().encode())

    def reply(self, printed: str) -> str:
        last = printed.rstrip().rpartition("\n")[2]
        return str(json.loads(last.removeprefix(REPLY))) if last.startswith(REPLY) else ""


def _listed_window(model: str) -> int | None:
    vendor, _, name = model.partition("/")
    listed = Pricing(vendor, name).listed(name, Usage())
    return listed.model.context_window if listed else None
