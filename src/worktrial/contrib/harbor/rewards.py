"""Reads the rewards that tests leave, and makes one score of them."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from worktrial.plugins import Fault
from worktrial.plugins.text import KB, shorten, suggest

Rewards = dict[str, float]
_MAX_BYTES = 1024 * KB
_MAX_REWARDS = 5000
_NOISE = 1e-9


class NoReward(Exception):
    """The message is a sentence without its full stop."""


def read_rewards(logs: Path) -> Rewards:
    file = next(filter(Path.is_file, (logs / "reward.json", logs / "reward.txt")), None)
    if file is None:
        raise NoReward("the tests wrote neither reward.json nor reward.txt")
    with file.open("rb") as content:
        text = content.read(_MAX_BYTES).decode("utf-8-sig", errors="replace")
    try:
        given = json.loads(text) if file.suffix == ".json" else {"reward": float(text)}
        if 0 < len(given) <= _MAX_REWARDS and all(math.isfinite(value) for value in given.values()):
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


def score_of(
    steps: Sequence[Mapping[str, float]],
    strategy: str,
    chosen: str | None,
    scale: Sequence[float] | None = None,
) -> float:
    """A reward outside the scale says that the scale is another, so no score is made of it."""
    counted = steps[-1:] if strategy == "final" else steps
    if not (names := list(combined(steps, strategy))):
        return 0.0
    if chosen is not None and chosen not in names:
        message = f"the tests gave no reward '{chosen}'. {suggest(chosen, names)}"
        raise Fault("grader", message, lasting=True)
    used = [name] if (name := chosen or "reward") in names else names
    # Each by itself, since one that is too high could hide in a mean.
    scaled = [{n: _on_scale(n, step[n], scale) for n in used if n in step} for step in counted]
    return min(fmean(combined(scaled, strategy).values()), 1.0)


def _on_scale(name: str, reward: float, scale: Sequence[float] | None) -> float:
    worst, best = scale or (0, 1)
    if not -_NOISE <= (score := (reward - worst) / (best - worst)) <= 1 + _NOISE:
        message = (
            f"the tests gave {name} {reward:g}, which is outside the scale of {worst:g} to "
            f"{best:g}. In the experiment, give `harbor: {{scale: [WORST, BEST]}}` or choose "
            "another `reward`, and run it again: no agent is repeated."
        )
        raise Fault("grader", message, lasting=True)
    return min(abs(score), 1.0)


def in_words(rewards: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:g}" for name, value in rewards.items())
