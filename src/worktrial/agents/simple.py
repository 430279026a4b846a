"""The harnesses that install nothing: `oracle`, `noop`, `model` and `command`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

from worktrial.core.agent import AgentSettings, Api, AskSettings, Job, Traits
from worktrial.core.errors import SettingError
from worktrial.core.sandbox import Command, Platform, Sandbox
from worktrial.core.text import Notify


class Oracle:
    """Runs the task's own solution."""

    traits = Traits(needs_solution=True, meets_user=False)
    version: str | None = None

    def __init__(self, agent: AgentSettings) -> None:
        pass

    async def install(self, notify: Notify, platform: Platform) -> Mapping[str, Path]:
        return {}

    async def launch(self, job: Job, sandbox: Sandbox) -> Command:
        assert job.solution is not None
        return await job.solution.stage(sandbox, job.cwd)


class Noop:
    """Does nothing."""

    traits = Traits(meets_user=False)
    version: str | None = None

    def __init__(self, agent: AgentSettings) -> None:
        pass

    async def install(self, notify: Notify, platform: Platform) -> Mapping[str, Path]:
        return {}

    async def launch(self, job: Job, sandbox: Sandbox) -> Command:
        return Command(sandbox.platform.in_shell("exit 0"))


class DirectSettings(AskSettings):
    system: str = ""  # The system prompt.


class DirectModel:
    """A model with no tools but an app's. It launches nothing: the runner asks the model."""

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


class UserCommand:
    """The user's own agent: any shell command."""

    traits = Traits(
        settings=None,
        keys=frozenset({"command", "version"}),
        apis=get_args(Api),
        runs_in=("sandbox", "host"),
    )

    def __init__(self, agent: AgentSettings) -> None:
        if not agent.command:
            raise SettingError(
                "command",
                "the command harness needs a `command`. In an experiment file, write "
                "`{harness: command, command: python3 $WORKTRIAL_AGENT/main.py, files: my-agent}`.",
            )
        self.version = agent.version
        self._command = agent.command
        self._settings = agent.settings

    async def install(self, notify: Notify, platform: Platform) -> Mapping[str, Path]:
        return {}

    async def launch(self, job: Job, sandbox: Sandbox) -> Command:
        env = {"WORKTRIAL_SETTINGS": json.dumps(self._settings)}
        return Command(sandbox.platform.in_shell(self._command), env, stdin=job.prompt.encode())
