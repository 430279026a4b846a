"""The `state` check: the app ends where the reference is, or where the right calls leave it."""

import asyncio
import json
import re
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from worktrial.apps.server import read_state
from worktrial.core.check import (
    CheckSettings,
    InsidePath,
    ListedCall,
    Margin,
    Offered,
    Words,
    file_in,
)
from worktrial.core.conversation import MAX_CHANGES, STATE_FILE, Change, Place, StateComparison
from worktrial.core.errors import Fault, InputError, SettingError, first_few
from worktrial.core.task import Grading, Hidden, Verdict
from worktrial.core.text import shorten, shown
from worktrial.core.tree import Tree
from worktrial.core.units import plural
from worktrial.files.yamlfile import Document, read_yaml
from worktrial.grading.outputs import MISTAKES_NAMED, tally
from worktrial.grading.sealed import conversation_of, replay, sealed_file
from worktrial.grading.state_diff import StateDiff
from worktrial.store.files import write_record


def _with_amounts(value: Any) -> Any:
    """Our YAML leaves 40.00 as text, for whoever knows that a number is meant."""
    if isinstance(value, dict):
        return {key: _with_amounts(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_amounts(item) for item in value]
    is_amount = isinstance(value, str) and re.fullmatch(r"-?(0|[1-9]\d{0,17})\.\d*0", value)
    return float(value) if is_amount else value


class StateSettings(CheckSettings):
    reference: InsidePath | None = None  # By default, state.json.
    calls: Annotated[list[ListedCall], BeforeValidator(_with_amounts)] | None = None
    calls_file: InsidePath | None = None
    ignore: Words = Field(default_factory=list)
    unordered: Words = Field(default_factory=list)
    any_keys: Words = Field(default_factory=list)
    tolerance: Margin = 0.0
    partial: bool = False

    @model_validator(mode="before")
    @classmethod
    def _calls_may_name_a_file(cls, given: dict[str, Any]) -> dict[str, Any]:
        is_name = isinstance(given.get("calls"), str)
        return given | {"calls": None, "calls_file": given["calls"]} if is_name else given

    def check_fit(self, offered: Offered) -> None:
        if not offered.has_app:
            raise SettingError("type", "`state` grades an app, and the task has none. Add `app:`.")
        if sum(one is not None for one in (self.reference, self.calls, self.calls_file)) > 1:
            raise SettingError("", "takes only one of `reference` and `calls`.")
        offered.require_tools("calls", (call.tool for call in self.calls or ()))

    def listed_calls(self, reference: Tree) -> list[ListedCall] | None:
        if self.calls_file is None:
            return self.calls
        path = file_in(reference, self.calls_file, "calls")
        if self.calls_file.lower().endswith(".json"):
            document = Document(data := read_state(path), path)
        else:
            data = _with_amounts((document := read_yaml(path)).data)
        if not isinstance(data, list):
            raise InputError(
                f"{shown(path)}: should be a list of calls, each with `tool` and `with`."
            )
        return [document.validate(ListedCall, call, (n,)) for n, call in enumerate(data)]


class StateCheck:
    settings_model = StateSettings

    def __init__(self, settings: StateSettings, hidden: Hidden) -> None:
        self._settings = settings
        self._calls = settings.listed_calls(hidden.reference)
        self._reference = None
        if self._calls is None:
            path = file_in(hidden.reference, settings.reference or "state.json", "reference")
            self._reference = json.dumps(read_state(path))

    async def judge(self, grading: Grading) -> Verdict:
        await conversation_of(grading)
        fresh = await replay(grading, self._calls or ())
        if fresh.after == "null":
            mend = "Name the file that holds it with `state`, or a command with `dump`"
            raise Fault("task", f"the app shows no state. {mend}", lasting=True)
        if (path := sealed_file(grading, STATE_FILE)) is None:
            return Verdict(0.0, "the app was left with no state")

        def compare() -> Verdict:
            states = fresh.before, self._reference or fresh.after, path.read_text("utf-8")
            return self._compare(grading, *map(json.loads, states))

        return await asyncio.to_thread(compare)

    def _compare(self, grading: Grading, start: Any, right: Any, found: Any) -> Verdict:
        settings = self._settings
        diff = StateDiff(settings.ignore, settings.unordered, settings.tolerance, settings.any_keys)
        (expected, _), (wrong, ignored) = diff.between(start, right), diff.between(right, found)
        comparison = StateComparison(
            expected=tuple(expected[:MAX_CHANGES]),
            differences=tuple(wrong[:MAX_CHANGES]),
            ignored=tuple(ignored[:MAX_CHANGES]),
            more_expected=len(expected[MAX_CHANGES:]),
            more_differences=len(wrong[MAX_CHANGES:]),
        )
        write_record(StateComparison.beside(grading.log), comparison)
        if not wrong:
            how = f"with its {plural(len(expected), 'change')}" if expected else "and unchanged"
            return Verdict(1.0, f"the state is right, {how}")
        mistakes = first_few([_in_words(change) for change in wrong], MISTAKES_NAMED, "; ")
        if not (settings.partial and expected):
            return Verdict(0.0, f"the state is wrong in {plural(len(wrong), 'place')}: {mistakes}")
        left, _ = diff.between(found, right)  # At the same positions as the expected ones.
        made, extra = _apart_from(expected, left), _apart_from(left, expected)
        return tally(made, len(expected), "change", mistakes, extra)


def _apart_from(changes: Sequence[Change], others: Sequence[Change]) -> int:
    """How many are neither at, within nor around any of the others."""

    def ways_to(place: Place) -> set[Place]:
        return {place[:depth] for depth in range(len(place) + 1)}

    at = {other.place for other in others}
    around = {way for place in at for way in ways_to(place)}
    return sum(one.place not in around and at.isdisjoint(ways_to(one.place)) for one in changes)


def _in_words(change: Change) -> str:
    where = shorten(".".join(map(str, change.place)), 200) or "the state"
    if change.kind == "removed":
        return f"{where} is missing, expected {_quoted(change.before)}"
    if change.kind == "added":
        return f"{where} should not be there: {_quoted(change.after)}"
    return f"{where} is {_quoted(change.after)}, expected {_quoted(change.before)}"


def _quoted(value: Any) -> str:
    return shorten(json.dumps(value, ensure_ascii=False), 120)
