"""Looks after the host: what `doctor` examines and what `clean` removes."""

import contextlib
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from worktrial.core import plugins
from worktrial.core.errors import Fault, InputError
from worktrial.core.leases import NO_RUN, run_label
from worktrial.core.places import cache_folder, remove_abandoned_scratch, remove_tree
from worktrial.core.plan import PlanRecord
from worktrial.core.sandbox import HasPreflight, LeavesMachines, Site
from worktrial.core.text import shown
from worktrial.core.tree import digest_of
from worktrial.gateway.upstream import key_variables
from worktrial.runner.venues import DEFAULT_SANDBOX, Venue, Venues
from worktrial.sandbox.client import why_unusable
from worktrial.store.run import RunFolder

Notify = Callable[[str], None]

_CACHES = ("npm", "pip", "runtimes", "images", "data", "shipped", "generated")


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "note", "problem"]
    detail: str


async def why_no_sandbox(name: str) -> str | None:
    return await why_unusable(plugins.load("sandbox", name)())


def _unconfigured_venues() -> list[Venue]:
    """Those providers that work with no settings."""
    venues = []
    for name in sorted(plugins.installed("sandbox")):
        plugins.load("sandbox", name)  # One that fails to load is an error.
        with contextlib.suppress(InputError):
            venues += Venues.named({"sandbox": name}, Site()).all
    return venues


async def examine() -> list[Finding]:
    findings = []
    for venue in _unconfigured_venues():
        if why := await why_unusable(venue.provider):
            # Only those that every user counts on are a problem.
            needed = venue.name in (DEFAULT_SANDBOX, "process")
            findings.append(Finding(f"{venue.name} sandbox", "problem" if needed else "note", why))
        else:
            ready = isinstance(venue.provider, HasPreflight)
            detail = "has what it needs" if ready else "starts, and runs a command"
            findings.append(Finding(f"{venue.name} sandbox", "ok", detail))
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


def venues_used(
    run: RunFolder, plans: Iterable[PlanRecord], notify: Notify, warn: Notify, any_run: bool = False
) -> list[Venue]:
    """Only to look for orphans in, for which no image is needed."""
    venues, label = [], NO_RUN if any_run else run_label(run.path)
    for plan in {digest_of([plan.machines, plan.base]): plan for plan in plans}.values():
        machines = {key: value for key, value in (plan.machines or {}).items() if key != "image"}
        machines.setdefault("sandbox", plan.sandbox.split(", "))
        try:
            site = Site(run=label, base=Path(plan.base), notify=notify)
            venues += Venues.named(machines, site, shown(run.path)).all
        except InputError as error:
            warn(f"Could not look for what the {plan.sandbox} sandbox left: {error}")
    return venues


async def remove_orphans(
    venues: Iterable[Venue], warn: Notify, kept_too: bool = False
) -> list[str]:
    removed = []
    for venue in venues:
        if isinstance(venue.provider, LeavesMachines):
            try:
                removed += await venue.provider.remove_orphans(kept_too)
            except Fault as fault:
                warn(f"Could not remove all that the {venue.name} sandbox left: {fault}")
    return removed


async def clean(
    runs: Sequence[Path], notify: Notify, warn: Notify, *, cache: bool, kept: bool
) -> list[str]:
    """Returns what was removed. Run folders are never touched.

    A kept sandbox goes only if its run is named, or with `kept`.
    Only a run knows the commands and addresses of its remote machines.
    """
    folders = list(map(RunFolder.open, runs))
    named = [v for run in folders for v in venues_used(run, run.all_plans(), notify, warn, kept)]
    here = [venue for venue in _unconfigured_venues() if await _is_there(venue)]
    removed = await remove_orphans(here, warn, kept_too=kept)
    removed += await remove_orphans(named, warn, kept_too=True)
    removed += map(str, remove_abandoned_scratch())
    for installed in (cache_folder() / name for name in _CACHES):
        if cache and installed.is_dir():
            remove_tree(installed)
            removed.append(str(installed))
    return removed


async def _is_there(venue: Venue) -> bool:
    """Most hosts lack some provider, and that is no news."""
    return not (isinstance(venue.provider, HasPreflight) and await why_unusable(venue.provider))
