"""What `evaluator run` says of live agents."""

import shlex
from dataclasses import replace

from worktrial.cli.evaluators import notify, present_scores
from worktrial.cli.running import MISSING, attend
from worktrial.core.errors import InputError
from worktrial.core.text import shown
from worktrial.evaluators.frozen import Frozen
from worktrial.evaluators.replay import scores_of
from worktrial.research.live import run_live
from worktrial.runner.experiment import RunOptions


def measure(frozen: Frozen, options: RunOptions, budget_usd: float | None, as_json: bool) -> int:
    """`budget_usd` replaces the evaluator's own. Returns the exit status."""
    if budget_usd is not None:
        if not 0 < budget_usd < float("inf"):
            raise InputError("--budget-usd: should be an amount above 0, such as 20.")
        budgeted = frozen.evaluator.model_copy(update={"budget_usd": budget_usd})
        frozen = replace(frozen, evaluator=budgeted)
    outcome = attend(lambda progress: run_live(frozen, options, progress))
    if outcome.results:
        notify(f"\nEvery trial: worktrial trials {shlex.quote(shown(outcome.run))}\n")
    warnings = [f"Stopped early: {why}" for why in outcome.halted]
    if outcome.scripted:
        warnings.append("A scripted model took part. Its score says nothing of any real one.")
    if not all(result.isolated for result in outcome.results):
        warnings.append("Some trials ran with no isolation, so could have read their references.")
    present_scores(scores_of(frozen, outcome.systems, warnings), as_json)
    return MISSING if outcome.missing else 0
