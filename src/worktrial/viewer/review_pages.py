"""The pages of blind review."""

from typing import cast, get_args
from urllib.parse import parse_qsl, quote, unquote

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from worktrial.core.errors import InputError
from worktrial.store.reviews import Choice, votes_in
from worktrial.viewer.review import SIDES, rivals_in
from worktrial.viewer.site import Visit
from worktrial.viewer.trial_pages import as_page, download

_MAX_FORM = 4096
_REVIEWER = "worktrial-reviewer"


def deal(request: Request) -> Response:
    visit = Visit(request)
    has_rivals = visit.catalog.has_trials and bool(rivals_in(visit.catalog))
    if has_rivals and (ticket := visit.site.review.issue(visit.catalog)):
        return RedirectResponse(f"/review/{ticket}", 303)
    return visit.page("review_over.html", has_rivals=has_rivals)


def pair(request: Request) -> Response:
    visit = Visit(request)
    ticket = visit.site.review.ticket(name := request.path_params["ticket"])
    first = ticket.sides[0]
    assert first.stored is not None
    return visit.page(
        "review.html",
        name=name,
        run_name=ticket.hide(visit.catalog.name),
        task=first.catalog.label(first.trial.row, "title") or first.trial.task,
        instruction=ticket.instruction,
        sides={side: ticket.files(side) for side in SIDES},
        voted=ticket.voted,
        votes=len(votes_in(first.stored.run)),
        reviewer=unquote(request.cookies.get(_REVIEWER, "")),
    )


def file(request: Request) -> Response:
    visit, given = Visit(request), request.path_params
    ticket = visit.site.review.ticket(given["ticket"])
    path, name = ticket.file(given["side"], given["number"])
    return as_page(path, ticket.hide) if visit.query.get("as") == "page" else download(path, name)


async def vote(request: Request) -> Response:
    body = b""
    async for part in request.stream():
        if len(body := body + part) > _MAX_FORM:
            raise InputError("That is too long for a vote. Go back, and give a shorter name.")
    form = dict(parse_qsl(body.decode(errors="replace")))
    if form.get("choice") not in get_args(Choice):
        raise InputError("A vote is for left or right, or is a tie. Go back and choose one.")
    try:
        seconds = float(form.get("seconds", ""))
    except ValueError:
        seconds = None  # The browser runs no scripts.
    review, reviewer = Visit(request).site.review, form.get("reviewer", "")[:80]
    choice = cast(Choice, form["choice"])
    await run_in_threadpool(review.vote, request.path_params["ticket"], choice, seconds, reviewer)
    answer = RedirectResponse("/review", 303)
    answer.set_cookie(_REVIEWER, quote(reviewer), httponly=True, samesite="strict", path="/review")
    return answer
