"""Compares an answer with a key by value. Only what plain arithmetic cannot settle needs sympy."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from functools import partial

from worktrial.contrib.questions.answers.notation import rational, spelling, tidy
from worktrial.contrib.questions.answers.quantities import Quantity, quantities_in
from worktrial.contrib.questions.answers.symbolic import are_equal, load
from worktrial.plugins.files import Tolerance
from worktrial.plugins.tasks import capped_call

MAX_SECONDS = 10.0  # Of processor time, for one comparison.

# Dates, times, scores, versions, codes and formulas of chemistry.
_LOOKS_LIKE_MATHS = re.compile(
    r"\d+(?:-\d+)+|\d+([/.])\d+\1[\d/.]+|\d+:\d\d(?::\d\d)?|[A-Za-z\d]*[A-Z][A-Za-z\d]*"
    r"|[a-z]+\d\w*|\d+(?: \d+)+|\d+0s|\(?\+?\d+\)? [\d -]+\d-\d+|[A-Z]+-\d+"
)
_THOUSANDS = re.compile(r"(?<![\d.,(\[{])[1-9]\d{0,2}(?:,\d{3})+(?![\d,]\d|\d)")
_BASE = re.compile(r"(\w+?) ?_\{? ?(\d+) ?\}?")
_ARITHMETIC = re.compile(r"(?:[\d\s.,()+*/-]|\\times|\\cdot)+")
_VARIABLE = re.compile(r"(?<![\\A-Za-z])[a-df-zA-Z]|[<>]|\\(?:pm|mp|[lgn]e|infty)\b")
_IN_ONE_VARIABLE = re.compile(r"[\d^+-]*([xyz])(?:[\d^+-]|\1)*")
_ORDERED = re.compile(
    r"(?<!any )(?<!either )\border\b|\bsort|\bsequence|respectively|\bnext\b|\brank|\barrange"
    r"|(?:least|smallest|greatest|largest) to\b",
    re.IGNORECASE,
)


def as_maths(key: str) -> list[Quantity] | None:
    """The parts of a key that is mathematics. None for one that is text."""
    text = tidy(key)
    found = quantities_in(key) if re.search(r"\d|\\|[+^]| - ", text) else []
    if not found or (_LOOKS_LIKE_MATHS.fullmatch(text) and rational(text) is None):
        return None
    if (
        found[0].before.strip()
        or found[0].is_partial()
        or re.match(r"\d+(?::\d\d| ?[ap]\.?m\b)", text)
    ):
        return None
    if any(not re.fullmatch(r"[, ]*(?:and|or)? *", one.after) for one in found[:-1]):
        return None
    last, marks_unit = found[-1], re.search(r"\\(?:text|mbox|mathrm)", key.lstrip("$")[1:])
    is_unit = marks_unit or (last.known_unit and len(last.after.split()) <= 3)
    if re.fullmatch(r"\d+[a-z]", text):  # In a key, the m of 4m is a variable.
        return [Quantity(text)]
    return found if is_unit or not last.after.strip() else None


@dataclass(frozen=True)
class Comparison:
    question: str
    tolerance: Tolerance

    async def is_right(self, offered: list[Quantity], key: list[Quantity]) -> bool:
        """Raises `BadOutput` if the answer cannot be worked out within the worker's caps."""
        if len(offered) == len(key) == 1 and _is_bare(offered[0]) and _is_bare(key[0]):
            return self._is_near(Fraction(int(offered[0].maths)), Fraction(int(key[0].maths)))
        if any(one.is_partial(self.question) for one in offered):
            return False
        given, wanted = _items(offered), _items(key)
        if len(wanted) == 1 and r"\pm" not in wanted[0].maths:
            if rational(offered[0].maths) is not None and len(offered) == 1:
                given = offered  # 1,5 has a decimal comma.
            # Each of several must be right: "1/2 or 0.5" is, and "2 or 3" is not.
            return all([await self._equal(one, wanted[0]) for one in given])
        if len(given) == len(wanted) and _ORDERED.search(self.question):
            return all([await self._equal(*pair) for pair in zip(given, wanted, strict=True)])
        answer, listed = (", ".join(one.maths for one in items) for items in (given, wanted))
        return await self._by_algebra(answer, listed)

    async def _equal(self, given: Quantity, key: Quantity) -> bool:
        if len({given.known_unit, key.known_unit} - {None, "sq", "unit"}) > 1:
            return False
        answer, wanted = given.maths.partition(r"\approx")[0].strip(), key.maths
        if "=" not in wanted:
            if self._is_unsolved(given.maths):
                return False
            answer = _last_side(given.maths, is_decimal="." in wanted or wanted.isdecimal())
        if spelling(answer) == spelling(wanted) and given.scale == key.scale:
            return True
        answer, wanted = self._without_base(answer, wanted)
        value, number = rational(answer), rational(wanted)
        if number is None:
            return given.scale == key.scale and await self._by_algebra(answer, wanted)
        targets = {number * key.scale / given.scale}
        # A key of 25 may count per cents, or the millions that the question asks for.
        units = {one.unit for one in (given, key) if one.scale != 1}
        if all(unit == "%" or unit in self.question.lower() for unit in units):
            targets.add(number)
        if value is not None:
            return any(self._is_near(value, target) for target in targets)
        if _VARIABLE.search(answer) or self._is_undone(answer):
            return False
        return any(
            [await self._by_algebra(answer, _latex(one), self._margin(one)) for one in targets]
        )

    def _is_near(self, value: Fraction, target: Fraction) -> bool:
        # A key that a program wrote, such as 0.3333333333333333, has only a float's digits.
        noise = abs(target) / 10**15 if target.denominator > 10**12 else 0
        return abs(value - target) <= max(self._margin(target), noise)

    def _margin(self, target: Fraction) -> Fraction:
        return Fraction(self.tolerance.margin(Decimal(target.numerator) / target.denominator))

    def _is_unsolved(self, answer: str) -> bool:
        """The 5 of 2x = 5 is no answer, unless the question asks for 2x."""
        left = spelling(answer.partition("=")[0])
        if answer.count("=") != 1 or not _IN_ONE_VARIABLE.fullmatch(left) or len(left) == 1:
            return False
        asked = spelling(self.question)
        return left not in asked or spelling(answer) in asked

    def _is_undone(self, answer: str) -> bool:
        """To repeat the sum that was set is not to answer it."""
        is_sum = _ARITHMETIC.fullmatch(answer) and not re.fullmatch(r"\([^-+*()]+\)", answer)
        return bool(is_sum) or (answer[:1] != "(" and spelling(answer) in spelling(self.question))

    def _without_base(self, answer: str, wanted: str) -> tuple[str, str]:
        """101_2 is 101 where the key or the question says that the base is 2."""
        given, key = _BASE.fullmatch(answer), _BASE.fullmatch(wanted)
        if key and key[1].isdecimal() and (not given or given[2] == key[2]):
            return given[1] if given else answer, key[1]
        if given and not key and re.search(r"\bbase\b|binary|octal", self.question):
            return given[1], wanted
        return answer, wanted

    async def _by_algebra(self, answer: str, wanted: str, margin: Fraction = Fraction()) -> bool:
        if spelling(answer) == spelling(wanted):
            return True
        if re.search(r"\d ?_", answer + wanted):  # The library would drop the base.
            return False
        compare = partial(are_equal, answer, wanted, margin)
        return await capped_call("the answer", compare, MAX_SECONDS, load)


def _is_bare(one: Quantity) -> bool:
    """A whole number with nothing around it, as most answers are."""
    return one == Quantity(one.maths) and one.maths.isdecimal() and len(one.maths) < 20


def _items(quantities: list[Quantity]) -> list[Quantity]:
    """Lists are split at the commas that are outside all brackets."""
    items = []
    for one in quantities:
        text, depth, start = _THOUSANDS.sub(lambda m: m[0].replace(",", ""), one.maths) + ",", 0, 0
        for at, character in enumerate(text):
            depth += (character in "([{") - (character in ")]}")
            if character == "," and (depth <= 0 or at == len(text) - 1):
                items.append(replace(one, maths=text[start:at].strip()))
                start = at + 1
    return items


def _last_side(maths: str, is_decimal: bool) -> str:
    """The 5 of "x = 2 + 3 = 5". A rounded value counts against a key that is a decimal."""
    exact, _, rounded = maths.rpartition(r"\approx")
    if exact and not is_decimal and re.search(r"\d", exact.rpartition("=")[2]):
        rounded = exact
    return re.split(r"(?<![<>!])=|\\in\b", rounded)[-1].strip()


def _latex(number: Fraction) -> str:
    return rf"\frac{{{number.numerator}}}{{{number.denominator}}}"
