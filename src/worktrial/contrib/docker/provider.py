"""The `docker` provider: a container for each machine, with the guest as its process 1."""

import asyncio
import contextlib
import os
import shlex
import sys
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from worktrial.contrib.docker import command_line, container, volumes
from worktrial.contrib.docker.access import DockerContainers, laid_over
from worktrial.contrib.docker.compose_file import ComposeFile, read_compose
from worktrial.contrib.docker.container import Setup
from worktrial.contrib.docker.engine import UNREACHABLE, Engine
from worktrial.contrib.docker.images import Built, Images
from worktrial.contrib.docker.resources import Resources, remove_orphans
from worktrial.contrib.docker.services import Services, environment_of, start_of
from worktrial.plugins import Fault, Machine, MachineSpec, RunContext, Settings
from worktrial.plugins.host import Once
from worktrial.plugins.sandboxes import (
    MOUNTS,
    SYSTEM_PATH,
    Ability,
    Hardware,
    Image,
    Kept,
    guest_limits,
    portable_python,
)

_OUR_PYTHON = "/opt/worktrial-python"
_PROCESSORS = {"amd64": "x86_64", "arm64": "aarch64"}
_ENV = {"PATH": SYSTEM_PATH, "TMPDIR": "/tmp", "LANG": "C.UTF-8"}


@dataclass(frozen=True)
class _Recipe:
    image: Image
    compose: ComposeFile | None


