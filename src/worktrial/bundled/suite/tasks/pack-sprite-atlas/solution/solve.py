"""Chooses, mirrors, recolours and trims each frame, and then packs the sprites."""

from __future__ import annotations

import re
from pathlib import Path

from files import Record, read_csv, records, write_bytes, write_csv
from office import read_xlsx
from picture import Pixels, blank, from_png, paste, to_png

MAGENTA, WIDTH, GAP = bytes.fromhex("ff00ff"), 128, 2
REVIEWS = sorted(read_csv("input/review.csv"), key=lambda row: row["date"])
SKIN = {
    bytes.fromhex(row["default"][1:]): bytes.fromhex(row["winter"][1:])
    for row in records(read_xlsx("input/palette.xlsx"))
}


def chosen_drawings() -> dict[str, Record]:
    approved = []
    for file, review in {row["file"]: row for row in REVIEWS}.items():
        action, number, version = re.findall(r"([a-z]+)\D?(\d+)\Dv(\d+)", file.lower())[0]
        if review["verdict"].lower() == "approved":
            approved.append((f"{action}_{int(number):02}", int(version), review))
    return {frame: review for frame, _, review in sorted(approved, key=lambda item: item[:2])}


def prepare(review: Record) -> tuple[Pixels, int, int]:
    """The sprite, and its offsets."""
    drawing = from_png(Path("input/frames", review["file"]).read_bytes())
    step = -1 if review["faces"] == "left" else 1
    drawing = [[SKIN.get(pixel, pixel) for pixel in row[::step]] for row in drawing]
    ys = [y for y, row in enumerate(drawing) if set(row) != {MAGENTA}]
    xs = [x for x, column in enumerate(zip(*drawing)) if set(column) != {MAGENTA}]
    return [row[xs[0] : xs[-1] + 1] for row in drawing[ys[0] : ys[-1] + 1]], xs[0], ys[0]


def main() -> None:
    frames = [(frame, *prepare(review)) for frame, review in chosen_drawings().items()]
    frames.sort(key=lambda item: (-len(item[1]), -len(item[1][0]), item[0]))
    atlas = blank(WIDTH, 1024, MAGENTA)
    places: dict[bytes, tuple[int, int]] = {}
    x = y = bottom = GAP
    rows = []
    for frame, sprite, *offsets in frames:
        width, height, identity = len(sprite[0]), len(sprite), to_png(sprite)
        if identity not in places:
            if x + width + GAP > WIDTH:
                x, y = GAP, bottom
            places[identity] = x, y
            paste(atlas, x, y, sprite)
            x, bottom = x + width + GAP, max(bottom, y + height + GAP)
        rows.append([frame, *places[identity], width, height, *offsets])
    height = next(2**power for power in range(11) if 2**power >= bottom)
    write_bytes("output/atlas.png", to_png(atlas[:height]))
    write_csv("output/frames.csv", "frame,x,y,width,height,offset_x,offset_y", rows)


if __name__ == "__main__":
    main()
