"""Brings Markdown, LaTeX and Unicode to one way of writing, so that answers can be compared."""

import re
import unicodedata
from fractions import Fraction

from worktrial.plugins.files import iso_date, read_amount
from worktrial.plugins.tasks import plain

_SIGNS = {
    "\u2212": "-", "\u2013": "-", "\u2044": "/", "\u00f7": "/", "\u00d7": r"\times ",
    "\u00b7": r"\cdot ", "\u22c5": r"\cdot ", "π": r"\pi ", "∞": r"\infty ", "±": r"\pm ",
    "≤": r"\le ", "≥": r"\ge ", "≠": r"\ne ", "≈": r"\approx ", "\u222a": r"\cup ", "∈": r"\in ",
    "°": r"^\circ ", "√": "sqrt ", "θ": r"\theta ", "\u3002": ".",
}  # fmt: skip
_TO_LATEX = str.maketrans(_SIGNS)
_SUPERSCRIPT = re.compile("[⁰¹²³⁴-⁹⁺⁻]+")
_SUBSCRIPT = re.compile("(?<=\\d)[₀-₉]+")
_VULGAR = re.compile("[¼-¾⅐-⅞]")
_TEXT = re.compile(
    r"\\(?:text(?:bf|it|rm|normal|tt)?|math(?:rm|bf|it|sf)|mbox|operatorname|boxed)"
    r" ?\{((?:[^{}]|\{[^{}]*\})*)(?:\}|$)"
)
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r", \\! ?", ","),
        (r"\\(?:text)?color ?\{\w+\} ?(?:\{([^{}]*)\})?", r"\1"),
        (r"\b[A-Z]{1,2}(?=\$\d)", ""),  # US$5
        (
            r"(?<!\\)\\[][()]|\\?\$|\\! ?|\\(?:left|right|[bB]igg?[lr]?|displaystyle)\b|`",
            "",
        ),
        (r"(?<=[\w)}])\*\*(?=-?\d+(?![^*]*\*\*))", "^"),  # In 2**8 it is no emphasis.
        (r"\*\*|(?<!\w)__|__(?!\w)", ""),
        (r"(?<!\\)\\(?:[,;: ]|q?quad\b)|~", " "),
        (r"\\(?:begin|end)\{(?:align|equation|gather)\w*\*?\}|&(?= ?=)|\\\\ *(?=&)", ""),
        ("[\u2705\u2713\u2714\ufe0f\U0001f1e6-\U0001faff]", ""),  # Ticks and emoji.
        (r"\{,\}", ","),
        (r"\\([%&#])", r"\1"),
        (r"\\[dtc]frac", r"\\frac"),
        (r"\\([lgn]e)q\b", r"\\\1"),
        (r"\^ ?\{ ?\\circ ?\}|\\degree", r"^\\circ"),
        (r"\\frac ?(\d|\\pi) ?(\d)", r"\\frac{\1}{\2}"),
        (r"\\frac ?(\d) ?\{", r"\\frac{\1}{"),
        (r"(\\frac\{\w+\}) ?(\d)", r"\1{\2}"),
        (r"\\sqrt ?(\w)", r"\\sqrt{\1}"),
        (r"(?<![\\a-z])sqrt ?(?:\(([^()]*)\)|(\d+(?:\.\d+)?|[a-z]\b))", r"\\sqrt{\1\2}"),
        (r"\s+", " "),
    )
]
_WRAPPED = re.compile(r"([*_\"'])(.+)\1|[\u201c\u2018](.+)[\u201d\u2019]")
_DECIMAL = re.compile(r"(?:\d+(?:[.,'\u2019 ]\d+)*\.?|\.\d+)(?:[eE][-+]?\d{1,3})?")
_TIMES_TEN = re.compile(r" ?(?:[x*]|\\times|\\cdot) ?10\^[{(]?([-+]?\d{1,3})[})]?$")
_FRACTION = re.compile(
    r"(?:(?P<whole>\d+)(?: ?(?=\\)| ))?"
    r"(?:\\frac\{(?P<a>-?[\d.,]+)\} ?\{(?P<b>-?[\d.,]+)\}|(?P<c>[\d.,]+) ?/ ?(?P<d>-?[\d.,]+))"
)
_REPEATING = re.compile(r"(\d*)\.(\d*)\\(?:overline|bar) ?\{?(\d+)\}?")
_MAX_NUMBER = 400  # Characters.


def tidy(text: str) -> str:
    """One line of simple LaTeX, without delimiters, emphasis or a full stop."""
    if text.isascii() and text.isalnum() and "sqrt" not in text:
        return text
    if not text.isascii():
        text = _SUPERSCRIPT.sub(lambda raised: f"^{{{_simple(raised[0])}}}", text)
        text = _SUBSCRIPT.sub(lambda base: f"_{{{_simple(base[0])}}}", text)
        text = _VULGAR.sub(lambda m: "\\frac{" + _simple(m[0]).replace("\u2044", "}{") + "}", text)
        text = _simple(text).translate(_TO_LATEX)
    for _ in range(3):  # They nest.
        text = _TEXT.sub(r" \1 ", text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = text.strip().removesuffix(".").strip()
    while wrapped := _WRAPPED.fullmatch(text):
        text = (wrapped[2] or wrapped[3]).strip().removesuffix(".")
    return text


def spelling(text: str) -> str:
    """Two texts with one spelling are the same answer."""
    text = plain(tidy(text), ignore_case=True).removesuffix("!" if text[-2:-1].isalpha() else "")
    text = iso_date(text)
    text = re.sub(r"(?<=\d) ?([ap])\.? ?m\b\.?", r"\1m", text)
    text = re.sub(r"(?<=[^\W\d]{2}), (?=[^\W\d])|(?<=\b[^\W\d]), (?=[^\W\d]{2})", " ", text)
    text = re.sub(r"([_^])\{(\w)\}", r"\1\2", text)
    return re.sub(r"(?<!\w) | (?!\w)", "", text)


def rational(text: str) -> Fraction | None:
    """The value of a tidy text that is one decimal, fraction or mixed number."""
    if len(text) > _MAX_NUMBER:
        return None
    sign = -1 if text.startswith("-") else 1
    text = text[1:].lstrip() if text.startswith(("-", "+")) else text
    if repeating := _REPEATING.fullmatch(text):
        whole, once, again = repeating.groups()
        tail = Fraction(int(again), 10 ** len(once) * (10 ** len(again) - 1))
        return sign * (Fraction(f"0{whole}.{once}0") + tail)
    if parts := _FRACTION.fullmatch(text):
        above, below = rational(parts["a"] or parts["c"]), rational(parts["b"] or parts["d"])
        if above is None or not below:
            return None
        return sign * (int(parts["whole"] or 0) + above / below)
    if not _DECIMAL.fullmatch(text := _TIMES_TEN.sub(r"e\1", text)):
        return None
    if text.isdecimal():
        return sign * Fraction(int(text))
    amount = read_amount(re.sub(r"^0+(?=\d)", "", text))
    return None if amount is None else sign * Fraction(amount[0])


def _simple(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\u2212", "-")
