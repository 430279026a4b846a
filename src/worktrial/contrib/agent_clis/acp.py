"""Any agent that speaks the Agent Client Protocol on its standard input and output."""

import importlib.util
import re
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

from pydantic import field_validator

from worktrial.contrib.agent_clis import packages
from worktrial.contrib.agent_clis.config import events_in
from worktrial.plugins import (
    AgentSettings,
    Command,
    Job,
    Platform,
    Sandbox,
    SettingError,
    Settings,
    Traits,
)
from worktrial.plugins.agents import Api
from worktrial.plugins.text import Notify, how_to_install

_NPM_PACKAGE = re.compile(rf"((?:@[\w.-]+/)?[a-z0-9][\w.-]*)@({packages.EXACT_VERSION})")

# An ACP agent waits for another prompt, and need not even end with its input. So this shell ends
# with the agent or when the pipe $2 is written, whichever is first. Any words mean a failure.
# Nothing else would end it between turns with a user, which $3 announces.
_WATCH = """\
rm -f "$2" && mkfifo "$2" || exit
[ -z "$3" ] || trap 'kill $(jobs -p) 2> /dev/null' EXIT
(trap - INT QUIT; exec bash -c "$1") <&0 &
(failure=$(cat "$2"); [ -z "$failure" ] || { echo "$failure" >&2; exit 1; }) &
wait -n
"""


class AcpSettings(Settings):
    npm: str | None = None
    auth_method: str | None = None

    @field_validator("npm")
    @classmethod
    def _exact(cls, npm: str | None) -> str | None:
        if npm is not None and not _NPM_PACKAGE.fullmatch(npm):
            raise ValueError("should be a package and an exact version: @google/gemini-cli@0.72.0")
        return npm


class Acp:
    traits = Traits(
        AcpSettings, keys=frozenset({"command", "version"}), apis=get_args(Api), needs_model=True
    )

    def __init__(self, agent: AgentSettings) -> None:
        if importlib.util.find_spec("acp") is None:
            mend = how_to_install("acp")
            raise SettingError("harness", f"acp needs the agent-client-protocol package. {mend}")
        if not agent.command:
            raise SettingError(
                "command", "in an experiment file, give acp a `command`, such as `gemini --acp`."
            )
        self._command = agent.command
        self._settings = AcpSettings.model_validate(agent.settings)
        self._package = _NPM_PACKAGE.fullmatch(self._settings.npm or "")
        self.version = self._package[2] if self._package else agent.version
        if agent.version not in (None, self.version):
            raise SettingError("version", "differs from the one in `settings.npm`. Delete it.")

    async def install(self, notify: Notify, platform: Platform) -> Mapping[str, Path]:
        packages.require_platform(platform, "acp", bash=True, windows=False)
        if self._package is None:
            return {}
        modules = await packages.from_npm(self._package[1], self._package[2], platform, notify)
        return {"npm": modules, "node": await packages.node(platform, notify)}

    async def launch(self, job: Job, sandbox: Sandbox) -> Command:
        from worktrial.contrib.agent_clis.acp_client import (  # Needs the extra.
            MAX_OUTPUT,
            Conversation,
        )

        machine, env = sandbox.machine, {}
        if self._package:
            mounts = machine.mounts
            programs = [f"{mounts['npm']}/node_modules/.bin", f"{mounts['node']}/bin"]
            env["PATH"] = ":".join([*programs, machine.env["PATH"]])
        pipe = f"{machine.env['HOME']}/.acp-end"

        async def end(failure: str) -> None:
            await sandbox.run(Command(["tee", pipe], stdin=failure.encode(), cwd="/", timeout=60))

        conversation = Conversation(job, self._settings.auth_method, end)
        return Command(
            ["bash", "-c", _WATCH, "acp", self._command, pipe, "user" * job.has_user],
            env,
            stdin=conversation.speak(),
            max_output=MAX_OUTPUT,
            on_stdout=conversation.hear,
        )

    def reply(self, printed: str) -> str:
        pieces: list[str] = []
        for event in events_in(printed):
            match event:
                case {"params": {"update": {"sessionUpdate": "tool_call"}}}:
                    pieces.clear()
                case {
                    "params": {
                        "update": {
                            "sessionUpdate": "agent_message_chunk",
                            "content": {"text": str(text)},
                        }
                    }
                }:
                    pieces.append(text)
        return "".join(pieces)
