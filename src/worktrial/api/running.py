"""`run`, `arun`, `regrade`, `vote` and `demo`."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, Unpack, overload

from worktrial.api.arguments import (
    FilePath,
    Paths,
    check_count,
    number_of,
    optional_path,
    optional_text,
    several,
    spelled_out,
    texts_of,
)
from worktrial.api.gating import Gate, GateKeys, side_of, take_gate_options
from worktrial.api.options import Experiment, ExperimentKeys, flags_of, run_options
from worktrial.api.questions import Tasks, task_sources
from worktrial.api.result import Fields, Result, say_instead
from worktrial.api.rows import Trial, Trials
from worktrial.api.sources import Sources, one_on_disk, warn
from worktrial.api.waiting import Work, attend, attend_async
from worktrial.cli import plan as printing
from worktrial.cli.commands.running import checked_threshold
from worktrial.cli.terminal import printed
from worktrial.core.plan import TrialRecord
from worktrial.core.records import Record
from worktrial.core.stopping import EarlyStop
from worktrial.core.text import printable, shorten, shown
from worktrial.core.units import plural
from worktrial.reports.document import Document, Text
from worktrial.reports.gate import GateOptions, GateReport, gate_document
from worktrial.reports.layout import leaderboard_document
from worktrial.reports.leaderboard import below_threshold, report_of
from worktrial.reports.robustness import Loss, losses_of
from worktrial.results.sources import Loaded
from worktrial.runner import regrade as regrading
from worktrial.runner import voting
from worktrial.runner.estimate import Estimate
from worktrial.runner.experiment import RunOptions
from worktrial.runner.gating import checked_gate, run_gated
from worktrial.runner.progress import Progress
from worktrial.runner.run import Outcome, preview_experiment, run_experiment

Found = TypeVar("Found")


class RunKeys(ExperimentKeys, GateKeys, total=False):
    fail_under: float | None
    baseline: Sources | None
    until_settled: bool
    max_repeats: int | None
    progress: bool | None  # Whether to show it. None does so in a terminal or a notebook.


class Run(Trials):
    """A run's rows of `trials --json`. As a source, it is these trials, whatever is run later."""

    folder: Path
    halted: str | None  # Why it could not go on, such as a spent budget.
    early_stops: list[EarlyStop]
    gate: Gate | None  # With a `baseline`.
    robustness: list[Loss]  # With `disturbances`, whose trials are not among the rows.
    failures: list[str]  # Why the command would not exit with status 0.
    _is_judged = False

    @property
    def passed(self) -> bool:
        """No trial is missing, and it met `fail_under` and the gate, if they were given."""
        return not self.failures

    def __bool__(self) -> bool:
        """So that `assert worktrial.run(..., baseline=...)` means what it seems to."""
        return self.passed if self._is_judged else len(self) > 0

    def check(self) -> Self:
        """Raises `AssertionError`, which says why, unless it passed."""
        __tracebackhide__ = True
        if self.failures:
            raise AssertionError(self._why_it_failed())
        return self

    def _why_it_failed(self) -> str:
        details = [repr(self.gate)] if self.gate is not None and not self.gate.passed else []
        where = f"Every trial: worktrial trials {shown(self.folder)}"
        return "\n\n".join([printable("\n".join(self.failures)), *details, where])

    def _document(self) -> Document:
        scores = leaderboard_document(
            report_of(self._whole_frame()).with_losses(self.robustness), in_full=False
        )
        parts = [*scores.parts, *(stop.in_words() for stop in self.early_stops)]
        parts += [Text(failure, "bad") for failure in self.failures]
        where = Text(f"{plural(len(self), 'trial')} in {shown(self.folder)}.", "dim")
        if self.gate is None:
            return Document([*parts, where], scores.summary, scores.warnings, scores.chart)
        gate = self.gate._document()
        warnings = list(dict.fromkeys([*gate.warnings, *scores.warnings]))
        chart = gate.chart or scores.chart
        return Document([*parts, *gate.parts, where], gate.summary, warnings, chart)


class _PlannedTrial(TrialRecord):
    id: str = ""
    trial: str
    next: Literal["run", "grade", "skip"] | None
    disturbance: str | None = None
    twin: str | None = None


