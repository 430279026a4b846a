"""Reads JSON with every number as it is written, and refuses what has two meanings."""

import json
import re
from decimal import Decimal
from typing import Any, NoReturn

from worktrial.core.text import shorten
from worktrial.files.errors import BadFile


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
