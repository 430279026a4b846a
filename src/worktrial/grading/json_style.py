"""Settles how a JSON file means the numbers and dates in its texts, such as "1.234"."""

import re
from collections.abc import Iterator
from typing import Any

from worktrial.files.dates import Order, date_order, iso_date
from worktrial.files.numbers import decimal_mark, is_ambiguous
from worktrial.files.values import PLAIN, Style

_YEAR_LAST = re.compile(r"\d\d?([-/])\d\d?\1\d\d")
_SWAP_MARKS = str.maketrans(".,", ",.")


def style_of(whole: Any, usual: Order | None = None) -> Style:
    """Dates that show no order of their own follow the `usual` one."""
    texts = set(_texts(whole))
    has_commas = any(re.search(r"\d,\d", text) for text in texts)
    mark = decimal_mark(texts) if has_commas else None
    return Style(mark or ".", date_order(filter(_YEAR_LAST.match, texts)) or usual)


def respelled(value: Any, style: Style) -> Any:
    """With each text that could be read in two ways written so that it reads plainly."""
    if style == PLAIN:
        return value
    if isinstance(value, dict):
        return {key: respelled(item, style) for key, item in value.items()}
    if isinstance(value, list):
        return [respelled(item, style) for item in value]
    if not isinstance(value, str):
        return value
    if style.mark == "," and is_ambiguous(value):
        return value.translate(_SWAP_MARKS)
    return iso_date(value, style.order) if _YEAR_LAST.match(value) else value


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value
