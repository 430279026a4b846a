"""Boots a kept machine again, and joins this terminal to a shell in it."""

import asyncio
import contextlib
import json
import os
import sys
import termios
import threading
import tty
from collections.abc import Iterator, Sequence
from pathlib import Path

from worktrial.contrib.qemu import vm
from worktrial.contrib.qemu.recipes import Recipe
from worktrial.plugins import Fault
from worktrial.plugins.sandboxes import WORKSPACE

_SHELL = """\
import pty
os.environ.update({env!r}, TERM="xterm")
os.chdir({workspace!r} if os.path.isdir({workspace!r}) else "/")
pty.spawn(["/bin/sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"])
"""


def prepare(folder: Path, argv: Sequence[str], recipe: Recipe) -> list[str]:
    """Returns the command that enters the machine."""
    greeting = recipe.greeting(_SHELL.format(env=dict(recipe.env), workspace=WORKSPACE))
    (folder / "machine.json").write_text(json.dumps({"argv": list(argv), "greeting": greeting}))
    return [sys.executable, "-m", __name__, str(folder)]


async def _enter(argv: Sequence[str], greeting: str) -> None:
    async with vm.running(argv) as machine:
        await machine.greet(greeting)
        loop = asyncio.get_running_loop()

        def type_in() -> None:
            while data := os.read(0, 4096):
                loop.call_soon_threadsafe(machine.writer.write, data)
            loop.call_soon_threadsafe(machine.writer.write, b"\nexit\n")

        with _raw_terminal(), contextlib.suppress(ConnectionError):
            threading.Thread(target=type_in, daemon=True).start()
            while data := await machine.reader.read(4096):
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()


@contextlib.contextmanager
def _raw_terminal() -> Iterator[None]:
    if not os.isatty(0):
        yield
        return
    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)  # The default would drop what was typed during the boot.
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSAFLUSH, before)


if __name__ == "__main__":
    try:
        asyncio.run(_enter(**json.loads(Path(sys.argv[1], "machine.json").read_text())))
    except FileNotFoundError:
        sys.exit("That machine has been removed.")
    except Fault as fault:
        sys.exit(str(fault))
