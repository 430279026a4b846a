"""Runs the analyses that the sources have data for. Some take a minute, so none holds a page."""

import csv
import inspect
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple, get_args, get_origin

import polars as pl

from worktrial.core import registry
from worktrial.core.flag import Flags
from worktrial.reports.analysis import Analysis, Page, Parameter, load_analysis
from worktrial.reports.charts import ChartUrls, chart_urls
from worktrial.reports.document import Document, Table
from worktrial.results.columns import VOTES
from worktrial.results.sources import Loaded
from worktrial.store.reviews import votes_path
from worktrial.viewer.catalog import Catalog
from worktrial.viewer.links import NotFound, Query

_MAX_JOBS = 40


class Finding(NamedTuple):
    document: Document
    chart: ChartUrls | None

    @property
    def rows(self) -> list[int]:
        """Of the trials that its tables name."""
        tables = (part for part in self.document.body if isinstance(part, Table))
        return [c.row for table in tables for row in table.rows for c in row if c.row is not None]


def finding_of(analysis: Analysis[Any], result: Any) -> Finding:
    document = analysis.document_of(result)
    return Finding(document, chart_urls(document.chart))


@cache
def installed() -> dict[str, Analysis[Any]]:
    """Those that every report has come first, since they are quick and the viewer opens on one."""
    found = {name: _titled(name, load_analysis(name)) for name in registry.installed("analysis")}
    return dict(sorted(found.items(), key=lambda pair: (pair[1].in_report is not True, pair[0])))


def _titled(name: str, analysis: Analysis[Any]) -> Analysis[Any]:
    summary = (inspect.getdoc(analysis.function) or "").partition("\n")[0]
    title = analysis.title or name.capitalize()
    return replace(analysis, title=title, question=analysis.question or summary)


class Field(NamedTuple):
    """An option in a page's form. Several values are parted by commas, as in CSV."""

    parameter: Parameter
    text: str

    @property
    def choices(self) -> tuple[str, ...]:
        kind = self.parameter.plain_type
        return ("yes", "no") if kind is bool else get_args(kind) * (get_origin(kind) is Literal)

    def value(self) -> Any:
        if self.choices or not get_args(self.parameter.plain_type):
            return self.text
        (words,) = csv.reader([" ".join(self.text.splitlines())], skipinitialspace=True)
        return self.parameter.from_words([word.strip() for word in words])


def _as_text(value: Any) -> str:
    if isinstance(value, Mapping):
        value = [f"{key}={each}" for key, each in value.items()]
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


@dataclass
class Job:
    basis: object  # What the sources were when it began.
    result: "Future[Finding]" = field(default_factory=Future)
    shown: bool = False


class Analyses:
    """`flags` are those that plugins gave `view`, from which they make pages of their own."""

    def __init__(self, flags: Flags | None = None) -> None:
        self.pages = {name: Page(analysis) for name, analysis in installed().items()}
        self.pages |= {name: make(flags or {}) for name, make in registry.load_all("page").items()}
        self.asked: dict[str, Finding] = {}  # What each page's button last gave.
        self._jobs: dict[object, Job] = {}
        self._lock = threading.Lock()

    def page(self, name: str) -> Page:
        if name not in self.pages:
            raise NotFound(f"There is no analysis '{name}'. Choose from: {', '.join(self.pages)}.")
        return self.pages[name]

    @cached_property
    def of_votes(self) -> str | None:
        """The page to which blind review leads: the first that votes alone are enough for."""
        votes = Loaded(pl.DataFrame(schema=VOTES), [])
        return next((n for n, page in self.pages.items() if not page.analysis.needs(votes)), None)

    def needs(self, catalog: Catalog) -> dict[str, str | None]:
        """What the sources lack for each page."""
        return catalog.memo.get(
            ("needs", _bytes_of_votes(catalog)),
            lambda: {n: page.analysis.needs(catalog.loaded) for n, page in self.pages.items()},
        )

    def fields(self, name: str, catalog: Catalog, query: Query) -> list[Field]:
        analysis = self.pages[name].analysis
        usual = catalog.memo.get(("options", name), lambda: analysis.page_options(catalog.loaded))
        return [
            Field(each, query.get(key, _as_text(usual.get(key, ""))).strip())
            for key, each in analysis.parameters.items()
            if each.option.on_page
        ]

    def job(self, name: str, catalog: Catalog, fields: list[Field]) -> Job:
        """One that is out of date is shown once first, or a live run's would never be."""
        analysis = self.pages[name].analysis

        def work() -> Finding:
            options = {each.parameter.name: each.value() for each in fields if each.text}
            return finding_of(analysis, analysis.run(catalog.loaded, options))

        key = (name, *(each.text for each in fields))
        basis = (catalog.version, _bytes_of_votes(catalog))
        with self._lock:
            job = self._jobs.pop(key, None)
            if job is None or (job.basis != basis and job.shown):
                job = Job(basis)
                threading.Thread(target=_fulfil, args=(job, work), daemon=True).start()
            self._jobs[key] = job
            if len(self._jobs) > _MAX_JOBS:
                del self._jobs[next(iter(self._jobs))]
        return job

    def press(self, name: str, loaded: Loaded) -> None:
        analysis, button = self.page(name)
        if button is None:
            raise NotFound(f"The page '{name}' has no button.")
        self.asked[name] = finding_of(analysis, button.function(loaded))


def _fulfil(job: Job, work: Callable[[], Finding]) -> None:
    try:
        job.result.set_result(work())
    except Exception as error:  # noqa: BLE001 - the page that waits for it raises it again.
        job.result.set_exception(error)


def _bytes_of_votes(catalog: Catalog) -> int:
    paths = map(votes_path, catalog.votes.runs)
    return sum(path.stat().st_size for path in paths if path.exists())
