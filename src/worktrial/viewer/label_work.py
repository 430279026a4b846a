"""What a labeller is shown of a trial: nothing that tells who made it, or how it was graded."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from worktrial.core.reference import FindReference
from worktrial.files.documents import MAX_BYTES
from worktrial.files.pages import has_drawings
from worktrial.files.text import text_or_none
from worktrial.reports.votes import HIDDEN
from worktrial.viewer.catalog import Catalog
from worktrial.viewer.files import list_files, plain_path
from worktrial.viewer.labelling import Item
from worktrial.viewer.previews import Preview, preview_of
from worktrial.viewer.review import names_in
from worktrial.viewer.trial_details import TrialDetails


class WorkFile(NamedTuple):
    part: str  # work, reference or input.
    name: str
    path: Path


class BlindWork:
    def __init__(self, catalog: Catalog, item: Item, find: FindReference | None) -> None:
        self._catalog, self._item = catalog, item
        details = TrialDetails(catalog, catalog.trials([item.row])[0])
        task = item.trial.run.path, item.trial.record.task_key
        given = catalog.memo.get(("reference", task), lambda: details.reference(find))
        self.task = catalog.label(item.row, "title") or item.trial.record.task
        self.instruction = given.instruction or catalog.memo.get(task, self._least_told)
        self.talk, self.damaged = details.detail.conversation, bool(details.damage)
        self.expected = list(dict.fromkeys(c.expected for c in item.checks if c.expected))
        self.why_absent = None if given.files or self.expected else given.why_absent
        folder = details.detail.deliverables
        # Only what the rubric is about. A stray file is often a harness's mark.
        names = item.outputs - {""}
        if "" in item.outputs and not self.talk:
            names |= {*list_files(folder).sizes, *given.files}
        paths = {name: folder and plain_path(folder, name) for name in sorted(names)}
        self.files = [
            *(WorkFile("work", self.hide(n), at) for n, at in paths.items() if at and at.is_file()),
            *(WorkFile("reference", n, one.path) for n, one in given.files.items() if n in names),
            *(WorkFile("input", name, path) for name, path in given.input.items()),
        ]

    def hide(self, text: str) -> str:
        return names_in(self._catalog).sub(HIDDEN, text)

    def preview(self, file: WorkFile) -> Preview:
        """With the form `drawn`, its pages are shown at once, and with `office` on request.

        A name cannot be hidden in those. But work that is signed must not be seen the less.
        """
        preview = preview_of(file.path, file.name, self.hide if file.part == "work" else str)
        is_office = file.name.lower().endswith((".docx", ".pptx", ".xlsx", ".xlsm"))
        if HIDDEN in f"{preview.text}{preview.tables}" and (is_office or preview.form == "pdf"):
            note = "Its pages show who made it, so open them only if a criterion needs them."
            note += " It has a chart or a picture." * has_drawings(file.path)
            return replace(preview, pictures=[], form="office", note=note)
        if not is_office:
            return preview
        return replace(preview, form="drawn" if has_drawings(file.path) else "office")

    def without_names(self, path: Path) -> bytes | None:
        """None unless it is text, and has a name in it."""
        data = path.read_bytes() if path.stat().st_size <= MAX_BYTES else b""
        text = None if data.startswith(b"%PDF-") else text_or_none(data)
        return hidden.encode() if text and (hidden := self.hide(text)) != text else None

    def _least_told(self) -> str:
        """One system may have been told more, such as how to submit, which would mark it."""
        catalog, record = self._catalog, self._item.trial.record
        rows = {
            stored.record.system: row
            for row in catalog.rows_of_task(catalog.tally.task_of_row[self._item.row])
            if (stored := catalog.stored(row)) and stored.record.task_key == record.task_key
        }
        details = (TrialDetails(catalog, one).detail for one in catalog.trials([*rows.values()]))
        told = ((each.conversation or each).instruction for each in details)
        return self.hide(min(filter(None, told), key=len, default=""))
