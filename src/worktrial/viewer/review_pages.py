"""The pages of blind review."""

from typing import cast, get_args
from urllib.parse import quote, unquote

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from worktrial.core.errors import InputError
from worktrial.store.reviews import Choice, votes_in
from worktrial.viewer.file_pages import as_page, download
from worktrial.viewer.review import SIDES, rivals_in
from worktrial.viewer.site import PageRequest, form_of

_REVIEWER = "worktrial-reviewer"


def next_pair(request: Request) -> Response:
    view = PageRequest(request)
    has_rivals = view.catalog.has_trials and bool(rivals_in(view.catalog))
    if has_rivals and (name := view.site.review.issue(view.catalog)):
        return RedirectResponse(f"/review/{name}", 303)
    return view.page("review_over.html", has_rivals=has_rivals)


def blind_pair(request: Request) -> Response:
    view = PageRequest(request)
    pair = view.site.review.pair(name := request.path_params["pair"])
    first = pair.sides[0]
    assert first.stored is not None
    return view.page(
        "review.html",
        name=name,
        run_name=pair.hide(view.catalog.name),
        task=first.catalog.label(first.trial.row, "title") or first.trial.task,
        instruction=pair.instruction,
        sides={side: pair.files(side) for side in SIDES},
        talks=[one.detail.conversation for one in pair.sides],
        hide=pair.hide,
        voted=pair.voted,
        votes=len(votes_in(first.stored.run)),
        reviewer=unquote(request.cookies.get(_REVIEWER, "")),
    )


def blind_file(request: Request) -> Response:
    view, given = PageRequest(request), request.path_params
    pair = view.site.review.pair(given["pair"])
    path, name = pair.file(given["side"], given["number"])
    return as_page(path, pair.hide) if view.query.get("as") == "page" else download(path, name)


async def vote(request: Request) -> Response:
    form = await form_of(request, "That is too long for a vote. Go back, and give a shorter name.")
    if form.get("choice") not in get_args(Choice):
        raise InputError("A vote is for left or right, or is a tie. Go back and choose one.")
    try:
        seconds = float(form.get("seconds", ""))
    except ValueError:
        seconds = None  # The browser runs no scripts.
    review, reviewer = PageRequest(request).site.review, form.get("reviewer", "")[:80]
    choice = cast(Choice, form["choice"])
    await run_in_threadpool(review.vote, request.path_params["pair"], choice, seconds, reviewer)
    answer = RedirectResponse("/review", 303)
    answer.set_cookie(_REVIEWER, quote(reviewer), httponly=True, samesite="strict", path="/review")
    return answer


ROUTES = [
    Route("/review", next_pair),
    Route("/review/{pair}", blind_pair),
    Route("/review/{pair}", vote, methods=["POST"]),
    Route("/review/{pair}/{side}/{number:int}", blind_file),
]
