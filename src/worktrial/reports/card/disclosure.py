"""The reproducibility signal: which of eight things a result discloses of how it was got."""

from collections.abc import Mapping
from typing import Literal

from worktrial.core.conditions import Conditions
from worktrial.core.records import Record
from worktrial.core.units import plural

_DECODING = ("temperature", "top_p", "top_k")
_REASONING = ("reasoning", "reasoning_effort", "reasoning_tokens")


class Disclosure(Record):
    item: str
    status: Literal["disclosed", "undisclosed", "not_applicable"]
    value: str | None = None


def disclosures(c: Conditions) -> list[Disclosure]:
    """An item applies unless the source shows that it does not."""
    length = _said(c.settings, "max_tokens"), _said(c.limits, "tokens", "messages", after=" limit")
    attempts = (
        c.repeats and plural(c.repeats, "repeat"),
        c.submissions and f"{plural(c.submissions, 'submission')} in each",
    )
    harness = _joined(c.harness, c.library and f"run by {c.library}")
    version = _joined(c.harness_version, c.library_version and f"{c.library} {c.library_version}")
    may_reason, may_act = c.generates and c.reasons is not False, c.agentic is not False
    items = {
        "Decoding": (_said(c.settings, *_DECODING), c.generates),
        "Output length": (_joined(*length), c.generates),
        "Reasoning budget": (_said(c.settings, *_REASONING), may_reason),
        "Harness": (harness, True),
        "Harness version": (version, True),
        "Test set": (c.split or (plural(c.tasks, "task") if c.tasks else None), True),
        "Context handling": (c.context, may_act),
        "Attempts": (_joined(*attempts), may_act),
    }
    return [
        Disclosure(
            item=item,
            status="disclosed" if value else "undisclosed" if applies else "not_applicable",
            value=value,
        )
        for item, (value, applies) in items.items()
    ]


def undisclosed(conditions: Conditions) -> list[str]:
    return [each.item for each in disclosures(conditions) if each.status == "undisclosed"]


def in_words(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    return ", ".join(map(str, value)) or "none" if isinstance(value, list) else str(value)


def _said(values: Mapping[str, object], *names: str, after: str = "") -> str | None:
    known = (name for name in names if values.get(name) is not None)
    return _joined(*(f"{name}{after}: {in_words(values[name])}" for name in known))


def _joined(*parts: object) -> str | None:
    return ", ".join(str(part) for part in parts if part) or None
