"""One try's account with the gateway: its key, its calls, its limits."""

import asyncio
import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from worktrial.core.clock import Clock
from worktrial.core.errors import Fault
from worktrial.core.records import Call, now
from worktrial.core.settings import Limits
from worktrial.gateway.budget import Budget
from worktrial.gateway.traffic import TrafficLog
from worktrial.gateway.upstream import Upstream
from worktrial.gateway.wire import Json, as_text

MOST_CALLS_AT_ONCE = 16  # More wait their turn. It bounds what one agent can make the runner hold.
MOST_WAITING = 128
MOST_UNANSWERED = 2000  # Calls that fail cost nothing, so no other limit would end them.
BYTES_PER_TOKEN = 4  # For estimates, where a server never gave its counts.

Cutoff = Literal["token_limit", "cost_limit", "budget"]


@dataclass
class Meter:
    upstream: Upstream
    limits: Limits
    budget: Budget
    record: Callable[[Call], None]
    traffic: TrafficLog
    clock: Clock = field(default_factory=Clock)
    may_use_web: bool = False

    def __post_init__(self) -> None:
        self.key = "worktrial-" + secrets.token_hex(16)
        self.turns = asyncio.Semaphore(MOST_CALLS_AT_ONCE)
        self.in_flight: set[asyncio.Task[Any]] = set()
        self.must_stop = asyncio.Event()
        self.cutoff: Cutoff | None = None
        self.shut_out = False  # A bad key, no credit or an unknown model: no retry will help.
        self.breakdown: Exception | None = None  # Of the gateway itself, such as a full disk.
        self.refused: str | None = None  # Why the gateway itself last turned a request away.
        self.last: Call | None = None  # The last call that the server brought to an end.
        self.reply_ids: set[str] = set()
        self.started = self.answered = self.tokens = 0
        self.cost_usd = 0.0
        self.heard = False  # Some answer at least began.
        self.longest_silence = 0.0  # Of the server, on calls that the try's end cut short.
        self.ended = math.inf  # When its key stopped working.

    def admits(self) -> bool:
        if self.limits.tokens is not None and self.tokens >= self.limits.tokens:
            self.cutoff = "token_limit"
        elif self.limits.cost_usd is not None and self.cost_usd >= self.limits.cost_usd:
            self.cutoff = "cost_limit"
        elif self.budget.is_spent:
            self.cutoff = "budget"
        if self.cutoff:
            self.must_stop.set()
        return self.cutoff is None

    def begin(self, call: Call) -> Call:
        """Recorded before it is sent, so that what it costs is not lost if the runner is."""
        self.started += 1
        self.refused = None
        cost = self.upstream.cost(call.usage, call.model)
        call = call.model_copy(update={"number": self.started, "cost_usd": cost})
        self.record(call)
        return call

    def settle(self, call: Call, reply: Json) -> None:
        seconds = round((now() - call.started).total_seconds(), 3)
        cost = self.upstream.cost(call.usage, call.model) if call.usage.tokens else 0.0
        call = call.model_copy(update={"seconds": seconds, "cost_usd": cost})
        if call.outcome != "failed":  # What the service spoiled is paid for, but not by the agent.
            self.tokens += call.usage.tokens
            self.cost_usd += cost or 0.0
        self.budget.add(cost or 0.0)
        self.answered += call.outcome == "answered"
        self.reply_ids.add(as_text(reply.get("id")))
        if call.outcome != "unfinished":
            self.last = call
        self.record(call)
        self.traffic.add_reply(call.number, reply)

    def fault(self, ran_out_of_time: bool) -> Fault | None:
        """An error that the agent got past is no fault. One that it ended on is."""
        if self.last is not None and self.last.outcome == "failed":
            message = f"{self.upstream.base_url}: {self.last.error}"
            if self.last.status == 404:
                message += (
                    ". Check the model's name, and that base_url ends as the API's does (/v1)."
                )
            elif self.shut_out:
                message += f". Check the key in ${self.upstream.key_variable}, and its account."
            return Fault("model_api", message, lasting=self.shut_out)
        if ran_out_of_time and self.longest_silence > self.limits.time / 2:
            return Fault("model_api", f"{self.upstream.base_url} was silent for most of the time")
        return None
