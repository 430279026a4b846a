"""The ssh sandbox, against real servers. The conformance suite covers commands and files."""

import asyncio
import contextlib
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys

import pytest
import yaml
from support import ROOT, SOLVE, command, is_running, processes, unique_sleep, wait_until, write
from support.rigs import Rig
from system.ssh import sshd
from system.ssh.rig import pool, server_program
from system.ssh.sshd_wine import windows_machine

from worktrial.core.errors import Fault
from worktrial.core.sandbox import Command, MachineSpec
from worktrial.sandbox.client import open_sandbox, why_unusable

pytestmark = [pytest.mark.anyio, pytest.mark.real, pytest.mark.xdist_group("ssh")]


class Remote:
    """One machine, and the user's means to reach it."""

    def __init__(self, settings, server):
        self.settings, self.server = settings, server
        self.client = sshd.Client(server.folder.parent)

    def provider(self, **more):
        return Rig({"sandbox": self.settings | more}).provider()

    def open(self, spec=None, **more):
        return open_sandbox(self.provider(**more), spec or MachineSpec())

    def ssh_process(self):
        (pid,) = (
            pid
            for pid, (_, line) in processes().items()
            if re.match(rf"\S*ssh -F {re.escape(str(self.client.config))} ", line)
        )
        return pid


@pytest.fixture
def start_remote(tmp_path):
    def start(**options):
        settings, (server,) = stack.enter_context(pool(tmp_path / "ssh", 1, **options))
        return Remote(settings, server)

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture
def remote(start_remote):
    return start_remote()


@pytest.fixture
def cloud(tmp_path):
    """Settings whose commands start and stop a server for each machine."""
    client = sshd.Client(tmp_path / "cloud")
    script = shlex.join([sys.executable, "-S", sshd.__file__])
    places = f"{tmp_path}/cloud {server_program()}"
    commands = {verb: f"{script} {verb} {places}" for verb in ("create", "destroy", "list")}
    yield {"provider": "ssh", "ssh_config": str(client.config), **commands}
    for folder in machines_in(tmp_path):
        sshd.power_off(folder)


def machines_in(tmp_path):
    return sorted(tmp_path.glob("cloud/machines/*"))


def servers_in(tmp_path):
    return [line for _, line in processes().values() if f"{tmp_path}/cloud/machines" in line]


async def sh(sandbox, script):
    return (await sandbox.run(Command(["sh", "-c", script], timeout=100))).stdout.decode().strip()


async def until(condition):
    await asyncio.to_thread(wait_until, condition)


async def start_daemon(sandbox):
    sleep = unique_sleep()
    await sh(sandbox, f"setsid {sleep} >/dev/null 2>&1 &")
    await until(lambda: is_running(sleep))
    return sleep


def test_an_experiment_on_a_pool_with_a_dead_machine(project, remote):
    write(project.root, {"agent/main.sh": SOLVE})
    project.script_task()
    agent = command("sh $WORKTRIAL_AGENT/main.sh", files="agent")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        dead = f"127.0.0.1:{deaf.getsockname()[1]}"
        sandbox = remote.settings | {"hosts": [dead, remote.server.address]}
        project.experiment(agent, sandbox=sandbox)
        assert "network: public" in project.cli("run", "experiment.yaml", status=2).stderr
        project.experiment(agent, sandbox=sandbox, network="public", repeats=2)
        said = project.cli("run", "experiment.yaml").stderr
    assert said.count(f"Set {dead} aside") == 1
    rows = project.trials()
    assert [row["score"] for row in rows] == [1, 1]
    assert not any(row["reset"] for row in rows)
    assert remote.server.trial_folders() == []


async def test_host_keys_are_checked_whatever_the_config_says(remote, tmp_path):
    remote.client.add_config("StrictHostKeyChecking no\nNoHostAuthenticationForLocalhost yes")
    remote.client.known_hosts.write_text("")
    log_in = f"ssh -F {remote.client.config} -p {remote.server.port} 127.0.0.1"
    why = await why_unusable(remote.provider())
    assert "host key is not known" in why and why.endswith(log_in)
    assert remote.client.known_hosts.read_text() == ""

    remote.client.trust(remote.server, sshd.make_key(tmp_path / "older"))
    with pytest.raises(Fault, match="host key has changed") as caught:
        async with remote.open():
            pass
    assert caught.value.lasting
    mend = re.search("`(ssh-keygen .*)`", str(caught.value))[1]
    subprocess.run(shlex.split(mend), check=True, capture_output=True)
    assert remote.client.known_hosts.read_text() == ""


