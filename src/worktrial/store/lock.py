"""A run's lock, from its current plan and from what its trials met."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from worktrial.core import registry
from worktrial.core.errors import InputError
from worktrial.core.lock import Lock, LockedTrial
from worktrial.core.places import BUNDLED
from worktrial.core.plan import PlanRecord, Recipe, TrialRecord
from worktrial.core.text import shown
from worktrial.store.labels import answers_in
from worktrial.store.results import results_of
from worktrial.store.run import RunFolder, early_stops, skipped_by
from worktrial.store.uses import Uses


def lock_of(run: RunFolder, plan: PlanRecord | None = None) -> Lock:
    """Of its current plan, or of the one under which its trials were read."""
    plan = plan or run.current_plan()
    if plan.recipe is None:
        raise InputError(
            f"{shown(run.path)}: its plan has no lock. Repeat the `worktrial run` command that "
            "made it, which adds one and runs no finished trial again."
        )
    versions: set[str] = set()
    images: dict[str, set[str]] = {}
    trials, labels = [], []
    rows = {row.trial: row for row in results_of(run, plan)} if answers_in(run) else {}
    skipped = skipped_by(early_stops(run))
    for trial in plan.trials:
        state = run.trial(trial).state(plan.tasks_by_key[trial.task_key].grading_digest)
        versions.update(record.worktrial for record in (state.last_try, state.grade) if record)
        if state.last_try and (machine := state.last_try.machine) and machine.image_digest:
            images.setdefault(trial.task, set()).add(machine.image_digest)
        if state.tries or trial.id not in skipped:
            trials.append(_locked(trial, state.score))
            labels += [(row.label_order, row.human_score)] if (row := rows.get(trial.id)) else []
    met = {"worktrial": sorted(versions), "images": {k: sorted(v) for k, v in images.items()}}
    uses = {s.name: dict(Uses.of(run.path, s.digest).all()) for s in plan.systems if s.function}
    lock = planned_lock(plan, plan.recipe, ())
    return lock.model_copy(update={**met, "uses": uses, "trials": trials, "labels": labels})


def planned_lock(plan: PlanRecord, recipe: Recipe, trials: Iterable[TrialRecord]) -> Lock:
    """Before any trial has run."""

    def portable(path: str) -> str:
        return os.path.relpath(path, plan.base) if os.path.isabs(path) else path

    def of_model(model: Any) -> Any:
        return model | ({"script": portable(model["script"])} if model.get("script") else {})

    experiment: dict[str, Any] = recipe.experiment | (plan.machines or {})
    for key, model in {"judge": plan.judge, "user": plan.user}.items():
        if model:
            experiment[key] = [*map(of_model, model)] if type(model) is list else of_model(model)
    experiment |= plan.format_settings
    for kind in registry.load_all("task format").values() if plan.format_settings else ():
        if (own := getattr(kind, "settings_model", None)) and own.key in plan.format_settings:
            experiment[own.key] = own.portable(experiment[own.key], portable)
    places = {task.path: _place(task.path, plan.base) for task in plan.tasks}
    return Lock(
        name=plan.name,
        worktrial=[],
        project=_as_builtin(plan.base),
        experiment=experiment,
        file=recipe.file,
        task_data=plan.task_data and portable(plan.task_data),
        drawn_seed=recipe.drawn_seed,
        positions=recipe.positions,
        tasks=[
            task.model_copy(update={"path": places[task.path], "relative_path": ""})
            for task in plan.tasks
        ],
        systems=list(plan.systems),
        task_files=recipe.task_files,
        agent_files=recipe.agent_files,
        images={},
        trials=[_locked(trial, None) for trial in trials],
    )


def _locked(trial: TrialRecord, score: float | None) -> LockedTrial:
    return LockedTrial(trial.task, trial.variant, trial.system, trial.repeat, score)


def _place(path: str, base: str) -> str:
    return path if "://" in path else _as_builtin(path) or os.path.relpath(path, base)


def _as_builtin(path: str) -> str | None:
    """Where worktrial is installed differs from one machine to the next."""
    place = Path(path)
    return f"builtin:{place.relative_to(BUNDLED)}" if place.is_relative_to(BUNDLED) else None
