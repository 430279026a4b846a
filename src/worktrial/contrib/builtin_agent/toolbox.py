"""Which tools the main agent and its sub-agents are offered."""

from pydantic import BaseModel, Field
from pydantic_ai.messages import ToolCallPart

from worktrial.contrib.builtin_agent import prompts
from worktrial.contrib.builtin_agent.agent import Agent, Toolbox
from worktrial.contrib.builtin_agent.model import Model, ModelFailure
from worktrial.contrib.builtin_agent.notes import Notes
from worktrial.contrib.builtin_agent.settings import Orders
from worktrial.contrib.builtin_agent.tools import Result, Tool
from worktrial.core.errors import suggest

# Names that `tools:` may hold although this trial has no such tool.
_NOT_IN_EVERY_TRIAL = {
    *("submit", "desktop", "screenshot", "get_screen_size", "cursor_position", "wait"),
    *("key", "key_down", "key_up", "hold_key", "type"),
    *("click", "drag", "scroll", "mouse_move", "mouse_down", "mouse_up"),
}


class UnknownTool(Exception):
    """The settings name a tool that does not exist. Going on would measure something else."""


class Delegation(BaseModel):
    task: str = Field(min_length=1, description="All that it needs to know, and what to report.")


def main_tools(bridged: list[Tool], model: Model, orders: Orders) -> Toolbox:
    async def delegate(call: ToolCallPart) -> Result:
        task = Delegation.model_validate(call.args_as_dict()).task
        # Submissions are counted and may end the trial, so they are the main agent's to make.
        tools = _toolbox([tool for tool in bridged if tool.bridge != "submit"], model, orders)
        subagent = Agent(model.under(call.tool_call_id), tools, task, orders.cwd)
        try:
            return Result(await subagent.run(orders.settings.max_subagent_steps))
        except ModelFailure as failure:
            return Result(f"The sub-agent failed: {failure}", failed=True)

    own = Tool("delegate", prompts.DELEGATE_TOOL, Delegation.model_json_schema(), delegate)
    known = {"shell", "note", own.name, *(tool.name for tool in bridged), *_NOT_IN_EVERY_TRIAL}
    for name in orders.settings.tools or ():
        if name not in known:
            mend = suggest(name, known - _NOT_IN_EVERY_TRIAL | {"desktop", "submit"})
            raise UnknownTool(f"settings.tools: there is no tool '{name}'. {mend}")
    return _toolbox([*bridged, own], model, orders)


def _toolbox(tools: list[Tool], model: Model, orders: Orders) -> Toolbox:
    notes, wanted = Notes(model.window), orders.settings.tools
    offered = {
        tool.name: tool
        for tool in [*tools, notes.tool()]
        if wanted is None or tool.name in wanted or tool.bridge in wanted
    }
    return Toolbox(offered, notes)
