"""When a server asks for patience, every trial that uses it waits together."""

import asyncio
import contextlib
import random
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from worktrial.core.clock import Clock

MOST_WAIT = 600.0  # Seconds, for one request of an agent.
FIRST_DELAY = 0.5
# Doubling from the first delay, these outlast a blip, and a rate limit's minute.
_RETRIES_IN_OUTAGE, _RETRIES_WHEN_LIMITED, _RETRIES_WHEN_TOLD = 4, 7, 30


class Backoff:
    def __init__(self) -> None:
        self._until = 0.0

    async def wait(self, clock: Clock) -> None:
        while (left := self._until - time.monotonic()) > 0:
            with clock.stopped():
                # A little apart, so that they do not all come back in one burst.
                await asyncio.sleep(left * random.uniform(1, 1.1))

    def after_failure(
        self, status: int, headers: Mapping[str, str], failures: int, waited: float
    ) -> bool:
        """Hold every call back for a while. False if this request has waited enough."""
        told = retry_after(headers)
        retries = _RETRIES_WHEN_LIMITED if status == 429 else _RETRIES_IN_OUTAGE
        delay = FIRST_DELAY * 2 ** (failures - 1)
        if told is not None:
            retries, delay = _RETRIES_WHEN_TOLD, max(told, FIRST_DELAY)
        if failures > retries or waited + delay > MOST_WAIT:
            return False
        self._until = max(self._until, time.monotonic() + delay)
        return True


def retry_after(headers: Mapping[str, str]) -> float | None:
    """In seconds. A server may give milliseconds, seconds or a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with contextlib.suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) * unit) >= 0:
                return seconds
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
