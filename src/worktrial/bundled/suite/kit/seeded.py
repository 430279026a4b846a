"""A generator's seed and variant. Draw only from `rng`, and never from a set."""

from __future__ import annotations

import os
import random
from typing import Iterable, TypeVar

T = TypeVar("T")

rng = random.Random(int(os.environ["WORKTRIAL_SEED"]))
MISLEADING = os.environ.get("WORKTRIAL_VARIANT") == "misleading"


def ids(prefix: str, count: int) -> list[str]:
    """Distinct ids in no order, so that an id says nothing about its answer."""
    return [f"{prefix}{number}" for number in rng.sample(range(1000, 10_000), count)]


def shuffled(items: Iterable[T]) -> list[T]:
    result = list(items)
    rng.shuffle(result)
    return result


def untidy(text: str) -> str:
    """As someone might type it: now and then in another case, or with a stray space."""
    return rng.choice([text, text, text, text.lower(), text.upper(), f"{text} "])
