"""The pages of one trial: its steps and its history."""

from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, RedirectResponse, Response

from worktrial.core.trajectory import counted_steps
from worktrial.files.diffs import diffs_in
from worktrial.viewer.files import first_bytes, picture_type
from worktrial.viewer.guard import UNTRUSTED
from worktrial.viewer.links import NotFound, Page, link, number_in
from worktrial.viewer.site import PageRequest
from worktrial.viewer.trial_details import TrialDetails, details_of, repeats_of, version_of

STEPS_A_PAGE = 40
_MAX_DIFF_LINES = 300  # Above the trajectory. The deliverables have more.


class TrialPageRequest(PageRequest):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.trial = self.catalog.trial(request.path_params["key"])
        self.version = version_of(self.catalog, self.trial)  # Before it is read, to miss nothing.
        self.details: TrialDetails = details_of(self.catalog, self.trial)
        self.try_number = number_in(self.query, "try", 0)

    def tab(self, name: str, **context: Any) -> HTMLResponse:
        return self.page(
            f"trial_{name}.html",
            details=self.details,
            trial=self.trial,
            tab=name,
            try_number=self.try_number,
            repeats=repeats_of(self.catalog, self.trial),
            trial_version=self.version,
            **context,
        )

    def deliverables(self) -> Path | None:
        return self.details.deliverables(self.try_number, number_in(self.query, "submission", 0))


def trajectory(request: Request) -> Response:
    view = TrialPageRequest(request)
    timeline = view.details.timeline_of(view.try_number)
    if cited := number_in(view.query, "cited", 0):  # As `show` counts, which is fewer steps.
        counted = set(map(id, counted_steps(m.step for m in timeline.moments if not m.depth)))
        own = [moment.number for moment in timeline.moments if id(moment.step) in counted]
        step = min(own[cited - 1 :], default=1)
        return RedirectResponse(f"{link(view.trial.url, step=step)}#step-{step}", 303)
    text, only_errors = view.query.get("q", "").strip(), view.query.get("only") == "errors"
    moments = list(timeline.matching(text)) if text else timeline.moments
    moments = [moment for moment in moments if moment.failed] if only_errors else moments
    asked = number_in(view.query, "page", 0)
    if not asked and (step := number_in(view.query, "step", 0)):
        asked = sum(moment.number < step for moment in moments) // STEPS_A_PAGE + 1
    seeks_steps = text or only_errors or asked
    follows = view.details.is_running and not (seeks_steps or view.try_number)
    page = Page(len(moments), STEPS_A_PAGE, len(moments) if follows else asked)
    talk = None if seeks_steps or follows else view.details.conversation(view.try_number)
    diffs = [] if seeks_steps or view.try_number else diffs_in(view.details.deliverables())
    return view.tab(
        "steps",
        timeline=timeline,
        moments=moments[page.part],
        page=page,
        text=text,
        follows=follows,
        talk=talk,
        changes=[diff.shortened(_MAX_DIFF_LINES) for diff in diffs],
    )


def step(request: Request) -> Response:
    view, number = TrialPageRequest(request), request.path_params["number"]
    timeline = view.details.timeline_of(view.try_number)
    if not 1 <= number <= len(timeline.moments):
        raise NotFound(f"This trial has {len(timeline.moments):,} steps, and no step {number}.")
    return view.tab("step", timeline=timeline, moment=timeline.moments[number - 1])


def status(request: Request) -> Response:
    catalog = PageRequest(request).catalog
    return JSONResponse({"version": version_of(catalog, catalog.trial(request.path_params["key"]))})


def history(request: Request) -> Response:
    return TrialPageRequest(request).tab("history")


def image(request: Request) -> Response:
    view = TrialPageRequest(request)
    path = view.details.timeline_of(view.try_number).picture(request.path_params["name"])
    if path is None:
        raise NotFound("This trial's trajectory has no such picture.")
    headers = UNTRUSTED | {"cache-control": "private, max-age=60"}
    return FileResponse(path, media_type=picture_type(first_bytes(path, 16)), headers=headers)
