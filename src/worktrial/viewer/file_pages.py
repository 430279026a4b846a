"""The page of a trial's deliverables, and the files themselves."""

from collections.abc import Callable
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response

from worktrial.core.text import slug
from worktrial.files.errors import BadFile
from worktrial.viewer.deliverables import entries_of, side_by_side
from worktrial.viewer.files import file_within
from worktrial.viewer.guard import UNTRUSTED
from worktrial.viewer.links import NotFound
from worktrial.viewer.previews import text_of
from worktrial.viewer.sanitize import sanitized_page
from worktrial.viewer.trial_pages import TrialPageRequest


def files(request: Request) -> Response:
    view = TrialPageRequest(request)
    folder, reference = view.deliverables(), view.details.reference(view.site.find_reference)
    entries, is_whole = entries_of(folder, reference, view.details.converses)
    name = view.query.get("file") or next((entry.name for entry in entries), None)
    shown = side_by_side(folder, name, reference.files.get(name)) if name else None
    return view.tab(
        "files",
        entries=entries,
        is_whole=is_whole,
        shown=shown,
        reference=reference,
        file_path=f"{view.trial.url}/file/{quote(name or '', errors='replace')}",
    )


def file(request: Request) -> Response:
    view, name = TrialPageRequest(request), request.path_params["name"]
    if view.query.get("of") == "reference":
        expected = view.details.reference(view.site.find_reference).files.get(name)
        if expected is None:
            raise NotFound("No reference goes with this file.")
        return as_page(expected.path)
    path = file_within(view.deliverables(), name)
    return as_page(path) if view.query.get("as") == "page" else download(path, name)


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
