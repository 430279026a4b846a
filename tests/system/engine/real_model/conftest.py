import asyncio
import contextlib

import pytest
from support import require
from system.engine.real_model.llama import CONTEXT, Llama

from worktrial.core.errors import InputError
from worktrial.runner.llama.install import LARGE, SMALL, install_model, install_server
from worktrial.runner.llama.server import serve


@pytest.fixture(scope="session")
def installed():
    async def install():
        files = {model: await install_model(model, print) for model in (SMALL, LARGE)}
        return await install_server(print), files

    try:
        return asyncio.run(install())
    except InputError as error:
        require(False, str(error))


@pytest.fixture
def start(installed):
    """Each test has its own server, whose counts begin at 0."""
    program, weights = installed

    def start(model, *flags):
        # With other tests on the cores, more threads only wait for each other.
        flags = ["--metrics", "--threads", "1", "--ctx-size", str(CONTEXT), *flags]
        return Llama(loop.run(stack.enter_async_context(serve(program, weights[model], 0, flags))))

    with asyncio.Runner() as loop:
        stack = contextlib.AsyncExitStack()
        yield start
        loop.run(stack.aclose())
