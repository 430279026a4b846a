"""The `image` check: the share of pixels that are right, beyond what a blank picture gets."""

from pydantic import Field

from worktrial.core.check import FileCheckSettings
from worktrial.core.records import PASS_MARK
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.core.units import MB
from worktrial.files.errors import as_input_error
from worktrial.files.pictures import differing, read_pages
from worktrial.grading.outputs import output_file
from worktrial.grading.worker import capped_verdict

_MAX_PIXEL_BYTES = 20  # As a PPM file spells one out.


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
        wrong = marked = 0
        first = ""
        for number, (found, wanted) in enumerate(pages, 1):
            differs = differing(found, wanted, settings.tolerance)
            wrong += int(differs.sum())
            if wrong or len(self._sizes) > 1:
                marked += int(differing(wanted.blank(), wanted, settings.tolerance).sum())
            if wrong and not first:
                y, x = divmod(int(differs.argmax()), wanted.size[0])
                first = f"page {number}, " * (len(self._sizes) > 1)
                first += f"x {x}, y {y}: {found.pixel(x, y)}, expected {wanted.pixel(x, y)}"
        # Against the pixels that matter, since most of a chart or a mask is background.
        share, blank = wrong / self._pixels, marked / self._pixels or 1.0
        allowed = settings.may_differ * (1 if settings.may_differ < blank else blank)
        if share <= allowed:
            return Verdict(1.0, f"{1 - share:.1%} of pixels match")
        return Verdict(
            min(max((blank - share) / (blank - allowed), 0.0), PASS_MARK),
            f"{wrong:,} pixels differ ({share:.1%}; {blank:.1%} for a blank picture), "
            f"first at {first}",
        )
