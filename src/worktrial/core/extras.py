"""How to add one of the optional extras to this very installation."""

import importlib.metadata
import json
import shlex
import sys
from urllib.parse import unquote, urlsplit


def how_to_install(extra: str) -> str:
    """The command is last, and indented so that the terminal leaves it whole to be copied."""
    target = _as_installed(extra)
    where = "" if target else ", in a clone of worktrial"
    command = shlex.join([sys.executable, "-m", "pip", "install", *(target or [f".[{extra}]"])])
    return f"Install the extra `{extra}`{where}:\n  {command}"


def _as_installed(extra: str) -> list[str] | None:
    """From the place that the installer recorded. The bare name would be looked up on PyPI."""
    recorded = importlib.metadata.distribution("worktrial").read_text("direct_url.json")
    if not recorded:
        return None
    origin = json.loads(recorded)
    url = origin["url"]
    if "dir_info" in origin:
        editable = ["-e"] if origin["dir_info"].get("editable") else []
        return [*editable, f"{unquote(urlsplit(url).path)}[{extra}]"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"  # A branch may have moved on.
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return [f"worktrial[{extra}] @ {url}"]
