import asyncio
import contextlib
import gc
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from support import FIXTURES, NO_DOCKER, Project, require, rigs
from support.gateway_door import open_door
from support.model_server import REAL_KEY, ModelServer
from support.sharing import exported_awkward_run

from worktrial.core.places import remove_tree
from worktrial.gateway import service
from worktrial.gateway.server import open_gateway
from worktrial.runner.machine import why_no_sandbox

pytest_plugins = ["support.suites"]

VENDORS_VARIABLES = ("ANTHROPIC_", "OPENAI_", "OPENROUTER_", "GEMINI_", "GOOGLE_", "AZURE_", "AWS_")

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=80)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # What the tests have imported need not be searched for garbage again.


@pytest.fixture(autouse=True)
def no_real_service(monkeypatch):
    for name in list(os.environ):
        if name.startswith(VENDORS_VARIABLES):
            monkeypatch.delenv(name)
    for name in ("WORKTRIAL_IMAGE", "DOCKER_CONTEXT", "RAY_ADDRESS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DOCKER_HOST", NO_DOCKER)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def bubblewrap():
    why = asyncio.run(why_no_sandbox("local"))
    require(why is None, f"the local sandbox cannot run here: {why}")


@pytest.fixture
def files(tmp_path, monkeypatch):
    """A project, for tests that start no sandbox."""
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture
def project(files, bubblewrap):
    files.env["TEST_KEY"] = REAL_KEY
    return files


@pytest.fixture(scope="session")
def start_rig(tmp_path_factory):
    started = {}

    def start(name):
        if name not in started:
            started[name] = stack.enter_context(
                rigs.module(name).start(tmp_path_factory.mktemp(name))
            )
        return started[name]

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture
def rig(request, start_rig, monkeypatch):
    """Chosen with `rigs.on`."""
    rig = start_rig(request.param)
    for name, value in rig.env.items():
        monkeypatch.setenv(name, value)
    return rig


@pytest.fixture
def rigged(project, rig):
    """A project whose experiments run on the rig."""
    project.env |= rig.env
    project.defaults |= rig.settings
    return project


@pytest.fixture
def server():
    with ModelServer().running() as running:
        yield running


@pytest.fixture
async def enter(server, tmp_path_factory, monkeypatch):
    """Opens a try's door to a gateway whose own delays are short."""
    monkeypatch.setattr(service, "FIRST_DELAY", 0.001)
    async with open_gateway() as gateway:
        yield lambda **given: open_door(gateway, server, tmp_path_factory.mktemp("try"), **given)


@pytest.fixture
def old_run(files):
    """A project with the run that the first release stored."""
    shutil.copytree(FIXTURES / "format-1", files.root, dirs_exist_ok=True)
    files.out = files.root / "run"
    return files


@pytest.fixture(scope="session")
def awkward(tmp_path_factory, bubblewrap):
    """A run that is hard to export, with its exports. Tests only read it."""
    return exported_awkward_run(tmp_path_factory.mktemp("awkward"))


@pytest.fixture
def empty_cache(monkeypatch):
    """A cache that the user of root's sandboxes can reach."""
    folder = Path(tempfile.mkdtemp(prefix="worktrial-test-"))
    folder.chmod(0o755)
    monkeypatch.setenv("WORKTRIAL_CACHE", str(folder))
    yield folder
    remove_tree(folder)
