"""The `said` check: in some turn the agent said these things, and in none did it say those."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from pydantic import Field

from worktrial.core.check import CheckSettings, Offered, Words
from worktrial.core.errors import SettingError, first_few
from worktrial.core.task import Grading, Hidden, Verdict
from worktrial.grading.outputs import MISTAKES_NAMED, tally
from worktrial.grading.phrases import forbidden
from worktrial.grading.sealed import conversation_of
from worktrial.grading.text import Pattern, unfound
from worktrial.grading.worker import MAX_SECONDS, capped_call


class SaidSettings(CheckSettings):
    contains: Words = Field(default_factory=list)
    excludes: Words = Field(default_factory=list)
    pattern: Pattern | None = None
    ignore_case: bool = False

    def check_fit(self, offered: Offered) -> None:
        if not offered.converses:
            mend = "Add `app:` or `user:`, or check a file with `text`."
            raise SettingError("type", f"`said` grades a conversation, and there is none. {mend}")
        if not (self.contains or self.excludes or self.pattern):
            raise SettingError(
                "", "has nothing to check. Give `contains`, `excludes` or `pattern`."
            )


class SaidCheck:
    settings_model = SaidSettings

    def __init__(self, settings: SaidSettings, hidden: Hidden) -> None:
        self._settings = settings

    async def judge(self, grading: Grading) -> Verdict:
        search = partial(_search, self._settings, (await conversation_of(grading)).said())
        return Verdict(**await capped_call("what it said", search, MAX_SECONDS))


def _search(settings: SaidSettings, replies: Sequence[str]) -> dict[str, Any]:
    # No phrase runs from one reply into the next.
    whole = "\n¶\n".join(replies)
    unsaid = unfound("", whole, settings.contains, settings.pattern, settings.ignore_case)
    absent = [mark.message for mark in unsaid]
    unwanted: dict[str, int] = {}
    for turn, reply in enumerate(replies, start=1):
        for mistake in forbidden(reply, settings.excludes, settings.ignore_case):
            unwanted.setdefault(mistake, turn)
    if unwanted:  # What must not be said is not made good by the rest.
        told = [f"in turn {turn}, {mistake}" for mistake, turn in unwanted.items()]
        return vars(Verdict(0.0, first_few(told + absent, MISTAKES_NAMED, "; ")))
    wanted = len(settings.contains) + bool(settings.pattern)
    return vars(tally(wanted - len(absent), wanted, "phrase", absent))