class DockerProvider:
    settings_model = Settings
    on_this_host = True
    abilities: frozenset[Ability] = frozenset(
        {
            "isolation",
            "own_root",
            "linux",
            "image",
            "compose",
            "containers",
            "desktop",
            "gpu",
            "closed_network",
            "graders",
        }
    )

    def __init__(self, settings: Settings | None = None, context: RunContext | None = None) -> None:
        self._context = context or RunContext()
        self._engine = Engine()
        self._once = Once()

    @property
    def default_image(self) -> Image:
        return Image.default()

    async def preflight(self) -> None:
        command_line.client()
        if (system := (await self._engine.version(afresh=True)).get("Os")) != "linux":
            message = f"the Docker daemon runs {system} containers. Switch it to Linux containers."
            raise Fault("sandbox", message, lasting=True)

    async def remove_orphans(self, kept_too: bool) -> list[str]:
        return await remove_orphans(self._engine, kept_too, self._context.run)

    def diagnose(self, failure: str) -> str:
        linux = sys.platform == "linux" and "microsoft" not in os.uname().release.lower()
        if "not on the PATH" in failure:
            mend = "sudo apt-get install docker.io" if linux else "Docker Desktop has it."
            return f"{failure}. Install it: {mend}"
        if UNREACHABLE not in failure:
            return failure
        if "Permission denied" in failure:
            return f"{failure}. Join its group, and log in again: sudo usermod -aG docker $USER"
        mend = "it (sudo systemctl start docker)" if linux else "Docker Desktop"
        return f"{failure}. Start {mend}, or choose another with DOCKER_HOST or `docker context`."

    @contextlib.asynccontextmanager
    async def boot(self, spec: MachineSpec) -> AsyncIterator[Machine]:
        resources, kept = Resources(self._engine, self._context.run, spec.keep), False
        async with contextlib.AsyncExitStack() as watcher:
            try:
                async with contextlib.AsyncExitStack() as stack:
                    try:
                        machine = await self._start(spec, resources, stack, watcher)
                    except Fault:
                        self._once.doubt()
                        raise
                    kept = spec.keep
                    yield machine
            finally:
                await (resources.stop() if kept else resources.remove())

    async def _start(
        self,
        spec: MachineSpec,
        resources: Resources,
        stack: contextlib.AsyncExitStack,
        watcher: contextlib.AsyncExitStack,
    ) -> Machine:
        await self._check(spec.hardware)
        recipe = await self._recipe(spec.image or self.default_image)
        setup = await self._setup(recipe, spec.mounts)
        mounts = {name: f"{MOUNTS}/{name}/{volumes.CONTENT}" for name in spec.mounts}
        config = container.guest_config(setup, spec, list(mounts.values()))
        config["HostConfig"]["Mounts"] = [
            volumes.mount(volume, target, read_only=True, seeded=False)
            for target, volume in setup.volumes.items()
        ]
        if services := await self._services(recipe, resources, spec.side_services):
            await watcher.enter_async_context(resources.watched())
            await services.create(recipe.image.service, config)
        else:
            await resources.container(resources.name, config)
        output, writer = await stack.enter_async_context(self._engine.attached(resources.name))
        env = await container.start(self._engine, resources.name, spec, output) | dict(setup.env)
        if services:
            await services.start_others()
            env["no_proxy"] = ",".join(services.host_names())
        watching = container.watch_disk(
            self._engine, resources.name, setup.python, spec.disk_bytes, writer
        )
        stack.callback(asyncio.create_task(watching).cancel)

        async def last_words() -> str:
            return container.last_words(output)

        containers = None
        if setup.start is not None:
            others = services.containers() if services else {}
            containers = DockerContainers(resources, setup.start, others)
            stack.callback(containers.close)
        kept = Kept(_enter_command(resources, setup, env), resources.remove) if spec.keep else None
        return Machine(
            *(output, writer, last_words, setup.workspace, env, mounts),
            # The guest sees the daemon's whole disk, so `watch_disk` does that part.
            guest_settings={"limits": guest_limits(spec, disk=2**62)},
            image_digest=setup.image,
            kept=kept,
            containers=containers,
        )

    async def _check(self, hardware: Hardware) -> None:
        await self._once("preflight", self.preflight)
        if hardware.cpus:
            info = await self._once("info", lambda: self._engine.call("GET", "/info"))
            if info["NCPU"] < hardware.cpus:
                lack = f"{hardware.cpus:g} processors, and the Docker daemon has {info['NCPU']}"
                raise Fault("sandbox", f"the task needs {lack}. Give it more.", lasting=True)

    async def _recipe(self, image: Image) -> _Recipe:
        if not image.compose:
            return _Recipe(image, None)
        return _Recipe(image, await self._once(image.digest, lambda: read_compose(image)))

    async def _built(self, recipe: _Recipe, service: str) -> Built:
        image, compose = recipe.image, recipe.compose
        images = Images(self._engine, self._context.notify, image)

        async def make() -> Built:
            if compose is None:
                base = await images.base_of(image)
            elif build := compose.build_of(service):
                base = await images.built(build)
            else:
                settings = compose.services[service]
                base = await images.named(settings["image"], settings.get("platform"))
            is_main = service == image.service
            return await images.with_packages(base, image) if is_main else base

        return await self._once((image.digest, service), make)

    async def _services(
        self, recipe: _Recipe, resources: Resources, all_of_them: bool
    ) -> Services | None:
        if recipe.compose is None:
            return None
        main = recipe.image.service
        names = recipe.compose.services if all_of_them else [main]
        images = {name: (await self._built(recipe, name)).id for name in names}
        return Services(resources, recipe.compose, main, images)

    async def _setup(self, recipe: _Recipe, mounts: Mapping[str, Path]) -> Setup:
        main = recipe.image.service
        built = await self._built(recipe, main)
        service = recipe.compose.services[main] if recipe.compose else {}
        wanted = recipe.image.start
        stated = environment_of(service) | dict(wanted.env if wanted else {})
        env = _ENV | dict(built.env) | stated
        folders = {f"{MOUNTS}/{name}": folder for name, folder in mounts.items()}
        python = await self._once(
            built.id, lambda: container.own_python(self._engine, self._context.run, built.id)
        )
        if python is None:
            processor = _PROCESSORS.get(built.architecture, built.architecture)
            folders[_OUR_PYTHON] = await portable_python(processor, self._context.notify)
            programs = f"{_OUR_PYTHON}/{volumes.CONTENT}/bin"
            python = f"{programs}/python3"
            if wanted is None:  # Otherwise, that the image has no Python may be part of the task.
                env["PATH"] += f":{programs}"
        filled = {target: await self._volume(folder, built) for target, folder in folders.items()}
        user = service.get("user") or built.user
        if wanted is None:
            return Setup(built.id, env, user, python, filled)
        start = laid_over(built.config, start_of(service or wanted.service), wanted.workdir, stated)
        return Setup(built.id, env, wanted.user or user, python, filled, start)

    async def _volume(self, folder: Path, built: Built) -> str:
        """A mounted folder is an install or a private copy, and does not change during a run."""
        return await self._once(
            folder, lambda: volumes.cached_volume(self._engine, self._context.run, folder, built.id)
        )


def _enter_command(resources: Resources, setup: Setup, env: Mapping[str, str]) -> str:
    chosen = [f"{n}={os.environ[n]}" for n in ("DOCKER_HOST", "DOCKER_CONTEXT") if n in os.environ]
    docker = ["env", *chosen, "docker"] if chosen else ["docker"]
    options = ["-it", "-u", setup.user or "0", "-w", setup.workspace]
    options += [f"-e{name}={env[name]}" for name in ("HOME", "PATH")]
    start = ["start", *resources.containers]
    enter = ["exec", *options, resources.name, env["SHELL"]]
    return f"{shlex.join(docker + start)} && {shlex.join(docker + enter)}"
