"""Makes the containers of a Compose file's services, and waits until they are ready."""

import asyncio
import posixpath
import re
from collections.abc import Mapping
from typing import Any

from worktrial.contrib.docker import volumes
from worktrial.contrib.docker.compose_file import ComposeFile, Service
from worktrial.contrib.docker.engine import Refused, unframed
from worktrial.contrib.docker.resources import Resources
from worktrial.plugins import Fault, digest_of
from worktrial.plugins.text import FaultKind, last_lines

Config = dict[str, Any]

_MAX_MINUTES = 10  # For all of them to be ready.
_NANOSECONDS = {"h": 3600e9, "m": 60e9, "s": 1e9, "ms": 1e6, "µs": 1e3, "ns": 1}
_CONFIG_KEYS = {
    "command": "Cmd",
    "entrypoint": "Entrypoint",
    "user": "User",
    "working_dir": "WorkingDir",
    "tty": "Tty",
    "stdin_open": "OpenStdin",
}
_HEALTH_TIMES = ("interval", "timeout", "start_period", "start_interval")


class Services:
    def __init__(
        self, resources: Resources, file: ComposeFile, main: str, images: Mapping[str, str]
    ):
        """Only those in `images` are made. With `main` alone, there is no network."""
        self._resources, self._file, self._main, self._images = resources, file, main, images
        self._engine = resources.engine
        self._shared: set[str] = set()

    def containers(self) -> dict[str, str]:
        return {name: self._container(name) for name in self._images if name != self._main}

    def host_names(self) -> list[str]:
        return [alias for name in self._images for alias in self._aliases(name)]

    async def create(self, name: str, config: Config) -> None:
        """Adds the service's volumes, networks and kernel settings to `config`."""
        service, container = self._file.services[name], self._container(name)
        host = config["HostConfig"]
        host["Mounts"] = [*host.get("Mounts", ()), *await self._mounts(name)]
        host["Tmpfs"] = dict(line.partition(":")[::2] for line in service.get("tmpfs", ()))
        host["Ulimits"] = [_ulimit(*item) for item in service.get("ulimits", {}).items()]
        host["Sysctls"] = service.get("sysctls", {})
        config["Hostname"] = service.get("hostname", config.get("Hostname", name))
        endpoints = await self._endpoints(name)
        for first in list(endpoints)[:1]:
            config["NetworkDisabled"], host["NetworkMode"] = False, first
            config["NetworkingConfig"] = {"EndpointsConfig": {first: endpoints.pop(first)}}
            # Or an older daemon would pass other names on to the host's resolver.
            host["Dns"], host["DnsSearch"] = ["127.0.0.1"], ["."]
            host["ExtraHosts"] = [h.replace("=", ":", 1) for h in service.get("extra_hosts", ())]
        await self._resources.container(container, config)
        for network, endpoint in endpoints.items():
            joining = {"Container": container, "EndpointConfig": endpoint}
            await self._engine.call("POST", f"/networks/{network}/connect", joining)
        for volume in service.get("volumes", ()):
            entry = volume["type"] == "bind" and self._file.files.find(volume["source"])
            if entry and not entry.is_folder:
                member = volumes.member_for(entry, posixpath.relpath(volume["target"], "/"))
                await volumes.put(self._engine, container, "/", [member])

    async def start_others(self) -> None:
        """Returns when each is healthy if it has a check, and as the main service needs it."""
        others = [n for n in self._file.services if n in self._images and n != self._main]
        for name in others:
            await self.create(name, _config(self._file.services[name], self._images[name]))
        deadline = asyncio.get_running_loop().time() + _MAX_MINUTES * 60
        for name in others:
            await self._await_needs(name, deadline)
            try:
                await self._engine.call("POST", f"/containers/{self._container(name)}/start")
            except Refused as refusal:
                kind: FaultKind = "task" if refusal.status == 400 else "sandbox"
                raise Fault(kind, f"the service {name} cannot start: {refusal}") from None
        await self._await_needs(self._main, deadline)
        for name in others:
            if not self._is_optional(name):
                await self._await(name, "ready", deadline)

    async def _await_needs(self, name: str, deadline: float) -> None:
        for other, need in self._file.services[name].get("depends_on", {}).items():
            if other == self._main or other not in self._images:
                continue
            try:
                await self._await(other, need["condition"].removeprefix("service_"), deadline)
            except Fault:
                if need.get("required", True):
                    raise

    def _is_optional(self, name: str) -> bool:
        needs = [s.get("depends_on", {}).get(name) for s in self._file.services.values()]
        return {need.get("required", True) for need in needs if need} == {False}

    async def _await(self, name: str, condition: str, deadline: float) -> None:
        path = f"/containers/{self._container(name)}"
        while condition != "started":
            state = (await self._engine.call("GET", f"{path}/json"))["State"]
            if (verdict := _verdict(state, condition)) is True:
                return
            if not verdict and asyncio.get_running_loop().time() > deadline:
                verdict = f"was not ready after {_MAX_MINUTES} minutes"
            if verdict:
                log = await self._engine.call("GET", f"{path}/logs", stdout=1, stderr=1, tail=10)
                said = last_lines(unframed(log), 10) or "nothing"
                raise Fault("task", f"the service {name} {verdict}. It printed: {said}")
            await asyncio.sleep(0.1)

    def _container(self, name: str) -> str:
        return self._resources.name + ("" if name == self._main else f"-{name}")

    async def _shared_name(self, kind: str, name: str) -> tuple[str, bool]:
        """Of a network or a volume of this machine's own. Says whether it is new."""
        own = f"{self._resources.name}-{kind}-{digest_of(name)[:8]}"
        if is_new := own not in self._shared:
            self._shared.add(own)
            await (self._resources.network if kind == "network" else self._resources.volume)(own)
        return own, is_new

    async def _endpoints(self, name: str) -> dict[str, Config]:
        endpoints = {}
        networks = self._file.services[name].get("networks", {}) if len(self._images) > 1 else {}
        for network in networks:
            own, _ = await self._shared_name("network", network)
            endpoints[own] = {"Aliases": self._aliases(name, network)}
        return endpoints

    def _aliases(self, name: str, network: str | None = None) -> list[str]:
        service = self._file.services[name]
        aliases = [name, service.get("container_name"), service.get("hostname")]
        for joined, settings in service.get("networks", {}).items():
            aliases += (settings or {}).get("aliases", ()) if network in (None, joined) else ()
        for other in self._file.services.values():
            links = (link.partition(":") for link in other.get("links", ()))
            aliases += [alias for target, _, alias in links if target == name]
        return list(dict.fromkeys(filter(None, aliases)))

    async def _mounts(self, name: str) -> list[Mapping[str, Any]]:
        """A bound folder becomes a volume with a copy of it, so that no trial changes the task."""
        mounts: list[Mapping[str, Any]] = []
        files = self._file.files
        for volume in self._file.services[name].get("volumes", ()):
            kind, source, target = volume["type"], volume.get("source"), volume["target"]
            if kind == "tmpfs":
                size = {"SizeBytes": int(volume.get("tmpfs", {}).get("size", 0))}
                mounts.append({"Type": "tmpfs", "Target": target, "TmpfsOptions": size})
                continue
            if kind == "bind" and (entry := files.find(source)) and not entry.is_folder:
                continue
            own, is_new = await self._shared_name(kind, source) if source else (None, False)
            if own and is_new and kind == "bind":
                entries = (files if source == "." else files.under(source)).entries
                await volumes.fill(self._resources, own, self._images[name], entries)
            seeded = kind == "volume" and not volume.get("volume", {}).get("nocopy")
            mounts.append(volumes.mount(own, target, volume.get("read_only", False), seeded))
        return mounts


