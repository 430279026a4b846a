"""One of a task's environments, the agent's or a verifier's, and how it is brought up."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from worktrial.contrib.harbor.variables import HostVariables
from worktrial.core.containers import ROOT, Containers, Execution, Health
from worktrial.core.environment import Hardware, Image, Network
from worktrial.core.errors import Fault
from worktrial.core.sandbox import FileError, MachineSpec, Sandbox
from worktrial.core.settings import Limits
from worktrial.core.tree import Tree
from worktrial.sandbox.client import spare_own_hosts

_LOGS = "mkdir -p /logs/agent /logs/verifier /logs/artifacts && chmod 777 /logs/*/"


def containers_of(sandbox: Sandbox) -> Containers:
    assert sandbox.machine.containers is not None
    return sandbox.machine.containers


def as_root(script: str, *arguments: str) -> Execution:
    return Execution(["bash", "-c", script, "bash", *arguments], ROOT, timeout=600)


def _proxy_of(sandbox: Sandbox) -> dict[str, str]:
    return {k: v for k, v in sandbox.machine.env.items() if k.lower().endswith("_proxy")}


def with_proxy(health: Health, proxy: Mapping[str, str]) -> Health:
    return replace(health, check=replace(health.check, env=proxy))


@dataclass(frozen=True)
class Container:
    image: Image
    files: Tree  # For its working directory.
    health: Health | None
    limits: Limits
    hardware: Hardware
    network: Network
    variables: HostVariables

    @property
    def size(self) -> int:
        return self.files.size

    def spec(self, limits: Limits) -> MachineSpec:
        return MachineSpec(
            limits,
            self.size,
            image=self.image,
            side_services=True,
            hardware=self.hardware,
            network=self.network,
        )

    async def stage(self, sandbox: Sandbox, log: Path) -> str:
        try:
            await self._bring_up(sandbox)
        except FileError as error:
            raise Fault("task", f"environment/ cannot be copied in: {error}") from None
        except Fault as fault:
            raise fault.copy(self.variables.hidden_in(str(fault).encode()).decode()) from None
        return sandbox.machine.workspace

    async def _bring_up(self, sandbox: Sandbox) -> None:
        containers, machine = containers_of(sandbox), sandbox.machine
        if failure := (await containers.execute(as_root(_LOGS))).failure:
            message = f"the image needs bash and a /logs folder. Making that {failure}"
            raise Fault("task", message, lasting=True)
        await containers.copy_in(self.files, machine.workspace)
        await containers.start(_proxy_of(sandbox))
        await spare_own_hosts(sandbox)  # The entry point may have named some.
        health = self.health and with_proxy(self.health, _proxy_of(sandbox))
        if health and (failure := await health.failure(containers)):
            raise Fault("task", f"the environment's health check {failure}")
