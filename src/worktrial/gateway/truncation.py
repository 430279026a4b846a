"""Notices a server that cut a prompt to fit its context and answered anyway, as Ollama does.

Its reply says nothing of that, but its count of the prompt's tokens is then too small.
"""

import re
from collections.abc import Iterable

from worktrial.gateway.wire import Json, Told, as_text, objects, text_of

# Tokenizers split text at least this finely. The margin is for those that do not quite.
_PIECE = re.compile(r"[^\s\w]?[^\W\d_]{1,12}|\d{1,3}|[^\s\w]+")
_MARGIN = 0.9
# Ollama cuts a prompt to its context's length, or to half of that and the tokens that it keeps.
_CUT_LENGTHS = {2**power + kept for power in range(9, 19) for kept in (-1, 0, 2)}
_USUAL_CONTEXT = 2047  # Many whole prompts are shorter, so a round count there proves too little.
# In Responses and Messages it has no fingerprint, and other servers' ids could look like its own.
_OLLAMAS_ID = re.compile(r"resp_\d{1,6}|msg_[0-9a-f]{24}")
_MAX_REMEMBERED = 10_000


class PromptWatch:
    """Of one model at one server."""

    def __init__(self) -> None:
        self._largest = 0
        self._counts: dict[int, int] = {}  # By a hash of the try's key and the prompt's texts.

    def was_cut(
        self, key: str, request: Json, told: Iterable[Told], reply: Json, count: int
    ) -> bool:
        """`count` is the server's, of the prompt's tokens."""
        is_ollama = reply.get("system_fingerprint") == "fp_ollama"
        is_round = count in _CUT_LENGTHS and count > self._largest
        if not is_round:
            self._largest = max(self._largest, count)
        if not (is_ollama or is_round):
            return False
        texts = [None if part is None else text_of(part) for part in told]
        # Some templates drop earlier reasoning, and then a longer conversation may count less.
        thinks = any(message.get("reasoning") for message in objects(request.get("messages")))
        is_full = is_round and count >= _USUAL_CONTEXT
        if is_ollama and (is_full or (not thinks and count < self._fewest_since(key, texts))):
            return True
        fewest = _fewest_tokens(texts)
        if is_full and _OLLAMAS_ID.fullmatch(as_text(reply.get("id"))) and fewest > count / 3:
            return True
        if len(self._counts) >= _MAX_REMEMBERED:
            del self._counts[next(iter(self._counts))]
        self._counts[hash((key, *texts))] = count
        return count < fewest

    def _fewest_since(self, key: str, texts: list[str | None]) -> float:
        """A conversation that has grown must count more than it did a turn ago."""
        turn = max((place for place, text in enumerate(texts) if text is None), default=0)
        before = self._counts.get(hash((key, *texts[:turn])), 0)
        return before + _fewest_tokens(texts[turn:])


def _fewest_tokens(texts: Iterable[str | None]) -> float:
    return _MARGIN * sum(len(_PIECE.findall(text)) for text in texts if text)
