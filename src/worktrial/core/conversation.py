"""What is sealed of a task with an app or a user: all that was said and called, and the state.

A change here is a change of format: see docs/reference/run-folder.md.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from worktrial.core.records import Record

# In a submission. The runner writes this folder, after it has deleted any that the agent made.
SEALED_FOLDER = ".worktrial"
CONVERSATION_FILE = f"{SEALED_FOLDER}/conversation.json"
STATE_FILE = f"{SEALED_FOLDER}/state.json"
MAX_CHANGES = 1000  # That a record lists.

Party = Literal["agent", "user"]
Ending = Literal[
    "user",  # It ended the conversation, or had no lines left.
    "reply",  # There was no user, so the agent's one reply was the end.
    "tool",  # One that ends a conversation, such as a hand-over to a person.
    "turn_limit",
    "call_limit",
    "length_limit",
    "derailed",  # The agent's words made the simulated user fail.
    "app_died",
    "stopped",  # The agent crashed or met a limit of its own, or there was a fault.
]
# What a disturbance did to a call. One that "failed" never reached the app.
Disturbed = Literal["failed", "stalled", "planted"]
Place = tuple[str | int, ...]  # In a state: the keys of objects, and positions in lists.


class Said(Record):
    kind: Literal["said"] = "said"
    by: Party
    text: str


class Called(Record):
    kind: Literal["called"] = "called"
    by: Party
    tool: str
    arguments: dict[str, Any]
    result: str
    is_error: bool = False
    disturbed: Disturbed | None = None


Event = Said | Called


class Change(Record):
    place: Place
    kind: Literal["added", "removed", "changed"]
    before: Any = None
    after: Any = None


class Conversation(Record):
    version: Literal[1] = 1
    instruction: str
    events: tuple[Annotated[Event, Field(discriminator="kind")], ...]
    ended: Ending
    changes: tuple[Change, ...] | None = None  # None if the app's state is not known.
    more_changes: int = 0  # Beyond those that are listed.

    @classmethod
    def read(cls, path: Path) -> "Conversation":
        return cls.model_validate(json.loads(path.read_bytes()))

    def calls(self, by: Party = "agent") -> list[Called]:
        return [event for event in self.events if isinstance(event, Called) and event.by == by]

    def said(self, by: Party = "agent") -> list[str]:
        return [event.text for event in self.events if isinstance(event, Said) and event.by == by]


class StateComparison(Record):
    """What a check of the state leaves for the pages. It is a reference, and is never exported."""

    version: Literal[1] = 1
    expected: tuple[Change, ...]  # From the app's start to where it should end.
    differences: tuple[Change, ...]  # That count. `before` is what was expected, `after` is found.
    ignored: tuple[Place, ...] = ()  # Where the state differs from the expected, and may.
    more_expected: int = 0  # Beyond those that are listed.
    more_differences: int = 0

    @staticmethod
    def beside(log: Path) -> Path:
        """Where it is kept, given the check's log."""
        return log.with_suffix(".state.json")


def changes_between(before: Any, after: Any, place: Place = ()) -> Iterator[Change]:
    """Lists are compared position by position. 1 and 1.0 are the same, and 1 and true are not."""
    if type(before) is type(after) and isinstance(before, dict | list):
        old, new = (
            one if isinstance(one, dict) else dict(enumerate(one)) for one in (before, after)
        )
        for key in old | new:
            if key not in new:
                yield Change(place=(*place, key), kind="removed", before=old[key])
            elif key not in old:
                yield Change(place=(*place, key), kind="added", after=new[key])
            else:
                yield from changes_between(old[key], new[key], (*place, key))
    elif before != after or isinstance(before, bool) != isinstance(after, bool):
        yield Change(place=place, kind="changed", before=before, after=after)
