"""What every provider must do, on every system. Each boots two machines for all of it."""

import asyncio
import os
import secrets
import shlex

import pytest
from support import processes, rigs, wait_until, write
from support.shared_sandbox import OnARig

from worktrial.core.errors import Fault
from worktrial.core.sandbox import FileError, MachineSpec, SubmissionRefused
from worktrial.core.tree import Tree
from worktrial.core.units import MB
from worktrial.sandbox.client import open_sandbox
from worktrial.testing.sandboxes import TICKER, Probe, ProviderSuite, daemon

pytestmark = [pytest.mark.anyio, rigs.on(*rigs.NAMES)]


@pytest.fixture
def posix(probe):
    if probe.sandbox.platform.system == "windows":
        pytest.skip("about POSIX")
    return probe


class TestASandbox(OnARig, ProviderSuite):
    async def test_input_that_is_never_read_holds_nothing_up(self, probe):
        assert (await probe.shell("echo hi", stdin=bytes(5 * MB))).stdout.strip() == b"hi"

    async def test_a_missing_program_is_an_error_and_the_sandbox_lives_on(self, probe):
        with pytest.raises(FileError, match="no-such-program"):
            await probe.run("no-such-program")
        assert (await probe.shell("exit 0")).code == 0

    async def test_long_output_keeps_its_start_and_its_end(self, probe):
        code = "import sys; sys.stdout.buffer.write(b'first' + bytes(20_000_000) + b'last')"
        output = (await probe.python(code, max_output=1000)).stdout
        assert (output[:5], output[-4:]) == (b"first", b"last")
        assert b"bytes left out]" in output
        assert len(output) < 100_000

    async def test_a_file_that_changed_since_it_was_listed_is_not_staged(self, probe, tmp_path):
        tree = Tree.scan(write(tmp_path, {"a": "before"}))
        write(tmp_path, {"a": "and after"})
        with pytest.raises(Fault, match="changed during the run"):
            await probe.files.upload(tree, probe.folder)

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
    async def test_a_folder_past_a_limit_is_refused_unread(self, probe, tmp_path, code, why):
        await probe.does(f"import os; os.mkdir('out'); os.chdir('out'); {code}")
        with pytest.raises(SubmissionRefused, match=why):
            await probe.seal(tmp_path / "out")
        assert os.listdir(tmp_path / "out") == []

    async def test_a_sparse_file_counts_in_full(self, posix, tmp_path):
        # Within the disk limit, since the tests that follow share this sandbox.
        await posix.shell("mkdir out; truncate -s 100M out/sparse")
        with pytest.raises(SubmissionRefused, match="it is 100 MB"):
            await posix.seal(tmp_path / "out")

    async def test_a_shell_with_job_control_does_not_see_its_command_frozen(self, posix):
        # If it did, it would take the command for suspended, and go on without its output.
        waits = "echo >> begun; read line < pipe; echo $line"
        for _ in range(3):
            waits = f"set -m; bash -c {shlex.quote(waits)}; echo $?"
        await posix.shell("mkfifo pipe")
        running = asyncio.create_task(posix.run("bash", "-c", waits))
        while not await posix.read("begun"):
            await asyncio.sleep(0.05)
        for _ in range(50):
            async with posix.sandbox.frozen():
                pass
        await posix.shell("echo received > pipe", timeout=20)
        assert (await running).stdout.split() == [b"received", b"0", b"0", b"0"]

    async def test_reading_or_writing_a_pipe_does_not_wait(self, posix):
        await posix.shell("mkfifo pipe")
        with pytest.raises(FileError):
            await posix.files.write(f"{posix.folder}/pipe", b"x")
        with pytest.raises(FileError, match="not a regular file"):
            await posix.files.read(f"{posix.folder}/pipe", 10)


async def test_nothing_outlives_the_sandbox(rig):
    mark, before = secrets.token_hex(8), rig.leftovers()

    def is_running():
        return any(mark in line for _, line in processes().values())

    async with open_sandbox(rig.provider(), MachineSpec()) as sandbox:
        probe = Probe(sandbox)
        await sandbox.files.make_folder(probe.folder)
        await probe.does(daemon(f"'{mark}'{TICKER}"))
        await probe.grows("ticks")
        # A virtual machine's processes cannot be seen from here, but it can.
        assert is_running() or rig.leftovers() != before
    wait_until(lambda: not is_running() and rig.leftovers() == before, 60)
