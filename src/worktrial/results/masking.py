"""Takes keys out of what is about to be published."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote

MASK = "[key removed]"
_SHORTEST = 12  # A shorter value may be any common word.
_SECRET_NAME = r"api[_-]?key|secret|passw(?:or)?d|credentials?|authorization|token(?!s|iz)"
_IS_SECRET_NAME = re.compile(rf"{_SECRET_NAME}|_key$", re.IGNORECASE)
# What the gateway and the common providers issue.
_KEY = re.compile(
    r"(?<![\w-])(?:worktrial-[0-9a-f]{32}|sk-[\w-]{20,}|AIza[\w-]{35}|(?:hf|gsk|r8)_[A-Za-z0-9]{30,}"
    r"|xai-[A-Za-z0-9]{30,}|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|A[KS]IA[A-Z0-9]{16}\b"
    r"|xox[abprs]-[\w-]{20,})"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=\\:,]*(?:-----END [A-Z ]{0,20}KEY-----)?"
)
# What follows a secret's name, if it has a digit: `max_token = settings.limit` is code.
_AFTER_A_NAME = re.compile(
    rf"((?:{_SECRET_NAME}|_KEY)\\?[\"']? ?[=:] ?\\?[\"']?(?:Bearer |Basic )?|\bBearer )"
    rf"(?=[\w+/=.~-]{{0,60}}\d)[\w+/=.~-]{{{_SHORTEST},}}",
    re.IGNORECASE,
)
_IN_A_URL = re.compile(r"(://[^\s/:@]{1,100}:)[^\s/@]{1,200}(?=@)")


def key_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where a text has what looks like a key or a password."""
    yield from (match.span() for match in _KEY.finditer(text))
    for pattern in (_AFTER_A_NAME, _IN_A_URL):
        yield from ((match.end(1), match.end()) for match in pattern.finditer(text))


def secrets_in(variables: Mapping[str, str], shortest: int = _SHORTEST) -> set[str]:
    """The values of those whose names say that they are secret."""
    values = (v.strip() for name, v in variables.items() if _IS_SECRET_NAME.search(name))
    return {value for value in values if len(value) >= shortest and value[0] != "/"}


class ExactMask:
    """Takes these values, and nothing else, out of a text."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms: list[str] = []
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        forms = {form for s in secrets for form in (s, json.dumps(s)[1:-1], quote(s, safe=""))}
        self._forms = sorted(forms.union(self._forms), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, MASK)
        return text

    def within(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.within(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.within, value))
        return self(value) if isinstance(value, str) else value


class Masker:
    """It knows keys by their look, by the names beside them, and from this process's variables."""

    def __init__(self, variables: Mapping[str, str] = os.environ) -> None:
        self._known = sorted(secrets_in(variables), key=len, reverse=True)
        self.count = 0

    def masked(self, value: Any, name: str = "") -> Any:
        """A JSON value. `name` is the key under which it stands."""
        if isinstance(value, dict):
            return {self._text(key): self.masked(item, key) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.masked(item, name) for item in value]
        if not isinstance(value, str):
            return value
        is_a_name = name.endswith(("_env", "_header"))  # Of where a key is, as in `api_key_env`.
        if len(value) >= _SHORTEST and _IS_SECRET_NAME.search(name) and not is_a_name:
            self.count += 1
            return MASK
        return self._text(value)

    def _text(self, text: str) -> str:
        if len(text) < _SHORTEST:
            return text
        before = text
        for key in self._known:
            text = text.replace(key, MASK)
        text = _KEY.sub(MASK, text)
        for pattern in (_AFTER_A_NAME, _IN_A_URL):
            text = pattern.sub(rf"\g<1>{MASK}", text)
        self.count += text != before
        return text
