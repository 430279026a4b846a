"""Prints what the commands that run agents would do, and what came of it."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from worktrial.contrib.evaluators.cli.printing import notify, present_scores
from worktrial.contrib.evaluators.documents import (
    agreement_cells,
    assessment_document,
    concordance_cells,
)
from worktrial.contrib.evaluators.frozen import Frozen
from worktrial.contrib.evaluators.research.episodes import (
    Prepared,
    ResearcherResult,
    StudyResult,
    prepare,
    run_study,
)
from worktrial.contrib.evaluators.research.live import measure, panel_for, scores_of_outcome
from worktrial.contrib.evaluators.research.panel import Panel, PanelPreview
from worktrial.contrib.evaluators.research.plans import PanelPlan, StudyPlan, sizes_of_files
from worktrial.contrib.evaluators.research.study import Request
from worktrial.contrib.evaluators.session import SystemScore
from worktrial.plugins import Table, Text, format_share
from worktrial.plugins.cli import (
    MISSING,
    attend,
    console,
    print_document,
    print_json,
    print_result,
    print_table,
    print_who_and_where,
    say,
    warn,
)
from worktrial.plugins.records import SHORT_ID
from worktrial.plugins.runs import Preview, RunOptions
from worktrial.plugins.text import format_duration, format_size, format_usd, plural, shown


def present_live(
    frozen: Frozen, options: RunOptions, as_json: bool
) -> tuple[Sequence[SystemScore], int]:
    """Returns the scores and the exit status."""
    outcome = attend(lambda progress: measure(frozen, options, progress))
    if outcome.results:
        notify(f"\nEvery trial: worktrial trials {shlex.quote(shown(outcome.run))}\n")
    present_scores(scores_of_outcome(frozen, outcome), as_json)
    return outcome.systems, MISSING if outcome.missing else 0


async def preview_panel(frozen: Frozen, options: RunOptions, as_json: bool) -> None:
    panel = await panel_for(frozen, options, notify)
    present_panel(frozen, panel, await panel.preview(), as_json)


def present_panel(frozen: Frozen, panel: Panel, planned: PanelPreview, as_json: bool) -> None:
    preview, out = planned.preview, planned.preview.plan.run.path
    if as_json:
        print_json(PanelPlan.of(frozen, planned))
    else:
        pool = plural(len(preview.plan.tasks), "task")
        say(f"{shown(frozen.path)} ({frozen.evaluator.method}) can choose from {pool}.", "bold")
        print_who_and_where(preview, planned.left)
        say(f"Run folder  {shown(out)}: {sum(planned.answered.values()):,} graded")
        say(f"Spending    {_spending(panel, planned)}")
    warn(preview.notices(), planned.obstacles)


def _spending(panel: Panel, planned: PanelPreview) -> str:
    systems = [system for system in planned.preview.plan.systems if planned.left[system.name]]
    paid_judge = systems and any(not judge.script for judge in planned.preview.needs.judges)
    if not paid_judge and not any(system.upstream and not system.script for system in systems):
        return "nothing: no trial that is left to run calls a paid model"
    limits = {"for each system": panel.evaluator.budget_usd, "for the run folder": panel.budget_usd}
    stops = [f"{format_usd(usd)} {whom}" for whom, usd in limits.items() if usd]
    return f"stops at {' and '.join(stops)}" if stops else "no budget. --system-usd X sets one"


async def preview_study(request: Request, as_json: bool) -> None:
    async with prepare(request, notify) as prepared:
        present_prepared(prepared, as_json)


def present_prepared(prepared: Prepared, as_json: bool) -> None:
    plan = StudyPlan.of(prepared)
    if as_json:
        print_json(plan)
    else:
        print(f"{plan.instruction}\n", file=console().file)
        rows = ([path, format_size(size)] for path, size in sizes_of_files(prepared).items())
        print_table(Table(["A researcher's files", ">Size"], rows))
        count = plural(len(plan.researchers), "researcher")
        say(f"\n{count}, for {format_usd(plan.budget_usd)} in all.", "bold")
    warn(Preview.of(prepared.plan).notices(), prepared.obstacles)


def present_study(request: Request, as_json: bool) -> int:
    found = attend(lambda progress: run_study(request, progress))
    print_result(found, as_json, print_study)
    for each in found.researchers:
        for problem in each.problems:
            say(f"{each.researcher}: {problem}", "yellow", stderr=True)
    if unfinished := any(each.problems for each in found.researchers):
        say("Repeating the command retries what is missing.", "yellow", stderr=True)
    run, trial = shlex.quote(shown(Path(found.run))), found.researchers[0].trial[:SHORT_ID]
    notify(f"What a researcher did: worktrial show {run} {trial}")
    return MISSING if unfinished else 0


def print_study(found: StudyResult) -> None:
    for each in found.researchers:
        if each.assessment and each.evaluator:
            say(f"\n{each.researcher}: {shown(Path(each.evaluator))}", "bold")
            print_document(assessment_document(each.assessment))
    columns = [
        *("Researcher", ">Agreement", "=95%", ">Concordance", "=95%", ">Sample", ">Tasks"),
        *(">Coverage", "=Audit", ">Inference", ">Pilots", ">A system", ">Time", "=Stop"),
    ]
    say("")
    print_table(Table(columns, map(_row, found.researchers), "Researchers"))
    headlines = (each.assessment.headline for each in found.researchers if each.assessment)
    grounds = {
        f"{plural(cell.system_count, 'system')} ({cell.systems}) and "
        f"{plural(cell.target_count, f'{cell.targets} target')}": None
        for cell in headlines
        if cell
    }
    say(
        (f"\nFigures are on {', or on '.join(grounds)}. " if grounds else "\n")
        + "Sample is the agreement of a stratified sample at equal cost. Inference and Pilots are "
        "the cost of building, and A system that of running.",
        "dim",
    )
    say(f"Looks at sealed data, by all evaluators in this run: {found.looks:,}.")
    if any(each.scripted for each in found.researchers):
        say("Scripted models took part. These figures say nothing of any real one.", "yellow")


def _row(each: ResearcherResult) -> list[object]:
    figures: list[object] = ["-", "", "-", "", "-"]
    if (cell := each.assessment and each.assessment.headline) and (found := cell.evaluator):
        figures = [
            *agreement_cells(found),
            *concordance_cells(found),
            f"{cell.baseline.agreement:.1%}" if cell.baseline else "-",
        ]
    return [
        Text(each.researcher, "strong"),
        *figures,
        "-" if each.tasks is None else f"{each.tasks:,}",
        "-" if each.coverage is None else format_share(each.coverage),
        _audit(each),
        format_usd(each.research_usd),
        format_usd(each.pilots_usd),
        "-" if each.usd_per_system is None else format_usd(each.usd_per_system),
        format_duration(each.seconds),
        each.stop or "-",
    ]


def _audit(each: ResearcherResult) -> object:
    if each.audit is None:
        return Text("-" if each.evaluator else "not frozen", "warning")
    if each.audit.defects:
        return Text("overridden", "bad")
    unchecked = {f.check for f in each.audit.findings if f.status == "not_checked"}
    return Text(f"{len(unchecked)} not checked", "warning") if unchecked else "ok"
