"""Containers on a real daemon: their limits, their walls, and that they go away."""

import asyncio
import contextlib
import os
import secrets
import struct
import subprocess

import pytest
from support import SOLVE, by, command, rigs, write
from system.docker.helpers import BASE, boot, containers, name_the_base, printed
from system.docker.rig import docker

from worktrial.contrib.docker.container import is_past
from worktrial.contrib.docker.engine import Engine, Output
from worktrial.contrib.docker.provider import DockerProvider
from worktrial.core import leases
from worktrial.core.environment import Hardware
from worktrial.core.errors import Fault
from worktrial.core.sandbox import Command, MachineSpec
from worktrial.core.settings import Limits
from worktrial.core.units import MB
from worktrial.sandbox.client import open_sandbox, why_unusable

pytestmark = pytest.mark.anyio
on_docker = rigs.on("docker")


@on_docker
def test_an_agent_that_is_stopped_is_graded_on_what_it_left(rigged):
    rigged.task(limits={"processes": 50, "memory": "100MB", "disk": "5MB", "time": "90s"})
    hog = "python3 -c 'import time; x = b\"x\" * 2**29; time.sleep(999)'"
    excesses = {
        "processes": ("while :; do sleep 1000 & done", "process_limit"),
        "memory": (hog, "memory_limit"),
        "recovers": (f"{hog} || true", "finished"),
    }
    agents = [command(f"{SOLVE}; {script}", name) for name, (script, _) in excesses.items()]
    filler = command(f"{SOLVE}; head -c 20M /dev/zero > /var/fill; sleep 999", "disk")
    rows = by("system", rigged.run(*agents, filler))
    assert {(row["score"], row["fault"], row["tries"]) for row in rows.values()} == {(1, None, 1)}
    assert rows.pop("disk")["stop"] == "disk_limit"
    assert {name: row["stop"] for name, row in rows.items()} == {
        name: stop for name, (_, stop) in excesses.items()
    }


@on_docker
async def test_only_what_takes_room_counts_against_the_disk_limit(rig):
    async with boot() as sandbox:
        looking = (Engine(), *rig.leftovers(), sandbox.platform.python, 5 * MB)
        await printed(sandbox, "truncate -s 1T sparse; head -c 3M /dev/urandom > a; ln a b")
        assert not await is_past(*looking)
        await printed(sandbox, "cp a /var/c")
        assert await is_past(*looking)


@on_docker
async def test_a_container_is_closed_limited_and_labelled(rig):
    async with boot(limits=Limits(processes=30), hardware=Hardware(cpus=0.5)) as sandbox:
        assert await printed(sandbox, "ls /sys/class/net/*/carrier | grep -c eth || true") == "0"
        assert await printed(sandbox, "tail -n +2 /proc/net/route") == ""
        assert await printed(sandbox, "getent hosts localhost $HOSTNAME | wc -l") == "2"
        (container,) = containers(rig)
        own = os.readlink(f"/proc/{os.getpid()}/ns/net")
        assert await printed(sandbox, "readlink /proc/self/ns/net") != own
    host = container["HostConfig"]
    assert (host["LogConfig"]["Type"], host["NanoCpus"]) == ("none", 5e8)
    assert not host["PortBindings"] and not container["Mounts"]
    assert host["Memory"] > Limits().memory and host["PidsLimit"] > 30
    assert leases.labels_for("none").items() <= container["Config"]["Labels"].items()


@on_docker
async def test_root_cannot_break_the_guest(rig):
    refused = (
        "prlimit --pid 1 --nofile=0:0",
        "setpriv --regid 65534 --clear-groups prlimit --pid 1 --nofile=0:0",
        "exec 3< /proc/1/mem",
        "echo junk > /proc/1/fd/1",
        "mknod disk b 8 0",
    )
    async with boot() as sandbox:
        assert await printed(sandbox, "id -u; prlimit --pid $$ --core=0:0") == "0"
        for script in refused:
            ended = await sandbox.run(Command(["bash", "-c", script]))
            assert b"not permitted" in ended.stderr or b"denied" in ended.stderr, script
        await printed(sandbox, "for signal in {1..31}; do kill -$signal 1; done; echo mine > work")
        wreck = "rm -rf /usr/lib/python3* /etc; : > $(echo /usr/lib/*/libc.so.6)"
        await sandbox.run(Command(["bash", "-c", wreck]))
        await sandbox.kill_all()
        assert await sandbox.files.read("/workspace/work", 10) == b"mine\n"