class _Plan(Record):
    name: str
    out: str
    sandbox: str
    isolated: bool
    tasks: list[str]
    systems: list[str]
    first_question: dict[str, Any] | None
    trials: list[_PlannedTrial]
    left_out: dict[str, dict[str, str]]  # By disturbance, the tasks that it cannot apply to.
    estimate: Estimate  # Of the trials that are left to run, from earlier ones.
    obstacles: list[str]  # What would keep it from starting on this machine.


class Plan(Result, Fields[_Plan]):
    """What `run --dry-run --json` prints."""


@overload
def run(
    experiment: Experiment | None = None,
    *,
    dry_run: Literal[False] = False,
    **keys: Unpack[RunKeys],
) -> Run: ...
@overload
def run(
    experiment: Experiment | None = None, *, dry_run: Literal[True], **keys: Unpack[RunKeys]
) -> Plan: ...
@overload
def run(
    experiment: Experiment | None = None, *, dry_run: bool, **keys: Unpack[RunKeys]
) -> Run | Plan: ...
@spelled_out
def run(
    experiment: Experiment | None = None, *, dry_run: bool = False, **keys: Unpack[RunKeys]
) -> Run | Plan:
    """Run agents on tasks and grade them. The same call resumes.

    `experiment` is a file or a dict. Each keyword is a flag of `worktrial run` or a key of the
    file, and overrides the experiment. An agent may be a function, and `tasks` a data frame.

    Raises `InputError`, with nothing started, for bad input. A low score or a missing trial raises
    nothing: see `Run.passed` and `Run.check`. It works in a notebook and in any thread.
    """
    return _told(attend(*_prepared(experiment, dry_run, keys)))


@overload
async def arun(
    experiment: Experiment | None = None,
    *,
    dry_run: Literal[False] = False,
    **keys: Unpack[RunKeys],
) -> Run: ...
@overload
async def arun(
    experiment: Experiment | None = None, *, dry_run: Literal[True], **keys: Unpack[RunKeys]
) -> Plan: ...
@spelled_out
async def arun(
    experiment: Experiment | None = None, *, dry_run: bool = False, **keys: Unpack[RunKeys]
) -> Run | Plan:
    """As `run`, while your event loop goes on. Cancelling it stops the run, which can resume."""
    return _told(await attend_async(*_prepared(experiment, dry_run, keys)))


def _prepared(
    experiment: Experiment | None, dry_run: bool, keys: RunKeys
) -> tuple[Work[Run | Plan], bool | None]:
    """The work, and whether to show its progress."""
    given: dict[str, Any] = dict(keys)
    shows, against = given.pop("progress", None), given.pop("baseline", None)
    fail_under = checked_threshold(number_of(given.pop("fail_under", None), "fail_under"))
    gate = take_gate_options(given)
    options = run_options(experiment, given, RunKeys.__annotations__)
    # Before the run, which may write to the baseline's own folder.
    baseline = None if against is None else side_of(against)
    if dry_run:
        return lambda _: _planned(options, baseline, gate), False

    async def work(progress: Progress) -> Run:
        if baseline is None and gate == GateOptions():
            return _run_of(await run_experiment(options, progress), fail_under)
        gated = await run_gated(options, progress, baseline, gate)
        found = _run_of(gated.outcome, fail_under, gated.report)
        if gate.save_baseline and (gated.refused_to_save or not (found.gate is None or found.gate)):
            found.failures.append(f"{shown(gate.save_baseline)} was not saved.")
        return found

    return work, shows


async def _planned(options: RunOptions, baseline: Loaded | None, gate: GateOptions) -> Plan:
    preview, obstacles = await preview_experiment(options)
    content = printing.plan_as_json(preview) | {"obstacles": obstacles}
    warnings = [*preview.plan.experiment.warnings, *preview.plan.cautions, *preview.notices()]
    if baseline is not None or gate != GateOptions():
        checked_gate(preview.plan, baseline, gate, Progress(warnings.append))

    def print_all() -> None:
        printing.print_plan(preview)
        printing.warn(warnings, obstacles)

    text = printed(print_all)
    return Plan._of(_Plan.model_validate(content), partial(say_instead, text), content)