def environment_of(service: Service) -> dict[str, str]:
    """A variable with no value would have come from the user's environment."""
    return {k: v for k, v in service.get("environment", {}).items() if v is not None}


def start_of(service: Service) -> Config:
    """What it says of how its container starts, in the daemon's words."""
    config = {ours: service[k] for k, ours in _CONFIG_KEYS.items() if service.get(k) is not None}
    if check := service.get("healthcheck"):
        config["Healthcheck"] = {
            "Test": ["NONE"] if check.get("disable") else check.get("test"),
            "Retries": check.get("retries", 0),
            **{k.title().replace("_", ""): _nanoseconds(check.get(k, "")) for k in _HEALTH_TIMES},
        }
    return config


def _config(service: Service, image: str) -> Config:
    limits = service.get("deploy", {}).get("resources", {}).get("limits", {})
    config = start_of(service)
    restarts = service.get("restart", "no") != "no"
    config["HostConfig"] = {
        "NetworkMode": "none",
        "CapDrop": ["NET_RAW", *service.get("cap_drop", ())],
        "Init": service.get("init", False),
        "ReadonlyRootfs": service.get("read_only", False),
        "ShmSize": int(service.get("shm_size", 0)),
        "Memory": int(service.get("mem_limit") or limits.get("memory", 0)),
        "NanoCpus": int(float(service.get("cpus") or limits.get("cpus", 0)) * 1e9),
        "PidsLimit": service.get("pids_limit") or limits.get("pids"),
        "LogConfig": {"Type": "json-file", "Config": {"max-size": "1m"}},
        # Never `always`, which would bring an orphan back with the daemon.
        "RestartPolicy": {"Name": "on-failure", "MaximumRetryCount": 5} if restarts else {},
    }
    env = [f"{name}={value}" for name, value in environment_of(service).items()]
    return config | {"Image": image, "Env": env}


def _verdict(state: Mapping[str, Any], condition: str) -> bool | str:
    """Whether the condition holds, or why it never will."""
    health = state.get("Health") or {}
    if state["Restarting"]:
        return False
    if not state["Running"]:
        ended_well = state["ExitCode"] == 0 and condition != "healthy"
        return ended_well or f"ended with status {state['ExitCode']}"
    if condition == "completed_successfully":
        return False
    if not health:
        return condition == "ready" or "has no health check, and another service waits for one"
    if health["Status"] == "unhealthy":
        said = last_lines(health["Log"][-1]["Output"].encode())
        return f"is unhealthy ({said})" if said else "is unhealthy"
    return bool(health["Status"] == "healthy")


def _ulimit(name: str, limit: int | Mapping[str, int]) -> Config:
    soft, hard = (
        (limit, limit) if isinstance(limit, int) else (limit.get("soft"), limit.get("hard"))
    )
    return {"Name": name, "Soft": soft, "Hard": hard}


def _nanoseconds(duration: str) -> int:
    amounts = re.findall(r"([\d.]+)([^\d.]+)", duration)
    return int(sum(float(number) * _NANOSECONDS[unit] for number, unit in amounts))
