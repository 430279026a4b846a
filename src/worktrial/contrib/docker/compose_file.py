"""Reads a Compose file, and refuses what would open the sandbox or could not be honoured.

Compose only puts the file into its one long form. The containers are made from a list of known
keys, so a key that a later Compose adds cannot slip through.
"""

import asyncio
import graphlib
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from worktrial.contrib.docker import command_line
from worktrial.contrib.docker.images import Build, copy_of
from worktrial.plugins import Fault, Tree
from worktrial.plugins.host import scratch_folder
from worktrial.plugins.sandboxes import Image
from worktrial.plugins.text import last_lines, shown, suggest

Service = Mapping[str, Any]

_HONOURED = {
    *("image", "build", "platform", "command", "entrypoint", "environment", "env_file", "user"),
    *("working_dir", "hostname", "container_name", "healthcheck", "depends_on", "restart", "init"),
    *("networks", "network_mode", "links", "extra_hosts", "sysctls", "volumes", "tmpfs", "tty"),
    *("read_only", "shm_size", "mem_limit", "cpus", "pids_limit", "deploy", "ulimits", "cap_drop"),
    "stdin_open",
}
_DROPPED = {
    *("ports", "expose", "labels", "logging", "profiles", "pull_policy", "develop", "attach"),
    *("stop_signal", "stop_grace_period", "mem_reservation", "dns", "dns_search", "dns_opt"),
}
_OPENING = {
    *("privileged", "cap_add", "devices", "device_cgroup_rules", "pid", "ipc", "uts", "cgroup"),
    *("cgroup_parent", "userns_mode", "security_opt", "runtime", "volumes_from", "external_links"),
    *("use_api_socket", "provider"),
}
_IN_BUILD = {"context", "dockerfile", "args", "target", "tags", "labels", "cache_from", "pull"}
_IN_SHARED = {"name", "labels", "internal", "attachable"}  # Of a network or a volume.
_OPENS, _UNKNOWN = "would break the sandbox's isolation", "is not supported"


@dataclass(frozen=True)
class ComposeFile:
    files: Tree
    services: Mapping[str, Service]  # Each after those it depends on. Paths are within `files`.

    def build_of(self, name: str) -> Build | None:
        service = self.services[name]
        # A service may run the image that another builds.
        image = service.get("image")
        twins = (other for other in self.services.values() if image and other.get("image") == image)
        if not (build := next((s["build"] for s in (service, *twins) if "build" in s), None)):
            return None
        arguments = {k: v for k, v in build.get("args", {}).items() if v is not None}
        recipe = Build(self.files, build["dockerfile"], build["context"], arguments)
        return replace(recipe, target=build.get("target"), platform=service.get("platform"))


async def read_compose(image: Image) -> ComposeFile:
    assert image.context and image.compose
    where = shown(image.context.root / image.compose)
    with scratch_folder() as scratch:
        root = await asyncio.to_thread(copy_of, image.context, scratch)
        _refuse(where, list(_files_read_from_outside(root / image.compose)))
        # Nothing of the user's environment can be put into the file, and no daemon is needed.
        env = {"DOCKER_CONFIG": str(scratch / "none"), "DOCKER_HOST": f"unix://{scratch}/none"}
        beneath = _laid_over(image, root, scratch)
        argv = [await _compose_program(), "-p", "task", *beneath, "-f", image.compose, "config"]
        ended = await command_line.run([*argv, "--format", "json"], env=env, cwd=root)
    if ended.code:
        _refuse(where, [last_lines(ended.stderr.replace(os.fsencode(f"{root}/"), b""))])
    try:
        model = json.loads(ended.stdout.replace(b"$$", b"$"))  # It escapes what it prints.
    except ValueError:
        raise Fault(
            "sandbox", "Compose printed no JSON. Use 2.20 or later.", lasting=True
        ) from None
    services = model.get("services") or {}
    problems = list(_shared_problems(model))
    if image.service not in services:
        problems.append(f"it has no service '{image.service}'. {suggest(image.service, services)}")
    for name, service in services.items():
        found = (*_problems(service), *_make_paths_relative(service, root))
        problems += [f"services.{name}.{problem}" for problem in found]
    _refuse(where, problems)
    needs = {name: service.get("depends_on", ()) for name, service in services.items()}
    order = graphlib.TopologicalSorter(needs).static_order()
    return ComposeFile(image.context, {name: services[name] for name in order if name in services})


def _laid_over(image: Image, root: Path, scratch: Path) -> list[str]:
    """Variables go in a file, since in Compose's own environment they could change what it runs."""
    if image.start is None:
        return []
    base, variables, own = scratch / "base.json", scratch / "variables", root / ".env"
    base.write_text(json.dumps({"services": {image.service: image.start.service}}))
    lines = own.read_text("utf-8-sig", errors="replace").splitlines() if own.is_file() else []
    for name, value in image.start.variables.items():
        lines.append(f"{name}={json.dumps(value, ensure_ascii=False)}".replace("$", "\\$"))
    kept = (line for line in lines if not re.match(r"\s*(export\s+)?(COMPOSE|DOCKER)_", line))
    variables.write_text("".join(f"{line}\n" for line in kept), "utf-8")
    return [f"--project-directory={root}", f"--env-file={variables}", f"--file={base}"]


