"""Paths into a service's JSON, such as `choices[0].message.content`."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from worktrial.plugins import SettingError

_PART = re.compile(r"""(?:^|\.)([^.\[\]\s{}*]+)|\.?\[(?:(-?\d+)|"([^"]*)"|'([^']*)')\]""")
_INDEX = re.compile(r"-?[0-9]{1,9}")
_MAX_DEPTH = 12


@dataclass(frozen=True)
class JsonPath:
    parts: tuple[str, ...]

    @classmethod
    def parse(cls, text: str, key: str = "") -> "JsonPath":
        """`$` is the whole of the JSON. `key` is the setting that is blamed."""
        rest = re.sub(r"^\$(?=$|[.\[])", "", text.strip())
        if not text.strip() or _PART.sub("", rest):
            raise SettingError(
                key, f"{text!r} is not a path. Write one like data.text or choices[0].text."
            )
        return cls(tuple("".join(groups) for groups in _PART.findall(rest)))

    def __str__(self) -> str:
        shown = (
            f".{p}" if re.fullmatch(r"[\w-]+", p) else f"[{json.dumps(p)}]" for p in self.parts
        )
        return "".join(shown).removeprefix(".") or "$"

    def find(self, value: Any) -> Any:
        """None if nothing is there."""
        for part in self.parts:
            if isinstance(value, dict):
                value = value.get(part)
            elif isinstance(value, list) and _INDEX.fullmatch(part):
                value = value[int(part)] if -len(value) <= int(part) < len(value) else None
            else:
                return None
        return value


def leaves_of(value: Any, above: tuple[str, ...] = ()) -> Iterator[tuple[JsonPath, Any]]:
    """Each text, number and flag, with its path."""
    if isinstance(value, dict | list) and len(above) < _MAX_DEPTH:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves_of(item, (*above, str(key)))
    elif value is not None:
        yield JsonPath(above), value
