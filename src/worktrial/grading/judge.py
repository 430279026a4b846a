"""The `judge` check: a model, or a panel, says which criteria of a rubric the work meets."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, ClassVar

from pydantic import BeforeValidator

from worktrial.core.app import SimulatedUser
from worktrial.core.check import InsidePath, Offered
from worktrial.core.conversation import Conversation
from worktrial.core.errors import SettingError, suggest
from worktrial.core.records import CriterionResult
from worktrial.core.rubric import Criterion, RubricCheckSettings, rubric_score
from worktrial.core.settings import as_list
from worktrial.core.task import Grading, Hidden, Task, Verdict
from worktrial.core.text import shorten
from worktrial.core.units import plural
from worktrial.files.documents import PICTURES
from worktrial.files.errors import as_input_error
from worktrial.files.pages import pictures_of
from worktrial.grading.judge_asking import TAKES_NONE, JudgeCall
from worktrial.grading.judge_inputs import MAX_BESIDE, inputs_of, matching, view_of_given
from worktrial.grading.judge_quotes import is_absence
from worktrial.grading.judge_reply import Finding
from worktrial.grading.judge_request import Request
from worktrial.grading.outputs import BadOutput
from worktrial.grading.sealed import conversation_of
from worktrial.grading.views import MAX_CHARACTERS, MAX_PAGES, NoWork, View, text_of, view_of_output


class JudgeCheckSettings(RubricCheckSettings):
    asks_judge: ClassVar[bool] = True

    inputs: Annotated[list[InsidePath], BeforeValidator(as_list)] | None = None  # By default, all.

    def check_fit(self, offered: Offered) -> None:
        super().check_fit(offered)
        for pattern in self.inputs or ():
            if offered.input is not None and not matching(offered.input, pattern):
                there = [entry.path for entry in offered.input.files()]
                mend = suggest(pattern, there) if there else "Put it there."
                raise SettingError("inputs", f"input/ has no '{pattern}'. {mend}")


class JudgeCheck:
    settings_model = JudgeCheckSettings

    def __init__(
        self, settings: JudgeCheckSettings, hidden: Hidden, checks_quotes: bool = True
    ) -> None:
        self._settings, self._checks_quotes = settings, checks_quotes
        self._reference, self._reference_file = settings.equals or "", None
        if settings.reference or hidden.reference.find(settings.output):
            name = settings.reference or settings.output
            with as_input_error(path := settings.reference_in(hidden)):
                self._reference = text_of(path, name)
                if name.lower().endswith(PICTURES):
                    pictures_of(path, name, 0)  # A damaged one is found before any trial.
            self._reference_file = hidden.reference.find(name)
        if len(self._reference) > MAX_CHARACTERS:
            raise SettingError("reference", f"has more than {MAX_CHARACTERS:,} characters.")

    async def judge(self, grading: Grading) -> Verdict:
        rubric, named = self._settings.rubric, self._settings.inputs
        unjudged = [criterion.result() for criterion in rubric]
        try:
            request = await self._request(grading)
        except NoWork as absent:
            return Verdict(0.0, str(absent), certain=True)
        except BadOutput as bad:
            return Verdict(0.0, str(bad), criteria=unjudged)
        is_picture = self._settings.output.lower().endswith(PICTURES)
        panel = [
            JudgeCall(judge, request, rubric, bool(named), is_picture, self._checks_quotes)
            for judge in grading.judges
        ]
        found = {one.judge.name: own for one in panel if (own := await one.findings())}
        if not found:
            return Verdict(0.0, "\n".join(_remarks(panel)), broke_grader=True, criteria=unjudged)
        criteria = [
            _decided(criterion, {name: own[place] for name, own in found.items()}, len(panel))
            for place, criterion in enumerate(rubric)
        ]
        lines = [_summary(criteria, len(panel)), *sorted(map(_line, criteria), reverse=True)]
        reason, broke = "\n".join([*lines, *_remarks(panel)]), len(found) < len(panel)
        return Verdict(rubric_score(criteria), reason, broke_grader=broke, criteria=criteria)

    async def _request(self, grading: Grading) -> Request:
        settings, task, file = self._settings, grading.task, self._reference_file
        most = max(judge.max_images for judge in grading.judges)
        about = {
            "task": task.question or task.instruction,
            "rubric": {number: each.text for number, each in enumerate(settings.rubric, start=1)},
            **({} if settings.output else _about_conversation(task)),
        }
        if settings.output:
            size = file.size if file else 0
            work = await view_of_output(
                grading.submission, settings.output, min(most, MAX_PAGES), size
            )
            if work.gaps and not most:
                work = View(work.text, gaps=[f"is not shown as images, {TAKES_NONE}"])
        else:
            work = transcript_of(await conversation_of(grading))
        reference = View(self._reference)
        if file:
            drawn = await view_of_given(file, f"reference/{file.path}", min(most, MAX_BESIDE))
            reference = replace(drawn, text=self._reference)
        return Request(
            about, work, reference, await inputs_of(task.contents.input, settings.inputs)
        )


def _decided(criterion: Criterion, found: Mapping[str, Finding], seats: int) -> CriterionResult:
    """The work needs more than half of the seats on its side, so a tie goes against it.

    A misquotation earns no credit. It clears no penalty either, or work could gain by causing one.
    """
    is_penalty = criterion.weight < 0
    votes = {name: one.met and (is_penalty or not one.misquoted) for name, one in found.items()}
    is_won = 2 * sum(vote != is_penalty for vote in votes.values()) > seats
    met = is_won != is_penalty
    telling = found[min(votes, key=lambda name: (votes[name] != met, found[name].misquoted))]
    return criterion.result(
        met=met,
        reason=shorten(telling.reason or "", 300),
        quote=shorten(" ".join(telling.quote.split()), 300),
        misquoted=any(one.misquoted for one in found.values()),
        votes=votes if seats > 1 else {},
    )


def _summary(criteria: list[CriterionResult], seats: int) -> str:
    who = "the judge" if seats == 1 else f"a panel of {seats}"
    merits, costs = ([bool(c.met) for c in criteria if (c.weight < 0) == n] for n in (False, True))
    found = [f"{sum(merits)} of {len(merits)} met"] * bool(merits)
    found += [f"{sum(costs)} of {plural(len(costs), 'penalty', 'penalties')}"] * bool(costs)
    summary = f"{who} finds {', and '.join(found)}"
    if split := sum(one.is_split for one in criteria):
        summary += f", and is split on {split}"
    return summary + ", and a gate makes the score 0" * any(one.fails_gate for one in criteria)


def _line(one: CriterionResult) -> str:
    marks = ["a gate"] * one.gate + [f"weight {one.weight:g}"] * (one.weight != 1)
    line = f"{'met' if one.met else 'not met'}: {shorten(one.text, 100)} ({one.reason})"
    line += "".join(f" [{mark}]" for mark in marks) + f" \u201c{one.quote}\u201d" * bool(one.quote)
    if one.met and is_absence(one.quote):
        line += " [with no quotation]"
    if one.misquoted:
        line += " [a judge's quotation is not in the work, and earns no credit]"
    if one.is_split:
        line += f" [{', '.join(n for n, vote in one.votes.items() if vote != one.met)} disagreed]"
    return line


def _remarks(panel: list[JudgeCall]) -> list[str]:
    """Who gave no verdict, and what each was not shown. What holds for all is said once."""
    said: dict[str, list[str]] = {}
    for one in panel:
        for remark in filter(None, [one.failure, *(f"note: {gap}" for gap in one.request.gaps)]):
            said.setdefault(remark, []).append(one.judge.name)
    return [
        remark + f" (for {', '.join(names)})" * (len(names) < len(panel))
        for remark, names in said.items()
    ]


def _about_conversation(task: Task) -> dict[str, str]:
    form = (
        "The submission is the record of the worker's conversation, with one JSON object a line. "
        'The worker is "agent". The user saw only what was said, and no tool calls.'
    )
    goal = {"user_goal": task.user.goal} if isinstance(task.user, SimulatedUser) else {}
    return {"form": form, **goal}


def transcript_of(conversation: Conversation) -> View:
    """As JSON, so that nothing that an agent says can pass for the user's words, or for a call."""
    if not (any(conversation.said()) or conversation.calls()):
        raise NoWork("the agent said nothing, and called no tool")
    for room in (MAX_CHARACTERS, 2000, 200, 20):  # A tool's long answers are not the agent's fault.
        events = [event.model_dump(exclude={"kind", "disturbed"}) for event in conversation.events]
        long = [event for event in events if len(event.get("result", "")) > room]
        for event in long:
            event["result"] = shorten(event["result"], room)
        text = "\n".join(json.dumps(event, ensure_ascii=False) for event in events)
        if len(text) <= MAX_CHARACTERS:
            gap = f"has {len(long):,} of the tools' answers cut to {room:,} characters"
            return View(text, gaps=[gap] if long else [])
    raise BadOutput(f"the conversation has more than the {MAX_CHARACTERS:,} characters judged")
