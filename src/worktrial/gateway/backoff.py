"""When a server asks for patience, every trial that uses it waits together."""

import contextlib
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

MAX_WAIT = 600.0  # Seconds, for one request of an agent.
FIRST_DELAY = 0.5
_MAX_DELAY = 32.0
# Doubling from the first delay, these outlast a blip, and a rate limit's minute.
_RETRIES_IN_OUTAGE, _RETRIES_WHEN_LIMITED = 4, 7


class Backoff:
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
    with contextlib.suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    delay = re.search(rb'"retryDelay":\s*"(\d{1,9}(?:\.\d+)?)s"', body)
    return float(delay[1]) if delay else None
