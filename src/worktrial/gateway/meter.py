"""One try's account with the gateway: its key, its calls, its limits."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from worktrial.core.clock import Clock
from worktrial.core.errors import Fault
from worktrial.core.records import Call, now
from worktrial.core.settings import Limits
from worktrial.gateway.blame import Blame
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
        self.last_heard: dict[int, float] = {}  # From the server, for each call that it has now.
        self.reply_ids: set[str] = set()
        self.started = self.answered = 0
        self.heard = False  # Some answer at least began.
        self.closed = False
        self.must_stop = asyncio.Event()
        self.cutoff: Cutoff | None = None
        self.breakdown: Exception | None = None  # Of the gateway itself, such as a full disk.
        # What became of the latest request: it may be how the agent ended.
        self.blame: Blame | None = None
        self.error: str | None = None
        # What the service spoiled is paid for, but held to the limits apart from the agent's use.
        self._tokens: Counter[bool] = Counter()
        self._cost_usd = {False: 0.0, True: 0.0}
        self._silence = 0.0

    def admits(self) -> bool:
        tokens, cost = max(self._tokens.values(), default=0), max(self._cost_usd.values())
        if self.limits.tokens is not None and tokens >= self.limits.tokens:
            self.cutoff = "token_limit"
        elif self.limits.cost_usd is not None and cost >= self.limits.cost_usd:
            self.cutoff = "cost_limit"
        elif self.budget.is_spent:
            self.cutoff = "budget"
        if self.cutoff:
            self.must_stop.set()
        return self.cutoff is None

    def begin(self, call: Call) -> Call:
        """Recorded before it is sent, so that what it costs is not lost if the runner is."""
        self.started += 1
        self.last_heard[self.started] = time.monotonic()
        cost = self.upstream.cost(call.usage, call.model)
        call = call.model_copy(update={"number": self.started, "cost_usd": cost})
        self.record(call)
        return call

    def settle(self, call: Call, reply: Json, blame: Blame | None) -> None:
        del self.last_heard[call.number]
        seconds = round((now() - call.started).total_seconds(), 3)
        cost = self.upstream.cost(call.usage, call.model) if call.usage.tokens else 0.0
        call = call.model_copy(update={"seconds": seconds, "cost_usd": cost})
        self._tokens[call.outcome == "failed"] += call.usage.tokens
        self._cost_usd[call.outcome == "failed"] += cost or 0.0
        self.budget.add(cost or 0.0)
        self.answered += call.outcome == "answered"
        self.reply_ids.add(as_text(reply.get("id")))
        if call.outcome != "unfinished":
            self.note(blame, call.error)
        self.record(call)
        self.traffic.add_reply(call.number, reply)

    def note(self, blame: Blame | None, error: str | None) -> None:
        if self.blame != "account":
            self.blame, self.error = blame, error
        if blame == "account":
            self.must_stop.set()

    def close(self) -> None:
        """The agent has gone. Calls that the server still has may yet be settled."""
        self.closed = True
        self._silence = time.monotonic() - min(self.last_heard.values(), default=time.monotonic())

    def fault(self, ran_out_of_time: bool) -> Fault | None:
        """An error that the agent got past is no fault. One that it ended on is."""
        address, key = self.upstream.base_url, f"the key in ${self.upstream.key_variable}"
        if self.blame in ("account", "setup"):
            mend = f"{key}, and its account"
            if self.blame == "setup":
                mend = f"the model's name, {key}, and that base_url ends as the API's does (/v1)"
            return Fault("model_api", f"{address}: {self.error}. Check {mend}.", lasting=True)
        if self.blame == "service":
            return Fault("model_api", f"{address}: {self.error}")
        if ran_out_of_time and self._silence > self.limits.time / 2:
            return Fault("model_api", f"{address} was silent for most of the time")
        return None
