"""Picks the mathematics that a statement gives as its answer out of the words around it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from worktrial.contrib.questions.answers.notation import rational, tidy
from worktrial.contrib.questions.answers.replies import Statement, sentences
from worktrial.plugins.files import COMMON_MEASURES

_UNIT_NAMES = f"{COMMON_MEASURES}, dollar usd, euro eur, unit, sq square"
_UNITS = {name: names.split()[0] for names in _UNIT_NAMES.split(",") for name in names.split()}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SCALES |= {"trillion": 10**12, "bn": 10**9, "lakh": 10**5, "crore": 10**7}
_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SPELLED = {word: n for n, word in enumerate(_SMALL.split())}
_SPELLED |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_IN_WORDS = re.compile(
    rf"\b(?:({'|'.join(_TENS.split())})[- ])?({'|'.join(_SPELLED)})\b(?! of\b)", re.IGNORECASE
)
_OPERATORS = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"<<[^<>]*>>|[€£¥₹]|^(?:step \d+|a): |^[-*•] (?=[a-z]{2})", ""),
        (r"^\([A-E]\) (?=[-\d\\])|\\pmod ?\{?\d+\}?$|^<(?=[\d.]+>$)|(?<=\d)>$", ""),
        (r"^(?:1|a)[- ]half$", "1/2"),
        (r"\bplus or minus\b|\+/-", r"\\pm"),
        (r"\b(?:negative|minus) (?=[\d\\])", "-"),
        (r"(?<=\d) plus\b", " +"),
        (r"(?<=\d) (?:times|x) (?=\d)", r" \\times "),
        (r"(?<=\d) (?:divided by|over) (?=\d+(?![\d.]| [a-z]))", "/"),
        (r"^(\d+) (?:out of|in) (\d+)$", r"\1/\2"),
        (r"(?<=\d) and a half\b", r"\\frac{1}{2}"),
        (r"(?<=\d) squared\b", "^2"),
        (r"(?<=\d) cubed\b", "^3"),
        (r"(?<=\d) factorial\b", "!"),
        (r"(?<=\d) to the power(?: of)? (\d+)", r"^{\1}"),
        (r"(?:the )?square root of (\d+)", r"\\sqrt{\1}"),
        (r" ?\bper ?cent\b", "%"),
        (r"\binfinity\b", r"\\infty"),
        (r"(?<![\\a-z])(pi|sin|cos|tan|log|ln|exp)(?![a-z])", r"\\\1"),
        (r"(?<![\\a-z])(cot|sec|csc)(?=[(^]| ?(?:x\b|\\theta))", r"\\\1"),
        (r"(?<=[)\]]) ?U ?(?=[(\[])", r" \\cup "),
        (r"\^\\circ ?(?:[CF]\b)?$|\^\\circ ?[CF]\b|\^\\circ(?= [a-z]{2})", " degrees"),
        (r"(?<=\d) ?\^?\{? ?(?:st|nd|rd|th)\b ?\}?", " "),
        (r"\\(?:Omega|mu ?[a-z])$", " units"),
    )
]
_LETTERS = re.compile(
    r"\\(?:begin|end)\{\w+\*?\}|\\[A-Za-z]+|(?P<word>[^\W\d_]+(?:'[a-z]+|&[A-Z]\w*)?)"
)
_UNIT_TAIL = re.compile(r"(?: ?\^ ?\{?-?\d\}?| ?(?:/|\\cdot) ?[A-Za-z]+\b)*")
_COMMON = re.compile(r"is|are|was|be|or|and|to|of|in|at|by|for|the|so|as|if|it|not|per", re.I)
_REMARK = re.compile(r" - $|(?<=[\d%}]) \((?![^()]*\)\S).*|\([^)\]]*$|(?<=\d)[.;:] .*")
_BOUND = re.compile(
    r"(?:\b(?:not|than|least|most|under|above|below|between|except|twice|up to|root|over"
    r"|(?:half|root|log|third|quarter|square|cube|power|multiples?|factorial) of)|n't)"
    r"(?: (?:be|equal|to|exactly))*\W*$",
    re.IGNORECASE,
)
_PART = re.compile(
    r"[- ]*(?:(?:hal(?:f|ves)|thirds?|(?:four|fif|six|seven|eigh|nin|ten|hundred|thousand)ths?)\b"
    r"(?![- ]grade)|(?:times|minus|over|divided by|multiplied by) [b-z]\b|root\b|to the power"
    r"|and (?:an?|one|two|three)[- ](?:quarter|third|fourth|fifth)|(?:remainder|point) $"
    r"|or (?:more|less|fewer|greater|higher|so)\b|is (?:not|wrong|incorrect)\b)"
)
_ALTERNATIVE = re.compile(
    r"\b(?:or|maybe|possibly|perhaps|alternatively|might be|could be|otherwise)\b", re.I
)
_JOINED = re.compile(r"[, ]*(?:(?:and|to|through)\b[, ]*)?")
_APPROXIMATELY = r"(?:approximately|approx|about|roughly|around|exactly|just|only|simply)"
_OPENING = re.compile(rf"(?:\W|{_APPROXIMATELY}|therefore|thus|indeed|equal to|either)*", re.I)
_RESULT = re.compile(
    rf"(?:\b(?:is|are|was|were|be|equals?|equal to|get|total of|totals|gives)|:|=)"
    rf"(?: {_APPROXIMATELY})?\W*$",
    re.IGNORECASE,
)
_CIRCUMSTANCE = re.compile(
    r"\b(?:in|for|after|from|(?<!total )of|per|on|with|at|the|all|each|every|within|during|when"
    r"|if|first|last|next|these|those|before|remaining"
    r"|to (?:buy|save|make|reach)|[a-z]{3,}ing)\W*$",
    re.IGNORECASE,
)
_COUNTING = re.compile(r"\w!(?! )|factorial|\bways\b|permut|arrang", re.IGNORECASE)
_DIGITS = re.compile(r"\d+(?:[.,]\d+)*")


@dataclass(frozen=True)
class Quantity:
    maths: str  # Tidy LaTeX.
    unit: str = ""  # The word after it, or a per cent sign.
    before: str = ""  # The words on each side, as far as the next quantity.
    after: str = ""

    @property
    def known_unit(self) -> str | None:
        return _known_unit(self.unit)

    @property
    def scale(self) -> Fraction:
        return Fraction(1, 100) if self.unit == "%" else Fraction(_SCALES.get(self.unit, 1))

    def is_partial(self, question: str = "") -> bool:
        """Words make it a bound that was not asked for, a denial or a piece of another value."""
        for bound, asking in (("at least ", "least|minimum|fewest"), ("at most ", "most|maximum")):
            if self.before.endswith(bound) and re.search(rf"(?<!at )\b(?:{asking})\b", question):
                return False
        return bool(_BOUND.search(self.before) or _PART.match(self.after))


def read_quantities(statement: Statement, question: str) -> list[Quantity]:
    """The answer, with any that are offered beside it. Empty if it gives none."""
    if statement.text.isascii() and statement.text.isdecimal():
        return [Quantity(statement.text)]
    first, *later = sentences(statement.text)
    if statement.kind != "mark" and not _COUNTING.search(question):
        first = first.removesuffix("!")  # In prose, that is no factorial.
    found = quantities_in(first)
    if not found:
        return []
    opens = _OPENING.fullmatch(found[0].before)
    if statement.kind in ("phrase", "aside") and not opens:
        return []
    is_given_first = opens and (statement.kind != "sentence" or len(found) == 1)
    if is_given_first and len(found) > 1 and _restates(found[0], found[1], question):
        found, is_given_first = found[1:], False
    chosen = 0 if is_given_first else _the_result(found, first, question)
    if chosen is None:
        return found if statement.kind == "mark" else []
    if found[chosen].after.startswith(" if ") and "otherwise" in first:
        return found
    offered = _offered_with(found, chosen)
    if later and _ALTERNATIVE.match(later[0]):
        offered += quantities_in(later[0])
    return offered


def _restates(first: Quantity, second: Quantity, question: str) -> bool:
    """As "3 hours is 180 minutes" does, where the question has the 3."""
    is_given = first.maths in _DIGITS.findall(question)
    return is_given and bool(
        re.fullmatch(r"(?: \w+)? (?:is|are|equals?)(?: equal to)? ", second.before)
    )


def quantities_in(text: str) -> list[Quantity]:
    text = tidy(text)
    if not re.search(r"\d|\\", text):
        text = _IN_WORDS.sub(
            lambda m: str(sum(_SPELLED[w.lower()] for w in m.groups("zero"))), text
        )
    for pattern, replacement in _OPERATORS:
        text = pattern.sub(replacement, text)
    spans = list(_spans(text))
    ends, starts = [0, *(end for _, end in spans)], [*(start for start, _ in spans), len(text)]
    found = []
    for n, (start, end) in enumerate(spans):
        maths, after = text[start:end], text[end : starts[n + 1]]
        word = re.match(r"[ -]?([^\W\d_]+)", after)
        unit = word[1].lower() if word and not _COMMON.fullmatch(word[1]) else ""
        if maths.endswith("%"):
            maths, unit = maths[:-1].strip(), "%"
        found.append(Quantity(maths, unit, text[ends[n] : start], after))
    return found


def _known_unit(word: str) -> str | None:
    return _UNITS.get(word.lower()) or _UNITS.get(word.lower().removesuffix("s"))


def _spans(text: str) -> Iterator[tuple[int, int]]:
    """The stretches between words that hold mathematics."""
    edges = [0]
    for letters in _LETTERS.finditer(text):
        if letters["word"] and letters.start() >= edges[-1] and _is_word(letters):
            tail = _UNIT_TAIL.match(text, letters.end())
            edges += [letters.start(), tail.end() if tail else letters.end()]
    edges.append(len(text))
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        stretch = text[start:end]
        is_attached = start and re.match(r"[A-Za-z]-?\d", text[start - 1 : end])
        if is_attached and not _known_unit(text[:start].split()[-1]):
            continue  # A name, such as COVID-19.
        lead = len(stretch) - len(re.sub(r"^(?:[\s,;:?=&)\"'*]|\.(?!\d)|\\approx)+", "", stretch))
        maths = _REMARK.sub("", stretch[lead:]).rstrip(" ,.;:?\"'*/-=&")
        for opens, closes in ("{}", "()"):
            if maths.endswith(closes) and maths.count(closes) > maths.count(opens) + ("[" in maths):
                maths = maths[:-1].rstrip(" .")
        if re.search(r"\d|\\[a-z]|[a-z] ?[-+/^] ?[a-z]", maths) or re.fullmatch(r"-?[a-z]", text):
            yield start + lead, start + lead + len(maths)


def _is_word(letters: re.Match[str]) -> bool:
    """As opposed to variables, such as the x of 4x and the ab of ab + 1."""
    word, text = letters[0], letters.string
    before, after = text[max(0, letters.start() - 40) : letters.start()], text[letters.end() :][:40]
    if before.count("{") > before.count("}") or word in ("万", "亿", "千", "百"):
        return False
    if len(word) == 1 and word < "\u0400":
        following = re.match(r" ([a-z]{2,}|\d)", after)
        if word in "aAI" and following and not _COMMON.fullmatch(following[1]):
            return not before[-1:].isdigit()
        stands_last = re.fullmatch(r"(?:^|.*[ =])-?[\d.,/]+ ?|.*\} ", before) and not re.match(
            r" ?[-+(=_\\]", after.removeprefix(" \\cdot")
        )
        is_alone = not re.search(r"[-+] [\d.]+ ?$", before)
        return bool(stands_last and is_alone) and word in (
            "mgshLlNJKVWACFT" if before.endswith(" ") else "mgL"
        )
    if len(word) > 3 or not word.isascii() or _COMMON.fullmatch(word) or word.lower() in _SCALES:
        return True
    if _known_unit(word):
        return True
    if re.match(r" [a-z]{3,}", after) and before.endswith(" - "):
        return True
    touches = re.search(r"[\d})^_]$|[-+] ?$", before) or re.match(r"[\^_\\]| ?\+| - ", after)
    return (not touches and not re.fullmatch("[abcnxyz]*[xyz]|ab|bc|ac|abc", word)) or word == "by"


def _the_result(found: list[Quantity], sentence: str, question: str) -> int | None:
    """Which of a sentence's quantities it states. The others are its circumstances."""
    bold = {
        one.maths for text in re.findall(r"\*\*(.+?)\*\*", sentence) for one in quantities_in(text)
    }
    given = set(_DIGITS.findall(question))
    left = list(range(len(found)))
    signs: tuple[Callable[[Quantity], bool], ...] = (
        lambda one: one.maths in bold,
        lambda one: (
            bool(_RESULT.search(one.before)) and not re.search(r"\b(?:if|when)\b", one.before)
        ),
        lambda one: not set(_DIGITS.findall(one.maths)) <= given,
        lambda one: not _CIRCUMSTANCE.search(one.before),
        lambda one: "=" in one.maths,
    )
    for is_likelier in signs:
        left = [n for n in left if is_likelier(found[n])] or left
    if len({found[n].maths for n in left}) == 1:
        return left[0]
    return left[0] if len(_offered_with(found, left[0])) >= len(left) else None


