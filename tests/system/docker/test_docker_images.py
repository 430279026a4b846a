"""Images on a real daemon: where they come from, and that each is made once."""

import asyncio
import contextlib
import hashlib
import io
import os
import secrets
import subprocess
import tarfile
import zipfile

import pytest
from support import require, rigs, wait_until, write
from support.root_archive import root_archive
from system.docker.helpers import BASE, boot, image_of, name_the_base, printed
from system.docker.rig import docker

from worktrial.contrib.docker.images import bases_in
from worktrial.core.environment import Image
from worktrial.core.errors import Fault

pytestmark = pytest.mark.anyio
on_docker = rigs.on("docker")


@pytest.fixture
def base(rig):
    name_the_base(rig)


def import_one_file(rig, folder, name, text):
    with tarfile.open(folder / "one.tar", "w") as archive:
        member = tarfile.TarInfo("stamp")
        member.size = len(text)
        archive.addfile(member, io.BytesIO(text.encode()))
    docker(rig.env, "import", folder / "one.tar", name)


@on_docker
@pytest.mark.parametrize("buildkit", ["0", "1"])
async def test_an_image_is_built_once_for_each_recipe_and_base(
    rig, base, tmp_path, monkeypatch, buildkit
):
    monkeypatch.setenv("DOCKER_BUILDKIT", buildkit)
    part, builds = f"part:{secrets.token_hex(4)}", []
    recipe = (
        f"ARG PART={part}\nFROM $PART AS part\nFROM {BASE}\nCOPY --from=part /stamp /\nCOPY note /"
    )

    async def look(note):
        image = image_of(tmp_path / secrets.token_hex(4), {"Dockerfile": recipe, "note": note})
        async with boot(image, builds.append) as sandbox:
            return await printed(sandbox, "cat /stamp /note"), sandbox.machine.image_digest

    import_one_file(rig, tmp_path, part, "old ")
    ((text, digest),) = {*await asyncio.gather(look("a"), look("a")), await look("a")}
    assert (text, len(builds)) == ("old a", 1)
    assert docker(rig.env, "inspect", "--format={{.Id}}", digest) == digest
    assert (await look("b"))[0] == "old b"
    import_one_file(rig, tmp_path, part, "new ")
    assert ((await look("a"))[0], len(builds)) == ("new a", 3)


@on_docker
@pytest.mark.parametrize(
    ("recipe", "why"),
    [
        (f"FROM {BASE}\nRUN echo no such $((6 * 7)); exit 3", "cannot build .*no such 42"),
        (f"FROM {BASE}\nUSER stranger", "it has no user stranger"),
        ("FROM 127.0.0.1:1/absent", "cannot pull 127.0.0.1:1/absent: .*refused"),
    ],
)
async def test_an_image_that_cannot_be_had_is_the_tasks_lasting_fault(
    rig, base, tmp_path, recipe, why
):
    before = rig.leftovers()
    with pytest.raises(Fault, match=why) as caught:
        async with boot(image_of(tmp_path, {"Dockerfile": recipe})):
            pass
    assert (caught.value.kind, caught.value.lasting, rig.leftovers()) == ("task", True, before)


@contextlib.contextmanager
def registry(rig, folder):
    """On the loopback of the daemon's own namespace."""
    program = "/usr/bin/docker-registry"
    require(os.path.exists(program), f"no {program}")
    settings = "version: 0.1\nstorage: {inmemory: {}}\nhttp: {addr: '127.0.0.1:5000'}\n"
    write(folder, {"registry.yml": settings})
    binds = [f"-v{program}:{program}:ro", f"-v{folder}/registry.yml:/registry.yml:ro"]
    serving = ["--network=host", *binds, BASE, program, "serve", "/registry.yml"]
    container = docker(rig.env, "run", "--detach", *serving)
    try:
        yield "127.0.0.1:5000"
    finally:
        docker(rig.env, "rm", "--force", container)


