"""What `run`, `regrade` and `demo` share: progress, Ctrl-C, the closing report, the exit status."""

import asyncio
import shlex
import signal
import sys
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeVar

import polars as pl
from typer import Exit

from worktrial.cli.gating import read_side
from worktrial.cli.plan import plan_as_json, print_plan, warn
from worktrial.cli.progress import showing_progress
from worktrial.cli.results import print_leaderboard
from worktrial.cli.statuses import BELOW_THRESHOLD, INTERRUPTED, MISSING, OF_GATE
from worktrial.cli.terminal import print_document, print_json, say
from worktrial.core.records import SHORT_ID
from worktrial.core.text import shown
from worktrial.reports.gate import GateOptions, GateReport, gate_document
from worktrial.reports.leaderboard import below_threshold, report_of
from worktrial.reports.robustness import losses_in
from worktrial.results.columns import AWAITS_PEOPLE
from worktrial.runner.experiment import RunOptions
from worktrial.runner.gating import checked_gate, run_gated
from worktrial.runner.progress import Progress
from worktrial.runner.run import Outcome, preview_experiment, run_experiment

Done = TypeVar("Done")


def drive(
    work: Callable[[Progress], Coroutine[Any, Any, Outcome]],
    *,
    as_json: bool,
    fail_under: float | None = None,
) -> int:
    """Returns the exit status."""
    return _conclude(attend(work), as_json, fail_under)


def run_and_conclude(
    options: RunOptions,
    baseline: Sequence[Path],
    gate: GateOptions,
    fail_under: float | None,
    *,
    as_json: bool,
) -> int:
    if not baseline and gate == GateOptions():
        return drive(lambda p: run_experiment(options, p), as_json=as_json, fail_under=fail_under)
    earlier = read_side(baseline) if baseline else None  # Before the run can change it.
    gated = attend(lambda progress: run_gated(options, progress, earlier, gate))
    status = _conclude(gated.outcome, as_json, fail_under, gated.report)
    return max(status, MISSING * gated.refused_to_save)


def preview(
    options: RunOptions, baseline: Sequence[Path], gate: GateOptions, *, as_json: bool
) -> None:
    found, obstacles = asyncio.run(preview_experiment(options))
    warnings = [*found.plan.experiment.warnings, *found.plan.cautions, *found.notices()]
    if baseline or gate != GateOptions():
        earlier = read_side(baseline) if baseline else None
        checked_gate(found.plan, earlier, gate, Progress(warnings.append))
    if as_json:
        print_json(plan_as_json(found) | {"obstacles": obstacles})
    else:
        print_plan(found)
    warn(warnings, obstacles)


def attend(
    work: Callable[[Progress], Coroutine[Any, Any, Done]], to_resume: Sequence[str] = ()
) -> Done:
    """Shows the work's progress. If it is cut short, says how to resume, and exits.

    `to_resume` are arguments that the same command needs besides, in order to resume.
    """
    # A shell starts background jobs with SIGINT ignored, and CI systems cancel with SIGTERM.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    again = f"\n    worktrial {shlex.join([*sys.argv[1:], *to_resume])}"
    try:
        with showing_progress() as progress:
            return asyncio.run(work(progress))
    except KeyboardInterrupt:
        say(f"Interrupted. Finished trials are kept. To resume, run:{again}", stderr=True)
        raise Exit(INTERRUPTED) from None
    except OSError as error:
        if progress.run is None:
            raise
        # A write that fails names no file.
        where = shown(Path(error.filename) if isinstance(error.filename, str) else progress.run)
        say(f"error: {where}: {error.strerror or error}.", "red", stderr=True)
        say(f"Finished trials are kept. Once that is mended, resume with:{again}", stderr=True)
        raise Exit(MISSING) from None


def _conclude(
    outcome: Outcome, as_json: bool, fail_under: float | None, gate: GateReport | None = None
) -> int:
    if outcome.halted:
        say(f"Stopped early: {outcome.halted}", "yellow", stderr=True)
    trials = outcome.trials.frame()
    _say_what_next(outcome.run, trials)
    board = report_of(trials).with_losses(
        losses_in(outcome.run, outcome.plan, set(trials["trial"]))
    )
    if as_json:
        whole = {"run": str(outcome.run), **board.model_dump(mode="json")}
        print_json(whole | {"early_stops": outcome.stops} | ({"gate": gate} if gate else {}))
    else:
        # With one system, the leaderboard would only say that there is none to compare it with.
        print_leaderboard(board, with_summary=not gate or len(board.systems) > 1)
        for stop in outcome.stops:
            say(stop.in_words())
        if gate:
            say("")
            print_document(gate_document(gate))
    for failure in (below := below_threshold(board, fail_under)):
        say(failure, "red", stderr=True)
    if below:
        return BELOW_THRESHOLD
    missing = [row.missing for row in board.systems] + [row.missing for row in board.robustness]
    status = MISSING if any(missing) else 0
    return max(status, OF_GATE[gate.outcome]) if gate else status


def _say_what_next(folder: Path, trials: pl.DataFrame) -> None:
    run, faults = shlex.quote(shown(folder)), set(trials["fault"].drop_nulls())
    score = pl.col("score")
    kinds = (pl.col("fault").is_not_null(), (score > 0) & ~pl.col("passed"), pl.col("tries") > 0)
    firsts = trials.select(
        pl.coalesce(*(pl.col("trial").filter(kind).first() for kind in kinds), pl.first("trial"))
    )
    lines = {
        "Every trial": f"worktrial trials {run}",
        "Why a score": f"worktrial show {run} {firsts.item()[:SHORT_ID]}",
    }
    if trials.filter(pl.col("fault") == "model_api", pl.col("model").is_null()).height:
        faults = faults - {"model_api"} | {"grader"}  # It has no model, so that was the judge's.
    if "grader" in faults:
        lines["After mending a grader"] = f"worktrial regrade {run}"
    if trials.filter(AWAITS_PEOPLE).height:
        lines["To grade those that wait"] = f"worktrial label {run}"
    if "app" in faults:
        lines["To test the app"] = "worktrial task check TASK"
    if "user" in faults:
        lines["If the user keeps failing"] = "mend its goal, or name another model with --user"
    if faults - {"grader"}:
        command = "demo" if sys.argv[1:2] == ["demo"] else "run"
        lines["To retry missing trials"] = f"repeat the `worktrial {command}` command"
    width = max(map(len, lines)) + 3
    hints = "\n".join(f"{name + ':':<{width}}{command}" for name, command in lines.items())
    say(f"\n{hints}\n", "dim", stderr=True)
