"""What a judge is shown beside the work: the reference, and the task's input files."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from fnmatch import fnmatchcase

from worktrial.core.errors import Fault, first_few
from worktrial.core.tree import Entry, Tree
from worktrial.files.documents import MAX_BYTES
from worktrial.grading.outputs import BadOutput
from worktrial.grading.views import MAX_CHARACTERS, View, view_of

MAX_BESIDE = 10  # Images, of the reference and the inputs together.
# Every grade pays for the inputs again, so they have less room unless the check names them.
_UNNAMED_CHARACTERS = 40_000
_MAX_FILES = 50
_MAX_KEPT = 64

_kept: dict[tuple[str, str, int], View] = {}  # So that a file is drawn once, and not each grade.


def matching(files: Tree, pattern: str) -> list[Entry]:
    """By a file's name, a folder's, or a pattern such as *.pdf."""
    return [
        entry
        for entry in files.files()
        if fnmatchcase(entry.path, pattern) or f"{entry.path}/".startswith(f"{pattern}/")
    ]


async def view_of_given(entry: Entry, name: str, max_images: int) -> View:
    """One of the task's own files. If it cannot be read, its gap says why."""
    if entry.size > MAX_BYTES:
        return View("", gaps=["is too large to read"])
    if (key := (entry.sha256, name, max_images)) not in _kept:
        try:
            view = await view_of(entry.source, name, max_images, entry.size)
        except BadOutput as bad:
            view = View("", gaps=[str(bad).removeprefix(f"{name} ")])
        except Fault as fault:
            return View("", gaps=[f"cannot be read here ({fault})"])
        if len(_kept) >= _MAX_KEPT:
            del _kept[next(iter(_kept))]
        _kept[key] = view
    return _kept[key]


async def inputs_of(files: Tree, named: Sequence[str] | None) -> dict[str, View]:
    """One that is not named goes as images only if it has no text."""

    async def read(entry: Entry, name: str) -> View:
        view = await view_of_given(entry, name, MAX_BESIDE if named else 0)
        if view.gaps and not (view.text or named):
            return await view_of_given(entry, name, MAX_BESIDE)
        return view

    chosen = files.files() if named is None else (e for n in named for e in matching(files, n))
    room = _UNNAMED_CHARACTERS if named is None else MAX_CHARACTERS
    mend = "" if named else ". To give it more room, name it in `inputs`"
    return await views_that_fit({f"input/{e.path}": e for e in chosen}, read, room, mend)


async def views_that_fit(
    files: Mapping[str, Entry],
    read: Callable[[Entry, str], Awaitable[View]],
    room: int,
    mend: str = "",
) -> dict[str, View]:
    """Each is shown whole or not at all, and the smallest have `room` first, in characters."""
    names, views = sorted(files, key=lambda name: files[name].size), {}
    for name in names[:_MAX_FILES]:
        view = await read(files[name], name)
        if len(view.text) > room:
            view = View("", gaps=[f"is left out, as its text does not fit{mend}"])
        views[name], room = view, room - len(view.text)
    if rest := names[_MAX_FILES:]:
        views[first_few(rest)] = View("", gaps=[f"left out, as {_MAX_FILES} files are the most"])
    return views
