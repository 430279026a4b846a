"""One try's account with the gateway: its key, its calls, its limits."""

import asyncio
import secrets
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from worktrial.core.background import TaskSet
from worktrial.core.clock import Clock
from worktrial.core.errors import Fault
from worktrial.core.records import Call, now
from worktrial.core.settings import Limits
from worktrial.core.units import format_duration
from worktrial.gateway.admission import Admitted, Fingerprint
from worktrial.gateway.blame import Failure
from worktrial.gateway.budget import Budget
from worktrial.gateway.traffic import TrafficLog
from worktrial.gateway.upstream import Upstream
from worktrial.gateway.wire import Blame, Json, as_object, as_text, objects

MAX_CALLS_AT_ONCE = 16  # More wait their turn. It bounds what one agent can make the runner hold.
MAX_WAITING = 128
MAX_UNANSWERED = 2000  # Most calls that fail cost nothing, so no other limit would end them.
# In one outage. Some agents ask again without end when a reply ends in error, and each is billed.
MAX_PAID_FAILURES = 50
BYTES_PER_TOKEN = 4  # For estimates, where a server never gave its counts.
# Seconds of silence after which an agent that gave up on a call cannot be blamed for it.
_SHORT_SILENCE, _LONG_SILENCE = 1.0, 300.0
_MAX_MODELS = 8

Cutoff = Literal["token_limit", "cost_limit", "budget"]


@dataclass(frozen=True)
class _Outage:
    failure: Failure
    endpoint: object
    time: float


class Outages:
    """The calls of one try that the service failed, and that were not made good since."""

    def __init__(self) -> None:
        self._open: dict[Fingerprint, _Outage] = {}

    def __bool__(self) -> bool:
        return bool(self._open)

    @property
    def last(self) -> Failure | None:
        return next((outage.failure for outage in reversed(self._open.values())), None)

    def add(self, fingerprint: Fingerprint, endpoint: object, failure: Failure) -> None:
        self._open[fingerprint] = _Outage(failure, endpoint, time.monotonic())

    def make_good(self, fingerprint: Fingerprint, endpoint: object, began: float) -> None:
        """The service has dealt with a request that was sent at `began`."""
        for earlier, outage in list(self._open.items()):
            # An agent may try an API or a side model that the server lacks, and then another.
            found_a_way = outage.failure.blame == "setup" and endpoint != outage.endpoint
            if found_a_way or (began >= outage.time and fingerprint.repeats(earlier)):
                del self._open[earlier]


