"""The keys that every provider of remote machines takes."""

import re
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from worktrial.core.errors import SettingError
from worktrial.core.settings import Settings, as_list
from worktrial.core.units import Duration
from worktrial.sandbox.fleet.remote import Address


def _cloud_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w ./:@+-]*", text, re.ASCII):
        raise ValueError(
            f"{text[:60]!r} is no name that the cloud gives. Copy it from its console."
        )
    return text


_Name = Annotated[str, AfterValidator(_cloud_name)]


class Preset(Settings):
    """Ready-made `create`, `destroy` and `list` commands. None has been run against a real cloud.

    Each key reaches the script as a variable of the same name, in capitals.
    """

    key: ClassVar[str]

    image: _Name
    machine_type: _Name
    # No default: one exposes a machine, and one may not reach it.
    address: Literal["public", "private"]
    subnet: _Name | None = None

    def script(self, verb: str) -> str:
        return f"set -- {verb}\n{Path(__file__).with_name(f'{self.key}.sh').read_text('utf-8')}"

    @property
    def variables(self) -> dict[str, str]:
        """Those left out are empty, whatever the user's environment holds."""
        return {name.upper(): value or "" for name, value in self.model_dump().items()}


class Gcloud(Preset):
    key = "gcloud"

    project: _Name
    zone: _Name


class Aws(Preset):
    key = "aws"

    region: _Name
    security_group: _Name
    key_name: _Name | None = None


def _script(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("should be a shell command.")
    return text


_Script = Annotated[str, AfterValidator(_script)]
_Hosts = Annotated[
    list[Annotated[Address, PlainValidator(Address.parse)]], BeforeValidator(as_list)
]


class FleetSettings(Settings):
    needs_host_key: ClassVar[bool] = False  # A preset then waits for the machine's SSH host key.

    hosts: _Hosts = Field(default_factory=list)
    reset: _Script | None = None
    create: _Script | None = None
    destroy: _Script | None = None
    list: _Script | None = None
    gcloud: Gcloud | None = None
    aws: Aws | None = None
    os: Literal["linux", "windows"] = "linux"
    gpus: int = Field(0, ge=0)
    firewalled: bool = False  # The user's word that the machines can reach no network.
    boot_time: Duration = 600.0

    @property
    def preset(self) -> Preset | None:
        return self.gcloud or self.aws

    def check(self) -> None:
        """What is wrong only when the keys are taken together."""
        commands = ("create", "destroy", "list")
        given = [key for key in commands if getattr(self, key)]
        sources = [key for key in ("hosts", "gcloud", "aws") if getattr(self, key)] + given[:1]
        if not sources:
            raise SettingError(
                "",
                "needs machines. In an experiment file, give this sandbox `hosts`, `gcloud` or "
                "`aws`, or `create`, `destroy` and `list` commands.",
            )
        if len(sources) > 1:
            raise SettingError(
                sources[1], f"cannot go with `{sources[0]}`. Give one source of machines."
            )
        if self.preset and self.needs_host_key and self.os == "windows":
            raise SettingError(
                sources[0],
                "learns host keys only from Linux images. Write a `create` that prints the key.",
            )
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
