"""What each provider needs around it to be tested for real: a daemon, a server, an image.

A rig's module has `start(folder)`, a context manager that yields a `Rig`, and `HEAVY`, which
sends its tests to `make test-real`. A heavy rig's tests share a worker, so it starts once. Wherever
they lie, they are also in the suite of the plugin whose rig it is.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field

import pytest

from worktrial.core.sandbox import RunContext
from worktrial.runner.placement import Backends

MODULES = {
    "cua": "system.cua.rig",
    "docker": "system.docker.rig",
    "local": "support.rigs.local",
    "local_image": "support.rigs.local_image",
    "process": "support.rigs.process",
    "qemu": "system.qemu.rig",
    "ssh": "system.ssh.rig",
    "ssh_bubblewrap": "system.ssh.bubblewrap_rig",
    "wine": "system.cua.wine_rig",
}
NAMES = list(MODULES)


@dataclass(frozen=True)
class Rig:
    settings: dict  # Keys of an experiment: `sandbox`, and any others that it takes.
    env: dict = field(default_factory=dict)  # What the runner needs, such as DOCKER_HOST.
    leftovers: Callable[[], list] = list  # The containers or machines that exist now.

    def provider(self):
        return Backends.named(self.settings, RunContext()).all[0].provider


def module(name):
    return importlib.import_module(MODULES[name])


def on(*names):
    """Run a test once for each of these rigs, with it as the fixture `rig`."""

    def param(name):
        package, folder, _ = MODULES[name].split(".")
        suite = folder if package == "system" else "engine/sandboxes"
        heavy = [pytest.mark.real, pytest.mark.xdist_group(name), pytest.mark.suite(suite)]
        return pytest.param(name, marks=heavy if module(name).HEAVY else [])

    return pytest.mark.parametrize("rig", [param(n) for n in names], indirect=True)
