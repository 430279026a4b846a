"""How to add one of the optional extras to this very installation."""

import importlib.metadata
import json
import shlex
import sys
from typing import Any
from urllib.parse import unquote, urlsplit


def how_to_install(extra: str) -> str:
    """The command is last, and indented so that the terminal leaves it whole to be copied."""
    target = _as_installed(extra)
    where = "" if target else ", in a clone of worktrial"
    command = shlex.join([sys.executable, "-m", "pip", "install", *(target or [f".[{extra}]"])])
    return f"Install the extra `{extra}`{where}:\n  {command}"


def requirement() -> str | None:
    """By which another machine can install this version. None if it came from this machine."""
    origin = _origin()
    is_remote = origin and not origin["url"].startswith("file:") and "'" not in origin["url"]
    return f"worktrial @ {_url_of(origin)}" if is_remote else None


def _origin() -> dict[str, Any]:
    """The place that the installer recorded. The bare name would be looked up on PyPI."""
    recorded = importlib.metadata.distribution("worktrial").read_text("direct_url.json")
    return dict(json.loads(recorded or "{}"))


def _as_installed(extra: str) -> list[str] | None:
    if not (origin := _origin()):
        return None
    if "dir_info" in origin:
        editable = ["-e"] if origin["dir_info"].get("editable") else []
        return [*editable, f"{unquote(urlsplit(origin['url']).path)}[{extra}]"]
    return [f"worktrial[{extra}] @ {_url_of(origin)}"]


def _url_of(origin: dict[str, Any]) -> str:
    url: str = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"  # A branch may have moved on.
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return url
