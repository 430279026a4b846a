"""What every provider must do."""

import asyncio
import os
import random

import pytest
import rigs
from support import is_running, unique_sleep, wait_until, write

from worktrial.core.errors import Fault
from worktrial.core.sandbox import Command, FileError, MachineSpec, SubmissionRefused
from worktrial.core.tree import Tree
from worktrial.core.units import MB
from worktrial.sandbox.client import open_sandbox

pytestmark = [pytest.mark.anyio, rigs.on(*rigs.NAMES)]


@pytest.fixture
def provider(rig):
    return rig.provider()


@pytest.fixture
async def sandbox(provider):
    async with open_sandbox(provider, MachineSpec()) as running:
        yield running


async def bash(sandbox, script, **options):
    return await sandbox.run(Command(["bash", "-c", script], **options))


async def seal(sandbox, destination, most=10 * MB):
    return await sandbox.files.download(f"{sandbox.machine.workspace}/out", destination, most)


async def test_a_command_gets_its_input_and_gives_its_output_and_status(sandbox):
    ended = await bash(sandbox, "cat; echo $WHO >&2; exit 7", stdin=b"in\0\xff", env={"WHO": "Zoë"})
    assert (ended.stdout, ended.stderr, ended.code) == (b"in\0\xff", "Zoë\n".encode(), 7)
    assert ended.breach is None


async def test_megabytes_pass_both_ways_unchanged(sandbox):
    data = random.Random(1).randbytes(5 * MB)
    assert (await bash(sandbox, "cat", stdin=data)).stdout == data


async def test_input_that_is_never_read_holds_nothing_up(sandbox):
    assert (await bash(sandbox, "echo hi", stdin=bytes(5 * MB))).stdout == b"hi\n"


async def test_a_missing_program_is_an_error_and_the_sandbox_lives_on(sandbox):
    with pytest.raises(FileError, match="no-such-program"):
        await sandbox.run(Command(["no-such-program"]))
    assert (await bash(sandbox, "true")).code == 0


async def test_long_output_keeps_its_start_and_its_end(sandbox):
    ended = await bash(sandbox, "echo first; yes | head -c 20000000; echo last", most_output=1000)
    assert ended.stdout.startswith(b"first\n")
    assert ended.stdout.endswith(b"last\n")
    assert b"bytes left out]" in ended.stdout
    assert len(ended.stdout) < 100_000


async def test_a_command_is_killed_at_its_time_limit(sandbox):
    ended = await bash(sandbox, "trap '' TERM; echo begun; sleep 1000", timeout=1.5)
    assert (ended.breach, ended.stdout) == ("time_limit", b"begun\n")


async def test_a_daemon_outlives_its_command_but_not_kill_all(sandbox):
    await bash(sandbox, "(setsid nohup bash -c 'echo $$ > pid; exec sleep 1000' &)")
    is_alive = "until [ -s pid ]; do sleep 0.1; done; kill -0 $(cat pid)"
    assert (await bash(sandbox, is_alive)).code == 0
    await sandbox.kill_all()
    assert (await bash(sandbox, is_alive)).code != 0


async def test_nothing_outlives_the_sandbox(provider, rig):
    sleep, before = unique_sleep(), rig.leftovers()
    async with open_sandbox(provider, MachineSpec()) as sandbox:
        await bash(sandbox, f"(setsid {sleep} &) ; sleep 0.5")
        # A virtual machine's processes cannot be seen from here, but it can.
        assert is_running(sleep) or rig.leftovers() != before
    wait_until(lambda: not is_running(sleep) and rig.leftovers() == before, 20)


async def test_a_folder_comes_back_as_it_went_in(sandbox, tmp_path):
    big = random.Random(2).randbytes(3 * MB)
    source = write(tmp_path / "a", {"x/y/東京 z.bin": big, "empty": "", "-run\n.sh": "#!"})
    (source / "-run\n.sh").chmod(0o755)
    (source / "hollow").mkdir()
    await sandbox.files.upload(Tree.scan(source), f"{sandbox.machine.workspace}/out")
    assert await seal(sandbox, tmp_path / "b") == {}
    assert Tree.scan(tmp_path / "b").digest == Tree.scan(source).digest


async def test_a_file_that_changed_since_it_was_listed_is_not_staged(sandbox, tmp_path):
    tree = Tree.scan(write(tmp_path, {"a": "before"}))
    write(tmp_path, {"a": "and after"})
    with pytest.raises(Fault, match="changed during the run"):
        await sandbox.files.upload(tree, sandbox.machine.workspace)


async def test_only_plain_files_come_out(sandbox, tmp_path):
    await bash(
        sandbox,
        r"""mkdir out; cd out; echo mine > real; ln -s real alias; ln -s /etc/passwd outside
        ln -s .. up; ln -s loop loop; mkfifo pipe; touch $'bad\xff' $'esc\e[2J'
        mkdir shut; echo hidden > shut/f; chmod 000 shut/f shut .""",
    )
    left_out = await seal(sandbox, tmp_path / "out")
    assert sorted(left_out) == ["bad\\udcff", "esc\\x1b[2J", "loop", "outside", "pipe", "up"]
    assert sorted(os.listdir(tmp_path / "out")) == ["alias", "real", "shut"]
    assert not (tmp_path / "out/alias").is_symlink()
    assert (tmp_path / "out/alias").read_text() == "mine\n"
    assert (tmp_path / "out/shut/f").read_text() == "hidden\n"


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("truncate -s 1T sparse", "it is 1 TB"),
        ("head -c 6M /dev/zero > a; ln a b", "it is 12 MB"),
        ("mkdir -p $(printf 'd/%.0s' {1..100})", "path longer"),
    ],
)
async def test_a_folder_past_a_limit_is_refused_unread(sandbox, tmp_path, script, why):
    await bash(sandbox, f"mkdir out; cd out; {script}")
    with pytest.raises(SubmissionRefused, match=why):
        await seal(sandbox, tmp_path / "out")
    assert os.listdir(tmp_path / "out") == []


async def test_reading_or_writing_a_pipe_does_not_wait(sandbox):
    await bash(sandbox, "mkfifo pipe")
    with pytest.raises(FileError):
        await sandbox.files.write(f"{sandbox.machine.workspace}/pipe", b"x")
    with pytest.raises(FileError, match="not a regular file"):
        await sandbox.files.read(f"{sandbox.machine.workspace}/pipe", 10)


async def test_a_forwarded_port_carries_many_connections(sandbox):
    async def shout(reader, writer):
        writer.write((await reader.read()).upper())
        await writer.drain()
        writer.close()

    client = """
import socket, sys
from concurrent.futures import ThreadPoolExecutor
def call(number):
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
        connection.sendall(b"call %d " % number * 20000)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read() == b"CALL %d " % number * 20000
print(sum(ThreadPoolExecutor(100).map(call, range(150))))
"""
    async with await asyncio.start_server(shout, "127.0.0.1", 0) as server:
        port = await sandbox.forward(server.sockets[0].getsockname()[1])
        ended = await sandbox.run(Command(["python3", "-c", client, str(port)], timeout=100))
    assert ended.stdout == b"150\n", ended.stderr
