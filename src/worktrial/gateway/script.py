"""The file that tells a scripted model what to answer."""

from pathlib import Path
from typing import Any

from pydantic import Field

from worktrial.core.agent import ShellText
from worktrial.core.settings import Settings
from worktrial.files.yamlfile import read_yaml


class ScriptedTool(Settings):
    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class ScriptedUsage(Settings):
    input: int = Field(ge=0)  # Includes `cache_read`.
    output: int = Field(ge=0)  # Includes `reasoning`.
    cache_read: int = Field(0, ge=0)
    reasoning: int = Field(0, ge=0)


class Turn(Settings):
    say: str = ""
    shell: ShellText | None = None  # Calls whichever shell tool the agent offers.
    tool: ScriptedTool | None = None  # Found by the end of its name, whatever its prefix.
    cut_off: bool = False  # Ends as an answer does that reaches the output cap.
    usage: ScriptedUsage | None = None  # By default, a token for every four bytes.


class Conversation(Settings):
    when: str = ""  # Text that the user's messages must hold.
    turns: list[Turn] = Field(min_length=1)


class Script(Settings):
    conversations: list[Conversation] = Field(min_length=1)

    def turn(self, prompt: str, answers_so_far: int) -> Turn:
        """It keeps no state, so any number of trials can follow one script at once."""
        for conversation in self.conversations:
            if conversation.when in prompt:
                if answers_so_far < len(conversation.turns):
                    return conversation.turns[answers_so_far]
                break
        return Turn(say="The script has nothing more to say.")


def read_script(path: Path) -> Script:
    document = read_yaml(path)
    return document.validate(Script, document.data)
