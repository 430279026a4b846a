"""Compares two pieces of LaTeX with math-verify. It runs in a worker, under that worker's caps."""

import re
from dataclasses import replace
from fractions import Fraction
from typing import Any

_DIGITS = 60
# The library misreads each of these: 3 1/2 as 2, 2(3) as 5, and 1e-7 as a sum with e in it.
_REWRITES = [
    (r"(?<![\d.^_])(\d+) (\d+)/(\d+)", r"(\1+\\frac{\2}{\3})"),
    (r"(?<![\d_^])(\d+) ?\(", r"\1\\cdot("),
    (r"\) ?(?=[(\d])", r")\\cdot "),
    (r"(?<=\d)[eE]([-+]?\d+)$", r"\\cdot 10^{\1}"),
    (r"\^\((-?[\w/]+)\)", r"^{\1}"),
    (r"\\langle", "("),
    (r"\\rangle", ")"),
]
_COLUMN = re.compile(r"\\begin\{[pb]matrix\}([^&]*?\\\\[^&]*?)\\end\{[pb]matrix\}")


def load() -> None:
    """Importing sympy and building the parser are not the answer's time to spend."""
    if not _are_equal(r"\sqrt{4}x", "2x", Fraction()):
        raise RuntimeError("math-verify cannot read LaTeX")


def are_equal(answer: str, key: str, margin: Fraction) -> bool:
    try:
        return _are_equal(answer, key, margin)
    except Exception:  # noqa: BLE001 - sympy raises anything on nonsense, which is no right answer
        return False


def _are_equal(answer: str, key: str, margin: Fraction) -> bool:
    from math_verify import verify
    from sympy import Expr, Rational

    given, wanted = _parsed(answer), _parsed(key)
    if given is None or wanted is None:
        return False
    if all(isinstance(one, Expr) and one.is_number and one.is_finite for one in (given, wanted)):
        # The library takes any two very small numbers for equal.
        gap, size = (abs(one.doit().evalf(_DIGITS)) for one in (given - wanted, wanted))
        if gap.is_Number and gap.is_finite and margin:
            return bool(gap <= Rational(margin.numerator, margin.denominator))
        if gap.is_Number and gap.is_finite and size and gap > size / 10 ** (_DIGITS - 10):
            return False
    return bool(verify(wanted, given, allow_set_relation_comp=True, timeout_seconds=None))


def _parsed(latex: str) -> Any:
    from math_verify import LatexExtractionConfig, parse

    for pattern, replacement in _REWRITES:
        latex = re.sub(pattern, replacement, latex)
    if column := _COLUMN.fullmatch(latex):  # A vector may as well be written in a row.
        latex = "(" + column[1].strip().removesuffix("\\\\").replace("\\\\", ",") + ")"
    if re.search(r"\d \d", latex):  # It would add them.
        return None
    # It rounds decimals to six places, and takes a last variable for a unit.
    latex = re.sub(r"(\d*)\.(\d+)", _as_fraction, latex)
    how = LatexExtractionConfig()
    how = replace(how, normalization_config=replace(how.normalization_config, units=False))
    found = parse(f"${latex}$", [how], "no_fallback", "first_match", parsing_timeout=None)
    return found[0] if found else None


def _as_fraction(decimal: re.Match[str]) -> str:
    return rf"\frac{{{(decimal[1] + decimal[2]).lstrip('0') or 0}}}{{1{'0' * len(decimal[2])}}}"
