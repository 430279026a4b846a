"""The host's side of the keeper, which makes a trial's folder on a machine and tidies up after."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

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
    return f"exec({_source()!a}); main({dict(request)!a})\n"


@cache
def _source() -> str:
    return (Path(__file__).parent / "inside/keeper.py").read_text("utf-8")
