"""The `a2a` harness, for an agent that speaks the Agent2Agent protocol."""

import contextlib
import functools
import importlib.util
from collections.abc import AsyncIterator

from pydantic import Field

from worktrial.contrib.services.endpoint import checked_url
from worktrial.contrib.services.service import Description, ServiceSettings, open_service
from worktrial.plugins import AgentSettings, Respond, ResponderContext, SettingError, Traits
from worktrial.plugins.text import how_to_install


class A2aSettings(ServiceSettings):
    streaming: bool = True  # If the agent's card offers it.
    endpoint: str | None = None  # Where messages go, whatever the card says.
    file_hosts: list[str] = Field(default_factory=list)  # Others, from which files are fetched.


class A2a:
    traits = Traits(
        settings=A2aSettings,
        keys=frozenset({"url", "headers", "proxy", "usage", "traces", "version"}),
        runs_in=("host",),
        speaks_mcp=False,
    )

    def __init__(self, agent: AgentSettings) -> None:
        if importlib.util.find_spec("a2a") is None:
            raise SettingError("harness", f"a2a needs the A2A SDK. {how_to_install('a2a')}")
        self.version = agent.version
        self._settings = A2aSettings.model_validate(agent.settings)
        self._described = Description(agent)
        self.secrets = self._described.endpoint.secrets
        if (named := self._settings.endpoint) and "@" in checked_url("settings", named).authority:
            raise SettingError("settings", "`endpoint` may hold no login. Give that in `headers`.")

    @contextlib.asynccontextmanager
    async def open(self, context: ResponderContext) -> AsyncIterator[Respond]:
        from worktrial.contrib.services.a2a_client import Remote

        async with open_service(self._described, context) as service:
            yield functools.partial(
                service.respond,
                exchange=Remote(service, self._described.endpoint, self._settings).exchange,
                send_files=self._settings.send_files,
                has_state=True,
            )
