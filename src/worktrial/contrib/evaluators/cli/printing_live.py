"""What `evaluator run` says of live agents."""

import asyncio
import shlex
from collections.abc import Sequence
from dataclasses import replace

from worktrial.cli.plan import print_who_and_where, warn
from worktrial.cli.running import attend
from worktrial.cli.statuses import MISSING
from worktrial.cli.terminal import print_json, say
from worktrial.contrib.evaluators.cli.printing import notify, present_scores
from worktrial.contrib.evaluators.frozen import Frozen
from worktrial.contrib.evaluators.replay import scores_of
from worktrial.contrib.evaluators.research.live import preview_live, run_live
from worktrial.contrib.evaluators.research.panel import Outlook
from worktrial.contrib.evaluators.session import SystemScore
from worktrial.core.errors import InputError
from worktrial.core.text import shown
from worktrial.core.units import format_usd, plural
from worktrial.runner.experiment import RunOptions


def with_budget(frozen: Frozen, budget_usd: float | None) -> Frozen:
    """`budget_usd` replaces the evaluator's own."""
    if budget_usd is None:
        return frozen
    if not 0 < budget_usd < float("inf"):
        raise InputError("--system-usd: should be an amount above 0, such as 20.")
    return replace(frozen, evaluator=frozen.evaluator.model_copy(update={"budget_usd": budget_usd}))


def measure(
    frozen: Frozen, options: RunOptions, as_json: bool
) -> tuple[Sequence[SystemScore], int]:
    """Returns the scores and the exit status."""
    outcome = attend(lambda progress: run_live(frozen, options, progress))
    if outcome.results:
        notify(f"\nEvery trial: worktrial trials {shlex.quote(shown(outcome.run))}\n")
    warnings = [f"Stopped early: {why}" for why in outcome.halted]
    if outcome.scripted:
        warnings.append("A scripted model took part. Its score says nothing of any real one.")
    if not all(result.isolated for result in outcome.results):
        warnings.append("Some trials ran with no isolation, so could have read their references.")
    present_scores(scores_of(frozen, outcome.systems, warnings), as_json)
    return outcome.systems, MISSING if outcome.missing else 0


def present_outlook(frozen: Frozen, options: RunOptions, as_json: bool) -> None:
    outlook = asyncio.run(preview_live(frozen, options, notify))
    preview, out = outlook.preview, outlook.preview.plan.run.path
    if as_json:
        systems = [
            {"system": name, "tasks_answered": outlook.answered[name], "tasks_left": left}
            for name, left in outlook.left.items()
        ]
        told = {"evaluator": frozen.digest, "out": str(out), "systems": systems}
        print_json(told | {"obstacles": outlook.obstacles})
    else:
        pool = plural(len(preview.plan.tasks), "task")
        say(f"{shown(frozen.path)} ({frozen.evaluator.method}) can choose from {pool}.", "bold")
        print_who_and_where(preview, outlook.left)
        say(f"Run folder  {shown(out)}: {sum(outlook.answered.values()):,} graded")
        say(f"Spending    {_spending(outlook)}")
    warn(preview.notices(), outlook.obstacles)


def _spending(outlook: Outlook) -> str:
    systems = [system for system in outlook.preview.plan.systems if outlook.left[system.name]]
    judge = outlook.preview.needs.judge if systems else None
    paid_judge = judge is not None and not judge.script
    if not paid_judge and not any(system.upstream and not system.script for system in systems):
        return "nothing: no trial that is left to run calls a paid model"
    limits = {"for each system": outlook.each_usd, "for the run folder": outlook.whole_usd}
    stops = [f"{format_usd(usd)} {whom}" for whom, usd in limits.items() if usd]
    return f"stops at {' and '.join(stops)}" if stops else "no budget. --system-usd X sets one"
