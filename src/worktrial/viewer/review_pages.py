"""The pages of blind review. They have the frame of labelling, with no link that names a system."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any, cast, get_args
from urllib.parse import quote, unquote

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from worktrial.core.errors import InputError
from worktrial.core.records import now
from worktrial.reports.votes import agreement_of_reviewers
from worktrial.store.reviews import WHY_NOT_BLIND, Choice
from worktrial.viewer.labelling import name_among
from worktrial.viewer.links import NotFound, link
from worktrial.viewer.review import Reviewer, rivals_in
from worktrial.viewer.review_pair import SIDES, BlindPair
from worktrial.viewer.site import PageRequest, form_of

_NAME = "worktrial-reviewer"  # A cookie.


class _ReviewRequest(PageRequest):
    def __init__(self, request: Request, form: dict[str, str]) -> None:
        super().__init__(request)
        self.form, self.given = form, request.path_params
        self.wants_json = request.headers.get("accept") == "application/json"
        name = {**self.query, **form}.get("reviewer", unquote(request.cookies.get(_NAME, "")))
        self.reviewer = Reviewer(
            self.site.review, self.catalog, name_among(name, ()), request.state.browser
        )

    @property
    def pair(self) -> BlindPair:
        return BlindPair.of(self.catalog, self.given["ticket"])

    def show(self, template: str, status: int = 200, /, **context: Any) -> Response:
        return self.page(template, status, reviewer=self.reviewer, why=WHY_NOT_BLIND, **context)

    def go(self, address: str) -> Response:
        """The page's script is told the address, so that it knows that the vote is stored."""
        answer = (
            JSONResponse({"next": address}) if self.wants_json else RedirectResponse(address, 303)
        )
        name = quote(self.reviewer.name)
        answer.set_cookie(_NAME, name, httponly=True, samesite="lax", path="/review")
        return answer


def _endpoint(
    act: Callable[[_ReviewRequest], Response],
) -> Callable[[Request], Awaitable[Response]]:
    """An error stays within the blind frame too."""

    async def endpoint(request: Request) -> Response:
        form = await form_of(request, "That is too long for a vote. Give a shorter name.")
        view = _ReviewRequest(request, form)
        try:
            return await run_in_threadpool(act, view)
        except InputError as error:
            status = 404 if isinstance(error, NotFound) else 400
            if view.wants_json:
                return JSONResponse({"problem": str(error)}, status)
            return view.show("review_error.html", status, problem=str(error))

    return endpoint


def _has_rivals(view: _ReviewRequest) -> bool:
    return view.catalog.has_trials and bool(rivals_in(view.catalog))


def next_pair(view: _ReviewRequest) -> Response:
    skipped = BlindPair.of(view.catalog, view.query["skip"]).rows if "skip" in view.query else ()
    for left, right in view.reviewer.candidates(skipped) if _has_rivals(view) else ():
        if (pair := BlindPair(view.catalog, (left, right), now())).can_be_shown:
            return view.go(f"/review/{pair.new_ticket()}")
    return view.go("/review/summary?done=1")


def summary(view: _ReviewRequest) -> Response:
    votes, blind = view.reviewer.everyones, view.reviewer.blind
    return view.show(
        "review_summary.html",
        has_rivals=_has_rivals(view),
        agreement=agreement_of_reviewers(blind),
        not_blind=len(votes) - len(blind),
    )


def blind_pair(view: _ReviewRequest) -> Response:
    pair, ticket = view.pair, view.given["ticket"]
    view.site.review.seen.renew(view.reviewer.browser)
    return view.show(
        "review.html",
        pair=pair,
        ticket=ticket,
        sides=pair.shown(),
        voted=view.reviewer.vote_on(pair, ticket),
        not_blind=view.reviewer.why_not_blind(pair, now()),
    )


def blind_file(view: _ReviewRequest) -> Response:
    pair, side, number = view.pair, view.given["side"], int(view.given["number"])
    if not 1 <= number <= len(files := pair.files(side)):
        raise NotFound("This side has no such file.")
    file, as_page = files[number - 1], view.query.get("as") == "page"
    if (file.has_pages and file.pages_tell) if as_page else file.leak.why:
        stored, what = pair.stored[SIDES.index(side)], "pages" if as_page else "download"
        view.site.review.seen.note(view.reviewer.browser, what, stored.run.id, stored.record.id)
    return file.as_page() if as_page else file.download(f"{side}-{number}")


def _number(text: str | None) -> float | None:
    """None from a browser that runs no scripts."""
    with contextlib.suppress(ValueError):
        return float(text or "")
    return None


def vote(view: _ReviewRequest) -> Response:
    form, ticket = view.form, view.given["ticket"]
    if form.get("choice") not in get_args(Choice):
        raise InputError("A vote is for left or right, or is a tie. Go back and choose one.")
    choice, waited = cast(Choice, form["choice"]), _number(form.get("waited")) or 0
    pair, reviewer = view.pair, view.reviewer
    if not reviewer.vote(pair, ticket, choice, _number(form.get("seconds")), waited):
        earlier = reviewer.vote_on(pair, ticket)
        if earlier and (earlier.ticket, earlier.choice) != (ticket, choice):
            return view.go(link(f"/review/{ticket}", again=1))
    return view.go("/review")


def undo(view: _ReviewRequest) -> Response:
    """It leads back to that pair."""
    if not (found := view.reviewer.undo(view.form.get("vote", ""))):
        ticket = view.form.get("ticket", "")
        return view.go(f"/review/{ticket}" if ticket.isalnum() else "/review")
    undone, left, right = found
    ticket = undone.ticket or BlindPair(view.catalog, (left, right), undone.time).new_ticket()
    return view.go(link(f"/review/{quote(ticket, safe='')}", undone=1))


ROUTES = [
    Route("/review", _endpoint(next_pair)),
    Route("/review/summary", _endpoint(summary)),
    Route("/review/undo", _endpoint(undo), methods=["POST"]),
    Route("/review/{ticket}", _endpoint(blind_pair)),
    Route("/review/{ticket}", _endpoint(vote), methods=["POST"]),
    Route("/review/{ticket}/{side}/{number:int}", _endpoint(blind_file)),
]
