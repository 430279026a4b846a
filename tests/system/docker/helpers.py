"""What the tests of the docker sandbox share."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

from support import write
from system.docker.rig import docker

from worktrial.contrib.docker.provider import DockerProvider
from worktrial.core.environment import ImageSettings
from worktrial.core.sandbox import Command, MachineSpec, RunContext
from worktrial.sandbox.client import open_sandbox

BASE = "test-base:1"


def name_the_base(rig):
    """Gives the rig's default image a name that a Dockerfile can start from."""

    async def name():
        async with boot() as sandbox:
            docker(rig.env, "tag", sandbox.machine.image_digest, BASE)

    if not docker(rig.env, "images", "--quiet", BASE):
        with ThreadPoolExecutor(1) as thread:  # The test may have an event loop of its own.
            thread.submit(asyncio.run, name()).result()


def boot(image=None, notify=lambda _: None, **spec):
    """With a new provider, which remembers as little as a new run does."""
    return open_sandbox(
        DockerProvider(None, RunContext(notify=notify)), MachineSpec(image=image, **spec)
    )


def image_of(folder, files, **settings):
    write(folder / "environment", files)
    kind, file = (
        ("compose", "compose.yaml") if "compose.yaml" in files else ("dockerfile", "Dockerfile")
    )
    return ImageSettings(**{kind: f"environment/{file}"}, **settings).resolve(folder)


async def printed(sandbox, script):
    ended = await sandbox.run(Command(["bash", "-ec", script], timeout=60))
    assert ended.code == 0, ended.stderr.decode()
    return ended.stdout.decode().strip()


def containers(rig):
    """All that the daemon says of each."""
    ids = docker(rig.env, "ps", "--all", "--quiet").split()
    return json.loads(docker(rig.env, "inspect", *ids)) if ids else []
