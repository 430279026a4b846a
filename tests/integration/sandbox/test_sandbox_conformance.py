"""What every provider must do, on every system. Each boots two machines for all of it."""

import asyncio
import json
import os
import random
import secrets

import pytest
from support import processes, rigs, wait_until, write
from support.shared_sandbox import TICKER, Bench, SharesASandbox, daemon

from worktrial.core.errors import Fault
from worktrial.core.sandbox import FileError, MachineSpec, SubmissionRefused
from worktrial.core.tree import Tree
from worktrial.core.units import MB
from worktrial.sandbox.client import open_sandbox

pytestmark = [pytest.mark.anyio, rigs.on(*rigs.NAMES)]

CAT = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read())"
CALLER = """
import socket, sys
from concurrent.futures import ThreadPoolExecutor
def call(number):
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
        connection.sendall(b"call %d " % number * 20000)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read() == b"CALL %d " % number * 20000
print(sum(ThreadPoolExecutor(100).map(call, range(int(sys.argv[2])))))
"""


@pytest.fixture
def posix(bench):
    if bench.sandbox.platform.system == "windows":
        pytest.skip("about POSIX")
    return bench


@pytest.fixture
async def shouter():
    """A server on the host's loopback: its port, and a list with an entry for each call."""
    calls = []

    async def shout(reader, writer):
        calls.append(writer)
        writer.write((await reader.read()).upper())
        await writer.drain()
        writer.close()

    async with await asyncio.start_server(shout, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1], calls


