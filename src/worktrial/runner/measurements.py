"""Decides whether the trials that a run folder holds can still speak for a system.

Nothing here can tell what a service, or a command on the host, is today. So each run of one is a
*measurement* of its own, which is part of what it is known by. A function is known by its source,
and by what else it was seen to use.
"""

import secrets
from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from itertools import count
from pathlib import Path

from worktrial.core.errors import first_few
from worktrial.core.places import is_run_folder
from worktrial.core.plan import PlanRecord, SystemRecord
from worktrial.runner.systems import System
from worktrial.store.run import RunFolder, early_stops, skipped_by
from worktrial.store.uses import Uses, fingerprint


def measured(
    systems: Sequence[System], chosen: Set[str], run: RunFolder, base: Path
) -> list[System]:
    """`chosen` names those that are to run, and `base` is the experiment's folder."""
    is_needed = any(system.record.is_opaque for system in systems) and is_run_folder(run.path)
    previous = run.plan() if is_needed else None
    found = []
    for system in systems:
        record, cautions = system.record, list[str]()
        if record.is_opaque:
            record = _of_opaque(record, record.name in chosen, run, previous, cautions.append)
        elif record.function:
            record = _of_function(record, run, base, cautions.append)
        uses = Uses.of(run.path, record.digest).path
        found.append(replace(system, record=record, notes=uses, cautions=tuple(cautions)))
    return found


def of_earlier_measurements(run: RunFolder, current: PlanRecord) -> set[str]:
    """The ids of such trials. Each measurement has the whole budget, or a second could not run."""
    now, found = {system.digest for system in current.systems}, set()
    for plan in run.all_plans():
        ended = {each.name for each in plan.systems if each.is_opaque and each.digest not in now}
        found |= {trial.id for trial in plan.all_trials if trial.system in ended}
    return found


def _of_opaque(
    record: SystemRecord,
    is_chosen: bool,
    run: RunFolder,
    previous: PlanRecord | None,
    notify: Callable[[str], None],
) -> SystemRecord:
    for earlier in previous.systems if previous else ():
        assert previous is not None
        if (same := record.measured_as(earlier.measurement)).digest != earlier.digest:
            continue
        if not is_chosen or _was_interrupted(run, previous, earlier.name):
            return same
        notify(
            f"{record.name} may have changed since it last ran, so it is measured again. To keep "
            "its trials for as long as it stays the same, give it a `version`."
        )
        break
    return record.measured_as(secrets.token_hex(6))


def _was_interrupted(run: RunFolder, plan: PlanRecord, name: str) -> bool:
    """A trial that a fault left missing has ended. Mending it later would mix two days' trials."""
    skipped = skipped_by(early_stops(run))
    for trial in plan.all_trials:
        if trial.system == name:
            state = run.trial(trial).state(plan.tasks_by_key[trial.task_key].grading_digest)
            if not (state.is_graded or state.fault) and (state.tries or trial.id not in skipped):
                return True
    return False


def _of_function(
    record: SystemRecord, run: RunFolder, base: Path, notify: Callable[[str], None]
) -> SystemRecord:
    """The first under which all that it used is still the same. So changing back costs nothing."""
    changed: list[str] = []
    for number in count(1):
        candidate = record.measured_as(str(number) if number > 1 else None)
        uses = Uses.of(run.path, candidate.digest)
        if not (now := [name for name, was in uses.all() if was != fingerprint(name, base)]):
            break
        changed = list(dict.fromkeys(now))
    if changed and not uses.path.exists():
        notify(f"{record.name} is measured again, as it uses what changed: {first_few(changed)}.")
    return candidate
