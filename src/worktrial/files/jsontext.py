"""Reads JSON with every number as it is written, and refuses what has two meanings."""

import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any, NoReturn

from worktrial.core.text import shorten
from worktrial.files.dates import Order, date_order, iso_date
from worktrial.files.errors import BadFile
from worktrial.files.numbers import decimal_mark, is_ambiguous
from worktrial.files.values import PLAIN, Style

_YEAR_LAST = re.compile(r"\d\d?([-/])\d\d?\1\d\d")
_SWAP_MARKS = str.maketrans(".,", ",.")


def without_fence(text: str) -> str:
    """What a Markdown fence holds, if there is just one. Lines keep their numbers."""
    parts = re.split(r"(?m)^ *```\w* *$", text)
    is_fenced = len(parts) == 3 and not text.lstrip().startswith(("{", "["))
    return "\n" * parts[0].count("\n") + parts[1] if is_fenced else text


def parse(text: str) -> Any:
    """Every number is a Decimal."""
    try:
        return json.loads(
            text,
            parse_float=_number,
            parse_int=_number,
            parse_constant=_refuse_constant,
            object_pairs_hook=_without_repeats,
        )
    except json.JSONDecodeError as error:
        raise BadFile(f"is not JSON: {error.msg}, in line {error.lineno}") from None


def _number(text: str) -> Decimal:
    if len(text) > 400 or len(text.lower().partition("e")[2]) > 4:
        raise BadFile(f"has the number {shorten(text, 20)}, which is out of range")
    return Decimal(text)


def _refuse_constant(name: str) -> NoReturn:
    raise BadFile(f"has {name}, which JSON does not allow")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    parsed: dict[str, Any] = {}
    for key, value in pairs:
        if key in parsed:
            raise BadFile(f"has the key {shorten(key, 40)!r} twice in one object")
        parsed[key] = value
    return parsed


def leaves(value: Any) -> Iterator[Any]:
    """An empty list or object is a leaf too."""
    if isinstance(value, dict | list) and value:
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: map_leaves(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [map_leaves(change, item) for item in value]
    return change(value)


def keys_with_rows(document: dict[str, Any]) -> list[str]:
    """Those that hold a list of objects."""
    return [k for k, v in document.items() if isinstance(v, list) and v and isinstance(v[0], dict)]


def style_of(whole: Any, usual: Order | None = None) -> Style:
    """How it means texts such as "1.234". Dates that show no order follow the `usual` one."""
    texts = {leaf for leaf in leaves(whole) if isinstance(leaf, str)}
    has_commas = any(re.search(r"\d,\d", text) for text in texts)
    mark = decimal_mark(texts) if has_commas else None
    return Style(mark or ".", date_order(filter(_YEAR_LAST.match, texts)) or usual)


def respelled(whole: Any, style: Style) -> Any:
    """With each text that could be read in two ways written so that it reads plainly."""

    def plainly(leaf: Any) -> Any:
        if not isinstance(leaf, str):
            return leaf
        if style.mark == "," and is_ambiguous(leaf):
            return leaf.translate(_SWAP_MARKS)
        return iso_date(leaf, style.order) if _YEAR_LAST.match(leaf) else leaf

    return whole if style == PLAIN else map_leaves(plainly, whole)
