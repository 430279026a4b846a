"""Takes keys out of what is about to be published."""

import os
import re
from collections.abc import Mapping
from typing import Any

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


class Masker:
    """It knows keys by their look, by the names beside them, and from this process's variables."""

    def __init__(self, variables: Mapping[str, str] = os.environ) -> None:
        values = (v.strip() for name, v in variables.items() if _IS_SECRET_NAME.search(name))
        keys = {value for value in values if len(value) >= _SHORTEST and value[0] != "/"}
        self._known = sorted(keys, key=len, reverse=True)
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
