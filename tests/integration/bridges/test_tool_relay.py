"""A task's MCP servers reach an agent as bridges. The servers here are the SDK's own."""

import pytest

from worktrial.bridges.relay import named, relay_to
from worktrial.core.errors import Fault
from worktrial.core.sandbox import MachineSpec
from worktrial.core.task import ToolServer
from worktrial.sandbox.client import open_sandbox
from worktrial.sandbox.process import ProcessProvider

pytestmark = pytest.mark.anyio


@pytest.fixture
async def sandbox():
    async with open_sandbox(ProcessProvider(), MachineSpec()) as opened:
        yield opened


@pytest.mark.parametrize(
    ("argv", "why"),
    [
        (["no-such-program"], "No such file"),
        (["sh", "-c", "echo '[1]'; echo not JSON; echo no database >&2"], "no database"),
        (["cat", "/dev/zero"], "too large"),
    ],
)
async def test_a_server_that_does_not_answer_is_the_tasks_fault(sandbox, argv, why):
    with pytest.raises(Fault, match=why) as caught:
        async with relay_to("shop", ToolServer("shop", "stdio", argv), sandbox, patient=True):
            pass
    assert caught.value.kind == "task"


def test_names_are_safe_and_distinct():
    servers = [ToolServer(name, "stdio") for name in ("a.b", 'A"b', "shell", "")]
    assert [name for name, _ in named(servers)] == ["a_b", "a_b2", "shell2", "tools"]
