"""Reads the rewards that tests leave, and makes one score of them."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from worktrial.core.errors import Fault, suggest
from worktrial.core.text import shorten
from worktrial.core.units import KB

Rewards = dict[str, float]
_MOST_BYTES = 1024 * KB
_MOST_REWARDS = 5000


class NoReward(Exception):
    """The message is a sentence without its full stop."""


def read_rewards(logs: Path) -> Rewards:
    file = next(filter(Path.is_file, (logs / "reward.json", logs / "reward.txt")), None)
    if file is None:
        raise NoReward("the tests wrote neither reward.json nor reward.txt")
    with file.open("rb") as content:
        text = content.read(_MOST_BYTES).decode("utf-8-sig", errors="replace")
    try:
        given = json.loads(text) if file.suffix == ".json" else {"reward": float(text)}
        if 0 < len(given) <= _MOST_REWARDS and all(
            math.isfinite(value) for value in given.values()
        ):
            # A name that is no Unicode could not be stored.
            return {name.encode(errors="replace").decode(): float(v) for name, v in given.items()}
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        pass
    wanted = "names with numbers" if file.suffix == ".json" else "a number"
    raise NoReward(f"{file.name} should hold {wanted}, but holds {shorten(repr(text), 80)}")


def combined(steps: Sequence[Mapping[str, float]], strategy: str) -> Rewards:
    """A step that lacks a reward counts as 0 for it."""
    counted = steps[-1:] if strategy == "final" else steps
    names = dict.fromkeys(name for step in counted for name in step)
    return {name: sum(step.get(name, 0) / len(counted) for step in counted) for name in names}


def score_of(rewards: Mapping[str, float], chosen: str | None) -> float:
    """It may lie outside [0, 1]."""
    if not rewards:
        return 0.0
    if chosen is not None and chosen not in rewards:
        message = f"the tests gave no reward '{chosen}'. {suggest(chosen, rewards)}"
        raise Fault("grader", message, lasting=True)
    name = chosen or "reward"
    return rewards[name] if name in rewards else fmean(rewards.values())


def in_words(rewards: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:g}" for name, value in rewards.items())
