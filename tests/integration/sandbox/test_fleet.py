"""Where remote machines come from. Here a machine is a file; in test_ssh.py it is a server."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys

import pytest
from support import is_running, unique_sleep, wait_until

from worktrial.core import leases
from worktrial.core.environment import Hardware
from worktrial.core.errors import Fault
from worktrial.core.sandbox import Kept, Machine, MachineSpec, RunContext
from worktrial.sandbox.fleet import factory
from worktrial.sandbox.fleet import scripts as fleet_scripts
from worktrial.sandbox.fleet.fleet import Fleet
from worktrial.sandbox.fleet.remote import Address, Unreachable
from worktrial.sandbox.fleet.settings import FleetSettings

pytestmark = pytest.mark.anyio

COMMANDS = {
    "create": 'touch "cloud/$WORKTRIAL_MACHINE"; echo box-1',
    "destroy": 'rm "cloud/$WORKTRIAL_MACHINE"',
    "list": "ls cloud",
}
BORROW = """
import asyncio, contextlib, json, sys
from worktrial.core.sandbox import Machine, MachineSpec, RunContext
from worktrial.sandbox.fleet.fleet import Fleet
from worktrial.sandbox.fleet.settings import FleetSettings
@contextlib.asynccontextmanager
async def connect(loan):
    yield Machine(None, None, None, "", {}, {})
async def main():
    fleet = Fleet(FleetSettings(**json.loads(sys.argv[1])), RunContext(run="other"))
    async with fleet.boot(MachineSpec(keep="keep" in sys.argv), connect):
        print("borrowed", flush=True)
        await asyncio.sleep(1000)
