"""Whether a judge's evidence is in the work."""

import html
import re
import unicodedata
from functools import lru_cache

from worktrial.grading.views import View

_IMAGE = re.compile(r"\W{0,3}\[image", re.I)
_ELLIPSIS = re.compile(r"\.\s?\.\s?\.|…")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
_UNSEEN_MARKUP = re.compile(r"(?<=\])\([^()\s]*\)|<[^<>]*>")  # A link's address, or a tag.
_PIECES = re.compile(r"(\d+(?:\.\d+)?)|[^\W\d_]+")


def is_absence(quote: str) -> bool:
    """A verdict may rest on what the work lacks, or on the whole of it."""
    return _bare(quote) in ("", "absent", "none", "na", "null")


def is_borne_out(quote: str, work: View) -> bool:
    """Its letters and numbers must be the work's, in order. An ellipsis may skip some.

    What an image shows cannot be checked, only that the judge was shown one of the work.
    """
    if is_absence(quote) or (work.images and (_IMAGE.match(quote) or not work.text)):
        return True
    pieces = [_bare(piece) for piece in _ELLIPSIS.split(quote)]
    return any(_has_in_order(text, pieces) for text in _readings(work.text))


@lru_cache(maxsize=4)
def _readings(text: str) -> tuple[str, str]:
    return _bare(text), _bare(_UNSEEN_MARKUP.sub("", text))


def _has_in_order(text: str, pieces: list[str]) -> bool:
    start = 0
    for piece in pieces:
        if (found := text.find(piece, start)) < 0:
            return False
        start = found + len(piece)
    return True


def _bare(text: str) -> str:
    """Numbers are bracketed, so that 12 is not found in 120, nor 15 in 1.5."""
    text = _ESCAPE.sub(lambda match: chr(int(match[1] or "20", 16)), html.unescape(text))
    folded = "".join(unicodedata.normalize("NFKD", letter) for letter in text).casefold()
    return "".join(f"<{piece[0]}>" if piece[1] else piece[0] for piece in _PIECES.finditer(folded))
