"""Gives each browser an id, and notes the pages that it opens which name systems."""

import contextlib
import secrets

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from worktrial.viewer.links import NotFound
from worktrial.viewer.review import BROWSER_ID
from worktrial.viewer.site import Site

_COOKIE = "worktrial-browser"
_LIFETIME = 400 * 24 * 3600  # Seconds. Browsers allow no more.
# Every visit starts at the leaderboard, which shows no task and no work.
_HARMLESS = ("", "review", "label", "static", "status")


class Watch:
    """The id lets nobody in. Pages find it in `request.state.browser`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        given = request.cookies.get(_COOKIE, "")
        browser = request.state.browser = (
            given if BROWSER_ID.fullmatch(given) else secrets.token_hex(12)
        )
        # A script that keeps no cookie would be a new browser each time.
        is_known = browser == given or "text/html" in request.headers.get("accept", "")

        async def send_watched(message: Message) -> None:
            if message["type"] == "http.response.start":
                if browser != given:
                    cookie = f"{_COOKIE}={browser}; HttpOnly; Max-Age={_LIFETIME}; Path=/"
                    MutableHeaders(scope=message).append("set-cookie", f"{cookie}; SameSite=lax")
                place = scope["path"].split("/")[1:]
                if is_known and message["status"] == 200 and place[0] not in _HARMLESS:
                    await run_in_threadpool(_note, request.app.state.site, browser, *place[:2])
            await send(message)

        await self._app(scope, receive, send_watched)


def _note(site: Site, browser: str, page: str, part: str = "") -> None:
    catalog, seen = site.source.catalog, site.review.seen
    if page == "trial":
        with contextlib.suppress(NotFound):  # The sources may have shrunk since.
            if stored := catalog.stored(catalog.trial(part).row):
                seen.note(browser, "trial", stored.run.id, stored.record.id)
    elif page == "analyses" and part == site.analyses.of_votes:
        for run_id in catalog.votes.copies:
            seen.note(browser, "ratings", run_id)
    else:
        seen.note(browser, "results")
