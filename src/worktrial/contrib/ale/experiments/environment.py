"""Turns ALE's environment file into our sandboxes, and a source of task data."""

import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from worktrial.contrib.ale.experiments.files import Section
from worktrial.plugins.runs import DEFAULT_SANDBOX
from worktrial.plugins.tasks import is_url
from worktrial.plugins.text import first_few, suggest

USUAL_SNAPSHOT = "cpu-free-ubuntu"
_CLOUDS = ("gcloud", "aws", "aliyun")
_PROVIDERS = ("docker", "qemu", "static", *_CLOUDS)
_SHARED_KEYS = ("task_data_source", "output_path", "gcs_sa_key")
_CONTAINERS = {
    "ale-ubuntu22-docker": "agentslastexam/ale-ubuntu22-docker:latest",
    "ale-ubuntu22-docker-v1-1": "agentslastexam/ale-ubuntu22-docker:v1.1",
    "ale-kasm": "agentslastexam/ale-kasm:latest",
}


@dataclass
class Machines:
    keys: dict[str, Any] = field(default_factory=dict)  # As our experiments have them.
    warnings: list[str] = field(default_factory=list)


def task_data_of(file: Section) -> str | None:
    """None for data in the image, which is found without being asked for."""
    source: str = file.take("task_data_source", str, "baked_in_sandbox")
    if source == "baked_in_sandbox":
        return None
    if source.startswith("local:"):
        if not os.path.isdir(folder := os.path.expanduser(source.removeprefix("local:"))):
            raise file.refusal("task_data_source", f"there is no folder {folder}.")
        return folder
    if source.startswith("hf://"):
        return "hf://datasets/" + source.removeprefix("hf://").removeprefix("datasets/")
    if is_url(source):
        return source
    raise file.refusal(
        "task_data_source",
        "worktrial reads baked_in_sandbox, local:FOLDER and URLs. Give one, or --task-data.",
    )


def storage_warnings(file: Section) -> list[str]:
    asks_bucket = str(file.data.get("output_path") or "local") != "local"
    warnings = file.not_honoured(["output_path"] * asks_bucket, "as outputs stay in the run folder")
    if file.data.get("gcs_sa_key") and str(file.data.get("task_data_source")).startswith("gs:"):
        warnings += file.not_honoured(["gcs_sa_key"], "as the host's own Google login is used")
    return warnings


def providers_of(file: Section) -> set[str]:
    if "snapshots" not in file.data:
        return {file.need("provider", str)}
    snapshots = file.within("snapshots")
    return {snapshots.within(tag).need("provider", str) for tag in snapshots.data}


def read_machines(file: Section, ids_by_snapshot: Mapping[str, Sequence[str]]) -> Machines:
    machines = Machines()
    file.pass_over(*_SHARED_KEYS)
    if "snapshots" not in file.data:
        machines.keys["sandbox"] = _sandbox(file, file, machines)
        return machines
    snapshots = file.within("snapshots")
    entries: dict[str, dict[str, Any]] = {}
    for tag, ids in ids_by_snapshot.items():
        if tag not in snapshots.data:
            message = f"has no '{tag}', for {first_few(list(ids))}. Add it, or give --sandbox."
            raise snapshots.refusal("", message)
        snapshot = snapshots.within(tag)
        entry = _sandbox(snapshot, snapshot.within(snapshot.need("provider", str)), machines)
        if "disk" in entry and tag != USUAL_SNAPSHOT:
            entry["name"] = f"qemu-{tag}"
        entry = entries.setdefault(entry.get("name", entry["provider"]), entry)
        entry.setdefault("tasks", []).extend(map(glob.escape, ids))
    machines.keys["sandbox"] = sandboxes = list(entries.values())
    del sandboxes[-1]["tasks"]  # It takes the rest.
    machines.warnings += file.not_honoured(file.left(), "as they are unknown")
    return machines


def _sandbox(snapshot: Section, own: Section, machines: Machines) -> dict[str, Any]:
    """`own` holds the provider's settings."""
    provider = snapshot.need("provider", str)
    if provider not in _PROVIDERS:
        message = f"worktrial has no {provider}. Give --sandbox. {suggest(provider, _PROVIDERS)}"
        raise snapshot.refusal("provider", message)
    if provider == "static":
        raise _static_refusal(own)
    if provider in _CLOUDS:
        message = (
            f"{provider} and its settings are not honoured, and no cloud machine is made. These "
            f"tasks go to the {DEFAULT_SANDBOX} sandbox, without the software and data of ALE's "
            "image. For other machines, give --sandbox, or add `sandbox:` to the experiment."
        )
        machines.warnings.append(snapshot.say("provider", message))
        return {"provider": DEFAULT_SANDBOX}
    entry = {"provider": provider}
    image = snapshot.take("image", str)
    if provider == "qemu":
        entry["disk"] = _disk(own)
    elif image not in _CONTAINERS:
        raise snapshot.refusal("image", f"is no container of ALE's. {suggest('', _CONTAINERS)}")
    elif machines.keys.setdefault("image", _CONTAINERS[image]) != _CONTAINERS[image]:
        raise snapshot.refusal("image", "differs from another snapshot's. Give them all one.")
    left = dict.fromkeys(snapshot.left() + own.left())
    machines.warnings += snapshot.not_honoured(left, f"as our {provider} has no such setting")
    return entry


def _disk(own: Section) -> str:
    disk: str = own.need("disk_source", str)
    if is_url(disk):
        raise own.refusal("disk_source", "is not downloaded. Fetch the disk, and give its path.")
    return os.path.abspath(os.path.expanduser(disk))


def _static_refusal(own: Section) -> Exception:
    system = "windows" if "win" in f"{own.data.get('image')} {own.data.get('os')}" else "linux"
    return own.refusal(
        "provider",
        "a static machine is never reset, so a trial would find what the last one left. Add this "
        "to the experiment, with the endpoint's host and port, and a command that resets it:\n"
        f"    sandbox: {{provider: cua, os: {system}, hosts: [HOST:PORT], reset: COMMAND}}",
    )
