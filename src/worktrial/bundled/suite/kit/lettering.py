"""Black capitals on a picture. A solution reads them back from the pixels, where a person looks."""

from __future__ import annotations

from typing import NamedTuple

from picture import BLACK, Pixels

_BANDS = {
    "ABCDEFGHIJKLMN": """
.###. ####. .###. ####. ##### ##### .###. #...# .###. ..### #...# #.... #...# #...#
#...# #...# #...# #...# #.... #.... #...# #...# ..#.. ...#. #..#. #.... ##.## ##..#
#...# #...# #.... #...# #.... #.... #.... #...# ..#.. ...#. #.#.. #.... #.#.# ##..#
##### ####. #.... #...# ####. ####. #.### ##### ..#.. ...#. ##... #.... #.#.# #.#.#
#...# #...# #.... #...# #.... #.... #...# #...# ..#.. ...#. #.#.. #.... #...# #..##
#...# #...# #...# #...# #.... #.... #...# #...# ..#.. #..#. #..#. #.... #...# #..##
#...# ####. .###. ####. ##### #.... .###. #...# .###. .##.. #...# ##### #...# #...#""",
    "OPQRSTUVWXYZ.:": """
.###. ####. .###. ####. .#### ##### #...# #...# #...# #...# #...# ##### ..... .....
#...# #...# #...# #...# #.... ..#.. #...# #...# #...# #...# #...# ....# ..... .##..
#...# #...# #...# #...# #.... ..#.. #...# #...# #...# .#.#. .#.#. ...#. ..... .##..
#...# ####. #...# ####. .###. ..#.. #...# #...# #.#.# ..#.. ..#.. ..#.. ..... .....
#...# #.... #.#.# #.#.. ....# ..#.. #...# .#.#. #.#.# .#.#. ..#.. .#... ..... .##..
#...# #.... #..#. #..#. ....# ..#.. #...# .#.#. ##.## #...# ..#.. #.... .##.. .##..
.###. #.... .##.# #...# ####. ..#.. .###. ..#.. #...# #...# ..#.. ##### .##.. .....""",
    "0123456789-%": """
..#.. ..#.. .###. ####. ...#. ##### ..##. ##### .###. .###. ..... ##...
.#.#. .##.. #...# ....# ..##. #.... .#... ....# #...# #...# ..... ##..#
#...# ..#.. ....# ....# .#.#. ####. #.... ...#. #...# #...# ..... ...#.
#...# ..#.. ...#. .###. #..#. ....# ####. ..#.. .###. .#### .###. ..#..
#...# ..#.. ..#.. ....# ##### ....# #...# .#... #...# ....# ..... .#...
.#.#. ..#.. .#... ....# ...#. #...# #...# .#... #...# ...#. ..... #..##
..#.. .###. ##### ####. ...#. .###. .###. .#... .###. .##.. ..... ...##""",
}
_CELL = [(x, y) for y in range(7) for x in range(5)]
_PITCH = 6
_GLYPHS = {
    letter: [(x, y) for x, y in _CELL if band.splitlines()[1 + y][index * _PITCH + x] == "#"]
    for letters, band in _BANDS.items()
    for index, letter in enumerate(letters)
}


class Label(NamedTuple):
    """`x` and `y` are its middle."""

    x: int
    y: int
    text: str


def write_label(picture: Pixels, x: int, y: int, text: str) -> None:
    for index, letter in enumerate(text):
        left = x - len(text) * _PITCH // 2 + index * _PITCH
        for dx, dy in _GLYPHS[letter] if letter != " " else []:
            picture[y - 3 + dy][left + dx] = BLACK


def read_labels(picture: Pixels) -> list[Label]:
    """From top to bottom, then left to right. Nothing but lettering may be black."""
    ink = {(x, y) for y, row in enumerate(picture) for x, pixel in enumerate(row) if pixel == BLACK}
    # Fullest first, so that a colon is not taken for two full stops.
    glyphs = sorted(_GLYPHS.items(), key=lambda glyph: -len(glyph[1]))
    letters = []
    for y, x in sorted((y, x) for x, y in ink):
        if (x, y) not in ink:
            continue
        for letter, dots in glyphs:
            left, top = x - dots[0][0], y - dots[0][1]
            if [(dx, dy) for dx, dy in _CELL if (left + dx, top + dy) in ink] == dots:
                letters.append((top, left, letter))
                ink -= {(left + dx, top + dy) for dx, dy in dots}
                break
    runs: list[Label] = []  # Placed by their top left corners, for now.
    for top, left, letter in sorted(letters):
        last = runs[-1] if runs else Label(0, -1, "")
        gap = left - last.x - len(last.text) * _PITCH
        if top == last.y and gap in (0, _PITCH):
            runs[-1] = last._replace(text=last.text + (" " if gap else "") + letter)
        else:
            runs.append(Label(left, top, letter))
    return [Label(x + len(text) * _PITCH // 2, y + 3, text) for x, y, text in runs]
