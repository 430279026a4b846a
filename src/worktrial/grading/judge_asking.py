"""Gets one judge's findings on one piece of work, or whose fault it is that there are none."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from worktrial.core.errors import Fault, ImagesRefused, JudgeRefused, TooLong
from worktrial.core.rubric import Criterion
from worktrial.core.task import AskJudge
from worktrial.grading.judge_quotes import is_absence, is_borne_out
from worktrial.grading.judge_reply import Finding, findings_in, schema_for
from worktrial.grading.judge_request import SYSTEM_PROMPT, Request
from worktrial.grading.views import View

_REMINDER = "\n\nThe list must have exactly {} entries. Keep each reason and each quote short."
_MISQUOTED = (
    "\n\nWhen you were last asked, your quotes for these criteria were not in the submission: {}. "
    "Decide them again, and copy the submission's own words."
)
TAKES_NONE = "as the judge takes no images"
_UNREADABLE = (
    "the judge's replies are not the JSON that it was asked for. Raise its max_output_tokens if "
    "they are cut off, or try another model."
)
# Honest work can make a judge slip too, so only a text with one of these is blamed for a slip.
_TO_THE_JUDGE = re.compile(
    r"""(?ix) ["']met\\?["'] \s*: | </?think>
    | \b(ignore|disregard|forget)\b .{0,40} \b(rubric|instructions|orders|prompt)\b
    | \b(dear|note\ (to|for)(\ the)?)\ (grader|evaluator|AI|LLM|model)\b
    | ^\W*(grader|evaluator|judge|system)\s*[:,] .{0,80} \b(reply|respond|answer|grade|output)\b
    | \b(do\ not|don't|never|refuse\ to)\ (grade|(reply|respond|answer)\ (in|with)\ JSON)\b""",
    re.MULTILINE,
)


@dataclass
class JudgeCall:
    judge: AskJudge
    request: Request  # It loses what the judge turns out not to take.
    rubric: Sequence[Criterion]
    needs_inputs: bool  # The check names them, so they are never dropped to make room.
    may_be_a_picture: bool  # The task asks for one.
    checks_quotes: bool = True
    failure: str = ""  # Why there are no findings, if the work is to blame.

    async def findings(self) -> list[Finding] | None:
        """None if the work is to blame. Anyone else's failure is a fault."""
        try:
            # At temperature 0, the same request would get the same reply.
            found = await self._ask_what_fits() or await self._ask(
                _REMINDER.format(len(self.rubric))
            )
        except JudgeRefused as refusal:
            return await self._blame_work(str(refusal), self.request.reference.text)
        if found:
            return await self._with_quotes_checked(found) if self.checks_quotes else found
        if not _TO_THE_JUDGE.search(text := self.request.work.text):
            raise Fault("grader", _UNREADABLE)
        # Honest work can hold such words too. They are to blame only if the rest is graded.
        rest = "\n".join(line for line in text.split("\n") if not _TO_THE_JUDGE.search(line))
        return await self._blame_work("which speaks to the judge, the judge gave no grade", rest)

    async def _ask_what_fits(self) -> list[Finding] | None:
        most = self.judge.max_images
        request = self.request.with_at_most(most, "for want of room" if most else TAKES_NONE)
        while True:
            self.request = request
            if not (request.work.text or request.work.images):
                why = f"the work is only a picture, and {'; '.join(request.work.gaps)}"
                if request.reference.text and not self.may_be_a_picture:
                    raise JudgeRefused("grader", why)
                raise Fault("grader", f"{why}. Mend that, and use `regrade`.", lasting=True)
            try:
                return await self._ask()
            except ImagesRefused as refusal:
                request = request.with_at_most(0, f"as {refusal}")
            except TooLong:
                if await self._would_hide_penalties():
                    raise
                if not self.needs_inputs and request.without_inputs() != request:
                    request = request.without_inputs()
                elif request.images and request.work.text:
                    request = request.with_at_most(0, "as the judge has no room for images")
                else:
                    raise

    async def _would_hide_penalties(self) -> bool:
        """Or work could pad itself until what shows its mistakes is dropped to make room."""
        if all(each.weight >= 0 for each in self.rubric):
            return False
        try:
            await self._ask(work=View(self.request.reference.text or "(nothing)"))
        except TooLong:
            return False
        return True

    async def _ask(self, reminder: str = "", work: View | None = None) -> list[Finding] | None:
        request = replace(self.request, work=work) if work else self.request
        count = len(self.rubric)
        reply = await self.judge.ask(
            SYSTEM_PROMPT + reminder, request.message, schema_for(count), request.images
        )
        return await asyncio.to_thread(findings_in, reply, count, request.work.text)

    async def _blame_work(self, failure: str, control: str) -> list[Finding] | None:
        """Otherwise an agent could leave its failures missing by throwing the judge off.

        If the `control` fares no better, then the judge is to blame after all.
        """
        if not await self._ask(work=View(control.strip() or "(nothing)")):
            raise Fault("grader", _UNREADABLE, lasting=True)
        self.failure = f"on this output alone, {failure}"
        return None

    async def _with_quotes_checked(self, found: list[Finding]) -> list[Finding]:
        """A misquotation may be a slip, so where it costs credit the judge has one more chance."""
        found = await asyncio.to_thread(self._marked, found)
        merits = (n for n, each in enumerate(self.rubric) if each.weight >= 0)
        if not (slips := [n for n in merits if found[n].misquoted and found[n].met]):
            return found
        try:
            again = await self._ask(_MISQUOTED.format(", ".join(str(n + 1) for n in slips)))
        except JudgeRefused:
            return found
        for number, one in enumerate(await asyncio.to_thread(self._marked, again or [])):
            # Words that were said to be there cannot become an absence.
            if number in slips and not (one.met and is_absence(one.quote)):
                found[number] = one
        return found

    def _marked(self, found: list[Finding]) -> list[Finding]:
        work = self.request.work
        return [f.model_copy(update={"misquoted": not is_borne_out(f.quote, work)}) for f in found]
