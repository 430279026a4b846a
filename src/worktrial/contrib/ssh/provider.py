"""The `ssh` provider: a fresh folder for each trial, on a machine that a fleet lends."""

import asyncio
import contextlib
import shlex
from collections.abc import AsyncIterator, Sequence
from functools import partial
from pathlib import Path

from worktrial.contrib.ssh import launch, openssh
from worktrial.core import leases
from worktrial.core.errors import Fault, SettingError
from worktrial.core.sandbox import Ability, Kept, Machine, MachineSpec, RunContext
from worktrial.core.settings import PathText
from worktrial.core.text import shown
from worktrial.sandbox import seccomp
from worktrial.sandbox.fleet.fleet import Fleet
from worktrial.sandbox.fleet.loan import Address, Answer, Loan, trial_request
from worktrial.sandbox.fleet.settings import FleetSettings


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
        await self._fleet.preflight(self._knock)

    async def remove_orphans(self, kept_too: bool) -> list[str]:
        removed = await self._fleet.remove_orphans(kept_too)
        if kept_too:  # Otherwise a run is starting, and each of its trials tidies its machine.
            for folders in await asyncio.gather(*map(self._clean, self._settings.hosts)):
                removed += folders
        return removed

    @contextlib.asynccontextmanager
    async def _connect(self, spec: MachineSpec, loan: Loan) -> AsyncIterator[Machine]:
        target, settings = openssh.Target(loan, self._config), self._settings
        request = trial_request(loan, loan.address.host_and_port, settings.os) | {
            "labels": leases.labels_for(self._context.run, keep=True) if loan.keep else None,
            "bubblewrap": settings.bubblewrap,
            "seccomp": {p: (seccomp.filter_for(p) or b"").hex() for p in ("x86_64", "aarch64")},
            "gpus": spec.hardware.gpus,
        }
        async with launch.keeper(target, request, self._context.notify) as (session, answer):
            kept = None
            if loan.keep:
                enter = target.for_a_person(self._shell_in(answer.workspace))
                kept = Kept(enter, partial(self._discard, loan, answer.folder))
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

    async def _knock(self, loan: Loan) -> None:
        target = openssh.Target(loan, self._config)
        async with target.run("exit 0") as session:
            if await session.status(60) in (openssh.SSH_FAILED, None):
                raise target.why_not_connected(session)

    async def _tidy(self, loan: Loan, kept_too: Sequence[str]) -> Answer:
        request = {"os": self._settings.os, "remove": list(kept_too)}
        target = openssh.Target(loan, self._config)
        async with launch.keeper(target, request, self._context.notify) as (_, answer):
            return answer

    async def _discard(self, loan: Loan, folder: str) -> None:
        await self._tidy(loan, [folder])

    async def _clean(self, address: Address) -> list[str]:
        loan, removed = Loan(address, str(address), keep=False), []
        try:
            found = await self._tidy(loan, [])
            removed += found.removed
            kept, run = found.kept.items(), self._context.run
            if ours := [f for f, labels in kept if leases.is_orphan(labels, True, run)]:
                removed += (await self._tidy(loan, ours)).removed
        except Fault as fault:
            self._context.notify(f"Could not look for what was left on {address}: {fault}")
        return [f"{folder} on {address}" for folder in removed]
