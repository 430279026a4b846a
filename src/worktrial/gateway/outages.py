"""The calls of one try that the service failed, and that were not made good since."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from worktrial.core.trajectory import Observation
from worktrial.gateway.blame import Failure
from worktrial.gateway.wire import Told


@dataclass(frozen=True)
class Gist:
    """What a request asks, without what clients change when they try it again.

    They stop streaming, move cache marks, add a nudge, or keep the reasoning that had arrived.
    """

    turns: int  # The model's, so far.
    news: frozenset[int]  # Hashes of what it has been told since the last of them.

    @classmethod
    def of(cls, told: Iterable[Told]) -> "Gist":
        groups = [list(group) for _, group in groupby(told, lambda part: part is None)]
        said = [[part for part in group if part] for group in groups if group[0] is not None]
        news = (
            (part.call_id, part.content) if isinstance(part, Observation) else part.message
            for part in (said[-1] if said else ())
            if isinstance(part, Observation) or (part.source != "system" and part.message)
        )
        return cls(len(said), frozenset(map(hash, news)))

    def repeats(self, earlier: "Gist") -> bool:
        return self.turns == earlier.turns and self.news >= earlier.news


@dataclass(frozen=True)
class _Outage:
    failure: Failure
    endpoint: object
    time: float


class Outages:
    def __init__(self) -> None:
        self._open: dict[Gist, _Outage] = {}

    def __bool__(self) -> bool:
        return bool(self._open)

    @property
    def last(self) -> Failure | None:
        return next((outage.failure for outage in reversed(self._open.values())), None)

    def add(self, gist: Gist, endpoint: object, failure: Failure) -> None:
        self._open[gist] = _Outage(failure, endpoint, time.monotonic())

    def make_good(self, gist: Gist, endpoint: object, began: float) -> None:
        """The service has dealt with a request that was sent at `began`."""
        for earlier, outage in list(self._open.items()):
            # An agent may try an API or a side model that the server lacks, and then another.
            found_a_way = outage.failure.blame == "setup" and endpoint != outage.endpoint
            if found_a_way or (began >= outage.time and gist.repeats(earlier)):
                del self._open[earlier]
