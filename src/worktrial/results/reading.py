"""What a user says about how their sources are to be read. It imports nothing heavy."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

from worktrial.core.errors import InputError, suggest

Duplicates = Literal["repeats", "first", "last"]
Empty = Literal["missing", "zero"]
Mark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]


@dataclass(frozen=True)
class Reading:
    """None leaves a matter unsaid: the reader then tells what it did, or refuses to guess."""

    columns: Mapping[str, str] = field(default_factory=dict)  # From a role to a column's name.
    system: str | None = None  # For a table that has no column for it.
    benchmark: str | None = None
    metric: str | None = None  # Which of a log's scorers, metrics or rewards is the score.
    scale: tuple[float, float] | None = None  # The worst and the best score.
    duplicates: Duplicates | None = None
    empty: Empty | None = None
    decimal: Mark | None = None
    dates: DateOrder | None = None

    def __post_init__(self) -> None:
        kinds = {"duplicates": Duplicates, "empty": Empty, "decimal": Mark, "dates": DateOrder}
        for name, kind in kinds.items():
            if (value := getattr(self, name)) not in (None, *get_args(kind)):
                raise InputError(f"--{name} {value}: unknown. {suggest(value, get_args(kind))}")
        if self.system is not None and not self.system.strip():
            raise InputError("--system: give a name, such as --system my-agent.")
        if self.scale and not 0 < abs(self.scale[1] - self.scale[0]) < math.inf:
            raise InputError("--scale: the worst and the best score must be different numbers.")

    def as_flags(self) -> list[str]:
        """For a command that reads the same sources in the same way."""
        said = vars(self) | {
            "columns": None,
            "scale": self.scale and "{:g}..{:g}".format(*self.scale),
        }
        flags = [f"--column={role}={name}" for role, name in self.columns.items()]
        return flags + [f"--{name}={value}" for name, value in said.items() if value is not None]

    def wants(self, benchmark: str | None) -> bool:
        return self.benchmark is None or self.benchmark.casefold() == (benchmark or "").casefold()


def parse_columns(pairs: list[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for pair in pairs:
        role, equals, name = (part.strip() for part in pair.partition("="))
        if not (role and equals):
            raise InputError(f"--column {pair}: write ROLE=COLUMN, such as system=model.")
        if columns.setdefault(role.lower(), name) != name:
            raise InputError(f"--column: '{role}' is given twice. Give it once.")
    return columns


def parse_scale(text: str) -> tuple[float, float]:
    worst, dots, best = text.rpartition("..")
    try:
        return float(worst) if dots else 0.0, float(best)
    except ValueError:
        raise InputError(
            f"--scale {text}: give full marks, such as 100, or WORST..BEST, such as 1..5."
        ) from None
