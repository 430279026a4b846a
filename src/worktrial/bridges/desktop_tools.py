"""The desktop bridge: the keyboard, the mouse and the screen as MCP tools."""

import asyncio
import re
from typing import Annotated, Literal

from mcp.server.mcpserver import Image
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult
from pydantic import Field

from worktrial.bridges.desktop import Desktop, Step
from worktrial.bridges.inside.x11 import CONTROL_KEYS, symbol_of
from worktrial.bridges.server import BridgeServer, methods_of, structured
from worktrial.core.errors import suggest
from worktrial.core.text import shorten

SCALE = 1000
MAX_TYPED = 10_000

Coordinate = Annotated[
    list[Annotated[float, Field(ge=0, le=SCALE)]],
    Field(
        min_length=2,
        max_length=2,
        description="[x, y], from [0, 0] at the top left to [1000, 1000] at the bottom right.",
    ),
]
Keys = Annotated[
    list[str],
    Field(
        min_length=1,
        max_length=16,
        description="Each is one character, or ctrl, shift, alt, cmd, enter, esc, tab, space, "
        "backspace, delete, insert, up, down, left, right, home, end, page_up, page_down, "
        "caps_lock, print_screen, or f1 to f12.",
    ),
]
Duration = Annotated[float, Field(ge=0, le=60, description="Seconds.")]
Button = Literal["left", "right", "middle"]

_BUTTONS = {"left": 1, "middle": 2, "right": 3}
_WHEEL = {"up": 4, "down": 5, "left": 6, "right": 7}
_DRAG_STEPS = 10
_UNTYPABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_SYMBOLS = {
    "ctrl": 0xFFE3,
    "shift": 0xFFE1,
    "alt": 0xFFE9,
    "cmd": 0xFFEB,
    "enter": 0xFF0D,
    "esc": 0xFF1B,
    "tab": 0xFF09,
    "space": 0x20,
    "backspace": 0xFF08,
    "delete": 0xFFFF,
    "insert": 0xFF63,
    "up": 0xFF52,
    "down": 0xFF54,
    "left": 0xFF51,
    "right": 0xFF53,
    "home": 0xFF50,
    "end": 0xFF57,
    "page_up": 0xFF55,
    "page_down": 0xFF56,
    "caps_lock": 0xFFE5,
    "print_screen": 0xFF61,
    **{f"f{number}": 0xFFBD + number for number in range(1, 13)},
}
_ALIASES = {
    "control": "ctrl",
    "option": "alt",
    **dict.fromkeys(["meta", "command", "win", "super"], "cmd"),
    "return": "enter",
    "escape": "esc",
    **{f"arrow{name}": name for name in ("up", "down", "left", "right")},
    **{name.replace("_", ""): name for name in _SYMBOLS if "_" in name},
}


def desktop_bridge(desktop: Desktop) -> BridgeServer:
    return BridgeServer("desktop", methods_of(_Actions(desktop)))


