"""The parts of `--executor ray` that need no cluster: a node's program, reached by a socket."""

import asyncio
import contextlib
import os
import random
import socket
import sys
from types import SimpleNamespace

import pytest
from support import is_running, unique_sleep, write

from worktrial.contrib.ray import relay, uploads
from worktrial.contrib.ray.client import NodeClient
from worktrial.contrib.ray.node import Node
from worktrial.contrib.ray.peer import protocol_digest
from worktrial.contrib.ray.provider import on_ray
from worktrial.contrib.ray.scheduler import Needs, Pool
from worktrial.core.environment import Hardware
from worktrial.core.errors import Fault
from worktrial.core.sandbox import Command, MachineSpec, RunContext
from worktrial.core.tree import Tree
from worktrial.core.units import GB, MB
from worktrial.sandbox.client import open_sandbox

pytestmark = pytest.mark.anyio


@pytest.fixture
async def wired(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKTRIAL_CACHE", str(tmp_path / "cache"))
    near, far = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
    client, node = NodeClient("yonder", near[1].write, print), Node(far[1])
    tasks = [
        asyncio.create_task(p.listen(e[0])) for p, e in ((client.peer, near), (node.peer, far))
    ]
    await client.peer.call("make_provider", 0, "process", {}, {})
    provider = SimpleNamespace(boot=lambda spec: client.boot(0, spec), abilities=frozenset())
    yield SimpleNamespace(client=client, node=node, provider=provider, cache=tmp_path / "cache")
    await node.peer.close(60)
    for task in tasks:
        task.cancel()
    for _, writer in (near, far):
        writer.close()


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


async def test_machines_share_a_line_and_keep_their_bytes_apart(wired):
    async def echo(seed):
        data = random.Random(seed).randbytes(3 * relay.WINDOW)
        async with open_sandbox(wired.provider, MachineSpec()) as sandbox:
            assert (sandbox.machine.name, sandbox.platform.has_host_programs) == ("yonder", False)
            return (await sandbox.run(Command(["cat"], stdin=data))).stdout == data

    assert await asyncio.gather(*map(echo, range(3))) == [True] * 3


async def test_a_machine_that_floods_fills_no_memory_and_holds_up_no_other(wired):
    async with wired.provider.boot(MachineSpec()) as machine:
        machine.writer.write(b"while True: sys.stdout.buffer.write(bytes(65536))\n")
        await until(lambda: len(machine.reader._buffer) >= relay.WINDOW)
        async with open_sandbox(wired.provider, MachineSpec()) as other:
            assert (await other.run(Command(["cat"], stdin=bytes(MB)))).stdout == bytes(MB)
        assert len(machine.reader._buffer) < 2 * relay.WINDOW
        assert await machine.reader.readexactly(5 * relay.WINDOW) == bytes(5 * relay.WINDOW)


@pytest.mark.parametrize("how", ["cancelled", "runner gone"])
async def test_a_machine_ends_with_its_user(wired, how):
    sleep = unique_sleep()

    async def use():
        async with open_sandbox(wired.provider, MachineSpec()) as sandbox:
            await sandbox.run(Command(sleep.split()))

    using = asyncio.create_task(use())
    await until(lambda: is_running(sleep))
    if how == "cancelled":
        using.cancel()
    else:
        await wired.node.peer.close(60)
    await until(lambda: not is_running(sleep))
    wired.client.cut(Fault("sandbox", "the node yonder was lost"))
    with pytest.raises(asyncio.CancelledError if how == "cancelled" else Fault):
        await using


async def test_a_lost_node_is_a_fault_that_is_retried(wired):
    async with open_sandbox(wired.provider, MachineSpec()) as sandbox:
        wired.client.cut(Fault("sandbox", "the node yonder was lost"))
        with pytest.raises(Fault, match="yonder was lost") as caught:
            await sandbox.run(Command(["true"]))
    assert (caught.value.kind, caught.value.lasting) == ("sandbox", False)


async def test_an_idle_node_is_let_go_and_a_busy_one_is_not(wired):
    serving = asyncio.create_task(wired.client.serve(0.01, 60))
    async with wired.client.in_use():
        await asyncio.sleep(0.1)
        assert not wired.client.peer.lost
    await asyncio.wait_for(serving, 60)
    assert wired.client.peer.lost


async def test_a_node_that_hangs_is_given_up(wired, monkeypatch):
    monkeypatch.setattr(wired.node.peer, "feed", lambda _: None)
    serving = asyncio.create_task(wired.client.serve(0.01, 0.01))
    with pytest.raises(Fault, match="yonder stopped answering"):
        async with wired.client.in_use(), wired.provider.boot(MachineSpec()):
            pass
    await serving


async def test_a_folder_arrives_as_a_mount_would_show_it(wired, tmp_path):
    big = random.Random(1).randbytes(11 * MB)
    small = {f"many/{number}": str(number) for number in range(1500)}
    source = write(tmp_path / "a", {"lib/東京 big": big, "empty": "", "run": "#!", **small})
    (source / "run").chmod(0o700)
    (source / "hollow").mkdir()
    (source / "lib/link").symlink_to("../run")
    (source / "nowhere").symlink_to("/no/such/file")
    await wired.client.ship(upload := uploads.pack(source))
    there = uploads.NodeCache().fetch(upload.id)
    assert uploads.pack(there).id == upload.id
    assert (there / "lib/東京 big").read_bytes() == big
    assert os.readlink(there / "lib/link") == "../run"
    assert (there / "run").stat().st_mode & 0o777 == 0o755
    assert (there / "run").stat().st_mtime_ns == (source / "run").stat().st_mtime_ns
    await uploads.send(upload, wired.client.peer, lambda: pytest.fail("it was sent twice"))


async def test_a_tree_brings_only_what_it_lists(wired, tmp_path):
    source = write(tmp_path / "a", {"x/Dockerfile": "FROM y", "secret": "4217"})
    tree = Tree.scan(source, lambda path: path.name == "secret")
    await wired.client.ship(upload := uploads.pack(tree))
    assert uploads.NodeCache().fetch(upload.id).digest == tree.digest


@pytest.mark.parametrize(("content", "why"), [("after!", "changed during"), (None, "cannot read")])
async def test_what_changed_since_its_digest_is_not_kept(wired, tmp_path, content, why):
    file = write(tmp_path, {"root.tar": "before"}) / "root.tar"
    upload = uploads.pack(file)
    file.write_text(content) if content else file.unlink()
    with pytest.raises(Fault, match=why):
        await wired.client.ship(upload)
    assert [path.name for path in wired.cache.rglob("*")] == ["shipped"]


async def test_trouble_with_a_nodes_disk_is_a_fault_and_does_not_stop_the_run(wired, tmp_path):
    wired.cache.write_text("in the way")
    with pytest.raises(Fault, match="NotADirectoryError"):
        await wired.client.ship(uploads.pack(write(tmp_path / "a", {"b": "c"})))


async def test_another_commit_of_the_same_version_is_refused(wired):
    await wired.client.peer.call("greet", protocol_digest())
    with pytest.raises(Fault, match="another commit"):
        await wired.client.peer.call("greet", "something else")


def test_a_task_that_states_no_needs_gets_the_usual():
    assert Needs.of(Hardware()).resources == {"CPU": 0.25, "memory": 512 * MB}
    asked = Hardware(cpus=2.5, memory="2GB", gpus=1)
    assert Needs.of(asked).resources == {"CPU": 2.5, "memory": 2 * GB, "GPU": 1}


class Ledger:
    """Room on one node, as a pool sees it."""

    def __init__(self, room):
        self.room, self.held, self.made = room, 0, 0
        self.pool = Pool(self.reserve, lambda: 256)

    @contextlib.asynccontextmanager
    async def reserve(self, size):
        await until(lambda: self.held + size <= self.room)
        self.held, self.made = self.held + size, self.made + 1
        try:
            yield "yonder"
        finally:
            self.held -= size


@pytest.mark.parametrize(("room", "trials"), [(1, 20), (100, 1000), (4000, 3000)])
async def test_a_pool_shares_few_reservations_and_gives_all_back(room, trials):
    ledger, inside, full = Ledger(room), set(), asyncio.Event()

    async def trial(number):
        async with ledger.pool.place():
            inside.add(number)
            assert len(inside) <= ledger.held
            if len(inside) >= min(room - 32, trials):
                full.set()
            await full.wait()
            inside.remove(number)

    tasks = [asyncio.create_task(trial(number)) for number in range(trials + 5)]
    await asyncio.sleep(0)
    for task in tasks[:5]:
        task.cancel()
    await asyncio.wait_for(asyncio.gather(*tasks[5:]), 60)
    await until(lambda: ledger.held == 0)
    assert ledger.made < trials / 10


async def test_a_place_on_a_node_that_may_be_dead_is_not_handed_on():
    ledger = Ledger(1)
    async with contextlib.AsyncExitStack() as stack:
        async with ledger.pool.place() as node:
            waiting = asyncio.create_task(stack.enter_async_context(ledger.pool.place()))
            await asyncio.sleep(0)
            ledger.pool.retire(node)
        await waiting
    assert ledger.made == 2


def test_a_provider_of_remote_machines_stays_with_the_runner():
    remote = SimpleNamespace(abilities=frozenset({"linux"}))
    assert on_ray(remote, "ssh", {}, RunContext(), None) is remote


async def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    inner = SimpleNamespace(abilities={"graders"}, settings_model=None)
    with pytest.raises(Fault, match="Install the extra `ray`"):
        await on_ray(inner, "process", {}, RunContext(), None).preflight()


@pytest.mark.parametrize(
    ("address", "why"),
    [
        (None, "no Ray cluster is named"),
        ("local", "'local' is no address"),  # Ray would start a cluster.
        ("http://127.0.0.1:{port}", "is no address"),
        ("127.0.0.1:99999", "is no address"),
        ("127.0.0.1:{port}", "no Ray cluster answers at 127.0.0.1"),
        ("ray://127.0.0.1:{port}", "no Ray cluster answers at ray://"),
    ],
)
def test_a_bad_address_is_refused_before_anything_starts(files, address, why):
    files.task()
    files.experiment("oracle")
    with socket.socket() as shut:
        shut.bind(("127.0.0.1", 0))  # The port is ours, and nothing listens on it.
        port = shut.getsockname()[1]
        flags = ["--ray-address", address.format(port=port)] if address else []
        ended = files.cli("run", "experiment.yaml", "--executor", "ray", *flags, status=2)
    assert why in ended.stderr
    assert not files.out.exists()
