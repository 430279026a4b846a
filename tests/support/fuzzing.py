"""Damages a sound input in seeded ways, and gathers what its reader then does wrong."""

import contextlib
import copy
import json
import os
import random
import re
import signal
import traceback

import pytest

from worktrial.core.errors import InputError

# `make fuzz` raises the first.
EFFORT = int(os.environ.get("FUZZ_EFFORT", "1"))
SEED = os.environ.get("FUZZ_SEED", "1")
_HANG = 20  # Seconds of the processor, for what takes milliseconds.

VALUES = (
    *(None, True, False, 0, -1, 1, 2, 0.5, -0.5, 1e308, 10**30, 10**400),
    *(float("nan"), float("inf")),
    *("", " ", "x", "0", "\0", "\ud800", "é\u202e\n", "a/b", "~nobody-at-all", "(", "x" * 5000),
    *([], [[]], [None], [0], ["x"], [{}], {}, {"": ""}, {"x": None}, {"x": {"x": 1}}),
)
PIECES = (
    *(*b"\0\xff\xc3\n\r\t ,;:|\"'\\#&*!%-.[]{}<>=$?@", "\ufeff", "\u2028", "\xa0", "²", "٣"),
    *("\r\n", "\n\n", "1e999", "nan", "-0", "null", "9" * 5000, "\\ud800", "\\0", "&a [*a]", "<<"),
    *("!!python/name:x ", "---\n", "```", "2026-02-30", "0000-01-01", '"\\UFFFFFFFF"'),
)


def damaged_bytes(data, chance):
    for _ in range(chance.choice([1, 1, 2, 4])):
        words = [match.span() for match in re.finditer(rb"\w+|\W", data)] or [(0, 0)]
        start, end = chance.choice(words)
        piece = chance.choice(PIECES)
        piece = bytes([piece]) if isinstance(piece, int) else piece.encode()
        line_end = data.find(b"\n", start) + 1 or len(data)
        line = data[data.rfind(b"\n", 0, start) + 1 : line_end]
        before, word, after = data[:start], data[start:end], data[end:]
        data = chance.choice(
            [
                before,
                before + after,
                before + piece + after,
                before + piece + word + after,
                before + data[slice(*chance.choice(words))] + after,
                before + chance.choice([word[:20], piece[:20]]) * 3000 + after,
                before + data[line_end:],
                data[:line_end] + line + data[line_end:],
            ]
        )
    return data


def damaged_value(value, chance):
    """One place in it is changed, emptied, doubled, or given what belongs in another."""
    top = [copy.deepcopy(value)]
    places = list(_places(top))
    holder, key = chance.choice(places)
    how = chance.random()
    if how < 0.15 and holder is not top:
        del holder[key]
    elif how < 0.2 and isinstance(holder, list):
        holder.append(holder[key])
    elif how < 0.35:
        other, its = chance.choice(places)
        holder[key] = copy.deepcopy(other[its])
    else:
        # One of the same type is more likely to pass the first checks.
        alike = [each for each in VALUES if _kind(each) is _kind(holder[key])]
        holder[key] = copy.deepcopy(chance.choice(alike if how < 0.75 else VALUES))
    return top[0]


def _kind(value):
    return float if type(value) is int else type(value)


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def damaged_json(data, chance, parse=json.loads):
    """JSON is YAML too, so `parse` may read that."""
    if chance.random() < 0.25:
        return damaged_bytes(data, chance)
    return json.dumps(damaged_value(parse(data), chance)).encode()


def damaged_lines(data, chance):
    lines = data.splitlines()
    place = chance.randrange(len(lines))
    lines[place] = damaged_json(lines[place], chance)
    return b"\n".join(lines) + b"\n"


class Hang(BaseException):
    pass


@contextlib.contextmanager
def _ending_a_hang():
    def give_up(*_):
        hung.append(Hang())
        raise hung[0]

    hung = []
    before = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _HANG)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    if hung:  # The reader took it for a library's error.
        raise hung[0]


def fuzz(sound, read, rounds, damage=damaged_bytes, clear=(InputError,)):
    """`read` must take what is sound, and raise nothing but a `clear` error on the rest."""
    read(sound)
    failures = {}
    for number in range(rounds * EFFORT):
        given = damage(sound, random.Random(f"{SEED}/{number}"))
        try:
            with _ending_a_hang(), contextlib.suppress(*clear):
                read(given)
        except (Exception, Hang) as error:  # noqa: BLE001 - each kind is reported once, below
            frames = traceback.extract_tb(error.__traceback__)
            last = [f for f in frames if "/worktrial/" in f.filename][-1:] or frames[-1:]
            where = f"{type(error).__name__} at {last[0].filename}:{last[0].lineno}"
            told = f"{where} in round {number}: {str(error)[:200]!a}\n    {_change(sound, given)}"
            failures.setdefault(where, told)
    if failures:
        pytest.fail("\n".join(failures.values()), pytrace=False)


def _change(sound, given):
    if not isinstance(given, bytes):
        return ascii(given)[:400]
    with contextlib.suppress(ValueError):
        sound = json.dumps(json.loads(sound)).encode() if b"\n" not in given else sound
    pairs = enumerate(zip(sound, given, strict=False))
    same = next((place for place, (a, b) in pairs if a != b), min(len(sound), len(given)))
    return ascii(given[max(0, same - 50) : same + 70])


def fuzz_file(path, read, rounds, damage=damaged_bytes, clear=(InputError,)):
    def write_and_read(data):
        path.write_bytes(data)
        read()

    sound = path.read_bytes()
    try:
        fuzz(sound, write_and_read, rounds, damage, clear)
    finally:
        path.write_bytes(sound)
