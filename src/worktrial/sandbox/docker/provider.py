"""The `docker` provider."""

from contextlib import AbstractAsyncContextManager

from worktrial.core.environment import Image
from worktrial.core.errors import Fault
from worktrial.core.sandbox import Ability, Machine, MachineSpec, Site
from worktrial.core.settings import Settings


class DockerProvider:
    settings_model = Settings
    abilities: frozenset[Ability] = frozenset({"isolation", "own_root", "linux", "image"})

    def __init__(self, settings: Settings | None = None, site: Site | None = None) -> None:
        self._site = site or Site()

    @property
    def default_image(self) -> Image:
        return Image.default()

    def boot(self, spec: MachineSpec) -> AbstractAsyncContextManager[Machine]:
        raise Fault("sandbox", "it cannot boot containers yet", lasting=True)

    def diagnose(self, failure: str) -> str:
        return failure
