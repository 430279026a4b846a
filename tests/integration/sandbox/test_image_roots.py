"""Archives become root file systems, safely and once."""

import asyncio
import subprocess
import sys
import tarfile

import pytest
from support import write
from support.images import DEVICE, FOLDER, HARD, LINK, archive, file, said

from worktrial.core.environment import Image
from worktrial.core.errors import Fault
from worktrial.core.places import cache_folder
from worktrial.core.sandbox import RunContext
from worktrial.sandbox.roots import image_cache
from worktrial.sandbox.roots.root import root_of

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("members", "refused"),
    [
        ([file("OUT/new")], False),
        ([file("UP/OUT/new")], True),
        ([("a", LINK, "OUT"), file("a/new")], False),
        ([("a", LINK, "UP/OUT"), file("a/kept")], False),
        ([("a", LINK, "b"), ("b", LINK, "OUT"), ("a/new", FOLDER, "")], False),
        ([("a", LINK, "OUT"), ("a", FOLDER, "")], False),
        ([("a", LINK, "OUT/kept"), file("a")], False),
        ([("a", HARD, "OUT/kept")], True),
        ([("a", HARD, "UP/OUT/kept")], True),
        ([("a", LINK, "OUT"), ("b", HARD, "a/kept")], True),
        ([("a", LINK, "OUT/kept"), ("b", HARD, "a")], False),
        ([(".", LINK, "OUT"), file("new")], True),
        ([file("long" * 100)], True),
        ([("a", LINK, "a"), file("a/new")], True),
        ([(name, LINK, "OUT") for name in ("etc", "opt", "tmp", "workspace")], False),
        ([("etc/hosts", LINK, "OUT/kept"), ("etc/apt/apt.conf.d", LINK, "OUT")], False),
        ([("disk", DEVICE, ""), ("pipe", tarfile.FIFOTYPE, "")], False),
    ],
)
async def test_no_member_of_an_archive_lands_outside(empty_cache, tmp_path, members, refused):
    outside = write(tmp_path / "outside", {"kept": "as it was"})

    def state():
        found = [(outside, outside.stat()), *image_cache.walk(outside)]
        return [(path, s.st_ctime_ns, s.st_mode, s.st_uid, s.st_nlink) for path, s in found]

    def placed(text):
        return text.replace("UP/", "../" * 12).replace("OUT", str(outside))

    before = state()
    image = archive(tmp_path / "a.tar", *((placed(n), k, placed(t)) for n, k, t in members))
    if refused:
        with pytest.raises(Fault, match=r"a\.tar cannot be built") as caught:
            await root_of(image, RunContext())
        assert (caught.value.kind, caught.value.lasting) == ("task", True)
        assert [path for path in empty_cache.rglob("*") if path.is_dir()] == [
            empty_cache / "images"
        ]
    else:
        for path, status in image_cache.walk((await root_of(image, RunContext())).path):
            assert path.is_symlink() or path.is_dir() or path.is_file()
            assert not status.st_mode & 0o6000
    assert state() == before


@pytest.mark.parametrize(
    ("content", "why"),
    [(b"no tar", "is no tar archive"), (b"\x1f\x8b\x08 cut", "damaged"), (bytes(10240), "/bin/sh")],
)
async def test_an_archive_that_is_no_system_is_the_tasks_fault(empty_cache, tmp_path, content, why):
    with pytest.raises(Fault, match=why) as caught:
        await root_of(Image(archive=write(tmp_path, {"a.tar": content}) / "a.tar"), RunContext())
    assert caught.value.kind == "task"


def test_runs_and_trials_at_once_share_one_build(empty_cache):
    script = """
import asyncio
from worktrial.sandbox.roots.image_cache import built_once
async def build(folder):
    print("built")
    await asyncio.sleep(1)
    (folder / "last").touch()
async def main():
    for folder in await asyncio.gather(*(built_once("a", 1, build) for _ in range(4))):
        assert (folder / "last").exists()
asyncio.run(main())
"""
    runs = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in "abc"]
    assert b"".join(run.communicate()[0] for run in runs) == b"built\n"
    assert [run.returncode for run in runs] == [0, 0, 0]


async def test_a_build_that_is_cut_short_leaves_nothing_and_holds_nobody_up(empty_cache):
    begun = asyncio.Event()

    async def stall(folder):
        (folder / "half").touch()
        begun.set()
        await asyncio.Event().wait()

    first = asyncio.create_task(image_cache.built_once("a", 1, stall))
    await begun.wait()
    first.cancel()
    assert list((await image_cache.built_once("a", 1, lambda _: asyncio.sleep(0))).iterdir()) == []
    assert not list(empty_cache.rglob("half"))


def test_a_name_without_docker_is_refused_with_the_mend(project):
    project.task()
    project.experiment("noop", image="example/never-fetched:1")
    refusal = project.cli("run", "experiment.yaml", status=2).stderr
    assert "Docker is needed once" in refusal
    assert ".tar file" in refusal
    assert "bwrap" not in refusal


async def test_keeping_follows_no_link_out_of_the_sandbox(bubblewrap, empty_cache):
    host = write(empty_cache / "host", {"user/secret": "the host's"})
    links = f"cd /; rm -r /workspace /home; ln -s {host} /home; ln -s {host} /workspace"
    await said(None, f"echo mine > /tmp/clue; {links}", keep=True)
    (kept,) = cache_folder().glob("machines/*/kept")
    assert [path.name for path, _ in image_cache.walk(kept) if not path.is_dir()] == ["clue"]
    assert not any(path.is_symlink() for path in kept.iterdir())
