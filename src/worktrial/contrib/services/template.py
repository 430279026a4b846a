"""Puts a turn's values and the environment's into a request, in one pass: values stay text."""

import json
import os
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from worktrial.plugins import SettingError
from worktrial.plugins.agents import with_variables
from worktrial.plugins.files import leaves
from worktrial.plugins.text import suggest

SLOT = re.compile(r"\$\{(?P<variable>[A-Za-z_]\w*)\}|\{\{(?P<name>[^{}]*)\}\}")
FOR_TRACES = ("traceparent", "traces_url")
Values = Mapping[str, Any]


class Template:
    """Any JSON value, whose texts may hold `{{placeholders}}` and `${VARIABLES}`."""

    def __init__(self, key: str, value: Any, allowed: Collection[str]) -> None:
        self._value = value
        texts = [leaf for leaf in leaves(value) if isinstance(leaf, str)]
        slots = [slot for text in texts for slot in SLOT.finditer(text)]
        self.names = {slot["name"].strip() for slot in slots if not slot["variable"]}
        for name in sorted(self.names - set(allowed)):
            mend = "It needs `traces`." if name in FOR_TRACES else suggest(name, allowed)
            raise SettingError(key, f"{{{{{name}}}}} is not a placeholder here. {mend}")
        for text in texts:
            with_variables(key, text)  # Refuses one that is not set.
        named = (slot["variable"] for slot in slots if slot["variable"])
        self.variables = {name: os.environ[name].strip() for name in named}

    def fill(self, values: Values) -> Any:
        return self._filled(self._value, values)

    def fill_text(self, text: str, values: Values, escape: Callable[[str], str] = str) -> str:
        def value_of(slot: re.Match[str]) -> str:
            name = slot["variable"]
            value = self.variables[name] if name else values[slot["name"].strip()]
            return escape(as_text(value))

        return SLOT.sub(value_of, text)

    def _filled(self, value: Any, values: Values) -> Any:
        if isinstance(value, dict):
            return {key: self._filled(item, values) for key, item in value.items()}
        if isinstance(value, list):
            items: list[Any] = []
            for item in value:
                filled = self._filled(item, values)
                # So that a system message can stand before "{{messages}}".
                is_spliced = isinstance(item, str) and isinstance(filled, list)
                items += filled if is_spliced else [filled]
            return items
        if not isinstance(value, str):
            return value
        if (alone := SLOT.fullmatch(value)) and alone["name"]:
            return values[alone["name"].strip()]
        return self.fill_text(value, values)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
