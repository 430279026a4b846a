"""What a user asks of the gate."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from worktrial.core.errors import InputError, Problems

DEFAULT_MARGIN = 0.05
MAX_REPEATS = 10_000  # As in an experiment.

Measure = Literal["score", "cost", "time", "serious"]


@dataclass(frozen=True)
class GateOptions:
    """The flags of the same names. The last two are only for `run`."""

    margin: float = DEFAULT_MARGIN
    require: Literal["not-worse"] | None = None
    cost_margin: float | None = None
    time_margin: float | None = None
    serious_margin: float | None = None
    markdown: Path | None = None
    junit: Path | None = None
    save_baseline: Path | None = None
    until_settled: bool = False
    max_repeats: int | None = None

    def __post_init__(self) -> None:
        problems = Problems()
        for flag, share in (("--margin", self.margin), ("--serious-margin", self.serious_margin)):
            if share is not None and not 0 <= share < 1:
                problems.add(f"{flag}: should be at least 0 and below 1. For 5 points, give 0.05.")
        for flag, rise in (
            ("--cost-margin", self.cost_margin),
            ("--time-margin", self.time_margin),
        ):
            if rise is not None and not 0 <= rise < math.inf:
                problems.add(
                    f"{flag}: should be a share of the baseline's. For 20% more, give 0.2."
                )
        if self.require not in (None, "not-worse"):
            problems.add(f"--require {self.require}: unknown. Give not-worse, or leave it out.")
        if self.max_repeats is not None and not self.until_settled:
            problems.add("--max-repeats: is the cap of --until-settled. Give that too.")
        if self.max_repeats is not None and not 1 <= self.max_repeats <= MAX_REPEATS:
            problems.add(f"--max-repeats: should be from 1 to {MAX_REPEATS:,}.")
        problems.raise_if_any()

    @property
    def margins(self) -> dict[Measure, float]:
        """Of the measures that are gated."""
        asked: dict[Measure, float | None] = {
            "score": self.margin,
            "cost": self.cost_margin,
            "time": self.time_margin,
            "serious": self.serious_margin,
        }
        return {measure: margin for measure, margin in asked.items() if margin is not None}

    def refuse_without_baseline(self) -> None:
        """With nothing to compare with, all that can be done is to save a baseline."""
        plain = GateOptions(save_baseline=self.save_baseline)
        if given := [name for name, value in vars(self).items() if value != getattr(plain, name)]:
            flag = f"--{given[0].replace('_', '-')}"
            raise InputError(f"{flag}: needs something to compare with. Add --baseline SOURCE.")
