"""The desktop and its bridge, on a real X server."""

import asyncio
import base64
import contextlib
import io
import re
import shutil
import time
from typing import NamedTuple

import openpyxl
import pytest
from PIL import Image
from support import require
from support.bridges import connected, local_sandbox

from worktrial.bridges.desktop import open_desktop
from worktrial.bridges.desktop_tools import desktop_bridge
from worktrial.bridges.host import open_bridge_host
from worktrial.bridges.shell import shell_bridge
from worktrial.core.errors import Fault
from worktrial.core.sandbox import Command

pytestmark = [pytest.mark.anyio, pytest.mark.real]

PROGRAMS = ("Xvfb", "openbox", "xclip", "xdotool", "xev", "xterm")
AWKWARD = "Zoë ËÉ 東京 ÿµß Ωω Жж \u0958\ufefb e\u0301 😀 €½ <a|b> ~^`'\"\\ (c) --"


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module", autouse=True)
def programs(bubblewrap):
    require(all(map(shutil.which, PROGRAMS)), f"the desktop's tests need {', '.join(PROGRAMS)}")


@contextlib.asynccontextmanager
async def bridged(sandbox, **options):
    async with (
        open_bridge_host() as host,
        open_desktop(sandbox, **options) as desktop,
        shell_bridge(sandbox, "/workspace", desktop.env) as server,
        connected(host, server) as shell,
        connected(host, desktop_bridge(desktop)) as screen,
    ):
        yield shell, screen


def focused(title):
    return f"until xdotool getactivewindow getwindowname | grep -q {title}; do sleep 0.1; done"


class Event(NamedTuple):
    kind: str
    what: str  # The key's name, or the button's number.
    at: tuple[int, int]
    time: int


class Watched:
    """A desktop with xev all over it."""

    def __init__(self, shell, screen):
        self.shell, self.screen, self._marks = shell, screen, 0

    async def events(self, kinds="Key|Button"):
        """Those since the last time. A press of Pause, which no test uses, marks the end."""
        self._marks += 1
        log = await self.shell.stdout(
            f"xdotool key Pause; until [ $(grep -c Pause events) = {2 * self._marks} ]; "
            "do sleep 0.02; done; cat events"
        )
        found = re.findall(
            r"^(\w+) event.*\n.*time (\d+).*root:\((\d+),(\d+)\),\n"
            r"(?:.*keysym \w+, (\w+)|.*button (\d+))?",
            log,
            re.MULTILINE,
        )
        events = [Event(k, key or b, (int(x), int(y)), int(t)) for k, t, x, y, key, b in found]
        marks = [-1, -1, *(index for index, event in enumerate(events) if event.what == "Pause")]
        return [event for event in events[marks[-3] + 1 : marks[-2]] if re.match(kinds, event.kind)]

    async def presses(self):
        return " ".join("-+"[e.kind.endswith("Press")] + e.what for e in await self.events())


@pytest.fixture(scope="module")
async def shared():
    async with local_sandbox() as sandbox, bridged(sandbox) as (shell, screen):
        await shell.stdout(
            "stdbuf -oL xev -geometry 1280x800+0+0 -event keyboard -event mouse >events & "
            + focused("Tester")
        )
        yield Watched(shell, screen)


@pytest.fixture
async def x(shared):
    await shared.screen("mouse_move", coordinate=[500, 500])
    await shared.events()
    return shared


@pytest.fixture
async def fresh():
    async with local_sandbox() as sandbox, bridged(sandbox) as tools:
        yield tools


async def test_the_tools_and_their_parameters(x):
    assert await x.screen.parameters() == {
        "key": "keys",
        "key_down": "keys",
        "key_up": "keys",
        "hold_key": "keys duration",
        "type": "text",
        "mouse_move": "coordinate",
        "click": "coordinate? button? clicks?",
        "drag": "coordinate start_coordinate? button?",
        "mouse_down": "button?",
        "mouse_up": "button?",
        "scroll": "direction amount coordinate?",
        "wait": "duration",
        "screenshot": "save_path?",
        "cursor_position": "",
        "get_screen_size": "",
    }