@on_docker
@pytest.mark.parametrize(
    ("hardware", "why"),
    [({"cpus": 9999}, "9999 processors"), ({"gpus": 1}, "needs a GPU.*Container Toolkit")],
)
async def test_hardware_that_the_daemon_lacks_is_named(rig, hardware, why):
    with pytest.raises(Fault, match=why) as caught:
        async with boot(hardware=Hardware(**hardware)):
            pass
    assert caught.value.lasting and not rig.leftovers()


def cached_volumes(rig):
    return set(docker(rig.env, "volume", "ls", "-q", "--filter=label=worktrial-cache").split())


@on_docker
async def test_mounts_are_read_only_volumes_cached_by_content(rig, tmp_path):
    async def read(name, text):
        folder = write(tmp_path / name, {"lib/run": f"#!/bin/sh\necho {text}"})
        (folder / "lib/run").chmod(0o700)
        (folder / "link").symlink_to("lib/run")
        async with boot(mounts={"tool": folder}) as sandbox:
            tool = sandbox.machine.mounts["tool"]
            assert {m["Type"] for c in containers(rig) for m in c["Mounts"]} == {"volume"}
            return await printed(sandbox, f"cd {tool}; touch new && exit 1; test -L link; ./link")

    word, before = secrets.token_hex(4), cached_volumes(rig)
    assert [await read("a", word), await read("b", word)] == [word, word]
    assert len(cached_volumes(rig) - before) == 1
    assert await read("c", "other") == "other"


@on_docker
async def test_a_volume_that_is_pruned_during_a_run_is_filled_again(rig, tmp_path):
    provider, spec = (
        DockerProvider(),
        MachineSpec(mounts={"tool": write(tmp_path, {"f": "pruned"})}),
    )
    before = cached_volumes(rig)
    assert await why_unusable(provider, spec) is None
    docker(rig.env, "volume", "rm", *cached_volumes(rig) - before)
    assert "volume was removed" in await why_unusable(provider, spec)
    async with open_sandbox(provider, spec) as sandbox:
        assert await printed(sandbox, f"cat {sandbox.machine.mounts['tool']}/f") == "pruned"


