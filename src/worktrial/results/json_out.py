"""JSON that other tools' strict readers accept."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

_HALF_PAIR = re.compile("[\ud800-\udfff]")


def dumped(value: object, indent: int | None = None) -> str:
    """In ASCII, since some readers take a raw U+2028 for the end of a line."""
    return json.dumps(_storable(value), indent=indent, allow_nan=False, default=str)


def _storable(value: object) -> object:
    """An agent can write NaN, and half of a surrogate pair."""
    if isinstance(value, dict):
        return {_storable(key): _storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(item) for item in value]
    if isinstance(value, str) and not value.isascii():
        return _HALF_PAIR.sub("\ufffd", value)
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def stated(values: Mapping[str, Any]) -> dict[str, Any]:
    """Without the keys that hold nothing. An empty text is something."""
    return {key: value for key, value in values.items() if value not in (None, [], {})}
