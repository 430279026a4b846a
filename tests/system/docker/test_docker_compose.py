"""Side services from a Compose file, on a real daemon and read by the real Compose."""

import contextlib
import json
import signal

import pytest
import yaml
from support import ROOT, command, rigs, wait_until
from system.docker.helpers import BASE, boot, containers, image_of, name_the_base, printed
from system.docker.rig import docker

from worktrial.core.errors import Fault

pytestmark = [pytest.mark.anyio, rigs.on("docker")]

IDLE = {"image": BASE, "command": "sleep 1000"}
SHOP = f"""
services:
  main:
    build: {{context: app, args: {{BUILT: by-compose}}}}
    user: nobody
    env_file: settings.env
    environment: [SECRET, "FALLBACK=${{SECRET:-unset}}", "PRICE=$$5"]
    volumes: [./note.txt:/etc/note.txt]
    depends_on: {{web: {{condition: service_healthy}}}}
  web:
    image: {BASE}
    command: sh -c 'cp /site/* /seed/* /tmp; sleep 1; exec python3 -m http.server -d /tmp 80'
    volumes: [./site:/site:ro, seed:/seed]
    ports: ["8080:80"]
    networks: {{default: {{aliases: [shop.test]}}, back: }}
    depends_on: {{seed: {{condition: service_completed_successfully}}}}
    healthcheck: {{test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/80"], interval: 0.2s, retries: 999}}
  seed:
    image: {BASE}
    command: sh -c 'sleep 0.5; echo seeded > /seed/stock'
    volumes: [seed:/seed]
    networks: [back]
  vault: {{image: {BASE}, command: sleep 1000, networks: [back], mem_limit: 64m, tmpfs: /run}}
networks: {{back: }}
volumes: {{seed: }}
"""
SHOP_FILES = {
    "compose.yaml": SHOP,
    "app/Dockerfile": f"FROM {BASE}\nARG BUILT\nENV BUILT=$BUILT",
    "settings.env": "FROM_FILE=yes",
    "note.txt": "bound",
    "site/page": "welcome\n",
}
FETCH = (
    "python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())'"
)


@pytest.fixture(autouse=True)
def base(rig):
    name_the_base(rig)
    before = everything(rig)
    yield
    assert everything(rig) == before


def everything(rig):
    return rig.leftovers() + docker(rig.env, "volume", "ls", "-q").split()


def compose(folder, services, **more):
    return image_of(folder, {"compose.yaml": yaml.safe_dump({"services": services, **more})})


async def test_services_are_ready_in_order_and_only_agents_get_them(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "the user's own")
    image = image_of(tmp_path, SHOP_FILES)
    own = 'echo "$(id -un) $BUILT $FROM_FILE [$SECRET] $FALLBACK $PRICE $(cat /etc/note.txt)"'
    async with boot(image, side_services=True) as sandbox:
        fetched = await printed(sandbox, f"{FETCH} http://web/page; {FETCH} http://shop.test/stock")
        assert fetched.split() == ["welcome", "seeded"]
        assert await printed(sandbox, own) == "nobody by-compose yes [] unset $5 bound"
        assert await printed(sandbox, "getent hosts vault || echo apart") == "apart"
        assert "shop.test" in sandbox.machine.env["no_proxy"].split(",")
        found = containers(rig)
        assert len(found) == 4 and "the user's own" not in json.dumps(found)
        assert not any(container["HostConfig"]["PortBindings"] for container in found)
        assert {mount["Type"] for container in found for mount in container["Mounts"]} == {"volume"}
    async with boot(image) as grader:
        assert await printed(grader, own) == "nobody by-compose yes [] unset $5 bound"
        assert len(rig.leftovers()) == 1


@contextlib.contextmanager
def listening_on_the_host(rig):
    """The daemon's host is its own network namespace."""
    serving = ["--network=host", BASE, "python3", "-m", "http.server", "8099"]
    container = docker(rig.env, "run", "--detach", *serving)
    try:
        knock = ["exec", container, "bash", "-c", ": </dev/tcp/127.0.0.1/8099 && echo open"]
        wait_until(lambda: docker(rig.env, *knock, check=False))
        yield
    finally:
        docker(rig.env, "rm", "--force", container)


async def test_the_network_of_the_services_does_not_lead_to_the_host(rig, tmp_path):
    def knock(network):
        subnet = docker(
            rig.env, "network", "inspect", "-f{{(index .IPAM.Config 0).Subnet}}", network
        )
        start, _, last = subnet.partition("/")[0].rpartition(".")
        gateway = f"{start}.{int(last) + 1}"
        return f"timeout 5 bash -c ': </dev/tcp/{gateway}/8099' && echo open || echo shut"

    image = compose(tmp_path, {"main": {"image": BASE}, "side": IDLE})
    with listening_on_the_host(rig):
        usual = docker(rig.env, "run", "--rm", BASE, "bash", "-c", knock("bridge"))
        async with boot(image, side_services=True) as sandbox:
            (network,) = [name for name in rig.leftovers() if "-network-" in name]
            assert (usual, await printed(sandbox, knock(network))) == ("open", "shut")
            assert docker(rig.env, "network", "inspect", "-f{{.Internal}}", network) == "true"