asyncio.run(main())
"""


class Lab:
    def __init__(self, folder):
        self.folder, self.notices, self.loans, self.failures = folder, [], [], {}
        (folder / "cloud").mkdir()

    def fleet(self, run="pilot", **settings):
        settings = settings if "hosts" in settings else COMMANDS | settings
        site = RunContext(run=run, base=self.folder, notify=self.notices.append)
        return Fleet(FleetSettings(**settings), site)

    @contextlib.asynccontextmanager
    async def connect(self, loan):
        self.loans.append(loan)
        if failures := self.failures.get(loan.address.host):
            raise failures.pop()
        kept = Kept("enter it", None) if loan.keep else None
        yield Machine(None, None, None, "", {}, {}, kept=kept)

    async def borrow(self, fleet, **spec):
        async with fleet.boot(MachineSpec(**spec), self.connect) as machine:
            await asyncio.sleep(0)
            return machine

    def machines(self):
        return sorted(os.listdir(self.folder / "cloud"))

    @contextlib.contextmanager
    def other_runner(self, *words, **settings):
        """It is killed when the context is left."""
        given = json.dumps(settings if "hosts" in settings else COMMANDS | settings)
        argv = [sys.executable, "-c", BORROW, given, *words]
        with subprocess.Popen(argv, cwd=self.folder, stdout=subprocess.PIPE) as runner:
            try:
                yield runner
            finally:
                runner.kill()


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKTRIAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(factory, "RETRY_DELAYS", (0, 0))
    yield Lab(tmp_path)
    (tmp_path / "go").touch()  # For any command that still waits.


async def until(condition):
    await asyncio.to_thread(wait_until, condition)


def held_up(script):
    return f"touch begun; until [ -e go ]; do sleep 0.02; done; {script}"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("lab-1", ("lab-1", None, None)),
        ("a.b@10.0.0.5:2222", ("10.0.0.5", 2222, "a.b")),
        ("[fd00::5]:22", ("fd00::5", 22, None)),
    ],
)
def test_addresses(text, parts):
    assert Address.parse(text) == Address(*parts)
    assert str(Address.parse(text)) == text


@pytest.mark.parametrize(
    "text",
    [
        "",
        "-oBatchMode=no",
        "-l@box",
        "me@-v",
        "a b",
        "box\n",
        "$(id)",
        "a;b",
        "a%h",
        "a:0",
        "a:70000",
        5,
    ],
)
def test_no_address_can_be_read_as_an_option_or_a_command(text):
    with pytest.raises(ValueError, match="is no address"):
        Address.parse(text)


GCLOUD = {"project": "p", "zone": "z", "image": "i", "machine_type": "m", "address": "public"}


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({}, "needs machines"),
        ({"hosts": ["a", "-b"]}, "'-b' is no address"),
        ({"hosts": ["x@A", "y@a"]}, "lists a twice"),
        ({"hosts": "a", "create": "x"}, "cannot go with `hosts`"),
        ({"create": "x", "list": "x"}, "needs `destroy` too"),
        (COMMANDS | {"reset": "x"}, "is for `hosts`"),
        (COMMANDS | {"destroy": " "}, "should be a shell command"),
        (COMMANDS | {"gcloud": GCLOUD}, "cannot go with `gcloud`"),
        ({"gcloud": GCLOUD | {"zone": "--quiet"}}, "is no name that the cloud gives"),
        ({"gcloud": GCLOUD | {"zones": "z"}}, "Did you mean 'zone'?"),
        ({"gcloud": GCLOUD, "os": "windows"}, "host keys only from Linux"),
        ({"hosts": "a", "os": "windows", "bubblewrap": True}, "for Linux machines only"),
    ],
)
def test_bad_settings_are_refused_with_their_place(files, keys, complaint):
    files.task()
    files.experiment("oracle", sandbox={"provider": "ssh", **keys})
    said = files.cli("run", "experiment.yaml", status=2).stderr
    assert "experiment.yaml:" in said
    assert complaint in " ".join(said.split())


def test_only_the_users_word_closes_the_network(lab):
    assert lab.fleet(hosts="a").abilities == {"isolation", "linux"}
    stated = lab.fleet(os="windows", gpus=1, firewalled=True).abilities
    assert stated == {"isolation", "windows", "own_root", "gpu", "closed_network"}


async def test_a_pool_lends_each_machine_to_one_trial_at_a_time_in_turn(lab):
    fleet, busy, most, order = lab.fleet(hosts=["a", "b"]), set(), 0, []

    async def trial(number):
        nonlocal most
        async with fleet.boot(MachineSpec(), lab.connect) as machine:
            assert machine.name not in busy
            assert not machine.reset
            busy.add(machine.name)
            order.append(number)
            most = max(most, len(busy))
            await asyncio.sleep(0.01)
            busy.remove(machine.name)

    await asyncio.gather(*map(trial, range(8)))
    assert (most, order, lab.notices) == (2, list(range(8)), [])


async def test_another_run_holds_its_machine_until_it_dies(lab):
    with lab.other_runner(hosts="someone@a") as runner:
        assert runner.stdout.readline() == b"borrowed\n"
        assert (await lab.borrow(lab.fleet(hosts=["a", "b"]))).name == "b"
        waiting = asyncio.create_task(lab.borrow(lab.fleet(hosts="a")))
        await until(lambda: lab.notices)
        assert "another run" in lab.notices[0] and not waiting.done()
    assert (await waiting).name == "a"


async def test_a_dead_machine_is_set_aside_and_later_taken_back(lab, monkeypatch):
    fleet = lab.fleet(hosts=["a", "b"])
    lab.failures["a"] = [Unreachable("no route")]
    assert {m.name for m in await asyncio.gather(*(lab.borrow(fleet) for _ in range(4)))} == {"b"}
    assert lab.notices == ["Set a aside, to be tried again later: no route"]
    monkeypatch.setattr("worktrial.sandbox.fleet.fleet.SET_ASIDE_SECONDS", 0)
    assert (await lab.borrow(fleet)).name == "a"
    assert lab.notices[1:] == ["a works again."]


async def test_with_every_machine_dead_a_trial_has_a_fault_and_the_next_tries_again(lab):
    fleet = lab.fleet(hosts=["a", "b"])
    lab.failures = {"a": [Unreachable("no route")], "b": [Unreachable("refused")]}
    with pytest.raises(Fault, match="a: no route\nb: refused"):
        await lab.borrow(fleet)
    assert (await lab.borrow(fleet)).name == "a"


async def test_a_trials_own_fault_is_not_blamed_on_its_machine(lab):
    with pytest.raises(Fault, match="its own"):
        async with lab.fleet(hosts=["a", "b"]).boot(MachineSpec(), lab.connect):
            raise Unreachable("its own")
    assert (len(lab.loans), lab.notices) == (1, [])


async def test_reset_comes_before_each_trial_and_the_machine_is_waited_for(lab):
    reset = '[ "$WORKTRIAL_HOST" = b ]; echo "$WORKTRIAL_MACHINE" >> resets'
    fleet = lab.fleet(hosts=["a", "me@b:22"], reset=reset)
    lab.failures["b"] = [Unreachable("booting")]
    for _ in range(2):
        machine = await lab.borrow(fleet, keep=True)
        assert (machine.reset, machine.kept) == (True, None)
    assert (lab.folder / "resets").read_text() == "me@b:22\n" * 2
    (notice,) = lab.notices
    assert "Set a aside" in notice and "`reset` failed with exit status 1" in notice


async def test_create_is_told_of_the_machine_in_variables(lab, monkeypatch):
    monkeypatch.setenv("MY_LOGIN", "mine")
    says = "echo $MY_LOGIN $WORKTRIAL_CPUS $WORKTRIAL_MEMORY_MIB $WORKTRIAL_GPUS $WORKTRIAL_LABELS"
    prints = "echo Made it.; echo me@box:2200; echo ssh-ed25519 AAAA root@box"
    fleet = lab.fleet(create=f'{says} > "cloud/$WORKTRIAL_MACHINE"; {prints}', gpus=2)
    spec = MachineSpec(hardware=Hardware(cpus=1.5, memory=2**31, gpus=1))
    async with fleet.boot(spec, lab.connect) as machine:
        *told, labels = (lab.folder / "cloud" / machine.name).read_text().split()
    assert told == ["mine", "2", "2048", "1"]
    assert dict(pair.split("=") for pair in labels.split(",")) == leases.labels_for("pilot")
    (loan,) = lab.loans
    assert (str(loan.address), loan.host_keys) == ("me@box:2200", ("ssh-ed25519 AAAA",))
    assert (machine.reset, lab.machines()) == (True, [])
    with pytest.raises(Fault, match="needs 3 GPUs"):
        await lab.borrow(fleet, hardware=Hardware(gpus=3))


@pytest.mark.parametrize(
    ("then", "complaint"),
    [
        ("echo no quota >&2; false; echo box-1", "`create` failed with exit status 1: no quota"),
        ("echo -oUser=x", "should print the machine's address last"),
        ("true", "should print the machine's address last"),
        ("echo refuses", "wrong key"),
    ],
)
@pytest.mark.parametrize("keep", [False, True])
async def test_a_machine_is_destroyed_however_its_boot_fails(lab, then, complaint, keep):
    lab.failures["refuses"] = [Fault("sandbox", "wrong key")]
    with pytest.raises(Fault, match=complaint):
        await lab.borrow(lab.fleet(create=f'touch "cloud/$WORKTRIAL_MACHINE"; {then}'), keep=keep)
    assert (lab.machines(), lab.notices) == ([], [])


async def test_boot_time_bounds_create_and_the_wait_for_an_answer(lab):
    sleep = unique_sleep()
    with pytest.raises(Fault, match="`create` did not end within `boot_time`"):
        await lab.borrow(lab.fleet(create=sleep, boot_time=0.2))
    await until(lambda: not is_running(sleep))
    lab.failures["box-1"] = [Unreachable("refused")] * 1000
    with pytest.raises(Fault, match="`boot_time`"):
        await lab.borrow(lab.fleet(boot_time=0.3))


@pytest.mark.parametrize("during", ["create", "the trial", "destroy"])
async def test_ctrl_c_leaves_no_machine(lab, during):
    fleet = lab.fleet(**{key: held_up(text) for key, text in COMMANDS.items() if key == during})

    async def trial():
        async with fleet.boot(MachineSpec(keep=during != "destroy"), lab.connect):
            if during == "the trial":
                (lab.folder / "begun").touch()
                await asyncio.sleep(1000)

    running = asyncio.create_task(trial())
    await until((lab.folder / "begun").exists)
    running.cancel()
    await asyncio.sleep(0.05)
    (lab.folder / "go").touch()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert (lab.machines(), lab.notices) == ([], [])


async def test_ctrl_c_ends_a_create_that_hangs(lab, monkeypatch):
    monkeypatch.setattr(fleet_scripts, "GRACE", 0.01)
    sleep = unique_sleep()
    running = asyncio.create_task(lab.borrow(lab.fleet(create=f"{COMMANDS['create']}; {sleep}")))
    await until(lambda: is_running(sleep))
    running.cancel()
    await asyncio.wait([running])
    await until(lambda: not is_running(sleep))
    assert lab.machines() == []


async def test_destroy_is_tried_again_and_its_failure_is_told_but_costs_no_trial(lab):
    await lab.borrow(lab.fleet(destroy=f"if mkdir once; then exit 1; fi; {COMMANDS['destroy']}"))
    assert (lab.machines(), lab.notices) == ([], [])
    machine = await lab.borrow(lab.fleet(destroy="echo denied; false"))
    (notice,) = lab.notices
    assert f"{machine.name} may still be running" in notice and "denied" in notice


async def test_a_kept_machine_stays_until_it_is_discarded(lab):
    machine = await lab.borrow(lab.fleet(), keep=True)
    assert (machine.kept.enter, lab.machines()) == ("enter it", [machine.name])
    await machine.kept.discard()
    assert lab.machines() == []


async def test_only_our_orphans_are_removed(lab):
    fleet = lab.fleet()
    with lab.other_runner() as first, lab.other_runner("keep") as second:
        assert first.stdout.readline() == second.stdout.readline() == b"borrowed\n"
        assert await fleet.remove_orphans(kept_too=True) == []
    orphan, kept = sorted(lab.machines(), key=len)
    another_hosts = orphan.replace(leases.host_label(), "0" * 16)
    others = sorted(["database", another_hosts, f"{orphan}-copy", f"my-{orphan}", f"{orphan}.bak"])
    for name in others:
        (lab.folder / "cloud" / name).touch()
    assert await fleet.remove_orphans(kept_too=False) == [orphan]
    assert await fleet.remove_orphans(kept_too=True) == []  # Another run kept it.
    assert kept in lab.notices[-1]
    assert await lab.fleet(run="other").remove_orphans(kept_too=True) == [kept]
    assert lab.machines() == others


async def test_a_killed_runners_create_is_waited_for_and_undone(lab):
    with lab.other_runner(create=held_up(COMMANDS["create"])):
        await until((lab.folder / "begun").exists)
    removing = asyncio.create_task(lab.fleet().remove_orphans(kept_too=False))
    await until(lambda: lab.notices)
    assert lab.machines() == []
    (lab.folder / "go").touch()
    assert (len(await removing), lab.machines()) == (1, [])


async def test_a_preflight_runs_only_list(lab):
    await lab.fleet(create="touch cloud/c", destroy="touch cloud/d").preflight()
    await lab.fleet(hosts="a", reset="touch cloud/r").preflight()
    assert lab.machines() == []
    with pytest.raises(Fault, match=r"`list` failed .* not logged in"):
        await lab.fleet(list="echo not logged in >&2; false").preflight()
    with pytest.raises(Fault, match="`destroy` is no sh script"):
        await lab.fleet(destroy="echo 'unclosed").preflight()
