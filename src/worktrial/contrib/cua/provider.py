"""The `cua` provider: a fleet's machine, reached through its cua-computer-server alone."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import ValidationError

from worktrial.plugins import Fault, Machine, MachineSpec, RunContext, Sandbox, SettingError
from worktrial.plugins.sandboxes import (
    PATIENCE,
    Ability,
    Answer,
    Fleet,
    FleetSettings,
    RemoteMachine,
    broken,
    launcher,
    launcher_line,
    trial_request,
)

PORT = 5000  # In ALE's Ubuntu and Windows images.
# That of ALE's image, if it is there, and otherwise the one on the server's PATH.
_PYTHONS = {
    "linux": ("/opt/ale-run/.venv/bin/python", "python3"),
    "windows": (r"C:\ale-run\.venv\Scripts\python.exe", "python"),
}
_TEMPORARY = ("TMPDIR", "TEMP", "TMP")


class _Greeting(Answer):
    session: dict[str, str]  # The server's own variables.


class CuaProvider:
    settings_model = FleetSettings
    default_image = None

    def __init__(
        self, settings: FleetSettings | None = None, context: RunContext | None = None
    ) -> None:
        self._settings = settings = settings or FleetSettings()
        self._fleet = Fleet(settings, context or RunContext())
        if named := next((address for address in settings.hosts if address.user), None):
            raise SettingError(
                "hosts", f"cua's server knows no users. Write {named.host_and_port}."
            )

    @property
    def abilities(self) -> frozenset[Ability]:
        return self._fleet.abilities | {"desktop"}

    def boot(self, spec: MachineSpec) -> contextlib.AbstractAsyncContextManager[Machine]:
        return self._fleet.boot(spec, partial(self._connect, spec))

    def diagnose(self, failure: str) -> str:
        return failure  # Each one comes with its mend.

    async def preflight(self) -> None:
        async def probe(remote: RemoteMachine) -> None:
            await _choose_python(remote, self._settings.os)

        await self._fleet.preflight(probe)

    async def remove_orphans(self, kept_too: bool) -> list[str]:
        return await self._fleet.remove_orphans(kept_too)

    @contextlib.asynccontextmanager
    async def _connect(self, spec: MachineSpec, remote: RemoteMachine) -> AsyncIterator[Machine]:
        # aiohttp is slow to import, and `doctor` loads every provider.
        from worktrial.contrib.cua.file_channel import open_file_channel

        place, system = _place(remote), self._settings.os
        python = await _choose_python(remote, system)
        request = {
            "arguments": ["-I", "-S", "-c", "exec(input())"],
            "launcher": launcher_line(trial_request(remote, place, system)),
            "mark": launcher.MARK,
        }
        async with open_file_channel(place, python, request) as channel:
            if (greeting := await _hear(channel.reader)) is None:
                raise Fault(
                    "sandbox",
                    f"nothing could be started there ({await channel.ended}). The machine must run "
                    f"{system}, as `os` says, and have Python 3.8 or later as {python}.",
                )
            yield Machine(
                channel.reader,
                channel.writer,
                channel.last_words,
                workspace=greeting.workspace,
                env=self._environment(greeting),
                mounts=greeting.mounts_of(spec, system),
                copies_mounts=True,
                own_desktop=partial(_attach_to_desktop, place),
            )

    def _environment(self, greeting: _Greeting) -> dict[str, str]:
        session, own = greeting.session, greeting.env
        if self._fleet.resets:
            # The machine's own home, where its programs have their settings and licences.
            return own | session | {name: own[name] for name in _TEMPORARY if name in own}
        # X looks in the home folder for its key, and this trial has a new one.
        key = {"XAUTHORITY": f"{session.get('HOME')}/.Xauthority"} if "DISPLAY" in session else {}
        return key | session | own


def _place(remote: RemoteMachine) -> str:
    return replace(remote.address, port=remote.address.port or PORT).host_and_port


async def _choose_python(remote: RemoteMachine, system: str) -> str:
    from worktrial.contrib.cua.server import connect

    ales, usual = _PYTHONS[system]
    async with connect(_place(remote)) as server:
        return ales if (await server.ask("file_exists", {"path": ales})).get("exists") else usual


async def _hear(reader: asyncio.StreamReader) -> _Greeting | None:
    try:
        async with asyncio.timeout(PATIENCE):
            return _Greeting.model_validate_json(await reader.readuntil(b"\n"))
    except TimeoutError:
        raise Fault("sandbox", "the machine's Python did not answer") from None
    except (asyncio.IncompleteReadError, OSError):
        return None
    except (asyncio.LimitOverrunError, ValidationError):
        broken("a malformed greeting")


def _attach_to_desktop(place: str, sandbox: Sandbox) -> contextlib.AbstractAsyncContextManager[Any]:
    from worktrial.contrib.cua.desktop import attach_to_desktop  # The MCP SDK is slow to import.

    return attach_to_desktop(place, sandbox)
