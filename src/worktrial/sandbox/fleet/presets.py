"""Ready-made `create`, `destroy` and `list` commands. None has been run against a real cloud."""

import re
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator

from worktrial.core.settings import Settings


def _cloud_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w ./:@+-]*", text, re.ASCII):
        raise ValueError(
            f"{text[:60]!r} is no name that the cloud gives. Copy it from its console."
        )
    return text


_Name = Annotated[str, AfterValidator(_cloud_name)]


class Preset(Settings):
    """Each key reaches the script as a variable of the same name, in capitals."""

    key: ClassVar[str]

    image: _Name
    machine_type: _Name
    address: Literal[
        "public", "private"
    ]  # No default: one exposes a machine, one may not reach it.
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
