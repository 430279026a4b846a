"""The keys that every provider of remote machines takes."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from worktrial.core.errors import SettingError
from worktrial.core.settings import Settings, as_list
from worktrial.core.units import Duration
from worktrial.sandbox.fleet.loan import Address


def _script(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("should be a shell command.")
    return text


_Script = Annotated[str, AfterValidator(_script)]
_Hosts = Annotated[
    list[Annotated[Address, PlainValidator(Address.parse)]], BeforeValidator(as_list)
]


class FleetSettings(Settings):
    hosts: _Hosts = Field(default_factory=list)
    reset: _Script | None = None
    create: _Script | None = None
    destroy: _Script | None = None
    list: _Script | None = None
    os: Literal["linux", "windows"] = "linux"
    gpus: int = Field(0, ge=0)
    firewalled: bool = False  # The user's word that the machines can reach no network.
    boot_time: Duration = 600.0

    def check(self) -> None:
        """What is wrong only when the keys are taken together."""
        commands = {"create": self.create, "destroy": self.destroy, "list": self.list}
        given = [key for key, script in commands.items() if script]
        if not self.hosts and not given:
            raise SettingError(
                "",
                "needs machines. In an experiment file, give this sandbox `hosts`, "
                "or `create`, `destroy` and `list` commands.",
            )
        if self.hosts and given:
            raise SettingError(given[0], "cannot go with `hosts`. Give one source of machines.")
        if given and (missing := [key for key in commands if key not in given]):
            raise SettingError(
                given[0],
                f"needs `{'` and `'.join(missing)}` too, or machines would be left running.",
            )
        if self.reset and not self.hosts:
            raise SettingError("reset", "is for `hosts`. A machine that is created needs none.")
        places = [address.host_and_port.lower() for address in self.hosts]
        if twice := next((place for place in places if places.count(place) > 1), None):
            raise SettingError(
                "hosts", f"lists {twice} twice. A machine takes one trial at a time."
            )