def _offered_with(found: list[Quantity], chosen: int) -> list[Quantity]:
    """The chosen one, and those that a list, a range or an "or" ties to it."""
    tied = [_is_tied(one, following) for one, following in pairwise(found)]
    first = last = chosen
    while first and tied[first - 1]:
        first -= 1
    while last < len(tied) and tied[last]:
        last += 1
    return found[first : last + 1]


def _is_tied(one: Quantity, following: Quantity) -> bool:
    units = one.known_unit, following.known_unit
    if _ALTERNATIVE.search(one.after):
        is_converted = all(units) and units[0] != units[1]  # 3 hours, or 180 minutes
        is_plain = re.fullmatch(r"-?[\d.,]+", one.maths)
        is_rounded = not is_plain and _is_rounded(one, following)
        return not is_converted and not is_rounded
    gap = one.after
    if one.known_unit or one.unit in _SCALES:  # 2 hours and 30 minutes
        gap = gap.lstrip(" -")[len(one.unit) :]
        if gap.strip() == "to":
            return False
    return bool(_JOINED.fullmatch(gap))


def _is_rounded(exact: Quantity, rounded: Quantity) -> bool:
    value, near = rational(exact.maths), rational(rounded.maths)
    if value is None or near is None or "." not in rounded.maths:
        return bool(re.search(_APPROXIMATELY, exact.after))
    step = Fraction(1, 10 ** len(rounded.maths.partition(".")[2]))
    return abs(value * exact.scale / rounded.scale - near) < step
