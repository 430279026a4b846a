"""How an instruction would state what checks demand. `task check` looks for these."""

import re
from collections.abc import Iterable
from decimal import Decimal

from worktrial.core.check import Convention
from worktrial.sheets.delimited import fold

_PRECISION = r"decimal|round|nearest|significant|precision|\bcents?\b|\bdp\b|within|exact"


def named(kind: str, names: Iterable[str]) -> list[Convention]:
    """Names may be written with spaces or underscores, in any case."""
    return [
        Convention(what=f"the {kind} '{name}'", stated_by=_pattern(name))
        for name in dict.fromkeys(names)
    ]


def _pattern(name: str) -> str:
    return r"(?<![^\W_])" + r"[\s_]+".join(map(re.escape, fold(name).split())) + r"(?![^\W_])"


def rounding(where: str, numbers: Iterable[Decimal], absolute: Decimal) -> list[Convention]:
    """If the reference is rounded more coarsely than the tolerance allows for."""
    places = max((-int(number.normalize().as_tuple().exponent) for number in numbers), default=0)
    if places <= 0 or absolute >= Decimal(10) ** -places / 2:
        return []
    what = f"{where} to {min(places, 15)} decimal places (or give the check a tolerance)"
    return [Convention(what=what, stated_by=_PRECISION)]


ORDER = Convention(what="an order of rows", stated_by=r"order|sort|rank|chronolog|scending")
FORM = Convention(what="one way of saving the file", stated_by=r"utf-?8|encod|byte|format|exactly")
FORMULAS = Convention(what="formulas", stated_by=r"formula")
