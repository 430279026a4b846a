"""One try's account with the gateway: its key, its calls, its limits."""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from worktrial.core.errors import Fault
from worktrial.core.records import Call, Usage, now
from worktrial.core.settings import Limits
from worktrial.gateway.traffic import TrafficLog
from worktrial.gateway.upstream import Upstream
from worktrial.gateway.wire import Json

MOST_CALLS_AT_ONCE = 16  # More wait their turn. It bounds what one agent can make the runner hold.
BYTES_PER_TOKEN = 4  # For estimates, where a server never gave its counts.

Cutoff = Literal["token_limit", "cost_limit", "budget"]


@dataclass
class Budget:
    """What a whole run has spent, and may spend."""

    limit_usd: float | None = None
    spent_usd: float = 0.0

    @property
    def is_spent(self) -> bool:
        return self.limit_usd is not None and self.spent_usd >= self.limit_usd


class Meter:
    def __init__(
        self,
        upstream: Upstream,
        limits: Limits,
        budget: Budget,
        record: Callable[[Call], None],
        traffic: TrafficLog,
    ) -> None:
        self.upstream = upstream
        self.key = "worktrial-" + secrets.token_hex(16)
        self.turns = asyncio.Semaphore(MOST_CALLS_AT_ONCE)
        self.in_flight: set[asyncio.Task[Any]] = set()
        self.cutoff: Cutoff | None = None
        self.must_stop = asyncio.Event()
        self.breakdown: Exception | None = None  # Of the gateway itself, such as a full disk.
        self.answered = 0
        self.refused: str | None = None  # Why the gateway itself last turned a request away.
        self.last: Call | None = None  # The last call that the server brought to an end.
        self._limits = limits
        self._budget = budget
        self._record = record
        self._traffic = traffic
        self._started = 0
        self._tokens = 0
        self._cost_usd = 0.0

    def admits(self) -> bool:
        if self._limits.tokens is not None and self._tokens >= self._limits.tokens:
            self.cutoff = "token_limit"
        elif self._limits.cost_usd is not None and self._cost_usd >= self._limits.cost_usd:
            self.cutoff = "cost_limit"
        elif self._budget.is_spent:
            self.cutoff = "budget"
        if self.cutoff:
            self.must_stop.set()
        return self.cutoff is None

    def begin(self, api: str, request: Json, size: int) -> Call:
        """Recorded before it is sent, so that what it costs is not lost if the runner is."""
        self._started += 1
        usage = Usage(input=size // BYTES_PER_TOKEN)
        call = Call(
            number=self._started,
            api=api,
            model=self.upstream.model,
            started=now(),
            usage=usage,
            cost_usd=self.upstream.cost(usage),
            estimated=True,
        )
        self._record(call)
        self._traffic.add_request(call.number, request)
        return call

    def settle(self, call: Call, reply: Json) -> None:
        seconds = round((now() - call.started).total_seconds(), 3)
        cost = self.upstream.cost(call.usage) if call.usage.tokens else 0.0
        call = call.model_copy(update={"seconds": seconds, "cost_usd": cost})
        self._tokens += call.usage.tokens
        self._cost_usd += cost or 0.0
        self._budget.spent_usd += cost or 0.0
        self.answered += call.outcome == "answered"
        if call.outcome != "unfinished":
            self.last = call
        self._record(call)
        self._traffic.add_reply(call.number, reply)
        if self._is_shut_out():
            self.must_stop.set()

    def fault(self, ran_out_of_time: bool) -> Fault | None:
        """An error that the agent got past is no fault. One that it ended on is."""
        if self.last is not None and self.last.outcome == "failed":
            message = f"{self.upstream.base_url}: {self.last.error}"
            if self.last.status in (401, 403):
                message += f". Check the key in ${self.upstream.key_variable}."
            return Fault("model_api", message, lasting=self._is_shut_out())
        if ran_out_of_time and self._started and self.last is None:
            return Fault("model_api", f"{self.upstream.base_url} finished no answer in the time")
        return None

    def _is_shut_out(self) -> bool:
        """A bad key, no credit or an unknown model: no retry will help."""
        last = self.last
        return last is not None and last.outcome == "failed" and last.status in _SHUT_OUT


_SHUT_OUT = (400, 401, 402, 403, 404)


def outcome_of_error(status: int, message: str, answered: int) -> Literal["failed", "rejected"]:
    """`rejected` is the agent's doing, such as too long a prompt. `failed` is the service's."""
    if status in (403, 404):
        # Once the key and the model have worked, these are about the request.
        return "rejected" if answered else "failed"
    # Anthropic reports an empty account as an ordinary bad request. Only the text tells.
    if status == 400 and message.startswith("Your credit balance is too low"):
        return "failed"
    return "rejected" if 400 <= status < 500 and status not in (401, 402, 408, 429) else "failed"
