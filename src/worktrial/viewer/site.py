"""What every page is made from, and the frame around it."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import HTMLResponse

from worktrial.core.errors import InputError
from worktrial.core.reference import FindReference
from worktrial.viewer.analyses import Analyses
from worktrial.viewer.board import groups_of, leaderboard_page
from worktrial.viewer.catalog import USUAL_FACETS, Catalog
from worktrial.viewer.compare import compare_page
from worktrial.viewer.grid import grid_page
from worktrial.viewer.links import Query, link
from worktrial.viewer.listing import trials_page
from worktrial.viewer.progress import progress_page
from worktrial.viewer.rendering import render
from worktrial.viewer.review import Review, rivals_in
from worktrial.viewer.source import Source

_MAX_FORM = 4096


@dataclass(frozen=True)
class Site:
    source: Source
    find_reference: FindReference | None = None
    analyses: Analyses = field(default_factory=Analyses)
    review: Review = field(default_factory=Review)
    sample: int | None = None  # How many trials to label.
    blind: bool = False  # Only labelling is served, as any other page tells whose work it is.

    def prepare(self) -> None:
        """Works out what the pages open with, so that the first visit is as quick as the next."""
        if (catalog := self.source.catalog).has_trials:
            for page in (leaderboard_page, grid_page, trials_page, compare_page):
                page(catalog, {})
            for part in (progress_page, self.analyses.needs, rivals_in):
                part(catalog)
            for name in catalog.facets.keys() & USUAL_FACETS:
                groups_of(catalog, name)


class PageRequest:
    """One request, which sees the sources as they were when it came."""

    def __init__(self, request: Request) -> None:
        self.site: Site = request.app.state.site
        self.catalog: Catalog = self.site.source.catalog
        self.query: Query = dict(request.query_params)
        self.path = request.url.path

    def here(self, /, **changes: object) -> str:
        """This view with some of its query changed. Any change but of page starts at the first."""
        kept = {name: value for name, value in self.query.items() if name != "page"}
        return link(self.path, **(kept | changes))

    def page(self, template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
        frame = {
            "catalog": self.catalog,
            "analyses": self.site.analyses,
            "query": self.query,
            "here": self.here,
            "out_of_date": self.site.source.problem,
            "in_report": False,
            "blind": self.site.blind,
        }
        return HTMLResponse(render(template, **frame, **context), status)


async def form_of(request: Request, too_long: str) -> dict[str, str]:
    body = b""
    async for part in request.stream():
        if len(body := body + part) > _MAX_FORM:
            raise InputError(too_long)
    return dict(parse_qsl(body.decode(errors="replace")))