async def test_key(x):
    await x.screen("key", keys=["Control", "S"])
    assert await x.presses() == "+Control_L +s -s -Control_L"
    await x.screen("key", keys=["+"])
    await x.screen("key", keys=["é"])
    assert await x.presses() == "+Shift_L +plus -plus -Shift_L +eacute -eacute"


async def test_the_names_of_keys(x):
    names = {
        "ctrl control": "Control_L",
        "shift": "Shift_L",
        "alt option": "Alt_L",
        "cmd meta command win super": "Super_L",
        "enter Return": "Return",
        "esc escape": "Escape",
        "tab": "Tab",
        "space": "space",
        "backspace": "BackSpace",
        "delete": "Delete",
        "insert": "Insert",
        "up ArrowUp": "Up",
        "down ArrowDown": "Down",
        "left ArrowLeft": "Left",
        "right ArrowRight": "Right",
        "home": "Home",
        "end": "End",
        "page_up PageUp": "Prior",
        "page_down PageDown": "Next",
        "caps_lock CapsLock": "Caps_Lock",
        "f1": "F1",
        "F12": "F12",
        "print_screen PrintScreen": "Print",
    }
    pairs = [(key, symbol) for keys, symbol in names.items() for key in keys.split()]
    for key, _ in pairs:
        await x.screen("key", keys=[key])
    assert [event.what for event in await x.events("KeyPress")] == [symbol for _, symbol in pairs]


async def test_key_down_and_key_up(x):
    await x.screen("key_down", keys=["shift"])
    await x.screen("key", keys=["a"])
    await x.screen("key_up", keys=["shift"])
    await x.screen("key", keys=["a"])
    assert await x.presses() == "+Shift_L +A -A -Shift_L +a -a"


async def test_hold_key(x):
    await x.screen("hold_key", keys=["ctrl", "shift"], duration=0.3)
    events = await x.events()
    assert [event.what for event in events] == ["Control_L", "Shift_L", "Shift_L", "Control_L"]
    assert events[2].time - events[1].time >= 295


async def test_type_ignores_caps_lock_and_leaves_it_on(x):
    await x.screen("key", keys=["caps_lock"])
    await x.screen("type", text="aB\t\r\n")
    await x.screen("key", keys=["c"])
    await x.screen("key", keys=["caps_lock"])
    pressed = [event.what for event in await x.events("KeyPress")]
    assert pressed == ["Caps_Lock", "a", "Shift_L", "B", "Tab", "Return", "C", "Caps_Lock"]


async def test_calls_made_at_once_do_not_mix(x):
    await asyncio.gather(*(x.screen("type", text=letter * 50) for letter in "ab"))
    typed = "".join(event.what for event in await x.events("KeyPress"))
    assert typed in ("a" * 50 + "b" * 50, "b" * 50 + "a" * 50)


async def test_mouse_move(x):
    await x.screen("mouse_move", coordinate=[250, 750])
    assert (await x.events("Motion"))[-1].at == (320, 600)
    await x.screen("mouse_move", coordinate=[1000, 1000])
    assert (await x.shell.stdout("xdotool getmouselocation")).startswith("x:1279 y:799 ")


async def test_cursor_position(x):
    await x.shell.stdout("xdotool mousemove 128 600")
    assert await x.screen("cursor_position") == "Cursor at [100, 750]"


async def test_click(x):
    await x.screen("click")
    await x.screen("click", coordinate=[100, 200], button="right", clicks=2)
    await x.screen("click", button="middle", clicks=3)
    clicks = [("1", (640, 400))] + [("3", (128, 160))] * 2 + [("2", (128, 160))] * 3
    assert [event[:3] for event in await x.events()] == [
        (kind, *click) for click in clicks for kind in ("ButtonPress", "ButtonRelease")
    ]


