import asyncio
import os

import pytest
from gateway_door import open_door
from hypothesis import settings
from model_server import REAL_KEY, ModelServer
from support import Project, require

from worktrial.gateway import backoff
from worktrial.gateway.server import open_gateway
from worktrial.runner.machine import why_no_sandbox

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=80)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_real_service(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "OPENROUTER_", "GEMINI_", "GOOGLE_")):
            monkeypatch.delenv(name)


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


@pytest.fixture
def server():
    with ModelServer().running() as running:
        yield running


@pytest.fixture
async def enter(server, tmp_path_factory, monkeypatch):
    """Opens a try's door to a gateway whose own delays are short."""
    monkeypatch.setattr(backoff, "FIRST_DELAY", 0.001)
    async with open_gateway() as gateway:
        yield lambda **given: open_door(gateway, server, tmp_path_factory.mktemp("try"), **given)
