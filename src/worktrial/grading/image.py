"""The `image` check: the share of pixels that are right, beyond what a blank picture gets."""

from pathlib import Path
from typing import Any

from pydantic import Field

from worktrial.core.check import FileCheckSettings
from worktrial.core.records import PASS_MARK
from worktrial.core.task import Grading, Hidden, Submission, Verdict
from worktrial.core.units import MB
from worktrial.files.errors import BadFile
from worktrial.grading.outputs import output_file, reading_reference
from worktrial.grading.worker import capped_verdict

MOST_PIXELS = 40_000_000
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM")  # Others run outside programs.


class ImageSettings(FileCheckSettings):
    tolerance: int = Field(0, ge=0, le=255)  # In each channel.
    may_differ: float = Field(0.0, ge=0, lt=1)  # The share of pixels.


class ImageCheck:
    settings_model = ImageSettings

    def __init__(self, settings: ImageSettings, hidden: Hidden) -> None:
        self._settings = settings
        self._reference = settings.reference_in(hidden)
        with reading_reference(self._reference):
            _pixels(self._reference, None)

    async def judge(self, grading: Grading) -> Verdict:
        return await capped_verdict(self._settings.output, self._compare, grading.submission)

    def _compare(self, submission: Submission) -> Verdict:
        import numpy as np

        settings, wanted = self._settings, _pixels(self._reference, None)
        path = output_file(submission, settings.output, 256 * MB)
        found = _pixels(path, wanted.shape[1::-1])
        wrong = self._differ(found, wanted)
        if (share := float(wrong.mean())) <= settings.may_differ:
            return Verdict(1.0, f"{1 - share:.1%} of pixels match")
        colours, counts = np.unique(wanted.view(np.uint32), return_counts=True)
        background = colours[[counts.argmax()]].view(np.uint8)
        # Against the least of pixels that matter, since most of a chart or a mask is background.
        blank = float(self._differ(background, wanted).mean()) or 1.0
        score = (blank - share) / max(blank - settings.may_differ, 1e-12)
        y, x = np.unravel_index(wrong.argmax(), wrong.shape)
        return Verdict(
            min(max(score, 0.0), PASS_MARK),
            f"{int(wrong.sum()):,} pixels differ ({share:.1%}; {blank:.1%} for a blank picture), "
            f"first at x {x}, y {y}: {_colour(found[y, x])}, expected {_colour(wanted[y, x])}",
        )

    def _differ(self, found: Any, wanted: Any) -> Any:
        import numpy as np

        gap = np.maximum(found, wanted) - np.minimum(found, wanted)
        return gap.max(axis=2) > self._settings.tolerance


def _colour(pixel: Any) -> str:
    return "#" + bytes(pixel).hex().removesuffix("ff")


def _pixels(path: Path, size: tuple[int, int] | None) -> Any:
    """Red, green and blue times alpha, and alpha: what cannot be seen does not count."""
    import numpy as np
    from PIL import Image

    try:
        with Image.open(path, formats=_FORMATS) as image:
            width, height = image.size  # Known before anything is unpacked.
            if size and image.size != size:
                raise BadFile(f"is {width} x {height} pixels, expected {size[0]} x {size[1]}")
            if width * height > MOST_PIXELS:
                raise BadFile(f"has more than {MOST_PIXELS:,} pixels")
            wide = image.mode.startswith("I")  # Pillow would clip 16 bits, and not scale them.
            narrow = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)) if wide else image
            return np.ascontiguousarray(narrow.convert("RGBA").convert("RGBa"))
    except (BadFile, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise BadFile(f"has more than {MOST_PIXELS:,} pixels") from None
    except Exception:  # noqa: BLE001 - on a damaged file, Pillow raises all sorts
        raise BadFile("is not a whole PNG, JPEG, GIF, BMP, TIFF or WebP picture") from None
