"""The `files` check: a folder holds the files that the reference's does, and no others."""

import filecmp
from dataclasses import replace

from worktrial.core.check import CheckSettings, InsidePath
from worktrial.core.errors import SettingError
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.core.text import composed, shorten, shown
from worktrial.core.tree import Entry, Tree, is_litter
from worktrial.files.text import text_or_none
from worktrial.grading.outputs import MAX_REFERENCE, output_limit, tally
from worktrial.grading.text import first_difference, lines_of
from worktrial.grading.worker import capped_verdict


class FilesSettings(CheckSettings):
    output: InsidePath | None = None  # By default, all of output/.
    reference: InsidePath | None = None
    contents: bool = True
    strict: bool = False

    def outputs(self) -> tuple[str, ...]:
        return (self.output,) if self.output else ()


class FilesCheck:
    settings_model = FilesSettings

    def __init__(self, settings: FilesSettings, hidden: Hidden) -> None:
        self._settings = settings
        name = settings.reference or settings.output
        self._expected = _files(hidden.reference, name)
        if not self._expected:
            folder = shown(hidden.reference.root / (name or ""))
            raise SettingError("reference", f"{folder} should be a folder with the right files.")

    async def judge(self, grading: Grading) -> Verdict:
        name, size = self._settings.output or "", sum(e.size for e in self._expected.values())
        if grading.task and grading.task.converses and not name:
            files, is_ours = grading.submission.files, grading.task.writes_itself
            own = tuple(e for e in files.entries if e.path in self._expected or not is_ours(e.path))
            grading = replace(grading, submission=Submission(replace(files, entries=own)))
        return await capped_verdict(name, self._compare, grading, size)

    def _compare(self, submission: Submission) -> Verdict:
        found = _files(submission.files, self._settings.output)
        mistakes = []
        for path, wanted in self._expected.items():
            if path not in found:
                mistakes.append(f"{path} is missing")
            elif self._settings.contents and (how := self._difference(found[path], wanted)):
                mistakes.append(f"{path}: {how}")
        right = len(self._expected) - len(mistakes)
        extra = [f"{shorten(p, 80)} should not be there" for p in found if p not in self._expected]
        return tally(right, len(self._expected), "file", mistakes + extra, len(extra))

    def _difference(self, found: Entry, wanted: Entry) -> str | None:
        if filecmp.cmp(found.source, wanted.source, shallow=False):
            return None
        small = wanted.size <= MAX_REFERENCE and found.size <= output_limit(wanted.size)
        if small and not self._settings.strict:
            given, right = (text_or_none(entry.source.read_bytes()) for entry in (found, wanted))
            if given is not None and right is not None:
                return first_difference(lines_of(given), lines_of(right))
        return "its bytes differ"


def _files(tree: Tree, folder: str | None) -> dict[str, Entry]:
    entries = (tree.under(folder) if folder else tree).files()
    return {composed(entry.path): entry for entry in entries if not is_litter(entry.source)}
