"""Looks after the host: what `doctor` examines and what `clean` removes."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from worktrial.core import registry
from worktrial.core.errors import Fault, InputError
from worktrial.core.leases import NO_RUN, run_label
from worktrial.core.places import cache_folder, remove_abandoned_scratch, remove_tree
from worktrial.core.plan import PlanRecord
from worktrial.core.sandbox import HasPreflight, LeavesMachines, RunContext
from worktrial.core.text import Notify, shown
from worktrial.core.tree import digest_of
from worktrial.gateway.upstream import key_variables
from worktrial.results.index_cache import index_folder
from worktrial.runner.placement import DEFAULT_SANDBOX, Backend, Backends
from worktrial.sandbox.client import why_unusable
from worktrial.store.run import RunFolder

_CACHES = ("npm", "pip", "runtimes", "images", "data", "shipped", "generated", "folders")


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "note", "problem"]
    detail: str


async def why_no_sandbox(name: str) -> str | None:
    return await why_unusable(registry.load("sandbox", name)())


def _unconfigured_backends() -> list[Backend]:
    """Those providers that work with no settings."""
    backends = []
    for name in sorted(registry.installed("sandbox")):
        registry.load("sandbox", name)  # One that fails to load is an error.
        with contextlib.suppress(InputError):
            backends += Backends.named({"sandbox": name}, RunContext()).all
    return backends


async def examine() -> list[Finding]:
    findings = []
    for backend in _unconfigured_backends():
        if why := await why_unusable(backend.provider):
            # Only those that every user counts on are a problem.
            needed = backend.name in (DEFAULT_SANDBOX, "process")
            findings.append(
                Finding(f"{backend.name} sandbox", "problem" if needed else "note", why)
            )
        else:
            ready = isinstance(backend.provider, HasPreflight)
            detail = "has what it needs" if ready else "starts, and runs a command"
            findings.append(Finding(f"{backend.name} sandbox", "ok", detail))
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


def backends_used(
    run: RunFolder, plans: Iterable[PlanRecord], notify: Notify, warn: Notify, any_run: bool = False
) -> list[Backend]:
    """Only to look for orphans in, for which no image is needed."""
    backends, label = [], NO_RUN if any_run else run_label(run.path)
    for plan in {digest_of([plan.machines, plan.base]): plan for plan in plans}.values():
        machines = {key: value for key, value in (plan.machines or {}).items() if key != "image"}
        machines.setdefault("sandbox", plan.sandbox.split(", "))
        try:
            context = RunContext(run=label, base=Path(plan.base), notify=notify)
            backends += Backends.named(machines, context, shown(run.path)).all
        except InputError as error:
            warn(f"Could not look for what the {plan.sandbox} sandbox left: {error}")
    return backends


async def remove_orphans(
    backends: Iterable[Backend], warn: Notify, kept_too: bool = False
) -> list[str]:
    removed = []
    for backend in backends:
        if isinstance(backend.provider, LeavesMachines):
            try:
                removed += await backend.provider.remove_orphans(kept_too)
            except Fault as fault:
                warn(f"Could not remove all that the {backend.name} sandbox left: {fault}")
    return removed


async def clean(
    runs: Sequence[Path], notify: Notify, warn: Notify, *, cache: bool, kept: bool
) -> list[str]:
    """Returns what was removed. Run folders are never touched.

    A kept sandbox goes only if its run is named, or with `kept`.
    Only a run knows the commands and addresses of its remote machines.
    """
    folders = list(map(RunFolder.open, runs))
    named = [v for run in folders for v in backends_used(run, run.all_plans(), notify, warn, kept)]
    here = [backend for backend in _unconfigured_backends() if await _is_there(backend)]
    removed = await remove_orphans(here, warn, kept_too=kept)
    removed += await remove_orphans(named, warn, kept_too=True)
    removed += map(str, remove_abandoned_scratch())
    for installed in (*(cache_folder() / name for name in _CACHES), index_folder()):
        if cache and installed.is_dir():
            remove_tree(installed)
            removed.append(str(installed))
    return removed


async def _is_there(backend: Backend) -> bool:
    """Most hosts lack some provider, and that is no news."""
    return not (isinstance(backend.provider, HasPreflight) and await why_unusable(backend.provider))
