"""The `image` check: the share of pixels that are right, beyond what a blank picture gets."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import Field

from worktrial.core.check import FileCheckSettings
from worktrial.core.marks import Location, Mark
from worktrial.core.records import PASS_MARK
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.core.units import MB
from worktrial.files.errors import as_input_error
from worktrial.files.pictures import Page, differing, read_pages
from worktrial.grading.outputs import marked, output_file
from worktrial.grading.worker import capped_verdict

_MAX_PIXEL_BYTES = 20  # As a PPM file spells one out.
_GAPS = 40  # Wrong pixels that are nearer than the picture's side over this share a mark.


class ImageSettings(FileCheckSettings):
    tolerance: int = Field(0, ge=0, le=255)  # In each channel.
    may_differ: float = Field(0.0, ge=0, lt=1)  # The share of pixels.


class ImageCheck:
    settings_model = ImageSettings

    def __init__(self, settings: ImageSettings, hidden: Hidden) -> None:
        self._settings = settings
        self._reference = settings.reference_in(hidden)
        with as_input_error(self._reference):
            self._sizes = [page.size for page in read_pages(self._reference)]
        self._pixels = sum(width * height for width, height in self._sizes)

    async def judge(self, grading: Grading) -> Verdict:
        return await capped_verdict(self._settings.output, self._compare, grading, self._pixels)

    def _compare(self, submission: Submission) -> Verdict:
        settings = self._settings
        path = output_file(submission, settings.output, 64 * MB + _MAX_PIXEL_BYTES * self._pixels)
        pages = zip(read_pages(path, self._sizes), read_pages(self._reference), strict=True)
        wrong = drawn = 0
        marks: list[Mark] = []
        for number, (found, wanted) in enumerate(pages, 1):
            differs = differing(found, wanted, settings.tolerance)
            wrong += int(differs.sum())
            if wrong or len(self._sizes) > 1:
                drawn += int(differing(wanted.blank(), wanted, settings.tolerance).sum())
            marks += self._marks(number, differs, found, wanted)
        # Against the pixels that matter, since most of a chart or a mask is background.
        share, blank = wrong / self._pixels, drawn / self._pixels or 1.0
        allowed = settings.may_differ * (1 if settings.may_differ < blank else blank)
        if share <= allowed:
            return Verdict(1.0, f"{1 - share:.1%} of pixels match")
        verdict = Verdict(
            min(max((blank - share) / (blank - allowed), 0.0), PASS_MARK),
            f"{wrong:,} pixels differ ({share:.1%}; {blank:.1%} for a blank picture), "
            f"first at {marks[0].message}",
        )
        return marked(verdict, marks)

    def _marks(self, page: int, differs: Any, found: Page, wanted: Page) -> Iterator[Mark]:
        """One for each patch of wrong pixels, which names the first of them."""
        files = self._settings.output, self._settings.reference_name
        for (y, x), box in sorted(_patches(differs)):
            at, theirs = (Location(file=file, page=page, box=box) for file in files)
            got, right = found.pixel(x, y), wanted.pixel(x, y)
            told = f"page {page}, " * (len(self._sizes) > 1)
            told += f"x {x}, y {y}: {got}, expected {right}"
            yield Mark(kind="wrong", message=told, at=at, reference=theirs, got=got, expected=right)


def _patches(differs: Any) -> Iterator[tuple[tuple[int, int], tuple[int, int, int, int]]]:
    """Each one's first pixel, as y and x, and the smallest box that holds it."""
    gap = 1 + max(differs.shape) // _GAPS
    for top, bottom in _runs(differs.any(axis=1), gap):
        for left, right in _runs(differs[top:bottom].any(axis=0), gap):
            rows = top + np.flatnonzero(differs[top:bottom, left:right].any(axis=1))
            y, last = int(rows[0]), int(rows[-1])
            x = left + int(differs[y, left:right].argmax())
            yield (y, x), (left, y, right - left, last + 1 - y)


def _runs(flags: Any, gap: int) -> list[tuple[int, int]]:
    places = np.flatnonzero(flags)
    runs = np.split(places, 1 + np.flatnonzero(np.diff(places) > gap))
    return [(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]
