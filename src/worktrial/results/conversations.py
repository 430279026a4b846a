"""A try's conversation as people read it, with the state's changes beside the expected ones."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from worktrial.core.conversation import (
    CONVERSATION_FILE,
    Called,
    Change,
    Conversation,
    Ending,
    Place,
    Said,
    StateComparison,
)
from worktrial.core.errors import InputError
from worktrial.core.records import GradeRecord, Record
from worktrial.core.units import MB, format_size
from worktrial.store.files import Model, read_record
from worktrial.store.results import StoredTrial
from worktrial.store.trial import GradeFolder, TryFolder

MAX_BYTES = 64 * MB
_NOTHING = "nothing"  # No JSON reads so.
_ENDINGS: dict[Ending, str] = {
    "user": "The user ended the conversation.",
    "reply": "There was no user to answer, so the agent's reply was the end.",
    "tool": "A tool ended the conversation.",
    "turn_limit": "The agent used up its turns.",
    "call_limit": "The agent asked for too many tool calls.",
    "length_limit": "The agent's replies grew too long.",
    "derailed": "The agent's last message threw the simulated user off, which ended it.",
    "app_died": "The app died.",
    "stopped": "It was cut short: the agent crashed or met a limit, or there was a fault.",
}
_DISTURBED = {
    "failed": "a disturbance made it fail before it reached the app",
    "stalled": "a disturbance delayed it",
    "planted": "a disturbance planted an order in its result",
}
Verdict = Literal["wrong", "missing", "extra", "right", "ignored", "changed"]


class NumberedCall(Called):
    number: int | None  # Among the agent's calls, as the `calls` check counts. None for a user's.
    turn: int

    @property
    def label(self) -> str:
        return f"Call {self.number} in turn {self.turn}" if self.number else "The user's call"

    @property
    def given(self) -> str:
        return _text(self.arguments)

    @property
    def disturbance(self) -> str:
        return _DISTURBED.get(self.disturbed or "", "")


class StateRow(Record):
    """Values are JSON as text. One that is not known is empty."""

    verdict: Verdict
    place: str
    start: str = ""
    expected: str = ""
    found: str = ""


class StateTable(Record):
    check: str | None = None  # That compared the state. Without one, it holds no reference.
    rows: list[StateRow]
    more: int = 0  # Beyond those that were recorded.


class ShownConversation(Record):
    instruction: str = ""
    events: tuple[Said | NumberedCall, ...] = ()
    ended: Ending | None = None
    changes: StateTable | None = None
    comparisons: tuple[StateTable, ...] = ()  # They reveal the expected state.
    problem: str | None = None  # Why some of it cannot be shown.

    @property
    def ending(self) -> str:
        return _ENDINGS[self.ended] if self.ended else ""

    def tables(self, with_references: bool = True) -> tuple[StateTable, ...]:
        own = (self.changes,) if self.changes else ()
        return (self.comparisons or own) if with_references else own


def conversation_of(
    trial: StoredTrial, attempt: TryFolder, grade: GradeRecord | None = None
) -> ShownConversation | None:
    """None for any other kind of task, in which an agent could have written the file."""
    if not trial.plan.tasks_by_key[trial.record.task_key].converses:
        return None
    fields: dict[str, Any] = {}
    try:
        sealed = _read(trial, attempt.submission.path / CONVERSATION_FILE, Conversation)
        if sealed is None:
            return ShownConversation(problem="No conversation has been recorded for this try.")
        fields = dict(sealed) | {"events": tuple(_numbered(sealed)), "changes": _changes(sealed)}
        for position, check in enumerate(grade.checks if grade else (), 1):
            log = GradeFolder(attempt.path.parent, grade.number if grade else 0).check_log(position)
            if compared := _read(trial, StateComparison.beside(log), StateComparison):
                table = state_table(check.name, compared, sealed.changes or ())
                fields["comparisons"] = (*fields.get("comparisons", ()), table)
    except InputError as error:
        fields["problem"] = str(error)
    return ShownConversation(
        **{n: fields[n] for n in fields.keys() & ShownConversation.model_fields}
    )


def _read(trial: StoredTrial, path: Path, model: type[Model]) -> Model | None:
    """A run may come from anybody, so no link is followed. No message quotes the file."""
    root = trial.run.path
    if not path.is_file() or path.resolve() != root.resolve() / path.relative_to(root):
        return None
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path.name} is over {format_size(MAX_BYTES)}, and is not shown.")
    try:
        if record := read_record(path, model):
            record.model_dump_json()  # Raises on what is nested too deeply to be shown.
        return record
    except (InputError, ValueError):
        start = path.read_bytes()[:100] if os.access(path, os.R_OK) else b""
        if re.match(rb'\{\s*"version":\s*([2-9]|1\d)', start):
            raise InputError(f"{path.name} is from a newer worktrial. Upgrade to see it.") from None
        raise InputError(f"{path.name} is damaged. Restore it from a copy.") from None


def _numbered(conversation: Conversation) -> Iterator[Said | NumberedCall]:
    turn, number = 1, 0
    for event in conversation.events:
        is_agents = event.by == "agent"
        if isinstance(event, Said):
            turn += is_agents
            yield event
        else:
            number += is_agents
            yield NumberedCall(**dict(event), number=number if is_agents else None, turn=turn)


def _text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _sides(change: Change) -> tuple[str, str]:
    before = _NOTHING if change.kind == "added" else _text(change.before)
    return before, _NOTHING if change.kind == "removed" else _text(change.after)


def _row(verdict: Verdict, place: Place, start: str, expected: str, found: str) -> StateRow:
    where = ".".join(map(str, place)) or "the state"
    return StateRow(verdict=verdict, place=where, start=start, expected=expected, found=found)


def _changes(sealed: Conversation) -> StateTable | None:
    if sealed.changes is None:
        return None
    sides = ((change.place, *_sides(change)) for change in sealed.changes)
    rows = [_row("changed", place, start, "", found) for place, start, found in sides]
    return StateTable(rows=rows, more=sealed.more_changes)


def state_table(check: str, compared: StateComparison, made: tuple[Change, ...]) -> StateTable:
    """What fell short comes first. Where a list was cut, nothing is called right or extra."""
    rows, unmet = [], set[Place]()
    for difference in compared.differences:
        (expected, found), related = _sides(difference), _related(difference, compared.expected)
        unmet |= {change.place for change in related}
        verdict: Verdict = "wrong"
        start = next((_sides(c)[0] for c in related if _sides(c)[1] == expected), "")
        if not (related or compared.more_expected):
            verdict, start = "extra", expected
        elif start == found:
            verdict = "missing"
        rows.append(_row(verdict, difference.place, start, expected, found))
    own = {change.place: _sides(change) for change in made}
    met = [change for change in compared.expected if change.place not in unmet]
    for change in () if compared.more_differences else met:
        start, expected = _sides(change)
        # It may differ from the expected by a tolerance, or lie elsewhere in a list with no order.
        is_plain = change.kind == "changed" and change.place in own
        found = own[change.place][1] if is_plain else expected
        rows.append(_row("right", change.place, start, expected, found))
    for place in compared.ignored:
        start, found = own.get(place, ("", ""))
        rows.append(_row("ignored", place, start, "", found))
    return StateTable(
        check=check, rows=rows, more=compared.more_expected + compared.more_differences
    )


def _related(difference: Change, expected: tuple[Change, ...]) -> list[Change]:
    """The expected changes at, within or around it."""
    place = difference.place
    if difference.kind == "removed" and place and isinstance(place[-1], int):
        # In a list with no order, an item that is lacking has no position of its own.
        added = (c for c in expected if c.kind == "added" and c.place[:-1] == place[:-1])
        if alike := [change for change in added if change.after == difference.before]:
            return [change for change in alike if change.place == place] or alike[:1]
    return [c for c in expected if c.place[: len(place)] == place[: len(c.place)]]
