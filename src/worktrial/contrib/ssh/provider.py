"""The `ssh` provider: a fresh folder for each trial, on a machine that a fleet lends."""

import asyncio
import contextlib
import shlex
from collections.abc import AsyncIterator, Sequence
from functools import partial
from pathlib import Path

from worktrial.contrib.ssh import launch, openssh
from worktrial.plugins import Fault, Machine, MachineSpec, RunContext, SettingError
from worktrial.plugins.files import PathText
from worktrial.plugins.sandboxes import (
    Ability,
    Address,
    Answer,
    Fleet,
    FleetSettings,
    Kept,
    RemoteMachine,
    leases,
    seccomp,
    trial_request,
)
from worktrial.plugins.text import shown


class SshSettings(FleetSettings):
    needs_host_key = True

    ssh_config: PathText | None = None  # In place of the user's and the system's.
    bubblewrap: bool = False


class SshProvider:
    settings_model = SshSettings
    default_image = None

    def __init__(
        self, settings: SshSettings | None = None, context: RunContext | None = None
    ) -> None:
        self._settings = settings = settings or SshSettings()
        self._context = context = context or RunContext()
        self._fleet = Fleet(settings, context)
        if settings.bubblewrap and settings.os != "linux":
            raise SettingError("bubblewrap", "is for Linux machines only.")
        self._config = None
        if settings.ssh_config:
            self._config = (context.base / Path(settings.ssh_config).expanduser()).absolute()

    @property
    def abilities(self) -> frozenset[Ability]:
        if self._settings.bubblewrap:  # The machine's own folders are then read-only.
            return self._fleet.abilities - {"own_root"} | {"closed_network"}
        return self._fleet.abilities

    def boot(self, spec: MachineSpec) -> contextlib.AbstractAsyncContextManager[Machine]:
        return self._fleet.boot(spec, partial(self._connect, spec))

    def diagnose(self, failure: str) -> str:
        return failure  # Each one comes with its mend.

    async def preflight(self) -> None:
        openssh.client()
        if self._config and not self._config.is_file():
            raise Fault("sandbox", f"`ssh_config`: there is no file {shown(self._config)}.")
        await self._fleet.preflight(self._probe)

    async def remove_orphans(self, kept_too: bool) -> list[str]:
        removed = await self._fleet.remove_orphans(kept_too)
        if kept_too:  # Otherwise a run is starting, and each of its trials tidies its machine.
            for folders in await asyncio.gather(*map(self._clean, self._settings.hosts)):
                removed += folders
        return removed

    @contextlib.asynccontextmanager
    async def _connect(self, spec: MachineSpec, remote: RemoteMachine) -> AsyncIterator[Machine]:
        target, settings = openssh.Target(remote, self._config), self._settings
        request = trial_request(remote, remote.address.host_and_port, settings.os) | {
            "labels": leases.labels_for(self._context.run, keep=True) if remote.keep else None,
            "bubblewrap": settings.bubblewrap,
            "seccomp": {p: (seccomp.filter_for(p) or b"").hex() for p in ("x86_64", "aarch64")},
            "gpus": spec.hardware.gpus,
        }
        async with launch.launcher(target, request, self._context.notify) as (session, answer):
            kept = None
            if remote.keep:
                enter = target.for_a_person(self._shell_in(answer.workspace))
                kept = Kept(enter, partial(self._discard, remote, answer.folder))
            yield Machine(
                session.reader,
                session.writer,
                session.last_words,
                workspace=answer.workspace,
                env=answer.env,
                mounts=answer.mounts_of(spec, settings.os),
                copies_mounts=True,
                kept=kept,
            )

    def _shell_in(self, folder: str) -> str:
        if self._settings.os == "windows":
            return f'cmd /k pushd "{folder}"'
        return f'cd {shlex.quote(folder)} && exec "$SHELL"'

    async def _probe(self, remote: RemoteMachine) -> None:
        target = openssh.Target(remote, self._config)
        async with target.run("exit 0") as session:
            if await session.status(60) in (openssh.SSH_FAILED, None):
                raise target.why_not_connected(session)

    async def _tidy(self, remote: RemoteMachine, kept_too: Sequence[str]) -> Answer:
        request = {"os": self._settings.os, "remove": list(kept_too)}
        target = openssh.Target(remote, self._config)
        async with launch.launcher(target, request, self._context.notify) as (_, answer):
            return answer

    async def _discard(self, remote: RemoteMachine, folder: str) -> None:
        await self._tidy(remote, [folder])

    async def _clean(self, address: Address) -> list[str]:
        remote, removed = RemoteMachine(address, str(address), keep=False), []
        try:
            found = await self._tidy(remote, [])
            removed += found.removed
            kept, run = found.kept.items(), self._context.run
            if ours := [f for f, labels in kept if leases.is_orphan(labels, True, run)]:
                removed += (await self._tidy(remote, ours)).removed
        except Fault as fault:
            self._context.notify(f"Could not look for what was left on {address}: {fault}")
        return [f"{folder} on {address}" for folder in removed]
