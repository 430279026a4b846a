"""Gives a task those of the host's variables that the user allows, and no others."""

import os
import re
from collections.abc import Collection, Mapping

from worktrial.plugins import SettingError

_REQUEST = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_IN_HEADER = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}", re.ASCII)
_IN_COMPOSE = re.compile(r"\$\$|\$\{(\w+)(:?[-+])?|\$([A-Za-z_]\w*)")
_SHORTEST_SECRET = 8  # Shorter values, such as `1` or `true`, would be found everywhere.


class HostVariables:
    def __init__(self, allowed: Collection[str]) -> None:
        self._allowed = allowed
        self.given: dict[str, str] = {}
        self._lacking: set[str] = set()
        self.withheld: set[str] = set()  # Harbor would pass them on. The task can do without.

    def filled(self, stated: Mapping[str, str]) -> dict[str, str]:
        """In a table of variables, Harbor fills only a value that is one request as a whole."""
        requests = {name: _REQUEST.fullmatch(text) for name, text in stated.items()}
        return {name: self._value(one) if one else stated[name] for name, one in requests.items()}

    def filled_headers(self, stated: Mapping[str, str]) -> dict[str, str]:
        """In a header, it also fills a part, as in `Bearer ${TOKEN}`."""
        for name, text in stated.items():
            if text.count("${") != len(_IN_HEADER.findall(text)):
                raise SettingError(
                    "headers", f"'{name}' should ask with ${{NAME}} or ${{NAME:-fallback}}."
                )
        return {name: _IN_HEADER.sub(self._value, text) for name, text in stated.items()}

    def _value(self, request: re.Match[str]) -> str:
        name, fallback = request.groups()
        if (value := self._take(name)) is not None:
            return value
        if fallback is None:
            self._lacking.add(name)
            self.withheld.discard(name)
        return fallback or ""

    def for_compose(self, text: str, known: Collection[str]) -> dict[str, str]:
        names = {found[1] or found[3] for found in _IN_COMPOSE.finditer(text) if found[0] != "$$"}
        values = {name: self._take(name) for name in sorted(names - set(known))}
        return {name: value for name, value in values.items() if value is not None}

    def _take(self, name: str) -> str | None:
        if name in os.environ and name in self._allowed:
            self.given[name] = os.environ[name]
        elif name in os.environ:
            self.withheld.add(name)
        return self.given.get(name)

    @property
    def unmet(self) -> list[str]:
        return [
            f"asks for this host's ${name}, which is not set. Set it: export {name}=..."
            if name in self._allowed
            else f"asks for this host's ${name}. If the task's code may read it, add "
            f"`harbor: {{allow_env: [{name}]}}` to the experiment."
            for name in sorted(self._lacking)
        ]

    def hidden_in(self, data: bytes) -> bytes:
        for name, value in self.given.items():
            if len(value) >= _SHORTEST_SECRET:
                data = data.replace(os.fsencode(value), f"${{{name}}}".encode())
        return data