async def test_drag(x):
    await x.screen("drag", coordinate=[750, 250])
    press, *motion, release = await x.events("Button|Motion")
    if press.kind == "MotionNotify":  # To the start, where the pointer was already.
        press, *motion = motion
    assert press[:3] == ("ButtonPress", "1", (640, 400))
    assert (800, 300) in [event.at for event in motion]
    assert release[:3] == ("ButtonRelease", "1", (960, 200))
    await x.screen("drag", start_coordinate=[100, 500], coordinate=[200, 500], button="right")
    assert [event[1:3] for event in await x.events()] == [("3", (128, 400)), ("3", (256, 400))]


async def test_mouse_down_and_mouse_up(x):
    await x.screen("mouse_down", button="right")
    assert await x.presses() == "+3"
    await x.screen("mouse_up", button="right")
    assert await x.presses() == "-3"


async def test_scroll(x):
    for amount, direction in enumerate(["up", "down", "left", "right"], start=1):
        await x.screen("scroll", direction=direction, amount=amount, coordinate=[250, 250])
    events = await x.events("ButtonPress")
    assert "".join(event.what for event in events) == "4556667777"
    assert {event.at for event in events} == {(320, 200)}


async def test_wait(x):
    await x.screen("key", keys=["a"])
    await x.screen("wait", duration=0.5)
    await x.screen("key", keys=["b"])
    before, after = await x.events("KeyPress")
    assert after.time - before.time >= 500


async def test_bad_input_is_refused_and_nothing_is_pressed(x):
    assert "Did you mean 'enter'" in await x.screen.error("key", keys=["ctrl", "entre"])
    assert "one by one" in await x.screen.error("key", keys=["ctrl+s"])
    assert "key tool" in await x.screen.error("type", text="a\x1b")
    assert "1000" in await x.screen.error("click", coordinate=[1200, 5])
    assert "2 items" in await x.screen.error("click", coordinate=[5])
    assert "60" in await x.screen.error("wait", duration=1e6)
    assert "60" in await x.screen.error("hold_key", keys=["a"], duration=61)
    assert await x.events() == []


async def test_the_clipboard(x):
    assert await x.shell("read_clipboard") == ""
    for text in (AWKWARD + "\n\n", "", "x" * 200_000):
        await x.shell("write_clipboard", text=text)
        assert await x.shell("read_clipboard") == text
    assert await x.shell.stdout("xclip -o -selection clipboard | wc -c") == "200000\n"


async def test_screenshot_and_get_screen_size():
    async with local_sandbox() as sandbox, bridged(sandbox, size=(801, 600)) as (shell, screen):
        size = (await screen.result("get_screen_size")).structured_content
        assert size == {"width": 801, "height": 600}
        assert await shell.stdout("xdotool getdisplaygeometry") == "801 600\n"
        await shell.stdout(f"xterm -T paint -bg '#c81e0a' -geometry 20x10+0+0 & {focused('paint')}")
        deadline, image = time.monotonic() + 60, None
        while image is None or image.getpixel((60, 100)) != (200, 30, 10):
            assert time.monotonic() < deadline
            _, block = (await screen.result("screenshot", save_path="shot.png")).content
            image = Image.open(io.BytesIO(base64.b64decode(block.data)))
        assert (block.mime_type, image.format, image.size) == ("image/png", "PNG", (801, 600))
        assert image.getpixel((700, 500)) == (0, 0, 0)
        assert await shell("read_bytes", path="shot.png") == block.data
        assert "No such file" in await screen.error("screenshot", save_path="absent/shot.png")


async def test_typing_into_a_terminal_is_exact(fresh):
    shell, screen = fresh
    await shell.stdout(f"xterm -T typed -e 'cat >typed; touch done' & {focused('typed')}")
    # More distinct characters than there are keys, in one call and then over several.
    many = "".join(map(chr, range(0x4E00, 0x4E00 + 400)))
    parts = [f"{AWKWARD}\tx\n{many}\n", many[:100], many[100:200], "\n"]
    parts.append("".join(map(chr, [*range(0x20, 0x7F), *range(0xA0, 0x250)])) + "\n")
    for part in parts:
        await screen("type", text=part)
    await screen("key", keys=["ctrl", "d"])
    assert await shell.stdout("until [ -e done ]; do sleep 0.05; done; cat typed") == "".join(parts)


