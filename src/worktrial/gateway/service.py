"""One model at one address with one key, as all of a run's trials have found it."""

import contextlib
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime

from worktrial.core.records import Usage
from worktrial.gateway.admission import Admitted
from worktrial.gateway.wire import Json, ModelInput, as_text, objects, text_of

_SLACK = 16  # Tokens. A server may count those that frame an answer.
# Tokenizers split text at least this finely. The margin is for those that do not quite.
_PIECE = re.compile(r"[^\s\w]?[^\W\d_]{1,12}|\d{1,3}|[^\s\w]+")
_MARGIN = 0.9
# Ollama cuts a prompt to its context's length, or to half of that and the tokens that it keeps.
_CUT_LENGTHS = {2**power + kept for power in range(9, 19) for kept in (-1, 0, 2)}
_USUAL_CONTEXT = 2047  # Many whole prompts are shorter, so a round count there proves too little.
# In Responses and Messages it has no fingerprint, and other servers' ids could look like its own.
_OLLAMAS_ID = re.compile(r"resp_\d{1,6}|msg_[0-9a-f]{24}")
_MAX_REMEMBERED = 10_000
MAX_WAIT = 600.0  # Seconds, for one request of an agent.
FIRST_DELAY = 0.5
_MAX_DELAY = 32.0
# Doubling from the first delay, these outlast a blip, and a rate limit's minute.
_RETRIES_IN_OUTAGE, _RETRIES_WHEN_LIMITED = 4, 7


class Backoff:
    """When a server asks for patience, every trial that uses it waits together."""

    def __init__(self) -> None:
        self._until = 0.0

    @property
    def is_holding(self) -> bool:
        return time.monotonic() < self._until

    def after_failure(self, status: int, told: float | None, failures: int, waited: float) -> bool:
        """Hold every call back for a while. False if this request has waited enough."""
        retries = _RETRIES_WHEN_LIMITED if status in (402, 429) else _RETRIES_IN_OUTAGE
        if told is None and failures > retries:
            return False
        delay = max(told or 0.0, min(FIRST_DELAY * 2 ** (failures - 1), _MAX_DELAY))
        self._until = max(self._until, time.monotonic() + delay)
        return waited + delay <= MAX_WAIT


def retry_after(headers: Mapping[str, str], body: bytes = b"") -> float | None:
    """In seconds. A server may give milliseconds, seconds or a date. Google's is in the body."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with contextlib.suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) * unit) < 1e9:
                return seconds
    with contextlib.suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    delay = re.search(rb'"retryDelay":\s*"(\d{1,9}(?:\.\d+)?)s"', body)
    return float(delay[1]) if delay else None


class PromptWatch:
    """Notices a server that cut a prompt to fit its context and answered anyway, as Ollama does.

    Its reply says nothing of that, but its count of the prompt's tokens is then too small.
    """

    def __init__(self) -> None:
        self._largest = 0
        self._counts: dict[int, int] = {}  # By a hash of the try's key and the prompt's texts.

    def was_cut(
        self, key: str, request: Json, told: Iterable[ModelInput], reply: Json, count: int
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


@dataclass
class Service:
    backoff: Backoff = field(default_factory=Backoff)
    prompts: PromptWatch = field(default_factory=PromptWatch)
    working_apis: set[str] = field(default_factory=set)
    _overran: bool = False

    @property
    def cap_holds(self) -> bool:
        """Whether its answers have kept to their output caps. xAI's reasoning does not."""
        return bool(self.working_apis) and not self._overran

    def note_answer(self, request: Admitted, usage: Usage) -> None:
        self.working_apis.add(request.wire.name)
        self._overran |= 0 < request.wire.output_cap(request.asked) < usage.output - _SLACK
