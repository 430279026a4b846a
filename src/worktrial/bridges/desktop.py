"""A desktop inside a sandbox: an X server with no monitor, and a window manager."""

import asyncio
import contextlib
import io
import json
import posixpath
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from mcp.server.mcpserver.exceptions import ToolError
from PIL import Image

from worktrial.bridges.context import ToolContext
from worktrial.bridges.inside import program
from worktrial.core.background import cancel_and_wait
from worktrial.core.errors import Fault
from worktrial.core.sandbox import Command, Sandbox
from worktrial.core.text import last_lines
from worktrial.core.units import KB

MAX_EXTENT = 4096
_PATIENCE = 60.0
_ENV = {
    "SAL_USE_VCLPLUGIN": "gen",  # LibreOffice looks the same whatever toolkits are installed.
    "XCOMPOSEFILE": "/dev/null",  # The usual table rewrites some characters as they are typed.
}
_NAME_MISSING_PACKAGES = """
command -v Xvfb >/dev/null || echo xvfb
command -v openbox >/dev/null || echo openbox
command -v xclip >/dev/null || echo xclip
python3 -I -S -c 'import ctypes; ctypes.CDLL("libXtst.so.6")' || echo libxtst6
"""

Step = tuple[object, ...]  # A method of `inside.x11.Display`, and its arguments.
_LIBREOFFICE_PROFILE = ".config/libreoffice/4/user/registrymodifications.xcu"  # Under HOME.

_OFF_IN_LIBREOFFICE = {
    "Office.Common/Misc": ("FirstRun", "ShowTipOfTheDay"),
    "Office.Common/Save/Document": ("WarnAlienFormat",),
    "Office.Recovery/RecoveryInfo": ("Enabled",),
    "Office.UI.Infobar/Enabled": ("Donate", "GetInvolved", "WhatsNew"),
    "Office.Calc/Input": ("AutoInput",),
    "Office.Writer/AutoFunction/Completion": ("Enable",),
    "Office.Writer/AutoFunction/Format/ByInput": ("Enable",),
    "Office.Common/AutoCorrect": (
        "AddNonBreakingSpace",
        "CapitalAtStartSentence",
        "ChangeDash",
        "ChangeOrdinalNumber",
        "ChangeUnderlineWeight",
        "CorrectAccidentalCapsLock",
        "ReplaceDoubleQuote",
        "ReplaceSingleQuote",
        "SetInetAttribute",
        "TwoCapitalsAtStart",
        "UseReplacementTable",
    ),
}


@dataclass(frozen=True)
class Desktop:
    sandbox: Sandbox
    size: tuple[int, int]
    env: Mapping[str, str]  # What a program needs in order to appear on this desktop.

    @property
    def context(self) -> ToolContext:
        return ToolContext(self.sandbox, self.sandbox.machine.workspace, self.env)

    async def perform(
        self, steps: Sequence[Step], seconds: float = 0, most: int = 64 * KB
    ) -> bytes:
        """Returns what the steps print. `seconds` is how long they may take on purpose."""
        stdin = json.dumps(steps).encode()
        argv = program("x11", self.sandbox.platform.python)
        return await self.context.output_of(argv, stdin, most, seconds + _PATIENCE)

    async def screenshot(self) -> bytes:
        """A PNG. Only bare pixels leave the sandbox, so the host parses no image of the agent's."""
        expected = 4 * self.size[0] * self.size[1]
        pixels = await self.perform([("capture", *self.size)], most=expected)
        if len(pixels) != expected:
            raise ToolError("The screen could not be read.")
        return await asyncio.to_thread(_png, pixels, self.size)

    async def save(self, path: str, png: bytes) -> str:
        """Returns the whole path."""
        target = self.context.resolve(path)
        await self.context.output_of(["bash", "-c", 'cat >"$1"', "save", target], png)
        return target


