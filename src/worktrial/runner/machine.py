"""Looks after the host: what `doctor` examines and what `clean` removes."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from worktrial.core import plugins
from worktrial.core.places import cache_folder, remove_abandoned_scratch, remove_tree
from worktrial.gateway.upstream import key_variables
from worktrial.sandbox.client import why_unusable


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "note", "problem"]
    detail: str


async def why_no_sandbox(name: str) -> str | None:
    return await why_unusable(plugins.load("sandbox", name)())


async def examine() -> list[Finding]:
    findings = []
    for name in sorted(plugins.installed("sandbox")):
        if why := await why_no_sandbox(name):
            findings.append(Finding(f"{name} sandbox", "problem", why))
        else:
            findings.append(Finding(f"{name} sandbox", "ok", "starts, and runs a command"))
    if npm := shutil.which("npm"):
        findings.append(Finding("npm", "ok", npm))
    else:
        mend = "not installed. Only agent CLIs need it: sudo apt-get install npm"
        findings.append(Finding("npm", "note", mend))
    cache = cache_folder()
    if os.access(next(filter(os.path.exists, (cache, *cache.parents))), os.W_OK):
        findings.append(Finding("cache", "ok", str(cache)))
    else:
        mend = f"{cache} cannot be written. To install agents, set WORKTRIAL_CACHE."
        findings.append(Finding("cache", "note", mend))
    for variable in key_variables():
        if os.environ.get(variable):
            findings.append(Finding(variable, "ok", "set (not tried)"))
        else:
            findings.append(Finding(variable, "note", "not set. Only that vendor's models need it"))
    return findings


def clean(cache: bool) -> list[Path]:
    """Returns what was removed. Run folders are never touched."""
    removed = remove_abandoned_scratch()
    for installed in (cache_folder() / name for name in ("npm", "pip", "generated")):
        if cache and installed.is_dir():
            remove_tree(installed)
            removed.append(installed)
    return removed