async def test_a_refused_login_and_a_bad_config_name_their_mends(remote, tmp_path):
    remote.client.public_key.write_text(sshd.make_key(tmp_path / "another"))
    assert "asks for no password" in await why_unusable(remote.provider())
    remote.client.add_config("Hots lab")
    assert "Bad configuration option: hots" in await why_unusable(remote.provider())
    assert "there is no file" in await why_unusable(remote.provider(ssh_config="nowhere"))


async def test_the_config_is_obeyed_but_nothing_is_forwarded(start_remote, tmp_path, monkeypatch):
    remote = start_remote(config="AcceptEnv *\nLogLevel DEBUG1")
    write(remote.server.home, {".bashrc": "printf 'Welcome! '; env > ~/login-env"})
    monkeypatch.setenv("MY_KEY", "made-up")
    monkeypatch.setenv("RELAY_TO", str(remote.server.port))
    relay = "exec 3<>/dev/tcp/127.0.0.1/$RELAY_TO; cat <&3 & cat >&3"
    write(tmp_path, {"relay.sh": relay})
    agent, port = f"/tmp/ssh-agent-{os.urandom(8).hex()}", sshd.free_port()
    remote.client.add_config(
        f"Host lab\nProxyCommand bash {tmp_path}/relay.sh\nHostName 127.0.0.1\n"
        f"Port {remote.server.port}\nIdentityAgent {agent}\nForwardAgent {agent}\nSendEnv MY_*\n"
        f"RemoteForward {port} 127.0.0.1:{remote.server.port}\nRequestTTY force\n"
        f"RemoteCommand false\nControlMaster yes\nControlPath {agent}.shared\nStdinNull yes"
    )
    with subprocess.Popen(["ssh-agent", "-D", "-a", agent], stdout=subprocess.PIPE) as holder:
        try:
            holder.stdout.readline()
            async with remote.open(hosts="lab") as sandbox:
                assert await sh(sandbox, "echo hi") == "hi"
                assert not os.path.exists(f"{agent}.shared")
        finally:
            holder.terminate()
    login = (remote.server.home / "login-env").read_text()
    log = (remote.server.folder / "log").read_text()
    assert "SSH_CONNECTION" in login and "req exec" in log
    assert "tcpip-forward" not in log
    assert not re.search("MY_KEY|SSH_AUTH_SOCK|SSH_TTY", login)


async def test_each_trial_has_fresh_folders_that_go_whatever_was_done_to_them(start_remote):
    remote = start_remote(shell="/bin/sh")
    write(remote.server.home, {"own": ""})
    async with remote.open() as sandbox:
        first = (await sh(sandbox, 'pwd; echo "$HOME"; echo "$TMPDIR"')).split()
        deep = "d/" * 1500
        await sh(sandbox, f"touch ~/x; mkdir -p {deep} shut/in; ln -s {sshd.HOME} link")
        await sh(sandbox, "chmod 0 shut/in shut ~ .. .")
    assert (remote.server.trial_folders(), os.listdir(remote.server.home)) == ([], ["own"])
    async with remote.open() as sandbox:
        second = (await sh(sandbox, 'pwd; echo "$HOME"; echo "$TMPDIR"; ls -A ~')).split()
    assert len({*first, *second}) == len(first + second) == 6


@pytest.mark.parametrize("mishap", ["connection", "guest killed", "guest stopped"])
async def test_a_trial_that_breaks_leaves_nothing(remote, mishap):
    async with remote.open() as sandbox:
        sleep = await start_daemon(sandbox)
        if mishap == "guest stopped":
            await sh(sandbox, "(until [ -e now ]; do sleep 0.02; done; kill -STOP $PPID; >done) &")
            (folder,) = remote.server.trial_folders()
            (folder / "workspace/now").touch()
            await until((folder / "workspace/done").exists)
        else:
            if mishap == "connection":
                os.kill(remote.ssh_process(), signal.SIGKILL)
            with pytest.raises(Fault, match="ended unexpectedly"):
                await sh(sandbox, "kill -9 $PPID")
    await until(lambda: not is_running(sleep) and not remote.server.trial_folders())


