"""Works the keyboard and the pointer of an X server, and reads its screen.

Stdin is a JSON list of steps, each a method of `Display` and its arguments.
"""

from __future__ import annotations

import contextlib
import ctypes
import glob
import json
import os
import sys
import time
from ctypes import POINTER, byref, c_int, c_uint, c_ulong, c_void_p

# Keys that no layout needs, mostly for media. Those between the two runs are modifiers.
SPARE_RUNS = (range(136, 203), range(208, 256))
FIRST_CODE, CODES = 8, 248
SHIFT = 0xFFE1
CONTROL_KEYS = {"\n": 0xFF0D, "\t": 0xFF09}
CORE_KEYBOARD, CAPS_LOCK, Z_PIXMAP = 0x100, 2, 2


class Image(ctypes.Structure):
    """The start of Xlib's XImage."""

    _fields_ = (("size_and_format", c_int * 4), ("data", c_void_p))


class Display:
    def __init__(self) -> None:
        self._x, self._test = ctypes.CDLL("libX11.so.6"), ctypes.CDLL("libXtst.so.6")
        self._x.XOpenDisplay.restype = c_void_p
        self._x.XDefaultRootWindow.restype = c_ulong
        self._x.XGetKeyboardMapping.restype = POINTER(c_ulong)
        self._x.XGetImage.restype = POINTER(Image)
        self._link = c_void_p(self._x.XOpenDisplay(None))
        if not self._link:
            sys.exit("The desktop's X server is not running.")
        self._root = c_ulong(self._x.XDefaultRootWindow(self._link))
        self._read_keymap()

    def sync(self) -> None:
        self._x.XSync(self._link, 0)

    def sleep(self, seconds: float) -> None:
        self.sync()
        time.sleep(seconds)

    def move(self, x: int, y: int) -> None:
        self._test.XTestFakeMotionEvent(self._link, 0, x, y, c_ulong(0))

    def button(self, number: int, down: bool) -> None:
        self._test.XTestFakeButtonEvent(self._link, number, down, c_ulong(0))

    def key(self, symbol: int, down: bool) -> None:
        if symbol not in self._keys:
            self._bind([symbol])
        code, shifted = self._keys[symbol]
        codes = [self._keys[SHIFT][0], code] if shifted else [code]
        for each in codes if down else reversed(codes):
            self._test.XTestFakeKeyEvent(self._link, each, down, c_ulong(0))

    def write(self, text: str) -> None:
        symbols = [CONTROL_KEYS.get(character) or symbol_of(character) for character in text]
        caps_lock = self._query_pointer()[2] & CAPS_LOCK
        self._x.XkbLockModifiers(self._link, CORE_KEYBOARD, CAPS_LOCK, 0)
        for index, symbol in enumerate(symbols):
            if symbol not in self._keys:
                self._bind(symbols[index:])
            self.key(symbol, True)
            self.key(symbol, False)
            self.sleep(0.002)
        self._x.XkbLockModifiers(self._link, CORE_KEYBOARD, CAPS_LOCK, caps_lock)

    def locate(self) -> None:
        print(*self._query_pointer()[:2])

    def capture(self, width: int, height: int) -> None:
        """Writes four bytes a pixel: blue, green, red and a spare."""
        image = self._x.XGetImage(
            self._link, self._root, 0, 0, width, height, c_ulong(-1), Z_PIXMAP
        )
        sys.stdout.buffer.write(ctypes.string_at(image.contents.data, 4 * width * height))

    def _query_pointer(self) -> tuple[int, int, int]:
        """Its place, and the modifiers that are on."""
        window, x, y, unused, state = c_ulong(), c_int(), c_int(), c_int(), c_uint()
        answers = (window, window, x, y, unused, unused, state)
        self._x.XQueryPointer(self._link, self._root, *map(byref, answers))
        return x.value, y.value, state.value

    def _read_keymap(self) -> None:
        width = c_int()
        table = self._x.XGetKeyboardMapping(self._link, FIRST_CODE, CODES, byref(width))
        rows = {FIRST_CODE + row: row * width.value for row in range(CODES)}
        self._keys: dict[int, tuple[int, bool]] = {}
        for code, start in rows.items():
            for shifted in (False, True):
                self._keys.setdefault(table[start + shifted], (code, shifted))
        self._spare = {code: table[rows[code]] for run in SPARE_RUNS for code in run}

    def _bind(self, coming: list[int]) -> None:
        """Give spare keys to the first of these symbols, and to as many more as fit.

        A program looks a key up when it gets to the event, which may be much later. So a binding
        stays until the keys run out, and is then replaced only once programs have caught up.
        """
        if all(self._spare.values()):
            self.sync()
            wait_until_idle()
            self._keys = {s: key for s, key in self._keys.items() if key[0] not in self._spare}
            self._spare = dict.fromkeys(self._spare, 0)
        free = [code for code, symbol in self._spare.items() if not symbol]
        missing = [symbol for symbol in dict.fromkeys(coming) if symbol not in self._keys]
        for code, symbol in zip(free, missing):
            self._spare[code] = symbol
        for run in SPARE_RUNS:
            # Twice each, or the server would make a letter's key give its lower case.
            table = (c_ulong * (2 * len(run)))(*(self._spare[c] for c in run for _ in range(2)))
            self._x.XChangeKeyboardMapping(self._link, run.start, 2, table, len(run))
        self._read_keymap()


def symbol_of(character: str) -> int:
    return ord(character) if ord(character) < 0x100 else 0x1000000 + ord(character)


def wait_until_idle() -> None:
    """X cannot tell whether a program has read its events, but one that has not is awake."""
    deadline, quiet = time.monotonic() + 3, 0
    while quiet < 5 and time.monotonic() < deadline:
        time.sleep(0.01)
        quiet = 0 if any(map(is_awake, glob.glob("/proc/[0-9]*/task/*/stat"))) else quiet + 1


def is_awake(thread: str) -> bool:
    with contextlib.suppress(OSError), open(thread, "rb") as file:
        state = file.read().rpartition(b") ")[2][:1]
        return state in (b"R", b"D") and not thread.startswith(f"/proc/{os.getpid()}/")
    return False


def main() -> None:
    display = Display()
    for step, *arguments in json.load(sys.stdin):
        getattr(display, step)(*arguments)
    display.sync()


if __name__ == "__main__":
    main()
