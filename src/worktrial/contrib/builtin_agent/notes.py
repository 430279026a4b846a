"""Notes that a model keeps for itself. They live in memory, and outlast compaction."""

from pydantic import BaseModel, Field
from pydantic_ai.messages import ToolCallPart

from worktrial.contrib.builtin_agent import prompts
from worktrial.contrib.builtin_agent.tools import Result, Tool
from worktrial.contrib.builtin_agent.window import Window, size_of


class Note(BaseModel):
    text: str
    replace: bool = Field(False, description="Replace all earlier notes with this text.")


class Notes:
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
