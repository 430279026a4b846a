"""Pictures as rows of RGB pixels, and their PNG files. The reader reads only these files."""

from __future__ import annotations

import struct
import zlib
from typing import List

Pixels = List[List[bytes]]
BLACK, WHITE = bytes.fromhex("000000"), bytes.fromhex("ffffff")


def blank(width: int, height: int, colour: bytes = WHITE) -> Pixels:
    return [[colour] * width for _ in range(height)]


def paste(picture: Pixels, x: int, y: int, piece: Pixels) -> None:
    """The piece must fit."""
    for offset, row in enumerate(piece):
        picture[y + offset][x : x + len(row)] = row


def to_png(picture: Pixels, zoom: int = 1) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">II5B", len(picture[0]) * zoom, len(picture) * zoom, 8, 2, 0, 0, 0)
    lines = b"".join((b"\0" + b"".join(pixel * zoom for pixel in row)) * zoom for row in picture)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(lines)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def from_png(data: bytes, zoom: int = 1) -> Pixels:
    width, height = struct.unpack(">II", data[16:24])
    lines, stride = zlib.decompress(data[41:-16]), 1 + 3 * width
    return [
        [lines[at : at + 3] for at in range(y * stride + 1, (y + 1) * stride, 3 * zoom)]
        for y in range(0, height, zoom)
    ]
