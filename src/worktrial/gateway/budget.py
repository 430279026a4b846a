"""What a whole run has spent, and may spend."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass
class Budget:
    limit_usd: float | None = None
    spent_usd: float = 0.0
    _dearest_usd: float = 0.0
    _held: list[float] = field(default_factory=list)

    @property
    def is_spent(self) -> bool:
        return self.limit_usd is not None and self.spent_usd >= self.limit_usd

    @property
    def is_held(self) -> bool:
        """The calls in flight could use it up. If others wait for them, only one can overshoot."""
        if self.limit_usd is None or not self._held:
            return False
        return self.spent_usd + sum(self._held) >= self.limit_usd

    def add(self, cost_usd: float) -> None:
        self.spent_usd += cost_usd
        self._dearest_usd = max(self._dearest_usd, cost_usd)

    @contextlib.contextmanager
    def holding(self, ceiling_usd: float) -> Iterator[None]:
        self._held.append(share := max(ceiling_usd, self._dearest_usd))
        try:
            yield
        finally:
            self._held.remove(share)
