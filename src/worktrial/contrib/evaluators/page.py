"""The viewer's page for the evaluator that `view --evaluator DIR` names."""

from functools import partial
from pathlib import Path

from worktrial.contrib.evaluators.assess import Assessment, assess
from worktrial.contrib.evaluators.documents import assessment_document
from worktrial.contrib.evaluators.frozen import open_evaluator
from worktrial.contrib.evaluators.results import Results
from worktrial.plugins import Analysis, InputError, Loaded
from worktrial.plugins.cli import Flags
from worktrial.plugins.results import Button, Page, without_skipped

_SEALED = (
    "This page uses only the systems and targets that the evaluator was built from. "
    "Each look at sealed data is counted in its folder."
)


def page(flags: Flags) -> Page:
    frozen = open_evaluator(Path(flags["evaluator"][-1])) if "evaluator" in flags else None

    def assessed(results: Loaded, development_only: bool) -> Assessment:
        if frozen is None:
            raise InputError("There is no evaluator. Start the viewer with --evaluator DIR.")
        trials = without_skipped(results.trials())[0]
        return assess(frozen, Results.of(trials), development_only=development_only)

    def on_development_data(results: Loaded) -> Assessment:
        """It has no options, so no address can make it look at sealed data."""
        return assessed(results, development_only=True)

    def needs(results: Loaded) -> str | None:
        if frozen is None:
            return "a frozen evaluator, given with --evaluator DIR"
        return None if results.has_trials else "trials"

    analysis = Analysis(
        on_development_data,
        assessment_document,
        title="Evaluator",
        question="Can a few tasks stand for whole benchmarks?",
        needs=needs,
    )
    # The evaluator counts each look, so one is only taken when a person asks.
    look = Button("Look at sealed data", _SEALED, partial(assessed, development_only=False))
    return Page(analysis, look)
