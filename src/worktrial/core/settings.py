"""The base of everything that people write in YAML, and the limits of a trial."""

import os
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from worktrial.core.units import GB, Duration, Size


class Settings(BaseModel):
    """Frozen and validated. An unknown key is an error."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False
    )


def _possible_path(text: str) -> str:
    if re.search(r"[\x00-\x1f]", text) or any(
        len(os.fsencode(part)) > 255 for part in text.split("/")
    ):
        raise ValueError(f"{text[:60]!r} cannot be a path. With backslashes, use 'single quotes'.")
    return text


PathText = Annotated[str, AfterValidator(_possible_path)]


def as_list(value: object) -> list[Any]:
    """For a setting that takes one value or a list of them."""
    return value if isinstance(value, list) else [value]


class Limits(Settings):
    """What one trial may use."""

    time: Duration = 2 * 3600.0
    tokens: int | None = Field(None, gt=0)
    cost_usd: float | None = Field(None, gt=0)
    turns: int | None = Field(None, gt=0, le=1000)  # The agent's, in talk with a user.
    memory: Size = 4 * GB
    processes: int = Field(1024, gt=0)
    disk: Size = 4 * GB
    output: Size = 1 * GB

    def overridden_by(self, other: "Limits") -> "Limits":
        return self.model_copy(update=other.model_dump(exclude_unset=True))

    def for_grading(self) -> "Limits":
        """Tight limits are meant for the agent. They must not break its grader."""
        names = ("memory", "processes", "disk")
        return Limits(**{n: max(getattr(self, n), getattr(Limits(), n)) for n in names})

    def identity(self) -> dict[str, float]:
        """Defaults are left out, so that a limit added later does not disown stored trials."""
        return self.model_dump(exclude_defaults=True) | {"time": self.time}
