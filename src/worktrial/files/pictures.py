"""Reads a picture's pages at their full depth, and says which pixels of two pictures differ."""

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from worktrial.files.errors import BadFile

MAX_PIXELS = 80_000_000  # Of a page.
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM")  # Others run outside programs.
_LABELS = 64  # Eight-bit values that span less are labels, and not shades.
_FLOAT_NOISE = 1e-6  # Pictures hold floats of 32 bits.
_SUBFILE_TYPE, _IS_THUMBNAIL = 254, 1  # A TIFF tag, and one of its bits.


@dataclass(frozen=True)
class Page:
    colour: Any  # By row, column and channel, of which grey has one. Multiplied by `alpha`.
    alpha: Any  # From 0 to 255, by row and column.
    white: float  # 255, 65535, or 1 for floats and single bits.
    indices: Any = None  # Into its palette, if it has one. In a mask, they are the labels.

    @property
    def size(self) -> tuple[int, int]:
        return self.colour.shape[1], self.colour.shape[0]

    @cached_property
    def levels(self) -> tuple[float, float]:
        """Its least and greatest value, without one far from all others that stands for no data."""
        is_byte = self.colour.dtype == np.uint8
        values = np.flatnonzero(_counts(self.colour)) if is_byte else np.unique(self.colour)
        if len(values := values[np.isfinite(values)].astype(float)) < 3:
            return (values[0], values[-1]) if len(values) else (0.0, 0.0)
        if values[-1] - values[-2] > 4 * (values[-2] - values[0]):
            return values[0], values[-2]
        return values[int(values[1] - values[0] > 4 * (values[-1] - values[1]))], values[-1]

    def blank(self) -> "Page":
        """One pixel, of its commonest colour."""
        packed = np.dstack([self.colour.view(np.uint8), self.alpha])
        width = next(size for size in (2, 4, 8) if size >= packed.shape[2])
        keys = np.pad(packed, [(0, 0), (0, 0), (0, width - packed.shape[2])]).view(f"u{width}")
        kinds, counts = np.unique(keys, return_counts=True)
        y, x, _ = np.unravel_index((keys == kinds[counts.argmax()]).argmax(), keys.shape)
        return Page(self.colour[y : y + 1, x : x + 1], self.alpha[y : y + 1, x : x + 1], self.white)

    def pixel(self, x: int, y: int) -> str:
        values, alpha = self.colour[y, x], self.alpha[y, x]
        if self.white != 255:
            return "/".join(f"{value:.7g}" for value in values)
        return "#" + bytes([*values.repeat(3 // len(values)), *[alpha] * int(alpha < 255)]).hex()

    def for_display(self) -> Any:
        """On white. Labels and measurements are stretched from black to white, to show."""
        (low, high), colour = self.levels, self.colour
        is_dark_mask = colour.shape[2] == 1 and low < high < _LABELS
        if self.white != 255 or is_dark_mask:
            low, high = (low, high) if low < high else (0, max(high, self.white))
            shades = np.nan_to_num((colour.astype(np.float32) - low) * (255 / (high - low)))
            colour = shades.round().clip(0, 255).astype(np.uint8)
        on_white = np.minimum(colour, self.alpha[..., None]) + (255 - self.alpha[..., None])
        return Image.fromarray(on_white.repeat(3 // colour.shape[2], axis=2))


def _counts(values: Any) -> Any:
    return Image.fromarray(values.reshape(len(values), -1)).histogram()


def differing(found: Page, wanted: Page, tolerance: int) -> Any:
    """True for each wrong pixel. `tolerance` is in 255ths of the way from black to white.

    Where `wanted` holds labels or measurements, it is in 255ths of their range.
    """
    low, high = wanted.levels
    is_shades = wanted.white == 255 and not 0 < high - low < max(_LABELS, 2 * tolerance + 1)
    margin = tolerance if is_shades else tolerance * (high - low) / 255
    opacities = int(wanted.alpha.max()) - int(wanted.alpha.min())
    is_marked = low == high and opacities > 0  # Only its alpha says anything.
    by_alpha = _gap(found.alpha, wanted.alpha) > tolerance * (opacities / 255 if is_marked else 1)
    readings = [found.colour]
    if found.white != wanted.white:  # The same numbers, or the same shades.
        readings.append(_rescaled(found, wanted))
    outcomes = [_beyond(reading, wanted, margin).any(axis=2) | by_alpha for reading in readings]
    for coloured, mask in ((found, wanted), (wanted, found)):
        is_grey = mask.indices is None and mask.colour.shape[2] == 1
        if coloured.indices is not None and is_grey and mask.levels[0] < mask.levels[1] < _LABELS:
            outcomes.append(coloured.indices != mask.colour[..., 0])
    return min(outcomes, key=np.count_nonzero)


def _rescaled(page: Page, other: Page) -> Any:
    if (page.white, other.white) == (65535, 255):
        return page.colour >> 8
    shades = page.colour.astype(np.float32) * np.float32(other.white / page.white)
    return shades if other.colour.dtype.kind == "f" or other.white == 1 else shades.round()


def _gap(one: Any, other: Any) -> Any:
    return np.maximum(one, other) - np.minimum(one, other)


def _beyond(found: Any, page: Page, margin: float) -> Any:
    wanted = page.colour
    if found.dtype.kind == wanted.dtype.kind == "u":
        return _gap(found, wanted) > margin
    with np.errstate(all="ignore"):
        noise = _FLOAT_NOISE * (np.abs(wanted) + page.levels[1] - page.levels[0])
        margin += noise if wanted.dtype.kind == "f" else 0
        is_near = (np.abs(found.astype(float) - wanted) <= margin) & np.isfinite(wanted)
        return ~(is_near | (found == wanted) | (np.isnan(found) & np.isnan(wanted)))


def read_pages(path: Path, sizes: list[tuple[int, int]] | None = None) -> Iterator[Page]:
    """Its pages or frames, upright. If `sizes` are given, it must have just those."""
    count = 0
    with _opened(path) as image:
        for frame in _frames(image):
            if sizes is not None and count == len(sizes):
                raise BadFile(f"has more than {count} page{'s' * (count > 1)}")
            wanted = sizes[count] if sizes else None
            if image.width * image.height > MAX_PIXELS:
                raise BadFile(f"has more than {MAX_PIXELS:,} pixels")
            # Its size is known before anything is unpacked, but not which way up it is.
            may_fit = not wanted or sorted(image.size) == sorted(wanted)
            page = _page(image, path, frame) if may_fit else None
            size = page.size if page else image.size
            if not page or size != (wanted or size):
                raise BadFile("is {} x {} pixels, expected {} x {}".format(*size, *wanted or ()))
            count += 1
            yield page
    if sizes and count < len(sizes):
        raise BadFile(f"has {count} of {len(sizes)} pages")


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with Image.open(path, formats=_FORMATS) as image:
            yield image
    except (BadFile, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise BadFile(f"has more than {MAX_PIXELS:,} pixels") from None
    except Exception:  # noqa: BLE001 - on a damaged file, Pillow raises all sorts
        raise BadFile("is not a whole PNG, JPEG, GIF, BMP, TIFF or WebP picture") from None


def _frames(image: Any) -> Iterator[int]:
    """Goes to each in turn. Cameras and maps add small copies, which are no pages."""
    for frame in range(1 if image.format == "MPO" else getattr(image, "n_frames", 1)):
        image.seek(frame)
        if not (frame and getattr(image, "tag_v2", {}).get(_SUBFILE_TYPE, 0) & _IS_THUMBNAIL):
            yield frame


def _page(image: Any, path: Path, frame: int) -> Page:
    packing = _packing(image)
    upright = ImageOps.exif_transpose(image)
    opaque = np.full(upright.size[::-1], 255, np.uint8)
    if upright.mode in ("1", "F") or upright.mode.startswith("I"):
        kind = {"1": np.uint8, "F": np.float32, "I": np.int32}.get(upright.mode, np.uint16)
        values = np.array(upright).astype(kind)[..., None]
        return Page(values, opaque, 1 if upright.mode in ("1", "F") else 65535)
    if packing.startswith(("RGB;16", "RGBA;16", "LA;16")):
        return _deep_page(np.asarray(upright), path, frame, packing)
    pixels = np.asarray(upright.convert("RGBA").convert("RGBa"))
    if upright.mode == "P" and (pixels == pixels[0, 0]).all() and np.ptp(np.asarray(upright)):
        return Page(np.array(upright)[..., None], opaque, 255)  # Its palette was never filled in.
    is_grey = (pixels[..., 1:3] == pixels[..., :1]).all()
    indices = np.array(upright) if upright.mode == "P" else None
    return Page(pixels[..., : 1 if is_grey else 3].copy(), pixels[..., 3].copy(), 255, indices)


def _packing(image: Any) -> str:
    """How its samples are stored, such as RGB;16B."""
    how = image.tile[0].args if image.tile else ""
    return str(how[0] if isinstance(how, tuple) and how else how)


def _deep_page(high: Any, path: Path, frame: int, packing: str) -> Page:
    """Pillow keeps only the high byte of 16-bit colour. Told the other order, it keeps the low."""
    is_little = packing[-1] == "L" or (packing[-1] == "N" and sys.byteorder == "little")
    other = "RGBA" if packing.startswith("LA") else packing[:-1] + "LB"[is_little]
    with _opened(path) as image:
        image.seek(frame)
        image.tile = [
            tile._replace(args=(other, *tile.args[1:]) if isinstance(tile.args, tuple) else other)
            for tile in image.tile
        ]
        low = np.asarray(ImageOps.exif_transpose(image))
    colour = high[..., :3].astype(np.uint32) << 8 | (
        low[..., 1:2] if other == "RGBA" else low[..., :3]
    )
    alpha = high[..., 3] if high.shape[2] == 4 else np.full(high.shape[:2], 255, np.uint8)
    return Page((colour * alpha[..., None] // 255).astype(np.uint16), alpha, 65535)
