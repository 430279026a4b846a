"""What a labeller is shown of a trial: nothing that tells who made it, or how it was graded."""

from typing import NamedTuple

from worktrial.core.reference import FindReference
from worktrial.viewer.blind_files import BlindFile, names_in
from worktrial.viewer.catalog import Catalog
from worktrial.viewer.files import list_files, plain_path
from worktrial.viewer.labelling import Item
from worktrial.viewer.trial_details import TrialDetails


class WorkFile(NamedTuple):
    part: str  # work, reference or input.
    file: BlindFile


class BlindWork:
    def __init__(self, catalog: Catalog, item: Item, find: FindReference | None) -> None:
        self._catalog, self._item = catalog, item
        details = TrialDetails(catalog, catalog.trials([item.row])[0])
        task = item.trial.run.path, item.trial.record.task_key
        given = catalog.memo.get(("reference", task), lambda: details.reference(find))
        self.task = catalog.label(item.row, "title") or item.trial.record.task
        told = [given.instruction] if given.instruction else catalog.memo.get(task, self._told)
        self._names = names_in(catalog).for_task(told)
        # One system may have been told more, such as how to submit, which would mark it.
        self.instruction = given.instruction or self.hide(min(told, key=len, default=""))
        self.talk, self.damaged = details.detail.conversation, bool(details.damage)
        self.expected = list(dict.fromkeys(c.expected for c in item.checks if c.expected))
        self.why_absent = None if given.files or self.expected else given.why_absent
        folder = details.detail.deliverables
        # Only what the rubric is about. A stray file is often a harness's mark.
        names = item.outputs - {""}
        if "" in item.outputs and not self.talk:
            names |= {*list_files(folder).sizes, *given.files}
        paths = {name: folder and plain_path(folder, name) for name in sorted(names)}
        work = (BlindFile(at, n, self._names) for n, at in paths.items() if at and at.is_file())
        right = (BlindFile(one.path, n, None) for n, one in given.files.items() if n in names)
        self.files = [
            *(WorkFile("work", file) for file in work),
            *(WorkFile("reference", file) for file in right),
            *(WorkFile("input", BlindFile(path, name, None)) for name, path in given.input.items()),
        ]

    def hide(self, text: str) -> str:
        return self._names.hide(text)

    def _told(self) -> list[str]:
        """The instruction, as each system had it."""
        catalog, record = self._catalog, self._item.trial.record
        rows = {
            stored.record.system: row
            for row in catalog.rows_of_task(catalog.tally.task_of_row[self._item.row])
            if (stored := catalog.stored(row)) and stored.record.task_key == record.task_key
        }
        details = (TrialDetails(catalog, one).detail for one in catalog.trials([*rows.values()]))
        told = ((each.conversation or each).instruction for each in details)
        return list(filter(None, told))
