"""What a tool is, and how a call from the model is answered whatever is wrong with it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from pydantic_ai.messages import BinaryContent, ToolCallPart
from pydantic_ai.tools import ToolDefinition

from worktrial.contrib.builtin_agent import prompts
from worktrial.contrib.builtin_agent.window import Window, size_of
from worktrial.plugins.text import suggest


@dataclass(frozen=True)
class Result:
    text: str
    images: tuple[BinaryContent, ...] = ()
    failed: bool = False


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict[str, Any]
    run: Callable[[ToolCallPart], Awaitable[Result]]
    bridge: str | None = None

    def definition(self) -> ToolDefinition:
        # Not strict: vendors cap how many strict tools and optional parameters there may be.
        return ToolDefinition(
            name=self.name,
            description=self.description,
            parameters_json_schema=self.schema,
            strict=False,
        )


async def answer(call: ToolCallPart, tools: Mapping[str, Tool]) -> Result:
    name = call.tool_name
    if name not in tools:
        return Result(f"There is no tool named '{name}'. {suggest(name, tools)}", failed=True)
    try:
        call.args_as_dict(raise_if_invalid=True)
    except (ValueError, AssertionError) as error:
        return Result(f"The arguments are not a JSON object: {error}", failed=True)
    try:
        return await tools[name].run(call)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        return Result(f"Wrong arguments. {'; '.join(problems)}", failed=True)


class Note(BaseModel):
    text: str
    replace: bool = Field(False, description="Replace all earlier notes with this text.")


class Notes:
    """Those that a model keeps for itself. They live in memory, and outlast compaction."""

    def __init__(self, window: Window) -> None:
        self.text = ""
        self._window = window

    def tool(self) -> Tool:
        return Tool("note", prompts.NOTES_TOOL, Note.model_json_schema(), self._save)

    async def _save(self, call: ToolCallPart) -> Result:
        note = Note.model_validate(call.args_as_dict())
        text = (note.text if note.replace else f"{self.text}\n{note.text}").strip()
        size, most = size_of(text), self._window.notes_bytes
        if size > most:
            return Result(
                f"Not saved: the notes would take {size:,} bytes of {most:,}. Write them anew, "
                f"shorter, with `replace`. They are now:\n{self.text}",
                failed=True,
            )
        self.text = text
        return Result(f"Saved. The notes take {size:,} bytes of {most:,}.")
