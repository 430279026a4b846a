"""Shows a run's progress on standard error: live on a terminal, in plain lines anywhere else."""

import contextlib
import threading
import time
from collections.abc import Iterator

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from worktrial.cli.terminal import console, say, text
from worktrial.core.plan import TrialRecord, with_variant
from worktrial.core.records import SHORT_ID
from worktrial.core.text import shorten
from worktrial.core.units import format_duration, format_usd
from worktrial.reports.figures import format_score
from worktrial.runner.progress import Progress
from worktrial.store.trial import TrialState

_HEARTBEAT = 60.0  # Seconds between plain lines while no trial ends.
_MAX_SHOWN = 8
_DOING = {
    "provision": "starting",
    "stage": "staging",
    "act": "working",
    "seal": "sealing",
    "grade": "grading",
}


@contextlib.contextmanager
def showing_progress() -> Iterator[Progress]:
    screen = console(stderr=True)
    live = screen.is_terminal and not screen.is_dumb_terminal

    def on_trial_end(trial: TrialRecord, state: TrialState) -> None:
        line = _trial_line(trial, state)
        if not screen.is_terminal:  # With no styles to show, this is ten times as quick.
            print(f"[{counts_in_words(progress)}] {line.plain}", file=screen.file, flush=True)
        elif not live:
            screen.print(text(f"[{counts_in_words(progress)}] ") + line, soft_wrap=True)
        elif state.fault:
            screen.print(line, soft_wrap=True)

    progress = Progress(lambda notice: say(notice, on=screen), on_trial_end)
    if live:
        display = Live(console=screen, get_renderable=lambda: _panel(progress), transient=True)
        with display:
            yield progress
    else:
        with _heartbeat(screen, progress):
            yield progress


@contextlib.contextmanager
def _heartbeat(screen: Console, progress: Progress) -> Iterator[None]:
    over = threading.Event()

    def beat() -> None:
        while not over.wait(_HEARTBEAT):
            if progress.running:
                screen.print(text(f"[{counts_in_words(progress)}]"))

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def counts_in_words(progress: Progress) -> str:
    budget, left = progress.budget, progress.seconds_left()
    spent = format_usd(budget.spent_usd) + " + unpriced" * progress.has_unpriced
    parts = [
        f"{progress.done:,}/{progress.total:,} done",
        f"{len(progress.running):,} running",
        f"{progress.missing:,} missing",
        f"{spent} of {format_usd(budget.limit_usd)}" if budget.limit_usd else f"{spent} spent",
    ]
    return ", ".join(parts + ([f"~{format_duration(left)} left"] if left else []))


def _trial_line(trial: TrialRecord, state: TrialState) -> Text:
    task = with_variant(trial.task, trial.variant)
    name = f"{trial.id[:SHORT_ID]} {task} {trial.label} #{trial.repeat}"
    if fault := state.fault:
        return text(f"{name}: {fault.kind} fault: {shorten(fault.message, 300)}", "yellow")
    stop = state.last_try.stop if state.last_try else None
    score = "waits for labels" if state.awaits_people else format_score(state.score)
    return text(f"{name}: {score}" + ("" if stop == "finished" else f" ({stop})"))


def _panel(progress: Progress) -> RenderableType:
    if not progress.total:
        return text("Getting ready...", "dim")
    rows = [
        text(
            f"  {_DOING[doing.phase]:<9}{format_duration(time.monotonic() - doing.since):>6}  "
            f"{doing.trial.task}  {doing.trial.label} #{doing.trial.repeat}",
            "dim",
        )
        for doing in list(progress.running.values())[:_MAX_SHOWN]
    ]
    bar = ProgressBar(progress.total, progress.done + progress.missing, width=60)
    return Group(bar, Text(), text(counts_in_words(progress), "bold"), *rows)
