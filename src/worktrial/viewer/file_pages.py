"""The page of a trial's deliverables, and the files themselves."""

import os
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qs, quote, unquote_to_bytes

from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.routing import Route

from worktrial.core.text import slug
from worktrial.files.errors import BadFile
from worktrial.viewer.deliverables import entries_of, side_by_side
from worktrial.viewer.files import file_within
from worktrial.viewer.guard import UNTRUSTED
from worktrial.viewer.links import NotFound, number_in
from worktrial.viewer.losses import losses_of
from worktrial.viewer.previews import OFFICE, extracted, text_of
from worktrial.viewer.rendering import render
from worktrial.viewer.sanitize import sanitized_page
from worktrial.viewer.trial_pages import TrialPageRequest


class _AnyPath(PathConvertor):
    regex = r"[\s\S]*"  # Starlette's own stops at a line break, which a file's name may hold.


register_url_convertor("any_path", _AnyPath())


def files(request: Request) -> Response:
    view = TrialPageRequest(request)
    folder, reference = view.deliverables(), view.details.reference(view.site.find_reference)
    losses = losses_of(view.details, view.try_number, number_in(view.query, "submission", 0))
    entries, is_whole = entries_of(folder, reference, view.details.converses, losses)
    # Starlette's own reading would spoil a name that is not UTF-8.
    asked = parse_qs(os.fsdecode(request.scope["query_string"]), errors="surrogateescape")
    name = next(iter(asked.get("file") or [entry.name for entry in entries]), None)
    listed = {loss.check.name for entry in entries for loss in entry.losses}
    return view.tab(
        "files",
        entries=entries,
        is_whole=is_whole,
        shown=side_by_side(folder, name, reference, losses) if name else None,
        unplaced=[loss for loss in losses if loss.check.name not in listed],
        reference=reference,
        as_bytes=os.fsencode,
        file_path=f"{view.trial.url}/file/{quote(os.fsencode(name or ''))}",
    )


def file(request: Request) -> Response:
    view = TrialPageRequest(request)
    name = os.fsdecode(unquote_to_bytes(request.scope["raw_path"])).split("/", 4)[4]
    if view.query.get("of") == "reference":
        expected = view.details.reference(view.site.find_reference).files.get(name)
        if expected is None:
            raise NotFound("No reference goes with this file.")
        return _drawn(expected.path)
    path = file_within(view.deliverables(), name)
    return _drawn(path) if view.query.get("as") == "page" else download(path, name)


def _drawn(path: Path) -> Response:
    return as_pictures(path) if path.name.lower().endswith(OFFICE) else as_page(path)


def as_pictures(path: Path, hide: Callable[[str], str] = str) -> Response:
    found = {"pictures": (), "left_out": (), "problem": None} | extracted("pages", path)
    return HTMLResponse(render("office_pages.html", hide=hide, **found), headers=UNTRUSTED)


def as_page(path: Path, hide: Callable[[str], str] = str) -> Response:
    try:
        return HTMLResponse(sanitized_page(hide(text_of(path))), headers=UNTRUSTED)
    except BadFile:
        raise NotFound("This file is not text, so it cannot be shown as a page.") from None


def download(path: Path, name: str) -> Response:
    """Never with a type that a browser would open by itself."""
    given = PurePosixPath(name)
    plain = slug(given.stem) + (given.suffix and f".{slug(given.suffix)}")
    # When a file was made would tell a blind reviewer whose it is.
    headers = UNTRUSTED | {"last-modified": "Thu, 01 Jan 1970 00:00:00 GMT"}
    return FileResponse(
        path, media_type="application/octet-stream", filename=plain, headers=headers
    )


ROUTES = [Route("/trial/{key}/files", files), Route("/trial/{key}/file/{name:any_path}", file)]
