"""A value's stand-in is the next value of its shape, in an order that only the key gives.

So no value keeps itself, no two share a stand-in, and no table of them is needed.
"""

import hashlib
import re
import string
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from unicodedata import normalize

from worktrial.contrib.cases.personal_values import (
    CARD,
    EMAIL,
    IBAN,
    KEY,
    NAME,
    PHONE,
    compact,
    is_valid,
)

_ROUNDS = 10
_OF_A_KEY = string.ascii_letters + string.digits  # One alphabet, so that its case tells nothing.
_KEPT_OF_A_KEY = re.compile(r"-----[A-Z ]+-----|\\.|^(?:(?:sk|xai|xox.)-|(?:gh.|hf)_|AKIA|AIza)")


@lru_cache(maxsize=100_000)
def stand_in(kind: str, value: str, key: bytes) -> str:
    if kind == KEY:
        rest = _KEPT_OF_A_KEY.sub(lambda kept: " " * len(kept[0]), value)
        places = [n for n, one in enumerate(rest) if one in _OF_A_KEY]
        new = _next([value[n] for n in places], [_OF_A_KEY] * len(places), key)
        return _with(value, dict(zip(places, new, strict=True)))
    if (whole := normalize("NFC", value)) != value == normalize("NFD", value):  # As a Mac saves it.
        return normalize("NFD", stand_in(kind, whole, key))
    if kind == EMAIL:  # As names are, so that ann.lee@ still belongs to Ann Lee.
        words = r"[^\W\d_]+(?=.*@)|\d+(?=.*@)|[^\W\d_]{4,}(?=.*\.)"
        return re.sub(words, lambda word: stand_in(NAME, word[0], key), value)
    places = [n for n, one in enumerate(value) if one.lower() in _alphabet(one.lower())]
    # A phone number is written with its country and area or without, so only its end changes.
    places = places[{PHONE: -6, IBAN: 2, CARD: 2}.get(kind, 0) :]

    def written(letters: Sequence[str]) -> str:
        pairs = zip(places, letters, strict=True)
        return _with(value, {n: new.upper() if value[n].isupper() else new for n, new in pairs})

    def traits(text: str) -> tuple[bool, bool]:
        """A number in a cell or in JSON cannot start with 0."""
        return text[0] == "0", is_valid(kind, compact(text))

    def fits(letters: Sequence[str]) -> bool:
        return kind in (NAME, PHONE) or traits(written(letters)) == traits(value)

    old = [value[n].lower() for n in places]
    return written(_next(old, list(map(_alphabet, old)), key, fits))


def _with(value: str, changes: dict[int, str]) -> str:
    return "".join(changes.get(n, one) for n, one in enumerate(value))


@cache
def _alphabet(letter: str) -> Sequence[str]:
    """What may stand for it. Vowels stand for vowels, so that a name can still be spoken."""
    if letter.isascii():
        usual = (string.digits, "aeiou", "bcdfghjklmnpqrstvwxyz")
        return next((alphabet for alphabet in usual if letter in alphabet), "")
    start = ord(letter[0]) // 128 * 128  # Its own script.
    block = filter(str.isalpha, map(chr, range(start, start + 128)))
    small = [one for one in block if one.upper().lower() == one == normalize("NFC", one)]
    kinds = {one: (one.islower(), len(normalize("NFD", one))) for one in (*small, letter)}
    return [one for one in small if kinds[one] == kinds[letter]]


def _next(
    letters: Sequence[str],
    alphabets: Sequence[Sequence[str]],
    key: bytes,
    fits: Callable[[Sequence[str]], bool] = lambda _: True,
) -> list[str]:
    """Encipher, count up by one, and decipher, until the result fits."""
    sizes = list(map(len, alphabets))
    key += repr([alphabet[0] for alphabet in alphabets]).encode()
    digits = [alphabet.index(one) for one, alphabet in zip(letters, alphabets, strict=True)]
    position = _feistel(digits, sizes, key, 1)
    while True:
        for n, size in enumerate(sizes):
            position[n] = (position[n] + 1) % size
            if position[n]:
                break
        digits = _feistel(position, sizes, key, -1)
        if fits(new := [alphabet[n] for n, alphabet in zip(digits, alphabets, strict=True)]):
            return new


def _feistel(digits: list[int], sizes: list[int], key: bytes, direction: int) -> list[int]:
    """Each round shifts every other digit by a keyed hash of the rest, and so can be undone."""
    digits = digits.copy()
    for turn in range(_ROUNDS)[::direction]:
        rest = bytes([turn, *digits[1 - turn % 2 :: 2]])
        shifts = hashlib.shake_256(key + rest).digest(len(digits))
        for n in range(turn % 2, len(digits), 2):
            digits[n] = (digits[n] + direction * shifts[n]) % sizes[n]
    return digits
