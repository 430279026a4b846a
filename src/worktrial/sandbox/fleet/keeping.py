"""The host's side of the keeper, which makes a trial's folder on a machine and tidies up after."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field

from worktrial.core.places import source_of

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


def keeper_line(request: Mapping[str, Any]) -> str:
    """The whole program, as one line for `exec(input())`."""
    source = source_of("sandbox/fleet/inside/keeper.py")
    return f"exec({source!a}); main({dict(request)!a})\n"