@contextlib.asynccontextmanager
async def open_desktop(
    sandbox: Sandbox, size: tuple[int, int] = (1280, 800)
) -> AsyncIterator[Desktop]:
    """Yields once windows can open. Leaving ends the X server, if it is still running."""
    if not all(0 < extent <= MAX_EXTENT for extent in size):
        message = f"a desktop must be 1 to {MAX_EXTENT} pixels wide and high"
        raise Fault("task", message, lasting=True)
    await _require_packages(sandbox)
    await _write_settings(sandbox)
    screen = ["-screen", "0", f"{size[0]}x{size[1]}x24", "-dpi", "96"]
    # It would otherwise reset when its last client left, and go black when left alone.
    xvfb = ["Xvfb", "-displayfd", "1", *screen, "-nolisten", "tcp", "-noreset", "-s", "0"]
    async with _service(sandbox, xvfb, {}) as number:
        env = {"DISPLAY": f":{number}", **_ENV}
        async with _service(sandbox, ["openbox", "--sm-disable", "--startup", "echo 0"], env):
            yield Desktop(sandbox, size, env)


async def _require_packages(sandbox: Sandbox) -> None:
    ended = await sandbox.run(Command(["bash", "-c", _NAME_MISSING_PACKAGES], timeout=_PATIENCE))
    if missing := " ".join(ended.stdout.decode(errors="replace").split()):
        message = f"the desktop lacks programs. Install them: sudo apt-get install {missing}"
        raise Fault("sandbox", message, lasting=True)


async def _write_settings(sandbox: Sandbox) -> None:
    settings = {
        ".config/openbox/rc.xml": files("worktrial.bridges").joinpath("openbox.xml").read_bytes(),
        _LIBREOFFICE_PROFILE: _libreoffice_profile(),
    }
    for name, content in settings.items():
        path = posixpath.join(sandbox.machine.env["HOME"], name)
        await sandbox.files.make_folder(posixpath.dirname(path))
        await sandbox.files.write(path, content)


@contextlib.asynccontextmanager
async def _service(
    sandbox: Sandbox, argv: Sequence[str], env: Mapping[str, str]
) -> AsyncIterator[int]:
    """Run a program that prints a line with a number once it is ready. Yields the number."""
    heard = bytearray()
    ready: asyncio.Future[int] = asyncio.Future()

    def hear(data: bytes) -> None:
        heard.extend(data)
        for line in heard.split(b"\n")[:-1]:
            if line.isdigit() and not ready.done():
                ready.set_result(int(line))

    running = asyncio.create_task(sandbox.run(Command(argv, env, max_output=4 * KB), hear))
    either: list[asyncio.Future[Any]] = [ready, running]
    try:
        await asyncio.wait(either, timeout=_PATIENCE, return_when=asyncio.FIRST_COMPLETED)
        if running.done():
            raise Fault("sandbox", f"{argv[0]} failed: {last_lines(running.result().stderr)}")
        if not ready.done():
            raise Fault("sandbox", f"{argv[0]} was not ready within {_PATIENCE:g} seconds")
        yield ready.result()
    finally:
        await cancel_and_wait(running)


def _png(pixels: bytes, size: tuple[int, int]) -> bytes:
    encoded = io.BytesIO()
    Image.frombytes("RGB", size, pixels, "raw", "BGRX").save(encoded, "PNG", compress_level=3)
    return encoded.getvalue()


def _libreoffice_profile() -> bytes:
    """With no dialogs in the way, and no corrections to what is typed."""
    settings = [
        (path, name, "false") for path, names in _OFF_IN_LIBREOFFICE.items() for name in names
    ]
    # Later than any release, so that none greets the user as new.
    settings.append(("Setup/Product", "ooSetupLastVersion", "999.0"))
    items = "".join(
        f'<item oor:path="/org.openoffice.{path}">'
        f'<prop oor:name="{name}" oor:op="fuse"><value>{value}</value></prop></item>\n'
        for path, name, value in settings
    )
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f'<oor:items xmlns:oor="http://openoffice.org/2001/registry">\n{items}</oor:items>\n'
    ).encode()
