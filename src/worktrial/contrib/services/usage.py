"""The tokens and the cost that a service reports, in its reply or in its spans, counted once."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from worktrial.contrib.services.paths import JsonPath
from worktrial.plugins import Reported, SettingError
from worktrial.plugins.text import suggest

_FIELDS = ("tokens", "input_tokens", "output_tokens", "cost_usd")


def amount_of(value: object) -> float | None:
    """Some services write their numbers as text."""
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with contextlib.suppress(ValueError, OverflowError):
            if 0 <= (amount := float(value)) < 2**40:
                return amount
    return None


def count_of(value: object) -> int | None:
    amount = amount_of(value)
    return int(amount) if amount is not None and amount.is_integer() else None


def tokens_of(reported: Reported) -> int | None:
    if reported.input_tokens is None or reported.output_tokens is None:
        return reported.tokens
    return reported.input_tokens + reported.output_tokens


class UsagePaths:
    def __init__(self, given: Mapping[str, Any] | None) -> None:
        self.paths: dict[str, JsonPath] = {}
        for name, path in (given or {}).items():
            if name not in _FIELDS:
                raise SettingError("usage", f"'{name}' is not known. {suggest(name, _FIELDS)}")
            if not isinstance(path, str):
                raise SettingError("usage", f"{name} should be a path, such as usage.{name}.")
            self.paths[name] = JsonPath.parse(path, "usage")
        if len({"input_tokens", "output_tokens"} & self.paths.keys()) == 1:
            raise SettingError("usage", "give both input_tokens and output_tokens, or only tokens.")

    def read(self, documents: Sequence[Any]) -> Reported | None:
        """In a stream, the last event that has a figure gives it. None if there are no paths."""
        found: dict[str, Any] = {}
        for name, path in self.paths.items():
            parse = amount_of if name == "cost_usd" else count_of
            values = (parse(path.find(document)) for document in reversed(documents))
            found[name] = next((value for value in values if value is not None), None)
        return Reported(**found) if found else None

    def missing_from(self, reported: Reported) -> list[str]:
        return [str(path) for name, path in self.paths.items() if getattr(reported, name) is None]


def counted_once(in_reply: Reported | None, in_spans: Sequence[Reported]) -> Sequence[Reported]:
    """The reply's figures come first. Spans say more where they agree, such as the model."""
    if in_reply is None:
        return in_spans
    known = in_spans and all(tokens_of(call) is not None for call in in_spans)
    traced = sum(tokens_of(call) or 0 for call in in_spans) if known else None
    if traced is None or tokens_of(in_reply) not in (None, traced):
        return [in_reply]
    if in_reply.cost_usd is None:
        return in_spans
    return [
        replace(
            in_reply,
            tokens=None,
            input_tokens=sum(call.input_tokens or 0 for call in in_spans),
            output_tokens=sum(call.output_tokens or 0 for call in in_spans),
            cache_read_tokens=sum(call.cache_read_tokens for call in in_spans),
        )
    ]
