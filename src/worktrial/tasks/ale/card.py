"""Reads task_card.json. The cards are irregular, so what is not understood is passed over."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from worktrial.core.errors import InputError
from worktrial.core.settings import Limits
from worktrial.core.text import read_text, shown
from worktrial.core.units import GB, MB


@dataclass(frozen=True)
class Card:
    limits: Limits
    labels: dict[str, str | float]
    listed_data: frozenset[str]  # Of input and reference, those of which it names files.


def read_card(path: Path) -> Card:
    try:
        card = json.loads(read_text(path, 4 * MB))
    except json.JSONDecodeError as error:
        raise InputError(f"{shown(path)}:{error.lineno}: not valid JSON: {error.msg}.") from None
    except (ValueError, RecursionError):
        card = None
    if not isinstance(card, dict):
        raise InputError(f"{shown(path)}: should hold one JSON object.")
    machine = _section(card, "vm") or card
    seconds = machine.get("timeout_s", machine.get("timeout", 7200))
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds < 1e9:
        raise InputError(
            f"{shown(path)}: the timeout should be a number of seconds above 0, without quotes, "
            f"but is {seconds!r}."
        )
    labels = {"title": card.get("title"), "industry": _section(card, "taxonomy").get("domain_code")}
    return Card(
        limits=Limits(time=seconds, memory=15 * GB),  # The memory of ALE's usual machine.
        labels={key: value for key, value in labels.items() if isinstance(value, str)},
        listed_data=frozenset(n for n in ("input", "reference") if card.get(f"{n}Files")),
    )


def _section(card: dict[str, Any], key: str) -> dict[str, Any]:
    section = card.get(key)
    return section if isinstance(section, dict) else {}