@on_docker
async def test_a_kept_container_can_be_entered(rig):
    async with boot(keep=True) as sandbox:
        kept = sandbox.machine.kept
        await printed(sandbox, "echo evidence > note; (setsid sleep 1000 &)")
    try:
        assert [container["State"]["Running"] for container in containers(rig)] == [False]
        assert await DockerProvider().remove_orphans(kept_too=True) == []  # Its maker lives.
        entering = ["script", "-qec", kept.enter, "/dev/null"]  # It wants a terminal.
        with subprocess.Popen(entering, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
            try:
                shell.stdin.write(b"cat note; exit\n")
                shell.stdin.flush()
                shell.wait(60)
                assert b"evidence" in shell.stdout.read()
            finally:
                shell.kill()
    finally:
        await kept.discard()
    assert rig.leftovers() == []


@on_docker
async def test_only_our_own_orphans_are_removed(rig):
    name_the_base(rig)
    dead = leases.labels_for("run") | {leases.LEASE: "0" * 16}
    owners = {
        "orphan": dead,
        "kept": dead | {leases.KEPT: "true"},
        "living": leases.labels_for("run"),
        "elsewhere": dead | {leases.HOST: "another"},
        "stranger": {},
    }
    try:
        for name, labels in owners.items():
            options = [f"--label={key}={value}" for key, value in labels.items()]
            docker(rig.env, "create", f"--name={name}", *options, BASE, "true")
            if name == "orphan":
                docker(rig.env, "network", "create", *options, name)
                docker(rig.env, "volume", "create", *options, name)
        removed = await DockerProvider().remove_orphans(kept_too=False)
        assert removed == [f"Docker {kind} orphan" for kind in ("container", "network", "volume")]
        assert await DockerProvider().remove_orphans(kept_too=True) == ["Docker container kept"]
        assert rig.leftovers() == ["elsewhere", "living", "stranger"]
    finally:
        docker(rig.env, "rm", "--force", *owners, check=False)


@on_docker
async def test_a_boot_that_is_given_up_at_any_moment_leaves_nothing(rig):
    provider = DockerProvider()
    assert await why_unusable(provider, MachineSpec()) is None
    for seconds in (0.001, 0.005, 0.02, 0.05, 0.1, 0.2):
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(seconds), open_sandbox(provider, MachineSpec()):
                await asyncio.Event().wait()
    assert rig.leftovers() == []


@on_docker
async def test_a_container_that_is_killed_from_outside_is_a_fault(rig):
    with pytest.raises(Fault, match="its container was killed") as caught:
        async with boot() as sandbox:
            docker(rig.env, "kill", *rig.leftovers())
            await sandbox.run(Command(["true"]))
    assert (caught.value.kind, caught.value.lasting, rig.leftovers()) == ("sandbox", False, [])


@contextlib.asynccontextmanager
async def over_tcp(path):
    async def copy(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65536):
                writer.write(data)
                await writer.drain()

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_unix_connection(path)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    with contextlib.closing(await asyncio.start_server(relay, "127.0.0.1", 0)) as server:
        yield f"tcp://127.0.0.1:{server.sockets[0].getsockname()[1]}"


@on_docker
async def test_the_current_context_leads_to_a_daemon_over_tcp(rig, tmp_path, monkeypatch):
    env = {"DOCKER_CONFIG": str(tmp_path / "config")}
    async with over_tcp(rig.env["DOCKER_HOST"].removeprefix("unix://")) as address:
        docker(env, "context", "create", "far", f"--docker=host={address}")
        docker(env, "context", "use", "far")
        monkeypatch.setenv("DOCKER_CONFIG", env["DOCKER_CONFIG"])
        monkeypatch.delenv("DOCKER_HOST")
        async with boot(mounts={"tool": write(tmp_path / "tool", {"f": "far"})}) as sandbox:
            assert await printed(sandbox, f"cat {sandbox.machine.mounts['tool']}/f") == "far"
    assert rig.leftovers() == []
    why = await why_unusable(DockerProvider())
    assert f"cannot reach the Docker daemon at {address}" in why and "DOCKER_HOST" in why


async def test_what_is_missing_is_named_with_its_mend(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "not on the PATH. Install it" in await why_unusable(DockerProvider())
    write(tmp_path, {"docker": ""}).joinpath("docker").chmod(0o755)
    assert "docker.sock: No such file or directory. Start" in await why_unusable(DockerProvider())


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (b"", "it hung up"),
        (b"SSH-2.0\r\n\r\n", "it hung up"),
        (b"HTTP/1.1 200 OK\r\n\r\n<html>", "is no Docker daemon"),
        (b"HTTP/1.1 502 Bad Gateway\r\n\r\nstill starting", "said: still starting"),
        (
            b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n\r\n"
            b'{"ApiVersion": "1.47", "Os": "windows"}',
            "Switch it to Linux containers",
        ),
    ],
)
async def test_a_daemon_that_answers_wrongly_is_a_fault(tmp_path, monkeypatch, reply, why):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(reply)
        writer.close()

    write(tmp_path, {"docker": ""}).joinpath("docker").chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DOCKER_HOST", "unix://socket")
    async with await asyncio.start_unix_server(answer, "socket"):
        assert why in await why_unusable(DockerProvider())


@pytest.mark.parametrize("step", [1, 3, 8, 9, 1000])
async def test_the_two_streams_are_told_apart_however_they_are_cut(step):
    frames = [(1, b"first "), (2, b"oops"), (1, b""), (1, b"\1\0\0\0 second")]
    sent = b"".join(struct.pack(">BxxxI", stream, len(data)) + data for stream, data in frames)
    output = Output()
    output.framed = True
    for start in range(0, len(sent), step):
        output.feed_data(sent[start : start + step])
    output.feed_eof()
    assert (await output.read(), output.stderr) == (b"first \1\0\0\0 second", b"oops")
