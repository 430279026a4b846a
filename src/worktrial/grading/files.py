"""The `files` check: a folder holds the files that the reference's does, and no others."""

import filecmp
from dataclasses import replace

from worktrial.core.check import CheckSettings, InsidePath
from worktrial.core.errors import SettingError
from worktrial.core.marks import MAX_MARKS, Location, Mark, MarkKind
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.core.text import composed, shorten, shown
from worktrial.core.tree import Entry, Tree, is_litter
from worktrial.files.text import text_or_none
from worktrial.grading.lines import Differences, Lines, differences
from worktrial.grading.outputs import MAX_REFERENCE, marked, output_limit, tally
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
        self._folder = name = settings.reference or settings.output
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
        faults: list[Differences] = []
        for path, wanted in self._expected.items():
            most = _share(len(faults) + 1)
            if path not in found:
                faults.append(self._whole("missing", f"{path} is missing", path, wanted))
            elif self._settings.contents and (
                how := self._difference(path, found[path], wanted, most)
            ):
                faults.append(how)
        right = len(self._expected) - len(faults)
        extra = [
            self._whole("extra", f"{shorten(path, 80)} should not be there", entry.path)
            for path, entry in found.items()
            if path not in self._expected
        ]
        faults += extra
        verdict = tally(right, len(self._expected), "file", [f.first for f in faults], len(extra))
        marks = (mark for fault in faults for mark in fault.marks[: _share(len(faults))])
        return marked(verdict, marks, sum(fault.total for fault in faults))

    def _whole(
        self, kind: MarkKind, told: str, path: str, wanted: Entry | None = None
    ) -> Differences:
        at = Location(file=_within(self._settings.output, path))
        theirs = Location(file=_within(self._folder, wanted.path)) if wanted else None
        return Differences(told, [Mark(kind=kind, message=told, at=at, reference=theirs)], 1)

    def _difference(self, path: str, found: Entry, wanted: Entry, most: int) -> Differences | None:
        if filecmp.cmp(found.source, wanted.source, shallow=False):
            return None
        small = wanted.size <= MAX_REFERENCE and found.size <= output_limit(wanted.size)
        if small and not self._settings.strict:
            given, right = (text_or_none(entry.source.read_bytes()) for entry in (found, wanted))
            if given is not None and right is not None:
                own = Lines.of(_within(self._settings.output, found.path), given)
                how = differences(
                    own, Lines.of(_within(self._folder, wanted.path), right), most=most
                )
                return how._replace(first=f"{path}: {how.first}") if how else None
        return self._whole("wrong", f"{path}: its bytes differ", found.path, wanted)


def _share(files: int) -> int:
    """Of the marks, so that one bad file does not hide the others."""
    return max(1, MAX_MARKS // files)


def _within(folder: str | None, path: str) -> str:
    return f"{folder}/{path}" if folder else path


def _files(tree: Tree, folder: str | None) -> dict[str, Entry]:
    entries = (tree.under(folder) if folder else tree).files()
    return {composed(entry.path): entry for entry in entries if not is_litter(entry.source)}