async def test_all_that_would_open_the_sandbox_is_refused_by_name(rig, tmp_path):
    outside = str(tmp_path / "reference")
    asked = {
        "network_mode: host would break": {"network_mode": "host"},
        "privileged would break": {"privileged": True},
        "pid would break": {"pid": "host"},
        "cap_add would break": {"cap_add": ["SYS_ADMIN"]},
        "devices would break": {"devices": ["/dev/null:/dev/other"]},
        "security_opt would break": {"security_opt": ["seccomp=unconfined"]},
        "extra_hosts: host-gateway": {"extra_hosts": ["home:host-gateway"]},
        f"volumes: {outside} lies outside": {"volumes": [f"{outside}:/answers"]},
        "volumes: ../reference lies outside": {"volumes": ["../reference:/answers"]},
        "volumes: ~/notes lies outside": {"volumes": ["~/notes:/notes"]},
        "build: .. lies outside": {"build": ".."},
        "build.network is not supported": {"build": {"context": ".", "network": "host"}},
        "post_start is not supported": {"post_start": [{"command": "true"}]},
    }
    services = {f"s{number}": IDLE | keys for number, keys in enumerate(asked.values())}
    services["user"] = IDLE | {"networks": ["lan"], "volumes": ["disk:/disk"]}
    shared = {
        "networks": {"lan": {"external": True}},
        "volumes": {"disk": {"driver_opts": {"o": "bind", "device": outside}}},
    }
    with pytest.raises(Fault) as caught:
        async with boot(compose(tmp_path, services, **shared)):
            pass
    expected = [f"services.s{number}.{problem}" for number, problem in enumerate(asked)]
    expected += ["networks.lan.external", "volumes.disk.driver_opts", "no service 'main'"]
    assert [problem for problem in expected if problem not in str(caught.value)] == []
    assert (caught.value.kind, caught.value.lasting) == ("task", True)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("services: {main: {image: a, env_file: [{path: ../keys}]}}", "../keys lies outside"),
        ("services: {main: {extends: {file: ../b.yaml, service: b}}}", "extends.file is not"),
        ("include: [../b.yaml]", "include is not supported"),
        ("services: {main: {image: a, imag: b}}", "compose.yaml: .*imag"),
        ("services: [", "compose.yaml: .*yaml"),
        ("services: {main: {build: .}}", "there is no file .*Dockerfile"),
    ],
)
async def test_a_file_that_cannot_be_read_is_the_tasks_lasting_fault(rig, tmp_path, text, why):
    with pytest.raises(Fault, match=why) as caught:
        async with boot(image_of(tmp_path, {"compose.yaml": text})):
            pass
    assert (caught.value.kind, caught.value.lasting) == ("task", True)


@pytest.mark.parametrize(
    ("side", "condition", "why"),
    [
        (
            {"healthcheck": {"test": "echo too cold; false", "interval": "100ms", "retries": 1}},
            "healthy",
            r"side is unhealthy \(too cold\)",
        ),
        (
            {"command": "sh -c 'echo no disk >&2; exit 3'"},
            "completed_successfully",
            "side ended with status 3. It printed: no disk",
        ),
        ({"command": "no-such-program"}, "started", "side cannot start: .*no-such-program"),
    ],
)
async def test_a_service_that_fails_is_the_tasks_fault(rig, tmp_path, side, condition, why):
    main = {"image": BASE, "depends_on": {"side": {"condition": f"service_{condition}"}}}
    with pytest.raises(Fault, match=why) as caught:
        async with boot(compose(tmp_path, {"main": main, "side": IDLE | side}), side_services=True):
            pass
    assert caught.value.kind == "task"


def test_services_end_by_themselves_when_the_runner_is_killed(rig, rigged):
    services = {"main": {"image": BASE}, "side": IDLE | {"volumes": ["data:/data"]}}
    text = yaml.safe_dump({"services": services, "volumes": {"data": None}})
    rigged.task(files={"environment/compose.yaml": text}, image="environment/compose.yaml")
    rigged.experiment(command("echo begun; sleep 1000"))
    before = everything(rig)
    with rigged.start("run", "experiment.yaml") as runner:
        try:
            wait_until(lambda: any(log.read_text() for log in rigged.stored("try-1/stdout.log")))
            assert len(everything(rig)) == len(before) + 4
        finally:
            runner.send_signal(signal.SIGKILL)
    wait_until(lambda: everything(rig) == before)


@pytest.mark.suite("docs")
async def test_the_manuals_example(rig, tmp_path):
    page = (ROOT / "docs/reference/sandboxes/docker.md").read_text()
    text = page.split("```yaml\n")[1].split("```")[0].replace("python:3.12-slim", BASE)
    image = image_of(tmp_path, {"compose.yaml": text, "site/page": "welcome"})
    async with boot(image, side_services=True) as sandbox:
        assert await printed(sandbox, f"{FETCH} $SHOP/page") == "welcome"
