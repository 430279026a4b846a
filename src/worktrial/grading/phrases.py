"""Looks for phrases in a text, whatever its line breaks, quotation marks and digit grouping."""

import re
import unicodedata
from collections.abc import Sequence

from worktrial.core.text import composed, shorten

_LOOKALIKES = str.maketrans(
    "\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2212", "''\"\"----", "\xad\u200b"
)
_LIGATURE = re.compile("[\ufb00-\ufb06]")
_GROUPED = re.compile(r"(?<![\d.,])\d{1,3}(?:,\d{3})+(?![\d,]\d)")


def plain(text: str, ignore_case: bool) -> str:
    text = _LIGATURE.sub(lambda m: unicodedata.normalize("NFKC", m[0]), composed(text))
    text = _GROUPED.sub(lambda m: m[0].replace(",", ""), text.translate(_LOOKALIKES))
    return " ".join((text.casefold() if ignore_case else text).split())


def holds(text: str, phrase: str) -> bool:
    """Both are plain. INV-20 is not in INV-204, nor 18 in 18.5 or -18."""
    before = r"(?<![A-Za-z0-9])" if phrase[:1].isalnum() and phrase[:1].isascii() else ""
    after = r"(?![A-Za-z0-9])" if phrase[-1:].isalnum() and phrase[-1:].isascii() else ""
    before += r"(?<!\d\.)(?<![\s(]-)(?<!^-)" if phrase[:1].isdigit() else ""
    if phrase[-1:].isdigit():  # Zeros after the decimal point leave it the same number.
        phrase = re.sub(r"(?<=\d)(?:(\.\d*[1-9])0+|\.0+)$", r"\1", phrase)
        zeros = "0*" if re.search(r"\.\d+$", phrase) else r"(?:\.0+)?"
        after = rf"{zeros}{after}(?!\.\d)"
    return phrase in text and re.search(before + re.escape(phrase) + after, text) is not None


def lacking(text: str, phrases: Sequence[str], ignore_case: bool) -> list[str]:
    text = plain(text, ignore_case)
    absent = (phrase for phrase in phrases if not holds(text, plain(phrase, ignore_case)))
    return [f"{shorten(phrase, 80)!r} is not there" for phrase in absent]


def forbidden(text: str, phrases: Sequence[str], ignore_case: bool) -> list[str]:
    text = plain(text, ignore_case)
    present = (phrase for phrase in phrases if holds(text, plain(phrase, ignore_case)))
    return [f"{shorten(phrase, 80)!r} should not be there" for phrase in present]
