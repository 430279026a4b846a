"""A machine's own desktop, worked through the commands of cua-computer-server."""

import asyncio
import base64
import contextlib
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mcp.server.mcpserver.exceptions import ToolError

from worktrial.contrib.cua.server import Connection, connect
from worktrial.plugins import Fault, Sandbox
from worktrial.plugins.agents import Desktop, Step, name_of
from worktrial.plugins.text import KB

_BUTTONS = {1: "left", 2: "middle", 3: "right"}
_WHEEL = {4: (0, 1), 5: (0, -1), 6: (-1, 0), 7: (1, 0)}
_ON_WINDOWS = {"page_up": "pageup", "page_down": "pagedown", "caps_lock": "capslock"}
# While the server types it does nothing else, such as carry the channel, so pieces are short. It
# remaps a key for a letter that the keyboard lacks, and a busy window can miss the second of two.
_PIECES = re.compile(r"[\x00-\x7f]{1,50}|.")
_PNG = b"\x89PNG\r\n\x1a\n"


@dataclass(frozen=True)
class CuaDesktop(Desktop):
    server: Connection

    async def perform(
        self, steps: Sequence[Step], seconds: float = 0, most: int = 64 * KB
    ) -> bytes:
        asked: list[asyncio.Future[dict[str, Any]]] = []
        try:
            for name, *arguments in steps:
                if name == "sleep":
                    await asyncio.sleep(float(str(arguments[0])))
                for command, params in self._commands(name, *arguments):
                    # Not awaited: over a slow link, a double click would become two.
                    asked.append(asyncio.ensure_future(self.server.ask(command, params)))
                    if name == "write":
                        await asked[-1]
        finally:
            # After a failure the rest is still carried out, so no key stays down.
            await asyncio.gather(*asked, return_exceptions=True)
        answers = [answer.result() for answer in asked]
        places = (_pair(answer["position"], "x", "y") for answer in answers if "position" in answer)
        return b"".join(b"%d %d\n" % place for place in places if place)

    def _commands(self, step: object, *given: Any) -> Iterator[tuple[str, dict[str, object]]]:
        if step == "move":
            yield "move_cursor", {"x": given[0], "y": given[1]}
        elif step == "button" and given[0] in _BUTTONS:
            yield "mouse_down" if given[1] else "mouse_up", {"button": _BUTTONS[given[0]]}
        elif step == "button" and given[1]:
            yield "scroll", dict(zip("xy", _WHEEL[given[0]], strict=True))
        elif step == "key":
            key = name_of(given[0])
            if self.sandbox.platform.system == "windows":
                key = _ON_WINDOWS.get(key, key)
            yield "key_down" if given[1] else "key_up", {"key": key}
        elif step == "write":
            for piece in _PIECES.findall(given[0]):
                yield "type_text", {"text": piece}
        elif step == "locate":
            yield "get_cursor_position", {}

    async def screenshot(self) -> bytes:
        """As the server encoded it. The host does not decode it."""
        encoded = str((await self.server.ask("screenshot", {})).get("image_data"))
        with contextlib.suppress(ValueError):
            if (png := base64.b64decode(encoded, validate=True)).startswith(_PNG):
                return png
        raise ToolError("The screen could not be read.")

    async def save(self, path: str, png: bytes) -> str:
        target = self.context.resolve(path)
        await self.sandbox.files.write(target, png)
        return target


@contextlib.asynccontextmanager
async def attach_to_desktop(address: str, sandbox: Sandbox) -> AsyncIterator[Desktop]:
    async with connect(address) as server:
        size = _pair((await server.ask("get_screen_size", {})).get("size"), "width", "height")
        if not size or not all(size):
            raise Fault("sandbox", "the cua server did not give the size of its screen")
        display = {name: value for name, value in sandbox.machine.env.items() if name == "DISPLAY"}
        yield CuaDesktop(sandbox, size, display, server)


def _pair(given: object, first: str, second: str) -> tuple[int, int] | None:
    a, b = (given.get(first), given.get(second)) if isinstance(given, dict) else (None, None)
    if isinstance(a, int) and isinstance(b, int) and 0 <= min(a, b) <= max(a, b) < 2**16:
        return a, b
    return None
