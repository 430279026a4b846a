"""How an instruction would state what checks demand. `task check` looks for these."""

import re
from collections.abc import Iterable
from decimal import Decimal

from worktrial.core.check import Convention
from worktrial.files.delimited import fold

_MAX_LABELS = 6
_PRECISION = r"decimal|round|nearest|significant|precision|\bcents?\b|\bdp\b|within|exact"


def named(kind: str, names: Iterable[str]) -> list[Convention]:
    """Names may be written with spaces or underscores, in any case."""
    return [
        Convention(what=f"the {kind} '{name}'", stated_by=name_pattern(name))
        for name in dict.fromkeys(names)
    ]


def name_pattern(name: str) -> str:
    return r"(?<![^\W_])" + r"[\s_]+".join(map(re.escape, fold(name).split())) + r"(?![^\W_])"


def labels(cells: list[str]) -> list[str]:
    """The few words that a column repeats, such as a status, in which an agent has no choice."""
    values = sorted(set(filter(None, cells)))
    is_few = 1 < len(values) <= min(_MAX_LABELS, len(cells) / 2)
    return values if is_few and not any(re.search(r"\d", value) for value in values) else []


def rounding(where: str, numbers: Iterable[Decimal], absolute: Decimal) -> list[Convention]:
    """If the reference is rounded more coarsely than the tolerance allows for."""
    places = max((-int(number.normalize().as_tuple().exponent) for number in numbers), default=0)
    if places <= 0 or absolute >= (enough := Decimal(10) ** -places / 2):
        return []
    mend = "give the check a tolerance"
    if absolute:
        mend = f"widen the check's tolerance to {enough:f}"
    what = f"{where} to {min(places, 15)} decimal places (or {mend})"
    return [Convention(what=what, stated_by=_PRECISION)]


ORDER = Convention(what="an order of rows", stated_by=r"order|sort|rank|chronolog|scending")
FORM = Convention(what="one way of saving the file", stated_by=r"utf-?8|encod|byte|format|exactly")
LAYOUT = Convention(
    what="values in certain cells", stated_by=r"\b[A-Z]\d{1,3}\b|\bcells?\b|template"
)
FORMULAS = Convention(what="formulas", stated_by=r"formula")
