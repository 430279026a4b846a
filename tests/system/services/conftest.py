import contextlib

import pytest
from system.services.helpers import Agent, Server

from worktrial.contrib.services import outages


@pytest.fixture
async def stack():
    async with contextlib.AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def listen(stack):
    return lambda handler, *first: stack.enter_async_context(Server(handler, first).listening())


@pytest.fixture
def connect(stack, tmp_path, monkeypatch):
    """Opens a harness whose waits are a fiftieth of the real ones."""
    for name in ("FIRST_DELAY", "MAX_DELAY", "OUTAGE_PATIENCE", "RATE_LIMIT_PATIENCE"):
        monkeypatch.setattr(outages, name, getattr(outages, name) / 50)
    return lambda url, **keys: stack.enter_async_context(Agent(tmp_path, url=url, **keys).opened())