def _run_of(
    outcome: Outcome, fail_under: float | None = None, gate: GateReport | None = None
) -> Run:
    stored = [trial.stored for trial in outcome.trials]
    found = Run(map(Trial._of_stored, stored))
    found.folder, found.halted, found.early_stops = outcome.run, outcome.halted, [*outcome.stops]
    found.gate = None if gate is None else Gate._of(gate, gate_document)
    found._is_judged = gate is not None or fail_under is not None
    found.failures = [*_missing(found, outcome.halted)]
    found.robustness = losses_of(stored)
    if missing := sum(loss.missing for loss in found.robustness):
        found.failures.append(f"{plural(missing, 'disturbed trial')} could not be paired.")
    if fail_under:
        found.failures += below_threshold(report_of(found.to_polars()), fail_under)
    if gate is not None and not gate.passed:
        failed = [each.summary for each in gate.systems if each.outcome != "passed"]
        found.failures += failed or ["It did not pass the gate."]
    return found


def _told(found: Found) -> Found:
    """So that a script which asks for nothing more is not silent about a failure."""
    for failure in found.failures if isinstance(found, Run) else ():
        warn(failure)
    return found


def _missing(rows: Sequence[Trial], halted: str | None) -> Iterable[str]:
    counted = [row for row in rows if row.status != "skipped"]
    if missing := [row for row in counted if row.score is None]:
        fault = next((row for row in missing if row.fault), None)
        told = f"{len(missing):,} of {plural(len(counted), 'trial')} missing."
        if fault:
            why = shorten(fault.fault_message or "", 300)
            told += f" The first is {fault.task}, by a {fault.fault} fault: {why}"
        if waiting := sum(bool(row.by_people) for row in missing):
            told += f" People have yet to grade {waiting:,}, with `worktrial label RUN`."
        yield told
        if halted:
            yield f"Stopped early: {halted}"


def regrade(
    run: FilePath | Run,
    *,
    all: bool = False,
    tasks: Tasks | None = None,
    plugins: Paths | None = None,
    judge: str | Sequence[str] | None = None,
    judge_controls: bool | None = None,
    task_data: FilePath | None = None,
    concurrency: int | None = None,
    progress: bool | None = None,
    **flags: Any,
) -> Run:
    """Grade a run's submissions again. No agent runs. `flags` are plugins', such as `column`."""
    check_count("concurrency", concurrency)
    options = regrading.RegradeOptions(
        one_on_disk(run, "regrade"),
        task_sources(tasks),
        optional_text(task_data, "task_data"),
        all,
        concurrency,
        list(map(str, several(judge))),
        texts_of(plugins, "plugins"),
        flags_of("regrade", flags),
        judge_controls,
    )
    return _told(_run_of(attend(partial(regrading.regrade, options), progress)))


class Voted(Result, Fields[voting.Voted]):
    """What `vote --json` prints."""


def vote(
    run: FilePath | Run,
    *,
    judge: str | Mapping[str, Any] | None = None,
    sample: int = 100,
    budget_usd: float | None = None,
    concurrency: int | None = None,
    progress: bool | None = None,
) -> Voted:
    """Have a model vote between two systems' work, for `analyze("ratings")`. It resumes."""
    check_count("sample", sample)
    check_count("concurrency", concurrency)
    budget = number_of(budget_usd, "budget_usd")
    options = voting.VoteOptions(one_on_disk(run, "vote"), judge, sample, budget, concurrency)
    voted = attend(partial(voting.vote, options), progress)
    if voted.missing:
        warn(voted.in_words())
    return Voted._of(voted, partial(say_instead, voted.in_words()))


def demo(*, real: bool = False, out: FilePath | None = None, progress: bool | None = None) -> Run:
    """Run 30 office tasks with scripted agents, or with `real`, two small local models."""
    from worktrial.runner.demo import run_demo, run_real_demo

    work = partial(run_real_demo if real else run_demo, optional_path(out, "out"))
    return _told(_run_of(attend(work, progress)))