@on_docker
async def test_an_absent_image_is_pulled_once(rig, base, tmp_path):
    with registry(rig, tmp_path) as address:
        name, notes = f"{address}/team/part:1", []
        import_one_file(rig, tmp_path, name, "pulled")
        wait_until(lambda: "digest" in docker(rig.env, "push", name, check=False))
        docker(rig.env, "rmi", name)
        recipe = f"FROM {name} AS part\nFROM {BASE}\nCOPY --from=part /stamp /"
        async with boot(image_of(tmp_path, {"Dockerfile": recipe}), notes.append) as sandbox:
            assert await printed(sandbox, "cat /stamp") == "pulled"
    assert [note.split()[0] for note in notes] == ["Pulling", "Building"]
    async with boot(image_of(tmp_path, {"Dockerfile": recipe}), notes.append):
        assert len(notes) == 2


def write_packages(folder):
    """An apt repository and a wheel, as the daemon reaches no index."""
    control = "Package: greeter\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n"
    tree = write(folder / "deb", {"DEBIAN/control": control, "usr/share/greeting": "from apt"})
    (tree / "DEBIAN").chmod(0o755)
    packages = write(folder / "environment/packages", {"Packages": ""})
    subprocess.run(["dpkg-deb", "--build", tree, packages / "greeter.deb"], check=True)
    deb = (packages / "greeter.deb").read_bytes()
    facts = f"Filename: ./greeter.deb\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}"
    write(packages, {"Packages": f"{control}{facts}\n"})
    with zipfile.ZipFile(packages / "waver-2-py3-none-any.whl", "w") as wheel:
        wheel.writestr("waver.py", "print('from pip')")
        wheel.writestr(
            "waver-2.dist-info/METADATA", "Metadata-Version: 2.1\nName: waver\nVersion: 2"
        )
        wheel.writestr("waver-2.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("waver-2.dist-info/RECORD", "")


@on_docker
async def test_packages_go_on_top_and_the_images_user_and_variables_hold(rig, base, tmp_path):
    write_packages(tmp_path)
    recipe = f"""FROM {BASE}
COPY packages /packages
RUN echo 'deb [trusted=yes] file:/packages ./' > /etc/apt/sources.list && useradd -m -G staff ada
ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/packages NOTE="a=b c" PATH=/tools:/usr/bin:/bin:/usr/sbin
USER ada
ENTRYPOINT ["false"]
"""
    image = image_of(tmp_path, {"Dockerfile": recipe}, apt=["greeter"], pip=["waver>=2"])
    async with boot(image) as sandbox:
        assert await printed(sandbox, "cat /usr/share/greeting") == "from apt"
        assert await printed(sandbox, "python3 -m waver") == "from pip"
        assert await printed(sandbox, "id -un; id -Gn; touch here ~/there") == "ada\nada staff"
        said = await printed(sandbox, 'echo "$NOTE|${PATH%%:*}|$HOME|$PWD"')
        assert said == "a=b c|/tools|/home/ada|/workspace"
        assert await printed(sandbox, "grep CapEff /proc/1/status") == "CapEff:\t" + "0" * 16


@on_docker
async def test_an_image_without_python_is_lent_one(rig):
    async with boot(Image(archive=root_archive(with_python=False))) as sandbox:
        assert await printed(sandbox, "! test -e /usr/bin/python3 && python3 -c 'print(7)'") == "7"
        assert sandbox.machine.env["PATH"].endswith("worktrial-python/files/bin")
    async with boot() as sandbox:
        assert sandbox.platform.python == "/usr/bin/python3"


@pytest.mark.parametrize(
    ("text", "bases"),
    [
        ("from a:1 as One\nFROM one\nFROM scratch", [("a:1", None)]),
        ('ARG V="3"\nARG GIVEN\nFROM \\\n a:${V}-$GIVEN', [("a:3-x", None)]),
        (
            "FROM --platform=linux/arm64 a\nFROM --platform=$BUILDPLATFORM b",
            [("a", "linux/arm64"), ("b", None)],
        ),
        ("FROM a:${TARGETARCH}\n# FROM b", []),
        ("FROM a\nRUN cat <<'END'\nfrom b\nEND\nFROM c", [("a", None), ("c", None)]),
    ],
)
def test_the_bases_of_a_dockerfile(text, bases):
    assert [base[:2] for base in bases_in(text, {"GIVEN": "x"})] == bases