@dataclass
class Pending:
    """A call that the server has now."""

    request: Admitted
    is_abandoned: Callable[[], bool]
    clock_used: float
    began: float = field(default_factory=time.monotonic)
    last_heard: float = field(default_factory=time.monotonic)
    made_good: bool = False  # The agent gave up on it, asked again, and had its answer.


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
        self.turns = asyncio.Semaphore(MAX_CALLS_AT_ONCE)
        self.in_flight = TaskSet()
        self.pending: dict[int, Pending] = {}
        self.outages = Outages()
        self.own_ids: set[str] = set()  # Of what the vendor has stored for this try.
        self.answered_by: set[str] = set()
        self.blocked = False
        self.started = self.answered = 0
        self.heard = False  # Some answer at least began.
        self.closed = False
        self.must_stop = asyncio.Event()
        self.cutoff: Cutoff | None = None
        self.gave_up_on: Failure | None = None  # The last of too many paid failures.
        self.breakdown: Exception | None = None  # Of the gateway itself, such as a full disk.
        # What became of the latest request.
        self.blame: Blame | None = None
        self.error: str | None = None
        self.refused_here = False  # By the gateway, and not by the service.
        # What the service spoiled is paid for, but held to the limits apart from the agent's use.
        self._tokens: Counter[bool] = Counter()
        self._cost_usd = {False: 0.0, True: 0.0}
        self._paid_failures = 0
        self._silences: dict[int, float] = {}  # Of the calls that the agent left unanswered.
        # Readings of the clock: at the last answer, and from which it has run only on failures.
        self._answered_at = self._had_used = 0.0
        self._lost_since: float | None = None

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

    def begin(self, call: Call, request: Admitted, is_abandoned: Callable[[], bool]) -> Call:
        """Recorded before it is sent, so that what it costs is not lost if the runner is."""
        self.started += 1
        self.pending[self.started] = Pending(request, is_abandoned, self.clock.used)
        call = self.upstream.pricing.priced(call.model_copy(update={"number": self.started}))
        self.record(call)
        return call

    def settle(self, call: Call, reply: Json, failure: Failure | None) -> None:
        pending = self.pending.pop(call.number)
        seconds = round((now() - call.started).total_seconds(), 3)
        call = self.upstream.pricing.priced(call.model_copy(update={"seconds": seconds}))
        self._tokens[call.outcome == "failed"] += call.usage.tokens
        self._cost_usd[call.outcome == "failed"] += call.cost_usd or 0.0
        self.budget.add(call.cost_usd or 0.0)
        self.answered += call.outcome == "answered"
        self.blocked |= call.blocked
        stored = [reply, as_object(reply.get("container")), *objects(reply.get("output"))]
        self.own_ids |= {as_text(one.get(key)) for one in stored for key in ("id", "container_id")}
        is_own = call.model == self.upstream.model and call.outcome == "answered"
        if is_own and call.answered_by and len(self.answered_by) < _MAX_MODELS:
            self.answered_by.add(call.answered_by)
        if call.outcome == "failed" and failure:
            self._after_failure(pending, failure)
            self._paid_failures += call.usage.tokens > 0
            if self._paid_failures >= MAX_PAID_FAILURES:
                self.gave_up_on = failure
                self.must_stop.set()
        elif call.outcome != "unfinished":
            self._silences.pop(call.number, None)
            self._after_answer(pending)
            self.note(failure)
        self.record(call)
        self.traffic.add_reply(call.number, reply)

    def _after_answer(self, answered: Pending) -> None:
        request = answered.request
        self._answered_at, self._lost_since = self.clock.used, None
        if self.outages:
            self.outages.make_good(request.fingerprint, request.endpoint, answered.began)
        if not self.outages:
            self._paid_failures = 0
        for other in self.pending.values():
            if other.began < answered.began and other.is_abandoned():
                other.made_good |= request.fingerprint.repeats(other.request.fingerprint)

    def _after_failure(self, failed: Pending, failure: Failure) -> None:
        if not failed.made_good:
            self.note_outage(failed.request, failure)
        # The time was the service's, unless the agent was getting answers meanwhile.
        since = max(failed.clock_used, self._answered_at)
        self._lost_since = since if self._lost_since is None else min(since, self._lost_since)
        if not self.pending and not self.closed:
            self.clock.rewind(self._lost_since)
            self._lost_since = None

    def note_outage(self, request: Admitted, failure: Failure) -> None:
        self.outages.add(request.fingerprint, request.endpoint, failure)
        self.note(failure)

    def note(self, failure: Failure | None) -> None:
        self.refused_here = False
        if self.blame != "account":
            self.blame, self.error = (failure.blame, failure.message) if failure else (None, None)
        if self.blame == "account":
            self.must_stop.set()

    @property
    def left_waiting(self) -> bool:
        """The agent went while the server had a call, and no answer to that ever came."""
        return bool(self._silences)

    def for_record(self) -> dict[str, Any]:
        """The fields of a try's record that only its meter knows."""
        price = self.upstream.price
        return {"answered_by": sorted(self.answered_by), "price": price and price.record()}

    def open(self) -> None:
        self.closed, self._answered_at, self._lost_since = False, 0.0, None

    def close(self) -> None:
        """The agent has gone. Calls that the server still has may yet be settled."""
        self.closed = True
        self._had_used = self.clock.used
        waiting = ((n, call) for n, call in self.pending.items() if not call.made_good)
        self._silences = {n: time.monotonic() - call.last_heard for n, call in waiting}

    def fault(self, ran_out_of_time: bool) -> Fault | None:
        """A call that the service failed is a fault unless it was made good, however the try ended.

        Otherwise only the agents that an outage ruined would go missing, and the rest be flattered.
        """
        address, key = self.upstream.base_url, self.upstream.key_in_words
        if self.blame == "account":
            message = f"{address}: {self.error}. Check {key}, and its account."
            return Fault("model_api", message, lasting=True)
        if self.gave_up_on:
            stopped = f"The agent was stopped after {MAX_PAID_FAILURES} such calls"
            return Fault("model_api", f"{address}: {self.gave_up_on.message}. {stopped}")
        if (failure := self.outages.last) and failure.blame == "setup":
            mend = f"the model's name, {key}, and that base_url ends as the API's does (/v1)"
            message = f"{address}: {failure.message}. Check {mend}."
            return Fault("model_api", message, lasting=not self.answered)
        if failure:
            return Fault("model_api", f"{address}: {failure.message}")
        # At its time limit an agent is usually waiting for a model that is only thinking.
        patience = max(self._had_used / 2, _SHORT_SILENCE)
        silence = max(self._silences.values(), default=0.0)
        if silence > (self.limits.time / 2 if ran_out_of_time else min(patience, _LONG_SILENCE)):
            return Fault("model_api", f"{address} was silent for {format_duration(round(silence))}")
        return None