class _Actions:
    def __init__(self, desktop: Desktop) -> None:
        self._desktop = desktop
        # Calls made at once take turns, or their keys would be mixed.
        self._turn = asyncio.Lock()

    async def key(self, keys: Keys) -> str:
        """Press and release a key, or several as a chord, such as ["ctrl", "s"]."""
        await self._perform(*_down(keys), *_up(keys))
        return f"Pressed {'+'.join(keys)}."

    async def key_down(self, keys: Keys) -> str:
        """Press keys and keep them down until key_up."""
        await self._perform(*_down(keys))
        return f"Holding {'+'.join(keys)}."

    async def key_up(self, keys: Keys) -> str:
        """Release keys that key_down pressed."""
        await self._perform(*_up(keys))
        return f"Released {'+'.join(keys)}."

    async def hold_key(self, keys: Keys, duration: Duration) -> str:
        """Hold keys down for a time, then release them."""
        await self._perform(*_down(keys), ("sleep", duration), *_up(keys), seconds=duration)
        return f"Held {'+'.join(keys)} for {duration:g} seconds."

    async def type(self, text: Annotated[str, Field(max_length=MAX_TYPED)]) -> str:
        """Type any text into the focused window. A newline presses Enter, and a tab presses Tab."""
        text = re.sub(r"\r\n?", "\n", text)
        if found := _UNTYPABLE.search(text):
            raise ToolError(f"{found[0]!a} cannot be typed, so nothing was. Use the key tool.")
        await self._perform(("write", text), seconds=len(text) / 20)
        return f"Typed {len(text):,} characters."

    async def mouse_move(self, coordinate: Coordinate) -> str:
        """Move the pointer."""
        await self._perform(*self._move(coordinate))
        return "Moved the pointer."

    async def click(
        self,
        coordinate: Coordinate | None = None,
        button: Button = "left",
        clicks: Annotated[int, Field(ge=1, le=3)] = 1,
    ) -> str:
        """Click, double-click or triple-click. Without a coordinate, where the pointer is."""
        await self._perform(*self._move(coordinate), *_click(_BUTTONS[button]) * clicks)
        return f"Clicked the {button} button {('once', 'twice', 'three times')[clicks - 1]}."

    async def drag(
        self,
        coordinate: Coordinate,
        start_coordinate: Coordinate | None = None,
        button: Button = "left",
    ) -> str:
        """Drag to `coordinate`, from `start_coordinate` or from where the pointer is."""
        async with self._turn:
            x0, y0 = self._pixel(start_coordinate) if start_coordinate else await self._pointer()
            x1, y1 = self._pixel(coordinate)
            pause: Step = ("sleep", 0.02)
            steps: list[Step] = [("move", x0, y0), ("button", _BUTTONS[button], True), pause]
            # Programs know a drag by the motion on its way, and miss one that jumps.
            for part in (step / _DRAG_STEPS for step in range(1, _DRAG_STEPS + 1)):
                steps += [("move", round(x0 + (x1 - x0) * part), round(y0 + (y1 - y0) * part))]
                steps += [pause]
            await self._desktop.perform([*steps, ("button", _BUTTONS[button], False)])
        return f"Dragged with the {button} button."

    async def mouse_down(self, button: Button = "left") -> str:
        """Press a mouse button and keep it down until mouse_up."""
        await self._perform(("button", _BUTTONS[button], True))
        return f"Holding the {button} button."

    async def mouse_up(self, button: Button = "left") -> str:
        """Release a mouse button."""
        await self._perform(("button", _BUTTONS[button], False))
        return f"Released the {button} button."

    async def scroll(
        self,
        direction: Literal["up", "down", "left", "right"],
        amount: Annotated[int, Field(ge=0, le=1000)],
        coordinate: Coordinate | None = None,
    ) -> str:
        """Turn the wheel by `amount` clicks. Without a coordinate, where the pointer is."""
        await self._perform(*self._move(coordinate), *_click(_WHEEL[direction]) * amount)
        return f"Scrolled {direction} by {amount}."

    async def wait(self, duration: Duration) -> str:
        """Do nothing for a time, so that a program can catch up."""
        async with self._turn:
            await asyncio.sleep(duration)
        return f"Waited {duration:g} seconds."

    async def screenshot(self, save_path: str | None = None) -> list[str | Image]:
        """See the whole screen. With `save_path`, also save the PNG in a folder that exists."""
        async with self._turn:
            png = await self._desktop.screenshot()
        text = "The screen, at {} by {} pixels.".format(*self._desktop.size)
        if save_path:
            text += f" Saved to {await self._desktop.save(save_path, png)}."
        return [text, Image(data=png, format="png")]

    async def cursor_position(self) -> str:
        """Find the pointer, on the scale of 0 to 1000."""
        async with self._turn:
            x, y = await self._pointer()
        width, height = self._desktop.size
        return f"Cursor at [{round(x / width * SCALE)}, {round(y / height * SCALE)}]"

    async def get_screen_size(self) -> CallToolResult:
        """Get the screen's size in pixels. Coordinates go from 0 to 1000 whatever it is."""
        width, height = self._desktop.size
        return structured(f"{width} by {height} pixels.", width=width, height=height)

    async def _perform(self, *steps: Step, seconds: float = 0) -> None:
        async with self._turn:
            await self._desktop.perform(steps, seconds)

    async def _pointer(self) -> tuple[int, int]:
        found = re.fullmatch(rb"(\d{1,5}) (\d{1,5})\n", await self._desktop.perform([("locate",)]))
        if not found:
            raise ToolError("The pointer could not be found.")
        return int(found[1]), int(found[2])

    def _pixel(self, coordinate: list[float]) -> tuple[int, int]:
        # Halves go up, as in ALE. Python's `round` would take them to the even number.
        x, y = (
            min(int(value / SCALE * extent + 0.5), extent - 1)
            for value, extent in zip(coordinate, self._desktop.size, strict=True)
        )
        return x, y

    def _move(self, coordinate: list[float] | None) -> list[Step]:
        return [("move", *self._pixel(coordinate))] if coordinate else []


def _down(keys: list[str]) -> list[Step]:
    return [("key", symbol_for(key), True) for key in keys]


def _up(keys: list[str]) -> list[Step]:
    return [("key", symbol_for(key), False) for key in reversed(keys)]


def _click(button: int) -> list[Step]:
    return [("button", button, True), ("button", button, False), ("sleep", 0.01)]


def name_of(symbol: int) -> str:
    """The first name above, or the character."""
    named = (name for name, its in _SYMBOLS.items() if its == symbol)
    return next(named, None) or chr(symbol & 0xFFFFFF)


def symbol_for(key: str) -> int:
    """X's symbol for a key's name, as agents give it."""
    name = _ALIASES.get(key.lower(), key.lower())
    if symbol := _SYMBOLS.get(name) or CONTROL_KEYS.get(name):
        return symbol
    if len(name) == 1 and name.isprintable():
        return symbol_of(name)
    hint = 'List the keys of a chord one by one: ["ctrl", "s"].' if "+" in name else ""
    shown = shorten(key, 40)
    raise ToolError(f"There is no key {shown!r}. {hint or suggest(shown, _SYMBOLS)}")
