"""Runs the analyses that the sources have data for. Some take a minute, so none holds a page."""

import base64
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from worktrial.contrib.evaluators.assess import assess
from worktrial.contrib.evaluators.frozen import Frozen
from worktrial.contrib.evaluators.results import Results
from worktrial.core.errors import InputError
from worktrial.reports.analyses import ability_charts, effort_charts
from worktrial.reports.analyses.bayes import bayes_of
from worktrial.reports.analyses.curves import curves_of
from worktrial.reports.analyses.horizon import horizons_of
from worktrial.reports.analyses.index import index_of
from worktrial.reports.analyses.ratings import ratings_of
from worktrial.reports.analyses.reviewed import votes_of, with_review_times
from worktrial.reports.analyses.value import value_of
from worktrial.results.sources import Loaded, without_skipped
from worktrial.store.reviews import votes_path
from worktrial.viewer import findings
from worktrial.viewer.catalog import Catalog
from worktrial.viewer.findings import Finding
from worktrial.viewer.links import Query

_MAX_JOBS = 40
_drawing = threading.Lock()  # Matplotlib's settings are global.


@dataclass(frozen=True)
class Analysis:
    title: str
    question: str
    needs: str
    options: tuple[str, ...] = ()


ANALYSES = {
    "curves": Analysis(
        "Budget curves",
        "Would a larger budget help?",
        "tokens or a cost for each trial",
        ("against",),
    ),
    "bayes": Analysis(
        "Bayesian effects",
        "How likely is one to beat another, and what makes the difference?",
        "two named tasks",
    ),
    "horizon": Analysis(
        "Time horizons", "How long a task can each system do?", "tasks of different human_minutes"
    ),
    "index": Analysis(
        "Capability index", "How do systems compare across benchmarks?", "two benchmarks"
    ),
    "ratings": Analysis("Ratings", "Whose work do people prefer?", "votes, as from blind review"),
    "value": Analysis(
        "Value",
        "What time and money would it save?",
        "human_minutes for a task",
        ("review", "rate"),
    ),
    "evaluator": Analysis(
        "Evaluator",
        "Can a few tasks stand for whole benchmarks?",
        "a frozen evaluator, given with --evaluator DIR",
    ),
}


def _bytes_of_votes(catalog: Catalog) -> int:
    paths = map(votes_path, catalog.ballots.runs)
    return sum(path.stat().st_size for path in paths if path.exists())


def possible_in(catalog: Catalog, evaluator: Frozen | None = None) -> list[str]:
    if catalog.loaded.is_votes:
        return ["ratings"]
    if not catalog.has_trials:
        return ["index"]
    has = catalog.memo.get("possible", lambda: _has_data(catalog))
    has = has | {"ratings": _bytes_of_votes(catalog) > 0, "evaluator": evaluator is not None}
    return [name for name in ANALYSES if has[name]]


def _has_data(catalog: Catalog) -> dict[str, bool]:
    graded = catalog.frame.drop_nulls("score")
    lengths = graded["human_minutes"].filter(graded["human_minutes"] > 0).n_unique()
    return {
        "curves": bool((graded["tokens"] > 0).any() or (graded["cost_usd"] > 0).any()),
        "bayes": catalog.tally.tasks_are_named
        and graded.select("benchmark", "task").n_unique() > 1,
        "horizon": lengths > 1,
        "index": catalog.loaded.trials_and_totals()["benchmark"].drop_nulls().n_unique() > 1,
        "value": lengths > 0,
    }


def finding_of(name: str, loaded: Loaded, options: Query) -> Finding:
    """Raises an `InputError` if the analysis refuses these sources."""
    if name == "ratings":
        return _drawn(
            ratings_of(votes_of(loaded)), findings.of_ratings, ability_charts.plot_ratings
        )
    if name == "value":
        found = value_of(
            with_review_times(loaded), review=options.get("review") or None, rate=_rate(options)
        )
        return _drawn(found, findings.of_value, effort_charts.plot_value)
    if name == "index":
        index = index_of(loaded.trials_and_totals())
        return _drawn(index, findings.of_index, ability_charts.plot_index)
    frame = without_skipped(loaded.trials())[0]
    if name == "curves":
        against: Any = options.get("against") or None
        curves = curves_of(frame, against=against)
        return _drawn(curves, findings.of_curves, effort_charts.plot_curves)
    if name == "horizon":
        return _drawn(horizons_of(frame), findings.of_horizons, ability_charts.plot_horizons)
    fit = bayes_of(frame, factors=_factors(frame))
    return _drawn(fit, findings.of_bayes, ability_charts.plot_bayes)


def _rate(options: Query) -> float | None:
    try:
        return float(options["rate"]) if options.get("rate") else None
    except ValueError:
        raise InputError(
            f"The rate '{options['rate']}' is no number. Give one such as 80."
        ) from None


def _factors(frame: pl.DataFrame) -> list[str]:
    """The parts that every system has one of, and that some share and some do not."""
    systems = frame["system"].n_unique()
    return [
        name
        for name in ("model", "harness", "feedback")
        if frame[name].null_count() == 0
        and frame.select("system", name).n_unique() == systems
        and 1 < frame[name].n_unique() < systems
    ]


def _drawn(
    found: Any, tell: Callable[[Any], Finding], plot: Callable[[Any, Path], None]
) -> Finding:
    with _drawing, tempfile.TemporaryDirectory() as folder:
        plot(found, path := Path(folder, "chart.svg"))
        url = "data:image/svg+xml;base64," + base64.b64encode(path.read_bytes()).decode()
    return replace(tell(found), charts=[url])


@dataclass
class Job:
    basis: object  # What the sources were when it began.
    result: "Future[Finding]" = field(default_factory=Future)
    shown: bool = False


class Analyst:
    def __init__(self, evaluator: Frozen | None = None) -> None:
        self.evaluator = evaluator
        self.sealed: Finding | None = None  # The last look at sealed data.
        self._jobs: dict[object, Job] = {}
        self._lock = threading.Lock()

    def job(self, name: str, catalog: Catalog, query: Query) -> Job:
        """One that is out of date is shown once first, or a live run's would never be."""
        options = {option: query.get(option, "") for option in ANALYSES[name].options}
        key = (name, *options.values())
        basis = (catalog.version, name in ("ratings", "value") and _bytes_of_votes(catalog))
        with self._lock:
            job = self._jobs.pop(key, None)
            if job is None or (job.basis != basis and job.shown):
                job = Job(basis)
                work = (job, name, catalog.loaded, options)
                threading.Thread(target=self._work, args=work, daemon=True).start()
            self._jobs[key] = job
            if len(self._jobs) > _MAX_JOBS:
                del self._jobs[next(iter(self._jobs))]
        return job

    def _work(self, job: Job, name: str, loaded: Loaded, options: Query) -> None:
        try:
            if name == "evaluator":
                job.result.set_result(self._assessed(loaded, development_only=True))
            else:
                job.result.set_result(finding_of(name, loaded, options))
        except Exception as error:  # noqa: BLE001 - the page that waits for it raises it again.
            job.result.set_exception(error)

    def look_at_sealed_data(self, loaded: Loaded) -> None:
        """The evaluator counts each look, so one is only taken when a person asks."""
        self.sealed = self._assessed(loaded, development_only=False)

    def _assessed(self, loaded: Loaded, *, development_only: bool) -> Finding:
        if self.evaluator is None:
            raise InputError("There is no evaluator. Start the viewer with --evaluator DIR.")
        results = Results.of(without_skipped(loaded.trials())[0])
        found = assess(self.evaluator, results, development_only=development_only)
        return findings.of_assessment(found)
