"""All that a study rests on, checked before anything is spent: candidates, references, tasks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from worktrial.contrib.evaluators.research.graders import first_draws, require_isolation
from worktrial.contrib.evaluators.research.study import Study
from worktrial.contrib.evaluators.results import Results
from worktrial.plugins import InputError, RunContext, Task
from worktrial.plugins.results import load_sources, without_skipped
from worktrial.plugins.runs import Backends, Needs, Plan, obstacles, plan_experiment
from worktrial.plugins.text import Problems, first_few, suggest

DOMAIN = "domain"  # The column that gives each target its domain.
_PROBE = "probe-of-the-candidates"


@dataclass(frozen=True)
class StudyInputs:
    """It holds what is sealed. A researcher is given only what `brief` takes from it."""

    study: Study
    names: list[str]  # Of the candidates, in the study's order.
    references: pl.DataFrame  # The candidates' trials on the targets.
    results: Results  # The same, as an assessment reads them.
    permitted: dict[str, Task]
    questions_only: bool  # Some candidate has no tools.
    obstacles: list[str]  # What this machine lacks.

    @property
    def sealed_names(self) -> list[str]:
        pairs = zip(self.names, self.study.settings.candidates, strict=True)
        return [name for name, candidate in pairs if candidate.sealed]


async def gather(study: Study, scratch: Path, notify: Callable[[str], None]) -> StudyInputs:
    plan = await _plan_candidates(study, scratch, notify)
    names = [system.name for system in plan.systems]
    references = _references(study, names, notify)
    permitted = {t.id: t for t in first_draws(plan.tasks) if not t.id.startswith(f"{_PROBE}/")}
    if sealed := list(_of_sealed_targets(study, references, list(permitted.values()))):
        message = f"{first_few(sealed)}: belongs to a sealed target. Leave it out of these."
        raise InputError(study.document.problem(("tasks",), message))
    return StudyInputs(
        study,
        names,
        references,
        # Under names that no written task has: one named alike would be taken for the target's.
        Results.of(references.with_columns(task="/" + pl.col("task"))),
        permitted,
        any(system.asks_directly for system in plan.systems),
        await obstacles(Needs(plan.trials(), (), plan.judges)),
    )


async def _plan_candidates(study: Study, scratch: Path, notify: Callable[[str], None]) -> Plan:
    """On the permitted tasks, and on one question in place of those that are yet to be written."""
    probe = scratch / f"{_PROBE}.csv"
    grade = "judge" if study.settings.judge else "exact"  # So that the judge's key is asked for.
    probe.write_text(f"question,answer,grade\nReady?,yes,{grade}\n")
    experiment = study.assessing([*study.task_sources, str(probe)], scratch / "probe")
    backends = Backends(experiment.document, experiment.settings, RunContext([]))
    require_isolation(backends, "a researcher could read what is sealed")
    return await plan_experiment(experiment, notify, study.private)


def _references(study: Study, names: Sequence[str], notify: Callable[[str], None]) -> pl.DataFrame:
    settings, problem = study.settings, study.document.problem
    loaded = load_sources([study.locate(path) for path in settings.references], study.reading)
    for notice in loaded.notices:
        notify(notice)
    frame = without_skipped(loaded.trials())[0]
    scored = frame.filter(pl.col("score").is_not_null())
    if not scored["benchmark"].count():
        message = "name no benchmark. Give them a column `benchmark` with each row's target."
        raise InputError(problem(("references",), message))
    problems, domains = Problems(), {target.name: target.domain for target in settings.targets}
    for role, column, wanted in (
        ("candidates", "system", names),
        ("targets", "benchmark", domains),
    ):
        known = set(scored[column].drop_nulls())
        for index, name in enumerate(wanted):
            if name not in known:
                message = f"the references have no {column} '{name}'. {suggest(name, known)}"
                problems.add(problem((role, index, "name"), message))
    problems.raise_if_any()
    frame = frame.filter(pl.col("system").is_in(names), pl.col("benchmark").is_in(list(domains)))
    return frame.with_columns(pl.col("benchmark").replace_strict(domains).alias(DOMAIN))


def _of_sealed_targets(
    study: Study, references: pl.DataFrame, tasks: Sequence[Task]
) -> Iterator[str]:
    sealed = {target.name for target in study.settings.targets if target.sealed}
    pairs = references.select("benchmark", "task").unique().rows()
    named = {task for benchmark, task in pairs if benchmark in sealed}
    named -= {task for benchmark, task in pairs if benchmark not in sealed}
    hidden = [study.locate(t.materials) for t in study.settings.targets if t.sealed and t.materials]
    for task in tasks:
        benchmarks = {task.labels.get("benchmark"), task.id.rpartition("/")[0]}
        is_material = any(map(task.path.resolve().is_relative_to, hidden))
        if task.id in named or benchmarks & sealed or is_material:
            yield task.id
