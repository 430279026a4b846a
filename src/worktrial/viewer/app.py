"""The viewer's addresses. docs/reference/viewer.md lists those that people may rely on."""

from collections.abc import Callable
from concurrent.futures import wait
from typing import Any
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from worktrial.core.errors import InputError
from worktrial.viewer import file_pages, label_pages, review_pages, trial_pages
from worktrial.viewer.board import leaderboard_page
from worktrial.viewer.catalog import Catalog
from worktrial.viewer.compare import compare_page
from worktrial.viewer.grid import grid_page
from worktrial.viewer.guard import Guard
from worktrial.viewer.links import NotFound, Query
from worktrial.viewer.listing import trials_page
from worktrial.viewer.progress import progress_page
from worktrial.viewer.rendering import STATIC
from worktrial.viewer.review_watch import Watch
from worktrial.viewer.search import search_page
from worktrial.viewer.site import PageRequest, Site

_Endpoint = Callable[[Request], Response]
_PATIENCE = 1.5  # Seconds for which a page waits for an analysis, before it says that it is coming.
_NO_PAGE = "There is no page at this address. Choose one from the bar above."


def leaderboard(request: Request) -> Response:
    view = PageRequest(request)
    if view.catalog.loaded.is_votes:
        return RedirectResponse("/analyses", 303)
    return view.page("leaderboard.html", **leaderboard_page(view.catalog, view.query))


def _page(template: str, context: Callable[[Catalog, Query], dict[str, Any]]) -> _Endpoint:
    def endpoint(request: Request) -> Response:
        view = PageRequest(request)
        return view.page(template, **context(view.catalog, view.query))

    return endpoint


def analysis(request: Request) -> Response:
    view = PageRequest(request)
    analyses, name = view.site.analyses, request.path_params.get("name")
    needs = analyses.needs(view.catalog)
    if name is None:
        if not needs:
            raise NotFound("No analysis is installed.")
        return RedirectResponse(_address(min(needs, key=lambda each: bool(needs[each]))), 303)
    analyses.page(name)
    fields = [] if needs[name] else analyses.fields(name, view.catalog, view.query)
    finding = analyses.asked.get(name) if view.query.get("asked") else None
    problem, is_asked = None, finding is not None
    if not needs[name] and finding is None:
        job = analyses.job(name, view.catalog, fields)
        if wait([job.result], _PATIENCE).done:
            job.shown = True
            try:
                finding = job.result.result()
            except InputError as error:
                problem = str(error)
    shown = {"name": name, "finding": finding, "problem": problem, "is_asked": is_asked}
    return view.page("analysis.html", needs=needs, fields=fields, **shown)


def press_button(request: Request) -> Response:
    view, name = PageRequest(request), request.path_params["name"]
    view.site.analyses.press(name, view.catalog.loaded)
    return RedirectResponse(f"{_address(name)}?asked=1", 303)


def _address(analysis: str) -> str:
    return f"/analyses/{quote(analysis, safe='')}"


def status(request: Request) -> Response:
    return JSONResponse({"version": str(PageRequest(request).catalog.version)})


def static(request: Request) -> Response:
    for path in STATIC.iterdir():
        if path.name == request.path_params["name"]:
            return FileResponse(path, headers={"cache-control": "private, max-age=60"})
    raise NotFound(_NO_PAGE)


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        code, problems = error.status_code, [_NO_PAGE]
    elif isinstance(error, InputError):
        code, problems = 404 if isinstance(error, NotFound) else 400, list(error.problems)
    elif isinstance(error, OSError):  # Without the file's name, which blind review must not show.
        code, problems = 500, [f"A file cannot be read: {error.strerror}. See that it is there."]
    else:
        code, problems = 500, ["The viewer failed. Its terminal has the details, for a bug report."]
    return PageRequest(request).page("error.html", code, problems=problems, code=code)


def create_app(site: Site, token: str | None = None) -> ASGIApp:
    routes = [
        Route("/", leaderboard),
        Route("/grid", _page("grid.html", lambda *given: {"grid": grid_page(*given)})),
        Route("/trials", _page("trials.html", trials_page)),
        Route(
            "/compare", _page("compare.html", lambda *given: {"comparison": compare_page(*given)})
        ),
        Route("/search", _page("search.html", search_page)),
        Route("/progress", _page("progress.html", lambda catalog, _: progress_page(catalog))),
        Route("/analyses", analysis),
        Route("/analyses/{name}", analysis),
        Route("/analyses/{name}/look", press_button, methods=["POST"]),
        Route("/trial/{key}", trial_pages.trajectory),
        Route("/trial/{key}/step/{number:int}", trial_pages.step),
        Route("/trial/{key}/status", trial_pages.status),
        Route("/trial/{key}/history", trial_pages.history),
        Route("/trial/{key}/image/{name:path}", trial_pages.image),
        *file_pages.ROUTES,
        *review_pages.ROUTES,
    ]
    if site.blind:
        routes = [Route("/", label_pages.start)]
    routes += [*label_pages.ROUTES, Route("/status", status), Route("/static/{name}", static)]
    errors = dict.fromkeys((HTTPException, InputError, OSError, Exception), _refusal)
    app = Starlette(routes=routes, exception_handlers=errors, middleware=[Middleware(Watch)])
    app.state.site = site
    return Guard(app, token)
