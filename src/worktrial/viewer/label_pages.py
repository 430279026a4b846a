"""The pages on which people label trials. A verdict names its trial and criterion itself."""

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from worktrial.core.errors import InputError
from worktrial.store.labels import add_labels
from worktrial.viewer.label_work import BlindWork
from worktrial.viewer.labelling import Item, labellers_of, name_among, sample_of, undo
from worktrial.viewer.links import NotFound, link
from worktrial.viewer.review_pair import MAX_FILES
from worktrial.viewer.site import PageRequest, form_of


class _LabelRequest(PageRequest):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self.items = sample_of(self.catalog, self.site.sample)
        self.name = name_among(self.query.get("name", ""), labellers_of(self.items))
        self._code = request.path_params.get("code")

    @property
    def item(self) -> Item:
        if found := next((item for item in self.items if item.code == self._code), None):
            return found
        raise NotFound("This trial is not in the sample. Open the address that `label` printed.")

    def next_open(self, after: int) -> Item | None:
        """Gaps are come back to, once the end is reached."""
        ring = self.items[after:] + self.items[:after]
        return next((item for item in ring if not item.is_done_by(self.name)), None)

    def url(self, item: Item | None, **more: object) -> str:
        return link(f"/label/{item.code}" if item else "/label", name=self.name, **more)

    def go(self, item: Item | None, **more: object) -> Response:
        return RedirectResponse(self.url(item, **more), 303)


def start(request: Request) -> Response:
    view = _LabelRequest(request)
    if view.name and (item := view.next_open(0)):
        return view.go(item)
    return view.page("label.html", view=view, item=None)


def trial(request: Request) -> Response:
    view = _LabelRequest(request)
    if not view.name:
        return view.go(None)
    item, work, files = view.item, None, []
    if view.query.get("has") != item.code:  # Otherwise only the rubric has changed.
        work = BlindWork(view.catalog, item, view.site.find_reference)
        files = [(n, one, n <= MAX_FILES) for n, one in enumerate(work.files, 1)]
    verdicts = item.verdicts(view.name)
    current = view.query.get("at") or next((k for k in verdicts if verdicts[k] is None), None)
    shown = {"item": item, "work": work, "files": files, "verdicts": verdicts, "current": current}
    return view.page("label.html", view=view, **shown)


def file(request: Request) -> Response:
    view, number = _LabelRequest(request), int(request.path_params["number"])
    work = BlindWork(view.catalog, view.item, view.site.find_reference)
    if not 1 <= number <= len(work.files):
        raise NotFound("This trial has no such file.")
    part, found = work.files[number - 1]
    return found.as_page() if view.query.get("as") == "page" else found.download(f"{part}-{number}")


async def press(request: Request) -> Response:
    form = await form_of(request, "That is too long for a verdict.")
    return await run_in_threadpool(_act, request, form)


def _act(request: Request, form: dict[str, str]) -> Response:
    view, has = _LabelRequest(request), form.get("has")
    if not view.name:
        raise InputError("A label needs your name. Go back, and give it.")
    if "undo" in form:
        item, key = undo(view.items, view.name) or (None, None)
        return view.go(item, at=key, has=has)
    item, key = view.item, form.get("yes") or form.get("no") or ""
    verdicts = item.verdicts(view.name)
    if key not in verdicts:
        raise InputError("The rubric has changed since this page was made. Load it again.")
    if verdicts[key] != ("yes" in form):
        add_labels(item.trial.run, [item.label(view.name, key, "yes" in form)])
    # Whoever goes over their verdicts again is taken through all of them.
    later = list(verdicts)[list(verdicts).index(key) + 1 :]
    wanted = (each for each in later if verdicts[each] is None or verdicts[key] is not None)
    return view.go(item, at=next(wanted, "end"), has=has)


ROUTES = [
    Route("/label", start),
    Route("/label", press, methods=["POST"]),
    Route("/label/{code}", trial),
    Route("/label/{code}", press, methods=["POST"]),
    Route("/label/{code}/{number:int}", file),
]
