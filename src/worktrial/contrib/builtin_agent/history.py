"""One agent's conversation, held in whole turns so that no call is parted from its result."""

from dataclasses import dataclass, field, replace

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    SystemPromptPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from worktrial.contrib.builtin_agent import prompts
from worktrial.contrib.builtin_agent.model import Model, Overflow, log
from worktrial.contrib.builtin_agent.tools import Result
from worktrial.contrib.builtin_agent.window import (
    BYTES_PER_TOKEN,
    IMAGE_TOKENS,
    Window,
    clip,
    size_of,
)

_SMALLEST_PIECE = 500  # In bytes. If even this overflows, no summary is to be had.
_BYTES_PER_WORD = 10  # Generous, so that a summary of the length asked for is not clipped.


@dataclass
class Turn:
    """One answer of the model, and all that it was told in return."""

    response: ModelResponse
    results: list[Result]  # One for each tool call, in order.
    remark: str = ""
    heard: str = ""  # A user's answer to it.

    def messages(self) -> list[ModelMessage]:
        parts: list[ModelRequestPart] = [
            _returned(call, result)
            for call, result in zip(self.response.tool_calls, self.results, strict=True)
        ]
        parts += [UserPromptPart(text) for text in (self.remark, self.heard) if text]
        return [self.response, ModelRequest(parts)]

    def record(self) -> str:
        """As plain text, to be summarised."""
        lines = [f"Agent: {self.response.text}"] if self.response.text else []
        for call, result in zip(self.response.tool_calls, self.results, strict=True):
            lines.append(f"Call: {call.tool_name} {call.args}")
            lines.append(f"{'Error' if result.failed else 'Result'}: {result.text}")
        return "\n".join([*lines, self.heard] if self.heard else lines)

    def tokens(self) -> int:
        said = [self.response.text, self.response.thinking]
        said += [str(call.args) for call in self.response.tool_calls]
        return size_of("".join(filter(None, said))) // BYTES_PER_TOKEN + self.tokens_told()

    def tokens_told(self) -> int:
        text = self.remark + self.heard + "".join(result.text for result in self.results)
        images = sum(len(result.images) for result in self.results)
        return size_of(text) // BYTES_PER_TOKEN + images * IMAGE_TOKENS


@dataclass
class History:
    system: str
    instruction: str
    tool_bytes: int  # What the tools' definitions take in every request.
    summary: str = ""
    notes: str = ""  # As of the last compaction, so that a new note does not spoil the cache.
    turns: list[Turn] = field(default_factory=list)
    _reported: int = 0  # The server's count up to the end of the last answer, if it still holds.

    def messages(self) -> list[ModelMessage]:
        opening = ModelRequest([SystemPromptPart(self.system), UserPromptPart(self._opening())])
        return [opening, *(message for turn in self.turns for message in turn.messages())]

    def add(self, turn: Turn) -> None:
        self.turns.append(turn)
        usage = turn.response.usage
        self._reported = usage.total_tokens if usage.input_tokens else 0

    def restart(self, summary: str, notes: str, turns: list[Turn]) -> None:
        self.summary, self.notes, self.turns, self._reported = summary, notes, turns, 0

    def tokens(self) -> int:
        """The size of the next request."""
        if self._reported:
            return self._reported + self.turns[-1].tokens_told()
        fixed = self.tool_bytes + size_of(self.system + self._opening())
        return fixed // BYTES_PER_TOKEN + sum(turn.tokens() for turn in self.turns)

    def drop_old_images(self, most: int) -> int:
        """Many at a time, since each change to the past spoils the server's cache from there on."""
        places = [
            (turn.results, index)
            for turn in self.turns
            for index, result in enumerate(turn.results)
            if result.images
        ]
        old = places[: -max(1, most // 3)] if len(places) > most else []
        for results, index in old:
            text = f"{results[index].text}\n{prompts.IMAGE_DROPPED}"
            results[index] = replace(results[index], text=text, images=())
        return len(old)

    def _opening(self) -> str:
        if not (self.summary or self.notes):
            return self.instruction
        resumed = prompts.RESUMED.format(summary=self.summary, notes=self.notes)
        return f"{self.instruction}\n\n{resumed}"


def _returned(call: ToolCallPart, result: Result) -> ToolReturnPart:
    text = result.text or "(no output)"  # Some servers refuse an empty result.
    return ToolReturnPart(
        call.tool_name,
        [text, *result.images] if result.images else text,
        call.tool_call_id,
        outcome="failed" if result.failed else "success",
    )


async def compact(history: History, notes: str, model: Model, *, forced: bool = False) -> None:
    """Makes room in a conversation by replacing its older turns with a summary.

    `forced` is for after an overflow, when at least half of the turns must go.
    """
    turns = history.turns
    keep = _recent(turns, model.window)
    if forced:
        keep = min(keep, len(turns) // 2)
    if old := turns[: len(turns) - keep]:
        log(model.depth, f"compacting at {history.tokens():,} tokens: {keep} of {len(turns)} kept")
        record = "\n".join(turn.record() for turn in old)
        summary = await _summarise(history, record, model.uncached())
        history.restart(summary, notes, turns[len(old) :])


def _recent(turns: list[Turn], window: Window) -> int:
    """How many of the last turns stay as they are."""
    total = 0
    for count, turn in enumerate(reversed(turns)):
        total += turn.tokens()
        # The model has not yet seen the last turn's results, so that one gets more room.
        if total > window.recent_tokens * (1 if count else 2):
            return count
    return len(turns)


async def _summarise(history: History, record: str, model: Model) -> str:
    """Fold the record into the summary piece by piece, in smaller pieces after an overflow."""
    summary, rest = history.summary, record.encode(errors="replace")
    most, size = model.window.summary_bytes, model.window.record_bytes
    while rest and size >= _SMALLEST_PIECE:
        piece = rest[:size].decode(errors="ignore")
        system = prompts.SUMMARY_SYSTEM.format(words=most // _BYTES_PER_WORD)
        request = prompts.SUMMARY_REQUEST.format(
            instruction=clip(history.instruction, size // 4), summary=summary, record=piece
        )
        try:
            answer = await model.ask(
                [ModelRequest([SystemPromptPart(system), UserPromptPart(request)])]
            )
        except Overflow:
            size = min(size, len(rest)) // 2
            continue
        summary = clip((answer.text or "").strip() or f"{summary}\n{piece}", most)
        rest = rest[size:]
    # Of what no model would summarise, the two ends are better than nothing.
    return clip(f"{summary}\n{rest.decode(errors='ignore')}", most) if rest else summary
