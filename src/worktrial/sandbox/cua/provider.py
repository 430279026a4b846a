"""The `cua` provider: attaches to the cua-computer-server of a machine."""

from contextlib import AbstractAsyncContextManager

from worktrial.core.errors import Fault
from worktrial.core.sandbox import Ability, Machine, MachineSpec, Site
from worktrial.core.settings import Settings


class CuaSettings(Settings):
    machines: list[str]


class CuaProvider:
    settings_model = CuaSettings
    abilities: frozenset[Ability] = frozenset()
    default_image = None

    def __init__(self, settings: CuaSettings, site: Site | None = None) -> None:
        self._settings = settings

    def boot(self, spec: MachineSpec) -> AbstractAsyncContextManager[Machine]:
        raise Fault("sandbox", "the cua provider cannot start machines yet", lasting=True)

    def diagnose(self, failure: str) -> str:
        return failure
