"""The viewer's addresses. docs/reference/viewer.md lists those that people may rely on."""

from concurrent.futures import wait
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from worktrial.core.errors import InputError
from worktrial.viewer import review_pages, trial_pages
from worktrial.viewer.board import leaderboard_page
from worktrial.viewer.grid import grid_page
from worktrial.viewer.guard import Guard
from worktrial.viewer.links import NotFound
from worktrial.viewer.listing import compare_page, trials_page
from worktrial.viewer.progress import progress_page
from worktrial.viewer.rendering import STATIC
from worktrial.viewer.search import search_page
from worktrial.viewer.site import Site, Visit

_PATIENCE = 1.5  # Seconds for which a page waits for an analysis, before it says that it is coming.
_NO_PAGE = "There is no page at this address. Choose one from the bar above."


def leaderboard(request: Request) -> Response:
    visit = Visit(request)
    if visit.catalog.loaded.is_votes:
        return RedirectResponse("/analyses", 303)
    return visit.page("leaderboard.html", **leaderboard_page(visit.catalog, visit.query))


def grid(request: Request) -> Response:
    visit = Visit(request)
    return visit.page("grid.html", grid=grid_page(visit.catalog, visit.query))


def trials(request: Request) -> Response:
    visit = Visit(request)
    return visit.page("trials.html", **trials_page(visit.catalog, visit.query))


def compare(request: Request) -> Response:
    visit = Visit(request)
    return visit.page("compare.html", comparison=compare_page(visit.catalog, visit.query))


def search(request: Request) -> Response:
    visit = Visit(request)
    return visit.page("search.html", **search_page(visit.catalog, visit.query))


def progress(request: Request) -> Response:
    visit = Visit(request)
    return visit.page("progress.html", **progress_page(visit.catalog))


def analysis(request: Request) -> Response:
    visit = Visit(request)
    analyst, name = visit.site.analyst, request.path_params.get("name")
    needs = analyst.needs(visit.catalog)
    if name is None:
        if not needs:
            raise NotFound("No analysis is installed.")
        return RedirectResponse(_address(min(needs, key=lambda each: bool(needs[each]))), 303)
    analyst.page(name)
    fields = [] if needs[name] else analyst.fields(name, visit.catalog, visit.query)
    finding = analyst.asked.get(name) if visit.query.get("asked") else None
    problem, is_asked = None, finding is not None
    if not needs[name] and finding is None:
        job = analyst.job(name, visit.catalog, fields)
        if wait([job.result], _PATIENCE).done:
            job.shown = True
            try:
                finding = job.result.result()
            except InputError as error:
                problem = str(error)
    shown = {"name": name, "finding": finding, "problem": problem, "is_asked": is_asked}
    return visit.page("analysis.html", needs=needs, fields=fields, **shown)


def look(request: Request) -> Response:
    visit, name = Visit(request), request.path_params["name"]
    visit.site.analyst.press(name, visit.catalog.loaded)
    return RedirectResponse(f"{_address(name)}?asked=1", 303)


def _address(analysis: str) -> str:
    return f"/analyses/{quote(analysis, safe='')}"


def status(request: Request) -> Response:
    return JSONResponse({"version": str(Visit(request).catalog.version)})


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
    return Visit(request).page("error.html", code, problems=problems, code=code)


def create_app(site: Site, token: str | None = None) -> ASGIApp:
    routes = [
        Route("/", leaderboard),
        Route("/grid", grid),
        Route("/trials", trials),
        Route("/compare", compare),
        Route("/search", search),
        Route("/progress", progress),
        Route("/analyses", analysis),
        Route("/analyses/{name}", analysis),
        Route("/analyses/{name}/look", look, methods=["POST"]),
        Route("/trial/{key}", trial_pages.trajectory),
        Route("/trial/{key}/step/{number:int}", trial_pages.step),
        Route("/trial/{key}/files", trial_pages.files),
        Route("/trial/{key}/history", trial_pages.history),
        Route("/trial/{key}/file/{name:path}", trial_pages.file),
        Route("/trial/{key}/image/{name:path}", trial_pages.image),
        Route("/review", review_pages.deal),
        Route("/review/{ticket}", review_pages.pair),
        Route("/review/{ticket}", review_pages.vote, methods=["POST"]),
        Route("/review/{ticket}/{side}/{number:int}", review_pages.file),
        Route("/status", status),
        Route("/static/{name}", static),
    ]
    errors = dict.fromkeys((HTTPException, InputError, OSError, Exception), _refusal)
    app = Starlette(routes=routes, exception_handlers=errors)
    app.state.site = site
    return Guard(app, token)
