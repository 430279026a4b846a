"""A file of somebody's work as reviewers and labellers get it: its preview, pages and download."""

import json
import weakref
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from starlette.responses import Response

from worktrial.core.places import scratch_folder
from worktrial.core.text import printable, slug
from worktrial.files.anonymous.copies import PDF, Leak, text_without
from worktrial.files.anonymous.names import Names
from worktrial.files.pages import has_drawings
from worktrial.viewer import extract
from worktrial.viewer.catalog import Catalog, Memo
from worktrial.viewer.file_pages import as_page, as_pictures, download
from worktrial.viewer.files import first_bytes
from worktrial.viewer.previews import MAX_TEXT, OFFICE, Preview, preview_of

_copies = Memo(100)


def names_in(catalog: Catalog) -> Names:
    def work() -> Names:
        return Names.of(system for plan in catalog.loaded.plans for system in plan.systems)

    return catalog.memo.get("names", work)


class _Copy:
    """It lies in a temporary folder for as long as it is referred to."""

    def __init__(self, source: Path, suffix: str, names: Names) -> None:
        stack = ExitStack()
        weakref.finalize(self, stack.close)
        folder, size = stack.enter_context(scratch_folder()), source.stat().st_size
        self.path: Path | None = folder / f"copy{suffix}"  # None if it could not be made.
        self.leak = Leak()
        if size > extract.MAX_BYTES:
            self.path, self.leak = None, Leak("is too large to be cleaned")
        elif size <= MAX_TEXT and (text := text_without(names, source.read_bytes())) is not None:
            self.path.write_bytes(text)
        else:
            (request := folder / "names.json").write_text(json.dumps(asdict(names)))
            found = extract.extracted("anonymous", source, self.path, request)
            if "problem" in found:
                self.path, self.leak = None, Leak("is damaged, or too much work to clean")
            else:
                self.leak = Leak(**found)


@dataclass(frozen=True)
class BlindFile:
    path: Path
    own_name: str
    names: Names | None  # None for a file of the task's, which is shown as it is.

    def hide(self, text: str) -> str:
        return self.names.hide(text) if self.names else text

    @property
    def name(self) -> str:
        return printable(self.hide(self.own_name)).replace("\n", " ") or "[hidden]"

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    @property
    def suffix(self) -> str:
        suffix = PurePosixPath(self.hide(self.own_name).strip()).suffix.lower()
        return suffix and f".{slug(suffix)[:20]}"

    @cached_property
    def _copy(self) -> _Copy | None:
        if (names := self.names) is None:
            return None
        key = self.path, self.path.stat().st_mtime_ns, self.size, names
        return _copies.get(key, lambda: _Copy(self.path, self.suffix, names))

    @property
    def leak(self) -> Leak:
        return self._copy.leak if self._copy else Leak()

    @property
    def cleaned(self) -> Path:
        """As far as it can be. `leak` says how far."""
        return (self._copy and self._copy.path) or self.path

    @property
    def _can_be_drawn(self) -> bool:
        return self._copy is None or self._copy.path is not None

    @cached_property
    def preview(self) -> Preview:
        """With the form `drawn`, its pages are shown at once, and with `office` on request.

        Pages that are known to show a name wait to be asked for.
        """
        preview = preview_of(self.path, self.own_name, self.hide)
        if self.names and first_bytes(self.path, len(PDF)) == PDF:
            if self.pages_tell:  # No name is known to be in a scan, and it has nothing else.
                form = "drawn" if self.leak.in_pages else "office"
                return replace(preview, pictures=[], form=form, note=None)
            return replace(preview, pictures=preview_of(self.cleaned, "a.pdf").pictures)
        if self.suffix not in OFFICE:
            return preview
        at_once = has_drawings(self.path) and not self.pages_tell
        return replace(preview, form="drawn" if at_once else "office")

    def prepare(self) -> None:
        """Does the slow work now."""
        _ = self.preview, self.leak

    @property
    def has_pages(self) -> bool:
        return self.preview.form in ("office", "drawn")

    @property
    def pages_tell(self) -> bool:
        return self.leak.in_pages or not self._can_be_drawn

    def as_page(self) -> Response:
        if not self.has_pages:
            return as_page(self.path, self.hide)
        return as_pictures(self.cleaned, self.hide)

    def download(self, stem: str) -> Response:
        """With a name that says nothing but its kind."""
        return download(self.cleaned, stem + self.suffix)