async def test_a_trial_whose_link_went_silent_is_ended_by_the_next(remote, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKTRIAL_CACHE", str(tmp_path / "cache"))
    async with remote.open() as sandbox:
        sleep, silent = await start_daemon(sandbox), remote.ssh_process()
        (left,) = remote.server.trial_folders()
        (lock,) = tmp_path.glob("cache/machines-*/*.lock")
        lock.unlink()  # As if its runner had given up.
        os.kill(silent, signal.SIGSTOP)
        try:
            async with remote.open():
                assert not is_running(sleep)
                assert not (left / "workspace").exists()
        finally:
            os.kill(silent, signal.SIGKILL)


def test_a_killed_runner_leaves_nothing_on_a_pool(project, remote):
    sleep = unique_sleep()
    project.task()
    project.experiment(command(sleep), sandbox=remote.settings, network="public")
    with project.start("run", "experiment.yaml") as runner:
        try:
            wait_until(lambda: is_running(sleep))
        finally:
            runner.kill()
    wait_until(lambda: not is_running(sleep) and not remote.server.trial_folders())


async def test_what_a_power_cut_left_goes_with_the_next_trial(remote):
    async with remote.open() as sandbox:
        remote.server.stop()
        with pytest.raises(Fault, match="ended unexpectedly"):
            await sh(sandbox, "true")
    (left,) = remote.server.trial_folders()
    remote.client.trust(remote.server.start())
    async with remote.open(hosts=remote.server.address):
        assert not left.exists()


@pytest.mark.suite("docs")
def test_the_manuals_examples_are_valid():
    pages = [ROOT / f"docs/reference/sandboxes/{name}.md" for name in ("ssh", "machines")]
    examples = [e for page in pages for e in re.findall("(?s)```yaml\n(.*?)```", page.read_text())]
    providers = [Rig(yaml.safe_load(example)).provider() for example in examples]
    assert len(providers) >= 4 and all("isolation" in p.abilities for p in providers)


def test_keep_on_a_pool(project, remote):
    project.task()
    agents = command(SOLVE, "right"), command("echo my-$((6*7)) > notes", "wrong")
    project.experiment(*agents, sandbox=remote.settings, network="public")
    said = project.cli("run", "experiment.yaml", "--keep").stderr
    (enter,) = re.findall(r"To enter it:\n +(.*)", said)
    assert len(remote.server.trial_folders()) == 1
    inside = subprocess.run(
        shlex.split(enter),
        input="cat notes",
        env=project.env,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "my-42" in inside.stdout
    assert any(
        remote.server.address in name for name in project.json("clean", project.out)["removed"]
    )
    assert remote.server.trial_folders() == []


def only_these_programs(folder, *names):
    folder.mkdir()
    for name in names:
        (folder / name).symlink_to(shutil.which(name, path="/usr/bin:/bin"))
    return folder


async def test_a_machine_with_no_python_is_given_one_once(start_remote, tmp_path):
    path = only_these_programs(tmp_path / "bin", "sh", "uname", "mkdir", "rm", "mv")
    remote = start_remote(path=path)
    with pytest.raises(Fault, match=r"copying one failed: .*tar"):
        async with remote.open():
            pass
    (path / "tar").symlink_to(shutil.which("tar"))
    async with remote.open() as sandbox:
        assert sandbox.platform.python.startswith(f"{sshd.HOME}/.cache/worktrial/python/")
    (path / "tar").unlink()
    (path / "bwrap").symlink_to(shutil.which("bwrap"))
    async with remote.open(bubblewrap=True) as sandbox:
        ended = await sandbox.run(Command([sandbox.platform.python, "-c", "print(6 * 7)"]))
        assert ended.stdout == b"42\n"


async def test_the_wrong_os_is_named(start_remote, tmp_path):
    (path := only_these_programs(tmp_path / "bin")).joinpath("python").symlink_to(sys.executable)
    with pytest.raises(Fault, match="it runs linux, and the sandbox has `os: windows`"):
        async with start_remote(path=path).open(os="windows"):
            pass


@pytest.mark.parametrize("confined", [False, True])
async def test_bubblewrap_closes_the_network_and_the_machines_own_files(remote, confined):
    connect = f"bash -c 'echo > /dev/tcp/127.0.0.1/{remote.server.port}' && echo network"
    write(remote.server.home, {".ssh/key": "key"})
    async with remote.open(bubblewrap=confined) as sandbox:
        reached = await sh(
            sandbox, f"{connect}; cd {sshd.HOME} || echo lost; cat .ssh/key; >.bashrc"
        )
        assert reached.split() == ([] if confined else ["network", "key"])
        assert (remote.server.home / ".bashrc").exists() is not confined
        if confined:
            await sh(sandbox, "kill -9 $PPID; prlimit --pid $PPID --nofile=0:0")
            assert await sh(sandbox, "echo $PPID") == "1"


@pytest.mark.parametrize("lack", ["program", "namespaces"])
async def test_bubblewrap_fails_loudly(start_remote, tmp_path, lack):
    if lack == "program":
        remote = start_remote(path=only_these_programs(tmp_path / "bin", "sh", "python3"))
    else:
        remote = start_remote(view=["--disable-userns"])
    with pytest.raises(Fault, match="`bubblewrap: true`") as caught:
        async with remote.open(bubblewrap=True):
            pass
    assert caught.value.lasting
    assert remote.server.trial_folders() == []


async def test_windows_with_cmd_as_its_login_shell(tmp_path):
    copy = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read())"
    spec = MachineSpec(mounts={"agent": write(tmp_path / "agent", {"note": "mine"})})
    with windows_machine(tmp_path / "ssh") as (settings, trial_folders):
        provider = Rig({"sandbox": settings}).provider()
        async with open_sandbox(provider, spec) as sandbox:
            machine, platform = sandbox.machine, sandbox.platform
            data = bytes(range(256)) * 1000 + b"\r\n"
            ended = await sandbox.run(Command([platform.python, "-c", copy], stdin=data))
            assert (platform.system, ended.stdout) == ("windows", data)
            script = f"type {machine.mounts['agent']}\\note& echo %USERPROFILE%& exit 7"
            ended = await sandbox.run(Command(platform.in_shell(script)))
            assert (ended.stdout.decode().strip(), ended.code) == (f"mine{machine.env['HOME']}", 7)
            assert len(trial_folders()) == 1
        assert trial_folders() == []
        with pytest.raises(Fault, match="set `os: windows`"):
            async with open_sandbox(Rig({"sandbox": settings | {"os": "linux"}}).provider(), spec):
                pass


def test_no_created_machine_is_left_after_a_kill_and_a_resume(project, cloud, tmp_path):
    sleep = unique_sleep()
    project.task()
    agent = command(f"[ -e {tmp_path}/resumed ] || {sleep}; {SOLVE}")
    project.experiment(agent, sandbox=cloud | {"firewalled": True})
    project.cli("run", "experiment.yaml", "--dry-run")
    assert not (tmp_path / "cloud/machines").exists()
    with project.start("run", "experiment.yaml") as runner:
        try:
            wait_until(lambda: is_running(sleep))
        finally:
            runner.kill()
    (orphan,) = machines_in(tmp_path)
    assert servers_in(tmp_path)
    (tmp_path / "resumed").touch()
    assert orphan.name in project.cli("run", "experiment.yaml").stderr
    (row,) = project.trials()
    assert (row["score"], row["reset"]) == (1, True)
    assert machines_in(tmp_path) == servers_in(tmp_path) == []


async def test_a_new_machine_is_waited_for(cloud, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKTRIAL_CACHE", str(tmp_path / "a cache, 100%"))
    key = sshd.Client(tmp_path / "cloud").public_key
    authorized = key.read_text()
    key.write_text("")  # As until cloud-init has run.

    async def work():
        async with open_sandbox(Rig({"sandbox": cloud}).provider(), MachineSpec()) as sandbox:
            return await sh(sandbox, "echo up")

    working = asyncio.create_task(work())
    try:
        logs = "cloud/machines/*/log"
        await until(lambda: any("[preauth]" in log.read_text() for log in tmp_path.glob(logs)))
    finally:
        key.write_text(authorized)
        assert await working == "up"
    assert machines_in(tmp_path) == list(tmp_path.glob("**/*.known_hosts")) == []


@pytest.mark.parametrize(
    ("printed", "complaint"),
    [(False, "Have `create` print"), (True, "none of those that `create` printed")],
)
async def test_a_new_machine_must_have_the_key_that_was_printed(
    cloud, tmp_path, printed, complaint
):
    create = f"{cloud['create']} | tail -n 1"
    create += f"; echo {sshd.make_key(tmp_path / 'another')}" if printed else ""
    provider = Rig({"sandbox": cloud | {"create": create}}).provider()
    with pytest.raises(Fault, match=complaint):
        async with open_sandbox(provider, MachineSpec()):
            pass
    assert machines_in(tmp_path) == []