async def test_a_program_that_lags_gets_the_right_characters(fresh):
    shell, screen = fresh
    start = "xterm -T typed -e 'cat >typed; touch done' & echo $!"
    pid = int(await shell.stdout(f"{start}; {focused('typed')}"))
    await shell.stdout(f"kill -STOP {pid}")
    await screen("type", text="Zoë ")
    await screen("type", text="東京\n")
    await screen("key", keys=["ctrl", "d"])
    finish = f"kill -CONT {pid}; until [ -e done ]; do sleep 0.05; done; cat typed"
    assert await shell.stdout(finish) == "Zoë 東京\n"


async def test_typing_into_a_workbook_and_saving_it(fresh):
    require(shutil.which("localc"), "LibreOffice Calc is not installed")
    shell, screen = fresh
    empty = io.BytesIO()
    openpyxl.Workbook().save(empty)
    encoded = base64.b64encode(empty.getvalue()).decode()
    await shell("write_bytes", path="book.xlsx", content_b64=encoded)
    many = "".join(map(chr, range(0x4E00, 0x4E00 + 250)))

    await shell.stdout(f"cp book.xlsx /tmp/old; soffice book.xlsx & {focused('book.xlsx')}")
    await screen("type", text="Zoë 東京\n")
    await screen("type", text=f"Zo\nteh {AWKWARD}\t{many}\n")
    await screen("key", keys=["ctrl", "s"])
    await shell.stdout(
        "until ! cmp -s book.xlsx /tmp/old && python3 -m zipfile -t book.xlsx; do sleep 0.1; done"
    )

    saved = base64.b64decode(await shell("read_bytes", path="book.xlsx"))
    rows = list(openpyxl.load_workbook(io.BytesIO(saved)).active.values)
    assert rows == [("Zoë 東京", None), ("Zo", None), (f"teh {AWKWARD}", many)]
    assert await shell.stdout("fc-list :charset=6771"), "no font has CJK characters"


async def test_with_everything_killed_tools_give_errors_and_leaving_works():
    async with local_sandbox() as sandbox, bridged(sandbox) as (shell, screen):
        await sandbox.kill_all()
        assert "not running" in await screen.error("screenshot")
        assert "not running" in await screen.error("type", text="a")
        assert "display" in await shell.error("read_clipboard")
        assert "display" in await shell.error("write_clipboard", text="a")
        sandbox.machine.writer.close()
        assert "sandbox" in await screen.error("click")


async def test_leaving_ends_the_x_server():
    async with local_sandbox() as sandbox:
        async with open_desktop(sandbox) as desktop:
            manager = Command(["xprop", "-root", "_NET_SUPPORTING_WM_CHECK"], desktop.env)
            assert b"window id" in (await sandbox.run(manager)).stdout
        gone = Command(["bash", "-c", "while xprop -root; do :; done"], desktop.env, timeout=30)
        assert (await sandbox.run(gone)).breach is None


@pytest.mark.parametrize(
    ("script", "message", "lasting"),
    [
        ("", "apt-get install xvfb openbox$", True),
        ("#!/bin/sh\necho no screens >&2; exit 1", "Xvfb failed: no screens", False),
    ],
)
async def test_a_desktop_that_cannot_start_is_a_fault(monkeypatch, script, message, lasting):
    async with local_sandbox() as sandbox:
        setup = 'mkdir /tmp/bin; cd /tmp/bin; ln -s $(type -p bash python3 xclip) .; [ -z "$1" ] ||'
        setup += '{ echo "$1" | tee Xvfb >openbox; chmod +x Xvfb openbox; }'
        await sandbox.run(Command(["bash", "-c", setup, "-", script]))
        monkeypatch.setitem(sandbox.machine.env, "PATH", "/tmp/bin")
        with pytest.raises(Fault, match=message) as caught:
            async with open_desktop(sandbox):
                pass
    assert (caught.value.kind, caught.value.lasting) == ("sandbox", lasting)
