"""Makes room in a conversation by replacing its older turns with a summary."""

from pydantic_ai.messages import ModelRequest, SystemPromptPart, UserPromptPart

from worktrial.contrib.builtin_agent import prompts
from worktrial.contrib.builtin_agent.history import History, Turn
from worktrial.contrib.builtin_agent.log import log
from worktrial.contrib.builtin_agent.model import Model, Overflow
from worktrial.contrib.builtin_agent.window import Window, clip

_SMALLEST_PIECE = 500  # In bytes. If even this overflows, no summary is to be had.
_BYTES_PER_WORD = 10  # Generous, so that a summary of the length asked for is not clipped.


async def compact(history: History, notes: str, model: Model, *, forced: bool = False) -> None:
    """`forced` is for after an overflow, when at least half of the turns must go."""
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
