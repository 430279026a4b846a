"""The `cua` provider, against the real server. The rest is in the conformance suite."""

import asyncio
import base64
import io
import json
import random
import socket
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from PIL import Image
from support import SOLVE, command, is_running, rigs, unique_sleep, wait_until, write
from support.bridges import connected
from support.rigs import Rig
from support.shared_sandbox import OnARig
from system.cua.rig import SCREEN, linux_python

from worktrial.bridges.desktop_tools import desktop_bridge
from worktrial.bridges.host import open_bridge_host
from worktrial.contrib.cua.inside.relay import SEGMENT
from worktrial.core.errors import Fault
from worktrial.core.sandbox import MachineSpec
from worktrial.sandbox.client import open_sandbox, why_unusable
from worktrial.testing.sandboxes import Probe

pytestmark = pytest.mark.anyio

# A red window over most of the screen, which notes what is done to it.
WINDOW = """
import time, tkinter
log = open("events", "w", 1, "utf-8")
root = tkinter.Tk()
root.geometry("760x540+0+0")
root.configure(background="red")
root.bind("<KeyPress>", lambda e: print("key", e.keysym, "ctrl" * (e.state & 4 > 0), file=log))
root.bind("<ButtonPress>", lambda e: print("down", e.num, e.x_root, e.y_root, file=log))
root.bind("<ButtonRelease>", lambda e: print("up", e.num, e.x_root, e.y_root, file=log))
root.bind("<MouseWheel>", lambda e: print("down", 4 if e.delta > 0 else 5, file=log))
root.wait_visibility()
while not root.focus_get():
    root.focus_force()
    root.update()
    time.sleep(0.05)
root.update()
print("ready", file=log)
root.mainloop()
"""
SEES_THE_SCREEN = """
import json, os, urllib.request
call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "screenshot"}}
answer = urllib.request.urlopen(os.environ["WORKTRIAL_MCP_DESKTOP"], json.dumps(call).encode())
print(json.load(answer)["result"]["content"][0]["text"], "DISPLAY" in os.environ)
"""
WITH_LEASE = """
from worktrial.cli.app import main
from worktrial.contrib.cua import file_channel
file_channel.LEASE = {}
main()
"""


def provider(**settings):
    return Rig({"sandbox": {"provider": "cua", **settings}}).provider()


def address_of(rig):
    return rig.settings["sandbox"]["hosts"][0]


class Window:
    def __init__(self, probe, tools):
        self.probe, self.tools, self._seen = probe, tools, 1

    async def events(self):
        """Those since the last time. A press of F12, which no test uses, marks the end."""
        await self.tools("key", keys=["f12"])
        async with asyncio.timeout(120):
            while True:
                log = (await self.probe.read("events")).decode().splitlines()
                events = [line.strip() for line in log[self._seen :]]
                if "key F12" in events:
                    self._seen = len(log)
                    return events[:-1]
                await asyncio.sleep(0.05)


@rigs.on("cua", "wine")
class TestTheDesktop(OnARig):
    @pytest.fixture
    async def window(self, probe):
        platform = probe.sandbox.platform
        python = platform.python if platform.system == "windows" else str(linux_python())
        showing = asyncio.create_task(probe.run(python, "-c", WINDOW))
        async with asyncio.timeout(120):
            while not await probe.read("events"):
                assert not showing.done(), showing.result().stderr
                await asyncio.sleep(0.05)
        async with (
            open_bridge_host() as host,
            probe.sandbox.machine.own_desktop(probe.sandbox) as desktop,
            connected(host, desktop_bridge(desktop)) as tools,
        ):
            yield Window(probe, tools)
        showing.cancel()

    async def test_the_screen_and_the_keyboard(self, window, probe):
        tools = window.tools
        path = f"{probe.folder}/seen.png"
        png = base64.b64decode((await tools.result("screenshot", save_path=path)).content[1].data)
        picture = Image.open(io.BytesIO(png)).convert("RGB")
        assert (picture.size, picture.getpixel((400, 300))) == (SCREEN, (255, 0, 0))
        assert await probe.read("seen.png") == png

        await tools("key", keys=["ctrl", "s"])
        await tools("key", keys=["PageDown"])
        await tools("type", text="ab" * 30 + "\n")
        keys = [event.removeprefix("key ") for event in await window.events()]
        assert keys == ["Control_L", "s ctrl", "Next", *"ab" * 30, "Return"]

        if probe.sandbox.platform.system == "linux":
            await tools("type", text="Zë東")
            typed = [event for event in await window.events() if "Shift" not in event]
            assert typed == ["key Z", "key ediaeresis", "key U6771"]

    async def test_the_pointer(self, window, probe):
        if probe.sandbox.platform.system == "windows":
            pytest.skip("Wine's pointer springs back to the X server's")
        tools = window.tools
        await tools("click", coordinate=[250, 500], button="right", clicks=2)
        await tools("drag", coordinate=[750, 100])
        drag = ["down 1 200 300", "up 1 600 60"]
        assert await window.events() == ["down 3 200 300", "up 3 200 300"] * 2 + drag
        assert await tools("cursor_position") == "Cursor at [750, 100]"

        await tools("scroll", direction="down", amount=2)
        await tools("scroll", direction="up", amount=1)
        turns = [event.split()[1] for event in await window.events() if event.startswith("down")]
        assert turns == ["5", "5", "4"]


