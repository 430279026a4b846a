"""The `qemu` provider."""

from worktrial.core.errors import SettingError
from worktrial.core.sandbox import Site
from worktrial.core.settings import Settings


class QemuProvider:
    settings_model = Settings

    def __init__(self, settings: Settings | None = None, site: Site | None = None) -> None:
        raise SettingError("", "the qemu sandbox cannot boot machines yet.")
