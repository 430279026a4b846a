"""The host's side of the keeper, which makes a trial's folder on a machine and tidies up after."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field

from worktrial.core import leases
from worktrial.core.places import source_of
from worktrial.core.sandbox import MachineSpec
from worktrial.core.tree import digest_of
from worktrial.sandbox.bootstrap import PYTHON_ARGUMENTS
from worktrial.sandbox.fleet.loan import Loan

_Path = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]


class Answer(BaseModel):
    """Untrusted: an earlier trial's agent may have changed the login scripts."""

    error: str | None = None
    folder: _Path = ""
    workspace: _Path = ""
    mounts: _Path = ""
    env: dict[str, str] = {}
    removed: list[_Path] = []
    kept: dict[_Path, dict[str, str]] = {}  # Each folder with its labels.

    def mounts_of(self, spec: MachineSpec, system: str) -> dict[str, str]:
        separator = "\\" if system == "windows" else "/"
        return {name: f"{self.mounts}{separator}{name}" for name in spec.mounts}


def trial_request(loan: Loan, address: str, system: str) -> dict[str, Any]:
    """For a guest that is not confined, in a folder that is not kept."""
    machine = loan.name if loan.disposable else address.lower()
    return {
        "os": system,
        "guest": list(PYTHON_ARGUMENTS),
        "slot": digest_of([leases.host_label(), machine])[:10],
    }


def keeper_line(request: Mapping[str, Any]) -> str:
    """The whole program, as one line for `exec(input())`."""
    source = source_of("sandbox/fleet/inside/keeper.py")
    return f"exec({source!a}); main({dict(request)!a})\n"
