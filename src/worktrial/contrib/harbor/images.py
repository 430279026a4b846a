"""Turns an [environment] table and the folder beside it into an `Container`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from worktrial.contrib.harbor.config import EnvironmentTable
from worktrial.contrib.harbor.environment import Container
from worktrial.contrib.harbor.variables import HostVariables
from worktrial.core.environment import Hardware, Image, Start, full_name
from worktrial.core.errors import SettingError
from worktrial.core.settings import Limits
from worktrial.core.text import shown
from worktrial.core.tree import Tree, digest_of
from worktrial.core.units import MB
from worktrial.files.text import read_text

DOCKERFILE, COMPOSE = "Dockerfile", "docker-compose.yaml"
_PROCESSES = 4096  # Harbor has no limit. Threads count, and a build may start many.
_LOG_FOLDERS = {"VERIFIER_LOGS": "verifier", "AGENT_LOGS": "agent", "ARTIFACTS": "artifacts"}


def has_recipe(files: Tree) -> bool:
    return bool(files.find(DOCKERFILE) or files.find(COMPOSE))


@dataclass(frozen=True)
class EnvironmentMaker:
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
