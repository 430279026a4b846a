"""The bridges' HTTP host, and the shell bridge."""

import asyncio
import base64
import json
import random
import re
import shlex
import signal
import subprocess
import sys
import urllib.error
import urllib.request

import pytest
from support import is_running, unique_sleep
from support.bridges import connected, local_sandbox, until

from worktrial.bridges.host import MAX_CALLS, MAX_REQUEST, open_bridge_host
from worktrial.bridges.server import BridgeServer
from worktrial.bridges.shell import MAX_BYTES, MAX_TEXT, shell_bridge
from worktrial.bridges.terminals import MAX_READ, MAX_TERMINALS, MAX_UNREAD
from worktrial.core.errors import Fault
from worktrial.core.sandbox import Command

pytestmark = pytest.mark.anyio

CWD = "/workspace/here"


@pytest.fixture
async def host():
    async with open_bridge_host() as running:
        yield running


@pytest.fixture
async def sandbox(bubblewrap):
    async with local_sandbox() as running:
        await running.files.make_folder(CWD)
        yield running


@pytest.fixture
async def bridge(sandbox):
    async with shell_bridge(sandbox, CWD, {"WHO": "Zoë"}) as server:
        yield server


@pytest.fixture
async def shell(host, bridge):
    async with connected(host, bridge) as tools:
        yield tools


def call(tool, **arguments):
    parameters = {"name": tool, "arguments": arguments}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": parameters}
    return json.dumps(message).encode()


async def send(host, path, body, length=None):
    reader, writer = await asyncio.open_connection("127.0.0.1", host.port)
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {length or len(body)}\r\n\r\n"
    writer.write(head.encode() + body)
    try:
        return int((await reader.readline()).split()[1])
    finally:
        writer.close()


async def echo(text: str) -> str:
    """Says it back."""
    return text


async def test_a_plain_post_from_inside_the_sandbox_calls_a_tool(host, sandbox, bridge):
    async with host.serve(bridge) as path:
        url = f"http://127.0.0.1:{await sandbox.forward(host.port)}{path}"
        body = call("run_command", command="exit 3")
        script = f"import urllib.request as u; print(u.urlopen({url!r}, {body!r}).read().decode())"
        ended = await sandbox.run(Command(["python3", "-c", script]))
    assert json.loads(ended.stdout)["result"]["structuredContent"]["exit_code"] == 3


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_clients_with_and_without_the_handshake(host, mode):
    async with connected(host, BridgeServer("test", [echo]), mode=mode) as tools:
        assert await tools("echo", text="東京") == "東京"


async def test_each_path_reaches_its_own_server_and_only_while_it_is_served(host):
    def post(path):
        url = f"http://127.0.0.1:{host.port}{path}"
        with urllib.request.urlopen(url, call("echo", text="hi")) as response:
            return json.load(response)["result"]

    async with host.serve(BridgeServer("empty", [])) as other:
        async with host.serve(BridgeServer("test", [echo])) as path:
            assert (await asyncio.to_thread(post, path))["content"][0]["text"] == "hi"
        assert (await asyncio.to_thread(post, other))["isError"]
        for dead in (path, "/mcp"):
            with pytest.raises(urllib.error.HTTPError, match="404"):
                await asyncio.to_thread(post, dead)


async def test_leaving_kills_a_running_command_and_answers_its_caller(host, bridge):
    sleep = unique_sleep()
    async with host.serve(bridge) as path:
        waiting = asyncio.create_task(send(host, path, call("run_command", command=sleep)))
        await until(lambda: is_running(sleep))
    assert await waiting == 404
    await until(lambda: not is_running(sleep))


async def test_bodies_and_calls_in_flight_are_bounded(host):
    entered, release = [], asyncio.Event()

    async def block() -> str:
        entered.append(1)
        await release.wait()
        return "done"

    async with (
        host.serve(BridgeServer("test", [block])) as path,
        host.serve(BridgeServer("other", [echo])) as other,
    ):
        assert await send(host, path, b"", length=MAX_REQUEST + 1) == 413
        calls = asyncio.gather(*(send(host, path, call("block")) for _ in range(MAX_CALLS)))
        await until(lambda: len(entered) == MAX_CALLS)
        assert await send(host, path, call("block")) == 429
        assert await send(host, other, call("echo", text="")) == 200
        release.set()
        assert set(await calls) == {200}
        assert await send(host, path, call("block")) == 200


