"""Waits for a service that is away or busy. All trials wait together, off their agents' clocks."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from worktrial.plugins import AgentCrashed, Fault
from worktrial.plugins.agents import MAX_WAIT, Clock

Result = TypeVar("Result")

FIRST_DELAY = 0.5
MAX_DELAY = 4.0
# Seconds without one answer, after which the service is taken to be down.
OUTAGE_PATIENCE, RATE_LIMIT_PATIENCE = 15.0, 90.0
_WORTH_TELLING = 2.0
_FEWEST_TRIES = 3  # One slow 504 can outlast the patience, and proves little.
# A host that drops connections takes seconds to probe, which every trial must not pay again.
_REST_AFTER_SILENCE = 30.0


class Unavailable(Exception):
    """The same request could succeed soon."""

    def __init__(
        self,
        message: str,
        *,
        was_heard: bool = False,  # The agent may have acted on the request.
        had_begun: bool = False,  # Its reply had begun well, so the service is up.
        is_rate_limit: bool = False,
        is_silent: bool = False,  # Nothing answered the attempt to connect.
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.was_heard, self.is_rate_limit, self.is_silent = was_heard, is_rate_limit, is_silent
        self.had_begun, self.retry_after = had_begun, retry_after


class Outages:
    """What all of a run's trials have found of one service."""

    def __init__(self, notify: Callable[[str], None]) -> None:
        self._notify = notify
        self._has_told = False
        self._hold_until = 0.0
        self._rest: tuple[float, Fault] | None = None
        # Both are by `is_rate_limit`, and any answer empties them.
        self._failing_since: dict[bool, float] = {}
        self._given_up: set[bool] = set()

    async def outlast(self, clock: Clock, attempt: Callable[[], Awaitable[Result]]) -> Result:
        """Repeats `attempt` while it raises `Unavailable`, and raises a `Fault` if that lasts."""
        not_before = first_failure = 0.0
        broken_off = 0
        for tries in itertools.count(1):
            while (left := max(not_before, self._hold_until) - time.monotonic()) > 0:
                with clock.stopped():
                    await asyncio.sleep(left)
            if self._rest and time.monotonic() < self._rest[0]:
                raise self._rest[1].copy()
            used = clock.used
            try:
                result = await attempt()
            except Unavailable as failure:
                # An exception in mid-stream looks like this, and must not escape its 0.
                if (broken_off := (broken_off + 1) * failure.had_begun) == _FEWEST_TRIES:
                    self._answered()
                    raise AgentCrashed(
                        f"{failure} It did so {broken_off} times in a row."
                    ) from None
                clock.rewind(used)
                first_failure = first_failure or time.monotonic()
                not_before = self._next_try(failure, tries, first_failure)
            except AgentCrashed:
                self._answered()
                raise
            else:
                self._answered()
                return result
        raise AssertionError("unreachable")

    def _answered(self) -> None:
        self._failing_since.clear()
        self._given_up.clear()
        self._rest = None

    def _next_try(self, failure: Unavailable, tries: int, first_failure: float) -> float:
        now, limited = time.monotonic(), failure.is_rate_limit
        since = self._failing_since.setdefault(limited, now)
        patience = RATE_LIMIT_PATIENCE if limited else OUTAGE_PATIENCE
        delay = min(FIRST_DELAY * 2 ** min(tries - 1, 20), MAX_DELAY)
        delay = max(delay, failure.retry_after or 0.0)
        has_tried = tries >= _FEWEST_TRIES
        if limited in self._given_up or (has_tried and now - since >= patience) or delay > MAX_WAIT:
            raise self._give_up(failure)
        if has_tried and now - first_failure >= (MAX_WAIT if limited else patience):
            raise Fault("service", f"{failure} It did so {tries} times, while it answered others.")
        # A request that fails again while others are answered must not hold those up.
        if limited or failure.retry_after or since <= first_failure or tries == 1:
            self._hold_until = max(self._hold_until, now + delay)
        if delay >= _WORTH_TELLING and not self._has_told:
            self._has_told = True
            self._notify(f"{failure} Waiting for it.")
        return now + delay

    def _give_up(self, failure: Unavailable) -> Fault:
        self._given_up.add(failure.is_rate_limit)
        self._hold_until = 0.0
        mend = "Lower `concurrency`" if failure.is_rate_limit else "See that it is up"
        message = f"{failure} Waiting did not help. {mend}, and run again."
        fault = Fault("service", message, lasting=True)
        if failure.is_silent:
            self._rest = (time.monotonic() + _REST_AFTER_SILENCE, fault.copy())
        return fault
