"""ALE's configuration files: their `${env:NAME}`, their secrets, and what is made of each key."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from worktrial.plugins import InputError
from worktrial.plugins.files import Document, Place, read_text, read_yaml
from worktrial.plugins.text import MB

VARIABLE = re.compile(r"\$\{env:([A-Z_][A-Z0-9_]*)\}")


def load_secrets(path: Path, override: bool) -> None:
    """Into the runner's own environment, from which no sandbox gets anything."""
    for line in read_text(path, 1 * MB).split("\n") if os.path.isfile(path) else ():
        pair = re.fullmatch(r"\s*(?:export\s+)?([A-Za-z_]\w*)\s*=\s*([^\0]*?)\s*", line, re.ASCII)
        if pair and (override or pair[1] not in os.environ):
            quoted = re.fullmatch(r"""(["'])(.*)\1(\s+#.*)?""", pair[2])
            os.environ[pair[1]] = quoted[2] if quoted else re.sub(r"(^|\s+)#.*", "", pair[2])


@dataclass
class Section:
    """Keys with values, which remembers those that were taken, so that none is lost unsaid.

    A variable must be set only if its key is taken. No message holds a variable's value.
    """

    document: Document
    place: Place = ()
    _taken: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, path: Path) -> "Section":
        return cls(read_yaml(path))

    @property
    def data(self) -> dict[str, Any]:
        data = self.document.data
        for key in self.place:
            data = data.get(key) or {}
        if not isinstance(data, dict):
            raise self.refusal("", "should be keys with values.")
        return data

    def within(self, key: str) -> "Section":
        self._taken.add(key)
        return Section(self.document, (*self.place, key))

    def take(self, key: str, kind: Any, default: Any = None) -> Any:
        self._taken.add(key)
        if (written := self.data.get(key)) is None:
            return default
        value = self._expanded(key, written)
        if kind is str and isinstance(value, int | float):
            return str(value)
        try:
            return TypeAdapter(kind).validate_python(value)
        except ValidationError as error:
            raise self.refusal(key, error.errors()[0]["msg"].removeprefix("Input ") + ".") from None

    def need(self, key: str, kind: Any) -> Any:
        if (value := self.take(key, kind)) in (None, "", []):
            raise self.refusal("", f"'{key}' is missing. Add it.")
        return value

    def pass_over(self, *keys: str) -> None:
        self._taken.update(keys)

    def left(self) -> list[str]:
        """The keys that ask for something, and were not taken."""
        return [k for k, v in self.data.items() if k not in self._taken and v not in (None, [])]

    def say(self, key: str, message: str) -> str:
        return self.document.problem((*self.place, key), message)

    def refusal(self, key: str, message: str) -> InputError:
        return InputError(self.say(key, message))

    def not_honoured(self, keys: Iterable[str], why: str) -> list[str]:
        names = ", ".join(keys)
        return [self.say("", f"not honoured, {why}: {names}.")] if names else []

    def _expanded(self, key: str, value: Any) -> Any:
        def lookup(match: re.Match[str]) -> str:
            if match[1] not in os.environ:
                mend = "Export it, or put it in the secret file."
                raise self.refusal(key, f"${match[1]} is not set. {mend}")
            return os.environ[match[1]]

        if isinstance(value, dict):
            return {name: self._expanded(key, item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._expanded(key, item) for item in value]
        return VARIABLE.sub(lookup, value) if isinstance(value, str) else value
