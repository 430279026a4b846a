"""The agent's process. It reads its task on standard input."""

import asyncio
import json
import os
import sys
from contextlib import AsyncExitStack
from pathlib import Path

from worktrial.contrib.builtin_agent.agent import Agent
from worktrial.contrib.builtin_agent.model import ModelFailure, OutOfBudget, connect, log
from worktrial.contrib.builtin_agent.settings import OUT_OF_STEPS, REPLY, AgentInput
from worktrial.contrib.builtin_agent.toolbox import UnknownTool, main_tools, tools_of


async def main(given: AgentInput) -> str | int:
    """Returns the exit status, or why it failed."""
    model = connect(given)
    access = given.model
    log(0, f"{access.name} by {access.apis[0]}, with a window of {model.window.size:,} tokens")
    async with AsyncExitStack() as stack:
        bridged = [
            tool
            for bridge, url in given.bridges.items()
            for tool in await stack.enter_async_context(tools_of(bridge, url))
        ]
        try:
            toolbox = main_tools(bridged, model, given)
            agent = Agent(model, toolbox, given.prompt, given.cwd, has_user=bool(given.memory))
            if given.memory and given.resumes:
                agent.resume(Path(given.memory), given.prompt)
            said = await agent.run(given.settings.max_steps)
            if given.memory:
                agent.save(Path(given.memory))
            if given.memory or "app" in given.bridges:
                print(REPLY + json.dumps(said))
            return OUT_OF_STEPS if agent.out_of_steps else 0
        except OutOfBudget:
            log(0, "stopped: no more model calls are allowed")
        except (ModelFailure, UnknownTool) as failure:
            return str(failure)
    return 0


if __name__ == "__main__":
    os.environ.clear()  # An agent's `env` is for the sandbox. A proxy there must not divert us.
    sys.exit(asyncio.run(main(AgentInput.model_validate_json(sys.stdin.buffer.read()))))
