"""One of a task's environments, the agent's or a verifier's, and how it is brought up."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from worktrial.contrib.harbor.config import EnvironmentTable
from worktrial.contrib.harbor.variables import HostVariables
from worktrial.plugins import (
    Fault,
    FileError,
    Limits,
    MachineSpec,
    Sandbox,
    SettingError,
    Tree,
    digest_of,
)
from worktrial.plugins.files import read_text
from worktrial.plugins.sandboxes import (
    ROOT,
    Containers,
    Execution,
    Hardware,
    Health,
    Image,
    Network,
    Start,
    full_name,
)
from worktrial.plugins.text import KB, MB, shown

_LOGS = "mkdir -p /logs/agent /logs/verifier /logs/artifacts && chmod 777 /logs/*/"
DOCKERFILE, COMPOSE = "Dockerfile", "docker-compose.yaml"
_PROCESSES = 4096  # Harbor has no limit. Threads count, and a build may start many.
_LOG_FOLDERS = {"VERIFIER_LOGS": "verifier", "AGENT_LOGS": "agent", "ARTIFACTS": "artifacts"}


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


def has_recipe(files: Tree) -> bool:
    return bool(files.find(DOCKERFILE) or files.find(COMPOSE))


@dataclass(frozen=True)
class EnvironmentMaker:
    """Turns an [environment] table and the folder beside it into a `Container`."""

    variables: HostVariables
    base_images: Mapping[str, str]

    def make(self, table: EnvironmentTable, files: Tree, user: str | None = None) -> Container:
        """Raises a `SettingError`. `user` is the agent's."""
        if table.os == "windows":
            raise SettingError("os", "Windows containers are not supported. Choose other tasks.")
        if table.tpu:
            raise SettingError("tpu", "is not supported. Choose other tasks.")
        if not (table.docker_image or has_recipe(files)):
            where = shown(files.root)
            raise SettingError("", f"has no docker_image, and {where} no {DOCKERFILE}. Add one.")
        health = table.healthcheck.run_as(None) if table.healthcheck else None
        return Container(
            self._image(table, files, user),
            Tree(files.root) if has_recipe(files) else files,
            health,
            _limits(table),
            Hardware(cpus=table.cpus, gpus=table.gpus),
            table.network,
            self.variables,
        )

    def _image(self, table: EnvironmentTable, files: Tree, user: str | None) -> Image:
        name, env = table.docker_image, self.variables.filled(table.env)
        if name and not re.fullmatch(r"\w[\w.:/@-]*", name):
            raise SettingError("docker_image", f"{name!r} is no image's name.")
        main = {"image": name} if name else {"build": {"context": "."}}
        service = main | {"command": ["sh", "-c", "sleep infinity"]}
        fixed, variables = _compose_variables(table), {}
        if compose := files.find(COMPOSE):
            image, variables = Image(context=files, compose=COMPOSE), env | fixed
            variables |= self.variables.for_compose(read_text(compose.source, MB), variables)
        else:
            image = Image(name) if name else Image(context=files, dockerfile=DOCKERFILE)
        stated = [user, table.workdir, table.env, service, fixed if compose else None]
        start = Start(digest_of(stated), user, table.workdir, env, variables, service)
        return replace(image, start=start, bases=self._bases(name, image.context))

    def _bases(self, name: str | None, context: Tree | None) -> tuple[tuple[str, Image], ...]:
        """Only those that it may use, so that mapping another makes no new trials."""
        if not self.base_images:
            return ()
        recipes = (
            entry.source.read_text("utf-8", errors="replace")
            for entry in (context.files() if context else ())
            if re.search(r"(?i)dockerfile|compose|^\.env$", entry.path.rpartition("/")[2])
        )
        text = "\n".join([name or "", *recipes])
        # By its name without a tag, which an ARG may supply.
        return tuple(
            (full_name(base), Image.named(other, Path.cwd()))
            for base, other in sorted(self.base_images.items())
            if re.split(r"[:@](?!.*/)", full_name(base))[0] in text
        )


def _limits(table: EnvironmentTable) -> Limits:
    limits = {"processes": _PROCESSES}
    if memory := table.memory_mb or table.memory:
        limits["memory"] = int(memory * 2**20)
    # On Docker, Harbor holds no task to its storage. So a task may well understate it.
    if (disk := int((table.storage_mb or table.storage or 0) * 2**20)) > Limits().disk:
        limits["disk"] = disk
    return Limits.model_validate(limits)


def _compose_variables(table: EnvironmentTable) -> dict[str, str]:
    variables = {"MAIN_IMAGE_NAME": "main", "CONTEXT_DIR": "."}
    variables |= {"PREBUILT_IMAGE_NAME": table.docker_image} if table.docker_image else {}
    variables |= {"CPUS": f"{table.cpus:g}"} if table.cpus else {}
    if memory := table.memory_mb or table.memory:
        variables["MEMORY"] = f"{memory:.0f}M"
    for name, folder in _LOG_FOLDERS.items():
        # A folder that the task does not have is bound as an empty volume.
        variables[f"HOST_{name}_PATH"] = f"./.logs/{folder}"
        variables[f"ENV_{name}_PATH"] = f"/logs/{folder}"
    return variables


async def spare_own_hosts(sandbox: Sandbox) -> None:
    """What its /etc/hosts names by now is not to be asked of the proxy."""
    with contextlib.suppress(FileError):
        hosts = (await sandbox.files.read("/etc/hosts", 32 * KB)).decode(errors="replace")
        named = re.findall(r"[\w.:-]+", re.sub(r"#.*", "", hosts), re.ASCII)
        names = [*sandbox.machine.env.get("no_proxy", "").split(","), "0.0.0.0", *named]
        direct = ",".join(dict.fromkeys(filter(None, names)))
        sandbox.add_variables({"no_proxy": direct, "NO_PROXY": direct})
