"""The `image` and `array` checks, at every depth in which pictures and numbers are saved."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from support.checks import judge, saved

from worktrial.files.pictures import read_pages


def picture(width, size=(20, 10), ink="black", mode="RGB", kind="PNG"):
    image = Image.new("RGB", size, "white")
    image.paste(ink, (0, 0, width, 2))
    return saved(image.convert(mode), format=kind)


@pytest.mark.parametrize(
    ("output", "settings", "score", "reason"),
    [
        (picture(10, mode="L", kind="BMP"), {}, 1, ""),
        (picture(10, ink="#030303"), {"tolerance": 3}, 1, ""),
        (picture(0), {}, 0, "for a blank picture"),
        (picture(5), {}, 0.5, "first at x 5, y 0: #ffffff, expected #000000"),
        (picture(9), {"may_differ": 0.01}, 1, ""),
        (picture(10, size=(10, 20)), {}, 0, "is 10 x 20 pixels, expected 20 x 10"),
        (picture(10)[:60], {}, 0, "not a whole PNG"),
        (picture(10, kind="EPS"), {}, 0, "not a whole PNG"),
    ],
    ids=range(8),
)
def test_image(tmp_path, output, settings, score, reason):
    verdict = judge(tmp_path, "image", picture(10), output, **settings)
    assert verdict.score == pytest.approx(score), verdict.reason
    assert reason in verdict.reason


LABELS = np.zeros((10, 20), np.uint8)
LABELS[0, :10], LABELS[1, :10] = 1, 2


def grey(values, dtype, kind="PNG"):
    return saved(Image.fromarray(values.astype(dtype)), format=kind)


def deep_png(*channels):
    """Pillow cannot write 16-bit colour."""
    rows = np.dstack(channels).astype(">u2")
    kind = {2: 4, 3: 2, 4: 6}[len(channels)]
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", *rows.shape[1::-1], 16, kind, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)),
        b"IEND",
    )
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def with_palette(labels, palette):
    image = Image.fromarray(labels)
    image.putpalette(palette)
    return saved(image, format="PNG")


def pages(*layers):
    first, *rest = map(Image.fromarray, layers)
    return saved(first, format="TIFF", save_all=True, append_images=rest)


def with_no_data(labels, mark):
    return np.where(np.arange(20) == 19, mark, labels.astype(float))


OPAQUE = np.full(LABELS.shape, 65535)
MASKS = {
    "8 bits": lambda labels: grey(labels, np.uint8),
    "8 bits with a border": lambda labels: grey(with_no_data(labels, 255), np.uint8),
    "16 bits": lambda labels: grey(labels, np.uint16),
    "16-bit colour": lambda labels: deep_png(labels * 0, labels, labels * 0),
    "16 bits with alpha": lambda labels: deep_png(labels, OPAQUE),
    "32 bits": lambda labels: grey(labels.astype(int) << 20, np.int32, "TIFF"),
    "floats": lambda labels: grey(labels / 1000, np.float32, "TIFF"),
    "floats with no data": lambda labels: grey(with_no_data(labels, -9999), np.float32, "TIFF"),
    "floats with NaN": lambda labels: grey(with_no_data(labels, np.nan), np.float32, "TIFF"),
    "palette": lambda labels: with_palette(labels, [0, 0, 0, 128, 0, 0, 0, 128, 0]),
    "black palette": lambda labels: with_palette(labels, [0] * 9),
    "alpha": lambda labels: grey(np.dstack([labels * 0, labels]), np.uint8),
    "second page": lambda labels: pages(labels * 0, labels),
}


@pytest.mark.parametrize("kind", MASKS)
@pytest.mark.parametrize(
    "settings", [{}, {"tolerance": 8, "may_differ": 0.2}], ids=["exact", "lax"]
)
def test_a_mask_must_have_its_labels(tmp_path, kind, settings):
    def score(labels):
        return judge(tmp_path, "image", MASKS[kind](LABELS), MASKS[kind](labels), **settings).score

    assert score(LABELS) == 1
    assert score(LABELS * 0) < 0.5  # A border of no data is something, though it is no label.
    assert judge(tmp_path, "image", MASKS[kind](LABELS), MASKS["8 bits"](LABELS * 0)).score == 0
    assert 0 < score(LABELS.clip(0, 1)) < 1


@pytest.mark.parametrize("kind", sorted(MASKS.keys() - {"alpha", "second page"}))
def test_a_masks_labels_can_be_told_apart_in_its_preview(tmp_path, kind):
    (tmp_path / "a").write_bytes(MASKS[kind](LABELS))
    shown = np.asarray(next(read_pages(tmp_path / "a")).for_display()).astype(int)
    assert min(np.abs(shown[row, 0] - shown[row - 1, 0]).max() for row in (1, 2)) > 100


def turned(values):
    image, exif = Image.fromarray(np.rot90(values)), Image.Exif()
    exif[0x0112] = 6
    return saved(image, format="PNG", exif=exif)


SHADES = LABELS * 100


@pytest.mark.parametrize(
    ("reference", "output", "score"),
    [
        (grey(LABELS, np.uint16), grey(LABELS, np.uint8), 1),
        (grey(LABELS, np.uint8), grey(LABELS, np.float32, "TIFF"), 1),
        (grey(SHADES, np.uint8), grey(SHADES.astype(int) * 257, np.uint16), 1),
        (grey(SHADES / 255, np.float32, "TIFF"), grey(SHADES, np.uint8), 1),
        (grey(LABELS > 0, np.uint8), grey(LABELS > 0, bool), 1),
        (grey(LABELS / 3, np.float32, "TIFF"), grey(LABELS * 0.3333334, np.float32, "TIFF"), 1),
        (grey(SHADES, np.uint8), turned(SHADES), 1),
        (grey(LABELS, np.uint16), grey(LABELS * 0, np.uint8), 0),
        (grey(LABELS, np.uint8), grey(LABELS + 3, np.uint16), 0),
        (pages(LABELS, LABELS), pages(LABELS), 0),
        (pages(LABELS), pages(LABELS, SHADES), 0),
    ],
    ids=range(11),
)
def test_the_same_picture_saved_another_way(tmp_path, reference, output, score):
    verdict = judge(tmp_path, "image", reference, output)
    assert verdict.score == score, verdict.reason


def npy(values, dtype=None):
    np.save(data := io.BytesIO(), np.array(values, dtype))
    return data.getvalue()


MATRIX = npy([[1234.5, 0.3], [0, -2]])


@pytest.mark.parametrize(
    ("reference", "output", "score"),
    [
        (MATRIX, npy([[1234.5, 0.1 + 0.2], [0.3 - 0.1 - 0.2, -2]]), 1),
        (MATRIX, npy([[1234.5, 0.3], [0, -2]], np.float32), 1),
        (MATRIX, npy([[1234.5, 0.3], [0, -2]], np.float16), 0.5),
        (MATRIX, npy([[1234.501, 0.3], [1e-6, -2]]), 0.5),
        (npy([2**60, 2**24 + 1]), npy([2**60 + 1, 2**24]), 0),
        (npy([2**24 + 1]), npy([2**24], np.float32), 0),
        (MATRIX, '"1,234.5",0.3\n0,(2)\n', 1),
        (MATRIX, "Results, 2026\n1.234,5;0,3\n0;-2\nSource: the lab\n", 1),
        (MATRIX, ",0,1\n0,1234.5,0.3\n1,0,-2\n", 1),
        (npy([1.5, 2.25]), "1,5\n2,25\n", 1),
        (npy([[1.234, 2]]), '"1,234",2\n', 0.5),
        (npy([[4, 5, 6]]), "#REF!,2,3\n4,5,6\n", 0),
    ],
    ids=range(12),
)
def test_array(tmp_path, reference, output, score):
    verdict = judge(tmp_path, "array", reference, output)
    assert verdict.score == score, verdict.reason