async def test_the_callers_exception_comes_out_as_it_is(host):
    with pytest.raises(Fault):
        async with host.serve(BridgeServer("test", [echo])):
            raise Fault("task", "not in a group")


async def test_the_host_leaves_signals_alone_and_stops_promptly_when_cancelled():
    entered, before, requests = asyncio.Event(), signal.getsignal(signal.SIGTERM), []

    async def block() -> str:
        entered.set()
        return await asyncio.Future()

    async def run():
        async with open_bridge_host() as host, host.serve(BridgeServer("test", [block])) as path:
            requests.append(asyncio.create_task(send(host, path, b"{", length=100)))
            requests.append(asyncio.create_task(send(host, path, call("block"))))
            await asyncio.Future()

    running = asyncio.create_task(run())
    await entered.wait()
    assert signal.getsignal(signal.SIGTERM) is before
    running.cancel()
    await asyncio.wait([running, *requests], timeout=5)
    assert running.cancelled()
    assert all(request.done() for request in requests)
    await asyncio.gather(*requests, return_exceptions=True)


def test_bad_requests_and_crashing_tools_print_nothing():
    script = f"""
import asyncio
from worktrial.bridges.host import open_bridge_host
from worktrial.bridges.server import BridgeServer

async def crash() -> str:
    raise RuntimeError

async def main():
    async with open_bridge_host() as host, host.serve(BridgeServer("test", [crash])) as path:
        head = f"POST {{path}} HTTP/1.1\\r\\nHost: x\\r\\nContent-Length: %d\\r\\n\\r\\n%b".encode()
        posts = [head % (len(body), body) for body in (b"nonsense", {call("crash")!r})]
        for request in (b"nonsense\\r\\n\\r\\n", *posts):
            reader, writer = await asyncio.open_connection("127.0.0.1", host.port)
            writer.write(request)
            print((await reader.readline()).split()[1].decode())
            writer.close()

asyncio.run(main())
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (ended.stdout, ended.stderr) == (b"400\n400\n200\n", b"")


async def test_the_tools_and_their_parameters(shell):
    assert await shell.parameters() == {
        "run_command": "command timeout?",
        "read_text": "path",
        "write_text": "path content",
        "read_bytes": "path offset? length?",
        "write_bytes": "path content_b64 append?",
        "read_clipboard": "",
        "write_clipboard": "text",
        "pty_start": "command? cwd? env? cols? rows?",
        "pty_input": "pid data",
        "pty_read": "pid timeout_ms?",
        "pty_resize": "pid cols rows",
        "pty_kill": "pid",
    }


async def test_a_command_gives_its_true_exit_code_and_output(shell):
    command = "pwd; echo $WHO >&2; exit 7"
    assert await shell.run(command) == {"exit_code": 7, "stdout": f"{CWD}\n", "stderr": "Zoë\n"}
    text = await shell("run_command", command=command)
    assert text == f"exit_code: 7\nstdout:\n{CWD}\n\nstderr:\nZoë\n"
    assert (await shell.run("kill -TERM $$"))["exit_code"] == 143


async def test_a_command_is_bounded_in_time_and_output(shell):
    slow = await shell.run("sleep 100", timeout=0.2)
    assert slow["exit_code"] == 137
    assert "timed out after 0.2 seconds" in slow["stderr"]
    long = await shell.stdout("seq 1000000")
    assert re.fullmatch(r"1\n2\n.*bytes left out\].*\n1000000\n", long, re.DOTALL)
    assert len(long) < 100_000
    assert "timeout" in await shell.error("run_command", command=":", timeout=1e9)


async def test_text_files(shell):
    content = '{"Zoë": "東京"}\r\n'
    await shell("write_text", path="new folder/$a.txt", content=content)
    assert await shell.stdout(f"cat '{CWD}/new folder/$a.txt'") == content
    assert await shell("read_text", path="new folder/$a.txt") == content
    await shell("write_text", path="~/long", content="東" * MAX_TEXT)
    start, note = (await shell("read_text", path="/home/user/long")).split("\n")
    assert start == "東" * (MAX_TEXT // 3)
    assert note.startswith("[cut")
    assert "No such file" in await shell.error("read_text", path="absent")
    assert "Read-only" in await shell.error("write_text", path="/usr/file", content="x")


async def test_binary_files(shell):
    data = random.Random(1).randbytes(MAX_BYTES + 10)
    for part, append in ((b"old", False), (data[:5], False), (data[5:], True)):
        encoded = base64.encodebytes(part).decode()
        await shell("write_bytes", path="data", content_b64=encoded, append=append)
    start, note = (await shell.result("read_bytes", path="data")).content
    assert note.text == f"[cut: read on from offset {MAX_BYTES}]"
    rest = await shell("read_bytes", path="data", offset=MAX_BYTES, length=None)
    assert base64.b64decode(start.text) + base64.b64decode(rest) == data
    assert base64.b64decode(await shell("read_bytes", path="data", offset=3, length=4)) == data[3:7]
    assert "not base64" in await shell.error("write_bytes", path="data", content_b64="é!")


async def test_there_is_no_clipboard_without_a_desktop(shell):
    assert "no desktop" in await shell.error("read_clipboard")
    assert "no desktop" in await shell.error("write_clipboard", text="x")


async def start(shell, **arguments):
    return int(re.match(r"pid: (\d+)\n", await shell("pty_start", **arguments))[1])


async def read_until(shell, pid, wanted):
    seen = ""
    async with asyncio.timeout(60):
        while wanted not in seen:
            seen += (await shell("pty_read", pid=pid)).removesuffix("\n[running]")
    return seen


async def test_a_conversation_with_a_terminal(shell):
    pid = await start(shell, cwd="..", env={"CITY": "東京"}, cols=100)
    await shell("pty_input", pid=pid, data="echo $$ $PWD $WHO $CITY $(stty size)\n")
    await read_until(shell, pid, f"{pid} /workspace Zoë 東京 24 100")
    await shell("pty_resize", pid=pid, cols=50, rows=10)
    sleep = unique_sleep()
    await shell("pty_input", pid=pid, data=f"stty size; {sleep}\n")
    await read_until(shell, pid, "10 50")
    await until(lambda: is_running(sleep))
    assert (await shell("pty_read", pid=pid, timeout_ms=0)).endswith("[running]")
    await shell("pty_input", pid=pid, data="\x03")
    await until(lambda: not is_running(sleep))
    await shell("pty_input", pid=pid, data="exit 5\n")
    await read_until(shell, pid, "[exited, code 5]")
    assert "closed" in await shell.error("pty_input", pid=pid, data="x")


async def test_killing_a_terminal_ends_its_jobs_even_with_input_unread(shell):
    job, foreground = unique_sleep(), unique_sleep()
    pid = await start(shell, command=f"set -m; trap '' HUP; stty raw -echo; {job} & {foreground}")
    await until(lambda: is_running(job) and is_running(foreground))
    await shell("pty_input", pid=pid, data="x" * 500_000)
    await shell("pty_kill", pid=pid)
    assert (await shell("pty_read", pid=pid)).endswith("[exited, code 137]")
    await until(lambda: not is_running(job) and not is_running(foreground))


async def test_a_terminal_keeps_its_latest_output(shell):
    script = f"print('x' * {2 * MAX_UNREAD} + 'end')"
    pid = await start(shell, command=f"python3 -c {shlex.quote(script)}; touch done")
    await shell.stdout("until [ -e done ]; do sleep 0.05; done")
    first = await shell("pty_read", pid=pid)
    assert re.match(r"\[[\d,]+ earlier bytes left out\]\nx+\n\[cut: read again", first)
    assert len(first) < MAX_READ + 200
    assert (await read_until(shell, pid, "xend")).count("x") < MAX_UNREAD + 200


async def test_terminals_are_bounded_and_end_with_the_bridge(host, sandbox):
    sleep = unique_sleep()
    async with shell_bridge(sandbox, CWD, {}) as server, connected(host, server) as shell:
        assert "No terminal" in await shell.error("pty_kill", pid=1)
        assert "absent" in await shell.error("pty_start", cwd="absent")
        pids = [await start(shell, command=sleep) for _ in range(MAX_TERMINALS)]
        assert "pty_kill" in await shell.error("pty_start")
        await shell("pty_kill", pid=pids[0])
        await start(shell)
        assert is_running(sleep)
    await until(lambda: not is_running(sleep))


async def test_a_sandbox_that_has_gone_gives_tool_errors(sandbox, shell):
    pid = await start(shell, command="sleep 100")
    sandbox.machine.writer.close()
    assert "[running]" not in await shell("pty_read", pid=pid, timeout_ms=30_000)
    assert "sandbox" in await shell.error("run_command", command="true")
    assert "sandbox" in await shell.error("pty_start")