class TestASandbox(SharesASandbox):
    async def test_it_knows_its_platform(self, bench, rig):
        platform = bench.sandbox.platform
        asking = "import sys; print(sys.platform, '%d.%d' % sys.version_info[:2])"
        system, version = (await bench.does(asking)).replace("win32", "windows").split()
        assert (platform.system, platform.python_version) == (system, version)
        assert platform.processor in ("x86_64", "aarch64")
        assert bool(platform.libc) == (system == "linux")
        assert system in rig.provider().abilities
        ended = await bench.shell("echo one&& exit 3")
        assert (ended.stdout.strip(), ended.code) == (b"one", 3)

    async def test_its_workspace_home_and_temporary_folder_can_be_written(self, bench):
        machine = bench.sandbox.machine
        places = [machine.workspace, machine.env["HOME"], machine.env["TMPDIR"]]
        writing = "import sys\nfor path in sys.argv[1:]: open(path + '/probe', 'w').write('x')"
        await bench.does(writing, *places)
        assert [await bench.files.read(f"{place}/probe", 9) for place in places] == [b"x"] * 3

    async def test_a_command_gets_its_input_and_gives_its_output_and_status(self, bench):
        code = f"{CAT}; import os; os.write(2, os.environ['WHO'].encode()); sys.exit(7)"
        data = b"in\0\xff\r\n\x1a\n"
        ended = await bench.python(code, stdin=data, env={"WHO": "Zoë"})
        assert (ended.stdout, ended.stderr, ended.code) == (data, "Zoë".encode(), 7)
        assert ended.breach is None

    async def test_arguments_stay_text(self, bench):
        given = ["", "a b", '"', 'a\\"b\\', "c:\\d e\\", "$HOME %PATH% `x` !y! ^&|<>*", "東京\n\t"]
        said = await bench.does("import json, sys; print(json.dumps(sys.argv[1:]))", *given)
        assert json.loads(said) == given

    async def test_megabytes_pass_both_ways_unchanged(self, bench):
        data = random.Random(1).randbytes(5 * MB)
        assert (await bench.python(CAT, stdin=data)).stdout == data

    async def test_input_that_is_never_read_holds_nothing_up(self, bench):
        assert (await bench.shell("echo hi", stdin=bytes(5 * MB))).stdout.strip() == b"hi"

    async def test_a_missing_program_is_an_error_and_the_sandbox_lives_on(self, bench):
        with pytest.raises(FileError, match="no-such-program"):
            await bench.run("no-such-program")
        assert (await bench.shell("exit 0")).code == 0

    async def test_long_output_keeps_its_start_and_its_end(self, bench):
        code = "import sys; sys.stdout.buffer.write(b'first' + bytes(20_000_000) + b'last')"
        output = (await bench.python(code, max_output=1000)).stdout
        assert (output[:5], output[-4:]) == (b"first", b"last")
        assert b"bytes left out]" in output
        assert len(output) < 100_000

    async def test_a_command_is_killed_at_its_time_limit(self, bench):
        code = "import signal as s, time; s.signal(s.SIGTERM, s.SIG_IGN)\n"
        code += "print('begun', flush=True); time.sleep(1000)"
        for seconds in (1, 5, 60):  # Until it has had the time to begin.
            if (ended := await bench.python(code, timeout=seconds)).stdout:
                break
        assert (ended.breach, ended.stdout.strip()) == ("time_limit", b"begun")

    async def test_a_daemon_outlives_its_command_but_not_kill_all(self, bench):
        await bench.does(daemon(TICKER))
        for _ in range(3):  # Nor does it die of writing to the command's output.
            await bench.grows("ticks")
        await bench.sandbox.kill_all()
        assert await bench.growth_of("ticks") == 0

    async def test_frozen_processes_stand_still_and_then_go_on(self, bench):
        await bench.does(daemon(TICKER))
        await bench.grows("ticks")
        async with bench.sandbox.frozen():
            assert await bench.growth_of("ticks") <= 1  # A write may have been on its way.
        for _ in range(2):
            await bench.grows("ticks")

    async def test_a_folder_comes_back_as_it_went_in(self, bench, tmp_path):
        big = random.Random(2).randbytes(3 * MB)
        source = write(tmp_path / "a", {"x/y/東京 z.bin": big, "empty": "", "-a%b": "\r\n\n\x1a."})
        (source / "hollow").mkdir()
        if bench.sandbox.platform.system != "windows":
            write(source, {"-run\n.sh": "#!", "c:\\nul": ""})
            (source / "-run\n.sh").chmod(0o755)
        await bench.files.upload(Tree.scan(source), f"{bench.folder}/out")
        assert await bench.seal(tmp_path / "b") == {}
        assert Tree.scan(tmp_path / "b").digest == Tree.scan(source).digest

    async def test_a_file_that_changed_since_it_was_listed_is_not_staged(self, bench, tmp_path):
        tree = Tree.scan(write(tmp_path, {"a": "before"}))
        write(tmp_path, {"a": "and after"})
        with pytest.raises(Fault, match="changed during the run"):
            await bench.files.upload(tree, bench.folder)

    async def test_only_plain_files_come_out(self, posix, tmp_path):
        script = r"""mkdir out; cd out; echo mine > real; ln -s real alias
        ln -s /etc/passwd outside; ln -s .. up; ln -s loop loop; mkfifo pipe
        touch $'bad\xff' $'esc\e[2J'; mkdir shut; echo hidden > shut/f; chmod 000 shut/f shut ."""
        await posix.run("bash", "-c", script)
        left_out = await posix.seal(tmp_path / "out")
        assert sorted(left_out) == ["bad\\udcff", "esc\\x1b[2J", "loop", "outside", "pipe", "up"]
        assert sorted(os.listdir(tmp_path / "out")) == ["alias", "real", "shut"]
        assert not (tmp_path / "out/alias").is_symlink()
        assert (tmp_path / "out/alias").read_text() == "mine\n"
        assert (tmp_path / "out/shut/f").read_text() == "hidden\n"

    @pytest.mark.parametrize(
        ("code", "why"),
        [
            ("open('a', 'wb').write(bytes(6 * 2**20)); os.link('a', 'b')", "it is 12 MB"),
            ("os.makedirs('d/' * 66)", "path longer"),
        ],
        ids=["links", "depth"],
    )
    async def test_a_folder_past_a_limit_is_refused_unread(self, bench, tmp_path, code, why):
        await bench.does(f"import os; os.mkdir('out'); os.chdir('out'); {code}")
        with pytest.raises(SubmissionRefused, match=why):
            await bench.seal(tmp_path / "out")
        assert os.listdir(tmp_path / "out") == []

    async def test_a_sparse_file_counts_in_full(self, posix, tmp_path):
        # Within the disk limit, since the tests that follow share this sandbox.
        await posix.shell("mkdir out; truncate -s 100M out/sparse")
        with pytest.raises(SubmissionRefused, match="it is 100 MB"):
            await posix.seal(tmp_path / "out")

    async def test_reading_or_writing_a_pipe_does_not_wait(self, posix):
        await posix.shell("mkfifo pipe")
        with pytest.raises(FileError):
            await posix.files.write(f"{posix.folder}/pipe", b"x")
        with pytest.raises(FileError, match="not a regular file"):
            await posix.files.read(f"{posix.folder}/pipe", 10)

    async def test_a_mount_can_be_read_and_the_hosts_folder_not_changed(self, bench, rig, mounted):
        kit = bench.sandbox.machine.mounts["kit"]
        reading = "import sys; print(open(sys.argv[1] + '/deep/note.txt').read())"
        assert await bench.does(reading, kit) == "as it was"
        if "isolation" in rig.provider().abilities:
            before = Tree.scan(mounted).digest
            for name in ("deep/note.txt", "new.txt"):
                await bench.python("import sys; open(sys.argv[1], 'w').write('x')", f"{kit}/{name}")
            assert Tree.scan(mounted).digest == before

    async def test_a_forwarded_port_carries_many_connections(self, bench, shouter):
        port = await bench.sandbox.forward(shouter[0])
        assert await bench.does(CALLER, str(port), "150", timeout=300) == "150"

    async def test_a_closed_network_hides_the_hosts_loopback(self, bench, rig, shouter):
        if "closed_network" not in rig.provider().abilities:
            pytest.skip("it does not claim one")
        port, calls = shouter
        assert (await bench.python(CALLER, str(port), "1", timeout=120)).stdout.strip() != b"1"
        assert not calls
        assert await bench.does(CALLER, str(await bench.sandbox.forward(port)), "1") == "1"


async def test_nothing_outlives_the_sandbox(rig):
    mark, before = secrets.token_hex(8), rig.leftovers()

    def is_running():
        return any(mark in line for _, line in processes().values())

    async with open_sandbox(rig.provider(), MachineSpec()) as sandbox:
        bench = Bench(sandbox)
        await sandbox.files.make_folder(bench.folder)
        await bench.does(daemon(f"'{mark}'{TICKER}"))
        await bench.grows("ticks")
        # A virtual machine's processes cannot be seen from here, but it can.
        assert is_running() or rig.leftovers() != before
    wait_until(lambda: not is_running() and rig.leftovers() == before, 60)
