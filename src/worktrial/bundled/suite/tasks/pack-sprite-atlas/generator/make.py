"""Draws each finished sprite, packs them, and then undoes the work to make the artists' files."""

from __future__ import annotations

from datetime import date, timedelta

from files import Row, write_bytes, write_csv
from office import write_xlsx
from picture import Pixels, blank, paste, to_png
from seeded import rng, shuffled, untidy

CANVAS, MAGENTA, EYE = 40, bytes.fromhex("ff00ff"), bytes.fromhex("ffffff")
PARTS = ["body", "head", "arm", "legs"]
FRAMES = [(action, number) for action in ("idle", "jump", "walk") for number in range(1, 7)]
# Each version's verdicts in order, and the version that they leave to be used.
HISTORIES: list[tuple[dict[int, list[str]], int]] = [
    ({1: ["approved"]}, 1),
    ({1: ["approved"], 2: ["rejected", "approved"]}, 2),
    ({1: ["approved"], 2: ["pending"]}, 1),
    ({2: ["approved"], 3: ["approved", "rejected"]}, 2),
    ({9: ["approved"], 10: ["approved"]}, 10),
]

colours = [bytes([red, rng.randrange(40, 230), rng.randrange(230)]) for red in range(20, 240, 20)]
default, autumn = colours[:4], colours[4:8]
winter = [default[1], default[0], *colours[8:10]]  # A swap: changing colours in turn spoils it.
reviews: list[Row] = []


def robot() -> Pixels:
    """In winter colours, facing right, and touching all four edges."""
    width, height = rng.randrange(14, 30), rng.randrange(20, 34, 2)
    sprite = blank(width, height, MAGENTA)
    body, head, arm, legs = winter
    paste(sprite, 0, 7, blank(width - 5, height - 12, body))
    paste(sprite, 2, 0, blank(8, 7, head))
    paste(sprite, 7, 2, blank(2, 2, EYE))
    paste(sprite, width - 7, rng.randrange(8, 12), blank(7, 3, arm))
    for x in (rng.randrange(3), width - rng.randrange(8, 10)):
        paste(sprite, x, height - 5, blank(3, 5, legs))
    return sprite


def hand_in(name: str, sprite: Pixels, verdicts: list[str]) -> tuple[int, int]:
    """Writes a drawing and its reviews, and returns the sprite's offsets."""
    x, y = rng.randrange(CANVAS - len(sprite[0])), rng.randrange(CANVAS - len(sprite))
    drawing, undo = blank(CANVAS, CANVAS, MAGENTA), dict(zip(winter, default))
    paste(drawing, x, y, [[undo.get(pixel, pixel) for pixel in row] for row in sprite])
    faces = rng.choice(["right", "right", "left"])
    if faces == "left":
        drawing = [row[::-1] for row in drawing]
    write_bytes(f"input/frames/{name}", to_png(drawing))
    for week, verdict in enumerate(verdicts):
        day = date(2031, 9, 1) + timedelta(7 * week + rng.randrange(5))
        reviews.append([name, day, untidy(verdict), faces])
    return x, y


def pack(sprites: dict[str, Pixels]) -> dict[str, tuple[int, int]]:
    """Writes the atlas, and returns each sprite's place."""
    waiting = sorted(sprites, key=lambda n: (-len(sprites[n]), -len(sprites[n][0]), n))
    places, top = {}, 2
    while waiting:
        left, tallest = 2, len(sprites[waiting[0]])
        while waiting and left + len(sprites[waiting[0]][0]) <= 126:
            name = waiting.pop(0)
            places[name] = left, top
            left += len(sprites[name][0]) + 2
        top += tallest + 2
    atlas = blank(128, 1 << (top - 1).bit_length(), MAGENTA)
    for name, (x, y) in places.items():
        paste(atlas, x, y, sprites[name])
    write_bytes("reference/atlas.png", to_png(atlas))
    return places


def main() -> None:
    sprites: dict[str, Pixels] = {}
    frames = []
    held = rng.sample(FRAMES[1:], 3)  # These repeat an earlier pose.
    for (action, number), (versions, chosen) in zip(FRAMES, shuffled((HISTORIES * 4)[:18])):
        frame = f"{action}_{number:02}"
        sprite = rng.choice(list(sprites.values())) if (action, number) in held else robot()
        owner = next((name for name, other in sprites.items() if other == sprite), frame)
        sprites[owner] = sprite
        for version, verdicts in versions.items():
            stem = rng.choice([f"{frame}_v", f"{action.title()}-{number}-V", f"{action}{number} v"])
            offsets = hand_in(
                f"{stem}{version}.png", sprite if version == chosen else robot(), verdicts
            )
            if version == chosen:
                frames.append((frame, owner, [len(sprite[0]), len(sprite), *offsets]))
    places = pack(sprites)
    rows = [[frame, *places[owner], *rest] for frame, owner, rest in frames]
    write_csv("reference/frames.csv", "frame,x,y,width,height,offset_x,offset_y", rows)
    write_csv("input/review.csv", "file,date,verdict,faces", shuffled(reviews))
    palette = [
        [part, *(untidy(f"#{colour.hex()}") for colour in skins)]
        for part, *skins in zip(PARTS, default, autumn, winter)
    ]
    write_xlsx("input/palette.xlsx", {"Skins": [["Part", "Default", "Autumn", "Winter"], *palette]})


if __name__ == "__main__":
    main()
