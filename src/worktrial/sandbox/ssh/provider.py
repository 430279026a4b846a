"""The `ssh` provider."""

from worktrial.core.errors import SettingError
from worktrial.core.sandbox import Site
from worktrial.sandbox.fleet import FleetSettings


class SshProvider:
    settings_model = FleetSettings

    def __init__(self, settings: FleetSettings | None = None, site: Site | None = None) -> None:
        raise SettingError("", "the ssh sandbox cannot boot machines yet.")
