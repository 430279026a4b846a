"""Turns the names of keys, as agents give them, into X's key symbols."""

from mcp.server.mcpserver.exceptions import ToolError

from worktrial.bridges.inside.x11 import CONTROL_KEYS, symbol_of
from worktrial.core.errors import suggest
from worktrial.core.text import shorten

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


def name_of(symbol: int) -> str:
    """The first name above, or the character."""
    named = (name for name, its in _SYMBOLS.items() if its == symbol)
    return next(named, None) or chr(symbol & 0xFFFFFF)


def symbol_for(key: str) -> int:
    name = _ALIASES.get(key.lower(), key.lower())
    if symbol := _SYMBOLS.get(name) or CONTROL_KEYS.get(name):
        return symbol
    if len(name) == 1 and name.isprintable():
        return symbol_of(name)
    hint = 'List the keys of a chord one by one: ["ctrl", "s"].' if "+" in name else ""
    shown = shorten(key, 40)
    raise ToolError(f"There is no key {shown!r}. {hint or suggest(shown, _SYMBOLS)}")