@rigs.on("cua")
def test_a_whole_trial_on_the_machines_own_desktop(rigged, rig):
    rigged.task(desktop=True, network="public")
    write(rigged.root, {"agent/look.py": SEES_THE_SCREEN})
    (row,) = rigged.run(command(f"python3 $WORKTRIAL_AGENT/look.py && {SOLVE}", files="agent"))
    assert row["score"] == 1
    assert rigged.stdout_of(row) == "The screen, at 800 by 600 pixels. True\n"
    assert rig.leftovers() == []


@rigs.on("cua")
@pytest.mark.parametrize("by", ["the lease", "the next trial"])
def test_a_killed_runners_trial_is_ended(rigged, rig, by):
    sleep = unique_sleep()
    rigged.task(network="public")
    rigged.experiment(command(f"(setsid {sleep} &); {sleep}"))
    launcher = ("-c", WITH_LEASE.format(8 if by == "the lease" else 600))
    with rigged.start("run", "experiment.yaml", launcher=launcher) as runner:
        try:
            wait_until(lambda: is_running(sleep), 180)
        finally:
            runner.kill()
    if by == "the next trial":
        assert asyncio.run(why_unusable(rig.provider(), MachineSpec())) is None
        assert not is_running(sleep)
    wait_until(lambda: not is_running(sleep) and not rig.leftovers(), 120)


@rigs.on("cua")
async def test_what_has_passed_through_the_channel_leaves_the_disk(rig):
    data = random.Random(1).randbytes(2 * SEGMENT + 12345)
    async with open_sandbox(rig.provider(), MachineSpec()) as sandbox:
        assert (
            await Probe(sandbox).run("cat", stdin=data, cwd="/", max_output=None)
        ).stdout == data
        (spool,) = (folder for folder in rig.leftovers() if (folder / "alive").exists())
        assert sorted(path.name for path in spool.glob("*-*")) == ["down-2", "up-2"]


@rigs.on("cua")
async def test_an_agent_that_kills_the_relay_causes_a_fault_and_leaves_no_process(rig):
    sleep = unique_sleep()
    parent_of = "parent() { cut -d' ' -f4 /proc/$1/stat; }"
    script = f"{parent_of}; (setsid {sleep} &); kill -9 $(parent $(parent $PPID)); {sleep}"
    with pytest.raises(Fault, match="ended unexpectedly"):
        async with open_sandbox(rig.provider(), MachineSpec()) as sandbox:
            await Probe(sandbox).shell(script, cwd="/", timeout=120)
    await asyncio.to_thread(wait_until, lambda: not is_running(sleep) and not rig.leftovers())


@rigs.on("cua")
async def test_a_created_machine_keeps_its_own_home_and_is_destroyed(rig, tmp_path):
    commands = {"create": f"echo {address_of(rig)}", "destroy": f"touch {tmp_path}/gone"}
    async with open_sandbox(provider(**commands, list="true"), MachineSpec()) as sandbox:
        assert sandbox.machine.reset
        assert (Path(sandbox.machine.env["HOME"]) / ".worktrial-cua").is_dir()
    assert (tmp_path / "gone").exists()
    async with open_sandbox(rig.provider(), MachineSpec()) as sandbox:
        assert not sandbox.machine.reset
        assert not any(Path(sandbox.machine.env["HOME"]).iterdir())


@rigs.on("cua")
async def test_the_wrong_system_is_named(rig):
    why = await why_unusable(provider(hosts=address_of(rig), os="windows"), MachineSpec())
    assert "must run windows, as `os` says" in why
    assert rig.leftovers() == []


def test_what_it_cannot_do_is_refused_before_anything_starts(files):
    files.task()
    for hosts, why in {"lab-1": "kept off the network", "me@lab-1": "knows no users"}.items():
        files.experiment("noop", sandbox={"provider": "cua", "hosts": hosts})
        assert why in files.cli("run", "experiment.yaml", "--dry-run", status=2).stderr


async def test_a_port_where_nothing_listens():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        why = await why_unusable(provider(hosts="{}:{}".format(*unused.getsockname())))
    assert "no cua-computer-server answers at 127.0.0.1" in why


async def test_a_redirect_is_not_followed():
    asked = []

    async def redirect(request):
        asked.append(request.path)
        raise web.HTTPFound("/elsewhere")

    async with RawTestServer(redirect) as server:
        why = await why_unusable(provider(hosts=f"127.0.0.1:{server.port}"))
    assert "is no cua-computer-server (HTTP 302)" in why
    assert asked == ["/ws"]


@pytest.mark.parametrize(
    ("said", "why"),
    [
        ("<html>", "was lost"),
        ("[]", "was lost"),
        ("[" * 100_000, "was lost"),
        (json.dumps({"success": False, "error": "no\x1b[2J"}), "failed: no\\x1b[2J"),
        (json.dumps({"success": True, "content_b64": "!"}), "nothing could be started"),
    ],
    ids=range(5),
)
async def test_a_server_that_talks_nonsense_is_a_fault(said, why):
    async def answer(request):
        await (link := web.WebSocketResponse()).prepare(request)
        async for _ in link:
            await link.send_str(said)
        return link

    async with RawTestServer(answer) as server:
        assert why in await why_unusable(provider(hosts=f"127.0.0.1:{server.port}"), MachineSpec())