def _refuse(where: str, problems: list[str]) -> None:
    if problems:
        raise Fault("task", f"{where}: {'; '.join(problems)}", lasting=True)


async def _compose_program() -> str:
    """Its own path: by way of the client, it would need the user's environment."""
    asking = ["info", "--format", "{{range .ClientInfo.Plugins}}{{.Name}} {{println .Path}}{{end}}"]
    listed = os.fsdecode((await command_line.run([command_line.client(), *asking])).stdout)
    plugins = dict(line.partition(" ")[::2] for line in listed.splitlines())
    if program := plugins.get("compose") or shutil.which("docker-compose"):
        return program
    raise Fault("sandbox", "the task needs Docker Compose, which is not installed", lasting=True)


def _files_read_from_outside(path: Path) -> Iterator[str]:
    """Compose would take these in without a trace."""
    try:
        written = yaml.load(path.read_bytes(), yaml.BaseLoader)  # Only strings, lists and maps.
        if "include" in written:
            yield f"include {_UNKNOWN}"
        for name, service in written["services"].items():
            if isinstance(service.get("extends"), dict) and "file" in service["extends"]:
                yield f"services.{name}.extends.file {_UNKNOWN}"
        env_files = list(_env_files(written, set()))
    except (yaml.YAMLError, AttributeError, KeyError, TypeError):
        return  # Compose says better what is wrong with it.
    except (RecursionError, ValueError, OverflowError):
        yield "it is nested too deeply, or an escape in it stands for no character"
        return
    for file in env_files:
        if "$" in file or _within(path.parent, file) is None:
            yield f"the env_file {file} lies outside the Compose file's folder"


def _env_files(node: object, seen: set[tuple[int, bool]], wanted: bool = False) -> Iterator[str]:
    """At any depth, as a service may take its keys from an anchor."""
    if (id(node), wanted) in seen:  # Aliases can make a small file expand without end.
        return
    seen.add((id(node), wanted))
    if isinstance(node, str) and wanted:
        yield node
    elif isinstance(node, list):
        for item in node:
            yield from _env_files(item, seen, wanted)
    elif isinstance(node, dict):
        for key, value in node.items():
            yield from _env_files(value, seen, key == "env_file" or (wanted and key == "path"))


def _shared_problems(model: Mapping[str, Any]) -> Iterator[str]:
    for kind, usual in (("networks", "bridge"), ("volumes", "local")):
        for name, settings in (model.get(kind) or {}).items():
            for key in _keys_besides(settings or {}, _IN_SHARED):
                if (key, settings[key]) != ("driver", usual):
                    why = _OPENS if key in ("external", "driver", "driver_opts") else _UNKNOWN
                    yield f"{kind}.{name}.{key} {why}"


def _problems(service: Service) -> Iterator[str]:
    for key in _keys_besides(service, _HONOURED | _DROPPED):
        yield f"{key} {_OPENS if key in _OPENING else _UNKNOWN}"
    if (mode := service.get("network_mode", "none")) not in ("none", "bridge"):
        yield f"network_mode: {mode} {_UNKNOWN if mode.startswith('service:') else _OPENS}"
    for key in _keys_besides(service.get("build", {}), _IN_BUILD):
        yield f"build.{key} {_UNKNOWN}"
    for network, settings in service.get("networks", {}).items():
        for key in _keys_besides(settings or {}, {"aliases", "priority"}):
            yield f"networks.{network}.{key} {_UNKNOWN}"
    if any("host-gateway" in line for line in service.get("extra_hosts", ())):
        yield f"extra_hosts: host-gateway {_OPENS}"
    deploy = service.get("deploy", {})
    if deploy.get("replicas", 1) != 1:
        yield f"deploy.replicas {_UNKNOWN}"
    if deploy.get("resources", {}).get("reservations", {}).get("devices"):
        yield f"deploy.resources.reservations.devices {_UNKNOWN}: ask for GPUs in the task"
    for volume in service.get("volumes", ()):
        if volume["type"] not in ("bind", "volume", "tmpfs"):
            yield f"volumes: the type {volume['type']} {_UNKNOWN}"
        if volume.get("volume", {}).get("subpath"):
            yield f"volumes: subpath {_UNKNOWN}"


def _make_paths_relative(service: Service, root: Path) -> Iterator[str]:
    """Yields a problem for each that is not inside `root`."""
    places = [("volumes", v, "source") for v in service.get("volumes", ()) if v["type"] == "bind"]
    if build := service.get("build"):
        build["dockerfile"] = os.path.join(build["context"], build.get("dockerfile", "Dockerfile"))
        places += [("build", build, "context"), ("build", build, "dockerfile")]
    for label, holder, key in places:
        path, holder[key] = holder[key], _within(root, holder[key])
        if holder[key] is None:
            if path.startswith(str(root.parent)):
                path = os.path.relpath(path, root)
            yield f"{label}: {path} lies outside the Compose file's folder"
            return


def _within(root: Path, path: str) -> str | None:
    relative = os.path.relpath(root / path, root)
    return None if relative.split("/")[0] in ("..", "~") or ":" in relative else relative


def _keys_besides(settings: Mapping[str, Any], known: set[str]) -> list[str]:
    return [k for k, v in settings.items() if v and k not in known and not k.startswith("x-")]
