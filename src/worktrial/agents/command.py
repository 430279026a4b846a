"""The user's own agent: any shell command."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

from worktrial.core.agent import AgentSettings, Api, Job, Traits
from worktrial.core.errors import SettingError
from worktrial.core.sandbox import Command, Platform, Sandbox
from worktrial.core.text import Notify


class UserCommand:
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
                "the command harness needs one. In an experiment file, write "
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
